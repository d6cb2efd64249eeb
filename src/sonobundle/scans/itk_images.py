"""NRRD and MetaImage, through ITK, which loads an image whole. Its SimpleITK binding starts without torch."""

import math
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK

from sonobundle.errors import InputError
from sonobundle.scans.frames import picked, shown_frames
from sonobundle.scans.limits import check_size, check_whole_size
from sonobundle.scans.regions import header_spacing
from sonobundle.scans.scan import Scan

_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
# ITK's NRRD library keeps errors in a global.
ITK_LOCK = threading.Lock()


def open_scan(path: Path) -> Scan:
    pixels, affine = _load(path)
    column_mm, row_mm = np.linalg.norm(affine[:3, :2], axis=0)
    spacing = header_spacing(row_mm, column_mm)
    frames, rows, columns, _ = pixels.shape
    decode = partial(shown_frames, partial(picked, pixels))
    source = "header" if spacing else None
    return Scan(path, frames, rows, columns, decode, spacing_mm=spacing, spacing_source=source, affine=affine)


def stored_frames(path: Path, wanted: slice) -> Iterator[np.ndarray]:
    return picked(_load(path)[0], wanted)


def _load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The (frames, rows, columns, channels) values, and the affine from (column, row, frame, 1) to RAS."""
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    with ITK_LOCK:
        try:
            reader.ReadImageInformation()
            shape, channels = reader.GetSize(), reader.GetNumberOfComponents()
            columns, rows, slices, times, *rest = [*map(int, shape), 1, 1, 1]
            if min(slices, times) > 1 or math.prod(rest) > 1 or channels not in (1, 3, 4):
                raise InputError(
                    f"{path}: its shape {(*shape, channels)} is no 2D image or clip. Save one plane of it."
                )
            check_size(path, slices * times, rows, columns)
            one_pixel = SimpleITK.Image([1, 1], reader.GetPixelID())
            check_whole_size(path, math.prod(shape) * channels * one_pixel.GetSizeOfPixelComponent())
            pixels = SimpleITK.GetArrayFromImage(reader.Execute())
        except RuntimeError as error:
            # The first lines name a C++ source file.
            raise ValueError(str(error).strip().rpartition("\n")[2]) from error
    axes, affine = min(len(shape), 3), np.eye(4)
    affine[:axes, :axes] = (np.reshape(reader.GetDirection(), (len(shape), -1)) * reader.GetSpacing())[:axes, :axes]
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    return pixels.reshape(slices * times, rows, columns, channels), _LPS_TO_RAS @ affine
