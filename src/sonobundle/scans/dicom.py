"""Ultrasound DICOM, through pydicom."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset

from sonobundle.scans.dicom_display import displayed_frames, with_palette
from sonobundle.scans.dicom_file import DicomImage, check_ultrasound, open_image, patient_id
from sonobundle.scans.dicom_pixels import check_decodable, decode_frames
from sonobundle.scans.dicom_regions import read_regions, read_spacing
from sonobundle.scans.frames import ALL, FrameSource, picked
from sonobundle.scans.limits import check_size
from sonobundle.scans.scan import Scan


def open_scan(path: Path) -> Scan:
    with open_image(path) as image:
        header = image.header
        check_ultrasound(path, header)
        frames = _checked_frame_count(path, image)
        decode: FrameSource = partial(_shown_frames, path)
        if frames == 1:
            still = list(with_palette(header, decode_frames(path, image, slice(1))))
            decode = partial(picked, list(displayed_frames(header, partial(picked, still), ALL)))
    regions = read_regions(header)
    spacing, source = read_spacing(header, regions)
    return Scan(
        path,
        frames,
        header.Rows,
        header.Columns,
        decode,
        regions=regions,
        spacing_mm=spacing,
        spacing_source=source,
        frame_rate=_frame_rate(header) if frames > 1 else None,
        patient_id=patient_id(header),
        header=header,
    )


def stored_frames(path: Path, wanted: slice) -> Iterator[np.ndarray]:
    with open_image(path) as image:
        _checked_frame_count(path, image)
        yield from with_palette(image.header, decode_frames(path, image, wanted))


def _shown_frames(path: Path, wanted: slice) -> Iterator[np.ndarray]:
    # Read anew, since callers may change `scan.header`, as when they derive an object from it.
    with open_image(path) as image:
        header = image.header
    return displayed_frames(header, partial(stored_frames, path), wanted)


def _checked_frame_count(path: Path, image: DicomImage) -> int:
    frames = int(image.header.get("NumberOfFrames") or 1)
    check_size(path, frames, image.header.Rows, image.header.Columns)
    check_decodable(path, image)
    return frames


def _frame_rate(header: Dataset) -> float | None:
    """The rate of acquisition, else that of playback. A malformed number counts as none: pydicom leaves it as text."""
    # The vector's first entry is always 0.
    vector = np.ravel(header.get("FrameTimeVector") or [])[1:]
    intervals_ms = [header.get("FrameTime"), vector.mean() if vector.size and vector.dtype == float else None]
    rates = [1000 / interval for interval in intervals_ms if isinstance(interval, float) and interval > 0]
    rates += [header.get("CineRate"), header.get("RecommendedDisplayFrameRate")]
    return next((float(rate) for rate in rates if isinstance(rate, int | float) and 0 < rate < math.inf), None)
