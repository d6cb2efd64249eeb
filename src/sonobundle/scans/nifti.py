"""NIfTI, through nibabel. Its first axis runs along a row and its second down a column, as ITK reads and writes it."""

import gzip
import math
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from numpy.lib.recfunctions import structured_to_unstructured

from sonobundle.errors import InputError
from sonobundle.scans.formats import format_by_suffix
from sonobundle.scans.frames import shown_frames
from sonobundle.scans.limits import check_size
from sonobundle.scans.regions import header_spacing
from sonobundle.scans.scan import Scan

_MM_PER_UNIT = {"meter": 1000, "micron": 0.001}
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def open_scan(path: Path) -> Scan:
    header = _read_header(path)
    columns, rows, frames, _ = _layout(path, header)
    mm = _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1)
    column_mm, row_mm = header["pixdim"][1:3].astype(float) * mm
    spacing = header_spacing(row_mm, column_mm)
    decode = partial(shown_frames, partial(stored_frames, path))
    # Unchecked, nibabel refuses the qfac of 0 that the standard reads as 1, and negative steps.
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *abs(header["pixdim"][1:4])
    affine, source = np.diag([mm, mm, mm, 1]) @ header.get_best_affine(), "header" if spacing else None
    return Scan(path, frames, rows, columns, decode, spacing_mm=spacing, spacing_source=source, affine=affine)


def stored_frames(path: Path, wanted: slice) -> Iterator[np.ndarray]:
    header = _read_header(path)
    layout = _layout(path, header)
    slope, intercept = header.get_slope_inter()
    offset = max(header.get_data_offset(), header.single_vox_offset)  # Some writers leave it at 0.
    specification = (layout, header.get_data_dtype(), offset, slope or 1, intercept or 0)
    planes = [_planes(path, specification, channel, wanted) for channel in range(layout[3])]
    for channels in zip(*planes, strict=True):
        yield structured_to_unstructured(channels[0]) if channels[0].dtype.names else np.stack(channels, axis=-1)


def mask_header(scan: Scan) -> Nifti1Header:
    """The header of a uint8 image on the scan's own grid."""
    header = Nifti1Header()
    header.set_data_dtype(np.uint8)
    if scan.path and scan.header is None and format_by_suffix(scan.path) == "nifti":
        # Programs choose differently between a file's two orientations, so both are kept as they are.
        source = _read_header(scan.path)
        shape = source.get_data_shape()
        header.set_data_shape(shape[:3] if len(shape) > 4 and shape[3] == 1 else shape[:4])
        for name in _GEOMETRY_FIELDS:
            header[name] = source[name]
        return header
    row_mm, column_mm = scan.spacing_mm or (1, 1)
    # ITK's x and y point the other way than NIfTI's.
    affine = np.diag([-column_mm, -row_mm, 1, 1]) if scan.affine is None else scan.affine
    header.set_data_shape((scan.columns, scan.rows, scan.frames))
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    return header


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_header(path: Path) -> Nifti1Header:
    with _open(path) as file:
        start = file.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise ValueError("it has no NIfTI header")


def _layout(path: Path, header: Nifti1Header) -> tuple[int, int, int, int]:
    """Columns, rows, frames and channels. Frames run along the third axis or in time; channels along the fifth."""
    shape: tuple[int, ...] = header.get_data_shape()
    columns, rows, slices, times, channels, *rest = (*shape, 1, 1, 1, 1, 1)
    if min(slices, times) > 1 or channels not in (1, 3, 4) or math.prod(rest) > 1:
        raise InputError(f"{path}: its shape {shape} is no 2D image or clip. Save one plane of it.")
    if header.get_data_dtype().kind == "c":
        raise InputError(f"{path}: holds complex numbers. Save the B-mode image.")
    check_size(path, slices * times, rows, columns)
    return columns, rows, slices * times, channels


def _planes(path: Path, specification: tuple, channel: int, wanted: slice) -> Iterator[np.ndarray]:
    """One channel of each frame. Channels lie far apart and gzip cannot seek back, so each gets a file of its own."""
    with _open(path) as file:
        volume = ArrayProxy(file, specification, mmap=False)
        for index in range(volume.shape[2])[wanted]:
            yield volume[:, :, index, channel].T
