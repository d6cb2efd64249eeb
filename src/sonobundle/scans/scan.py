"""A still or a clip, whatever file it came from."""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonobundle.errors import InputError
from sonobundle.parallel import stop_if_abandoned
from sonobundle.scans.areas import ScanArea, find_areas
from sonobundle.scans.box import Box
from sonobundle.scans.failures import blaming
from sonobundle.scans.frames import ALL, FrameSource, picked, shown_frames
from sonobundle.scans.limits import SPACING_RANGE_MM, check_size
from sonobundle.scans.regions import Region, Spacing

if TYPE_CHECKING:
    from pydicom import Dataset

__all__ = ["Box", "Region", "Scan", "ScanArea"]


@dataclass(eq=False)
class Scan:
    """An ultrasound still or clip. Make one with `sonobundle.read` or `Scan.from_array`.

    Attributes:
        decode: Starts a pass over the frames as a viewer shows them.
        spacing_mm: (row, column), where the file gives one that can be trusted for all the tissue that it shows.
        spacing_source: "dicom_region", "header" or "given".
        header: A DICOM file's data set, without the pixels.
        affine: For NIfTI, NRRD and MetaImage, from (column, row, frame, 1) to RAS millimetres.
    """

    path: Path | None
    frames: int
    rows: int
    columns: int
    decode: FrameSource = field(repr=False)
    regions: tuple[Region, ...] = ()
    spacing_mm: Spacing | None = None
    spacing_source: str | None = None
    frame_rate: float | None = None
    patient_id: str | None = field(default=None, repr=False)
    header: Dataset | None = field(default=None, repr=False)
    affine: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_size(self._name, self.frames, self.rows, self.columns)

    @classmethod
    def from_array(cls, array: np.ndarray, spacing_mm: float | Spacing | None = None) -> Scan:
        """Take (rows, columns) or (frames, rows, columns), with or without a last axis of 1, 3 or 4 channels."""
        frames = _as_frames(np.asarray(array))
        spacing = None if spacing_mm is None else as_spacing(spacing_mm)
        count, rows, columns, _ = frames.shape
        return cls(
            None,
            count,
            rows,
            columns,
            partial(shown_frames, partial(picked, frames)),
            spacing_mm=spacing,
            spacing_source="given" if spacing else None,
        )

    def iter_frames(self, wanted: slice = ALL) -> Iterator[np.ndarray]:
        """Stream uint8 (rows, columns, 1 or 3) frames: all, or a forward slice. Copy one before drawing on it."""
        if self.frames == 1 or "pixels" in vars(self):
            yield from self.pixels[wanted]
        else:
            yield from self._checked_frames(wanted)

    def frame(self, index: int) -> np.ndarray:
        return next(self.iter_frames(slice(index, index + 1)))

    def showing(self, *areas: ScanArea) -> Scan:
        """The same scan, of which only these areas count."""
        scan = copy(self)
        scan.areas = areas
        return scan

    @cached_property
    def pixels(self) -> np.ndarray:
        """All frames at once, as read-only uint8 (frames, rows, columns, 1 or 3)."""
        pixels = np.stack(list(self._checked_frames(ALL)))
        pixels.flags.writeable = False
        return pixels

    @cached_property
    def areas(self) -> tuple[ScanArea, ...]:
        """The parts of the screen that show 2D tissue, the same for every frame."""
        return find_areas(self)

    @property
    def _name(self) -> Path | str:
        return self.path or "array"

    def _checked_frames(self, wanted: slice) -> Iterator[np.ndarray]:
        with blaming(self._name):
            frames = self.decode(slice(*wanted.indices(self.frames)))
            for index in range(self.frames)[wanted]:
                stop_if_abandoned()
                frame, name = next(frames, None), f"frame {index + 1} of {self.frames}"
                if frame is None:
                    raise ValueError(f"it ends before {name}")
                if frame.shape[:2] != (self.rows, self.columns):
                    raise ValueError(f"{name} is not {self.columns} x {self.rows} pixels, as the header says")
                yield np.ascontiguousarray(frame)


def _as_frames(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "buif":
        raise InputError(f"array: holds {array.dtype}, not pixel values. Pass an array of numbers.")
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    frames = array if has_channels else array[..., None]
    if frames.ndim not in (3, 4):
        raise InputError(
            f"array: its shape {array.shape} is no scan. Pass (rows, columns) or (frames, rows, columns), "
            "with or without a last axis of 1, 3 or 4 channels."
        )
    return frames if frames.ndim == 4 else frames[None]


def as_spacing(spacing_mm: float | Spacing) -> Spacing:
    try:
        row, column = np.broadcast_to(np.asarray(spacing_mm, float), 2).tolist()
    except (TypeError, ValueError):
        row = column = math.nan
    low, high = SPACING_RANGE_MM
    if not (low <= row <= high and low <= column <= high):
        raise InputError(
            f"{spacing_mm!r} is no spacing. Give mm per pixel, from {low:g} to {high:g}: one or (row, column)."
        )
    return row, column
