"""Masks on disk, laid out as their scans are."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sonobundle.files import atomic
from sonobundle.scans.failures import blaming
from sonobundle.scans.formats import format_of
from sonobundle.scans.frames import ALL
from sonobundle.scans.limits import check_whole_size
from sonobundle.scans.scan import Scan


def read_mask_pixels(path: Path) -> np.ndarray:
    """The stored values as (frames, rows, columns, channels): no window or rescaling, alpha kept, palette as colour."""
    path = Path(path)
    with blaming(path):
        frames = []
        for frame in format_of(path).stored_frames(path, ALL):
            frames.append(frame.astype(np.uint8) if frame.dtype == bool else frame)
            check_whole_size(path, len(frames) * frame.nbytes)
        return np.stack(frames)


def write_nifti_mask(path: Path, scan: Scan, masks: Iterable[np.ndarray]) -> None:
    """Stream one uint8 (rows, columns) mask for each frame into a .nii.gz that lies on the scan in ITK."""
    from sonobundle.scans.nifti import mask_header

    with atomic(path) as partial, partial.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) as file:
        mask_header(scan).write_to(file)
        count = 0
        for mask in masks:
            if mask.shape != (scan.rows, scan.columns):
                raise ValueError(f"A mask of shape {mask.shape} does not fit frames of {(scan.rows, scan.columns)}.")
            file.write(mask.astype(np.uint8, copy=False).tobytes())
            count += 1
        if count != scan.frames:
            raise ValueError(f"Got {count} masks for {scan.frames} frames.")
