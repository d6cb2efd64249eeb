"""The parts of a screen that show 2D tissue."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sonobundle.scans.box import Box
from sonobundle.scans.frames import sampled
from sonobundle.scans.regions import Region, Spacing, agreed_spacing, regions_fit, traces_only
from sonobundle.scans.screen import find_outlines

if TYPE_CHECKING:
    from sonobundle.scans.scan import Scan


@dataclass(frozen=True, eq=False)
class ScanArea:
    """One 2D image on the screen.

    Attributes:
        spacing_mm: This area's own trusted (row, column) spacing.
        footprint: Which pixels of the box belong to the scan; None if all do.
    """

    box: Box
    spacing_mm: Spacing | None = None
    footprint: np.ndarray | None = None

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """The box's pixels of a frame or a mask, black outside the footprint."""
        pixels = frame[self.box.slices]
        if self.footprint is None:
            return pixels
        if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):  # NumPy is slow along so short an axis.
            return cv2.copyTo(pixels, self.footprint.view(np.uint8))
        return pixels * (self.footprint[..., None] if pixels.ndim == 3 else self.footprint)


def find_areas(scan: Scan) -> tuple[ScanArea, ...]:
    """Search each tissue region, since most include margins with text; without regions that fit, the whole screen."""
    if traces_only(scan.regions):
        return ()
    regions = _images(scan.regions) if regions_fit(scan.regions, scan.rows, scan.columns) else []
    # One region's calibration says nothing about its neighbour.
    spacing = None if scan.spacing_source == "dicom_region" else scan.spacing_mm
    screen = _typical_screen(scan)
    areas = []
    for region in regions or [Region(Box(0, 0, scan.rows, scan.columns), "tissue")]:
        insets = [other.box for other in regions if other is not region and _lies_in(other, region)]
        for box, footprint in find_outlines(screen[region.box.slices]):
            area = ScanArea(box.shifted(*region.box[:2]), region.spacing_mm or spacing, footprint)
            areas.append(reduce(_without, insets, area))
    return tuple(areas)


def _images(regions: tuple[Region, ...]) -> list[Region]:
    """The regions that are an image of their own, in reading order. A colour box is none; a zoomed inset is one."""
    images: list[Region] = []
    tissue = [region for region in regions if region.shows_tissue]
    for region in sorted(tissue, key=lambda region: (region.mode != "tissue", -region.box.size)):
        if not any(_lies_in(region, image) and not _is_zoomed(region, image) for image in images):
            images.append(region)
    return sorted(images, key=lambda region: region.box)


def _lies_in(inner: Region, outer: Region) -> bool:
    return inner.box.intersection(outer.box).size > inner.box.size / 2


def _is_zoomed(inner: Region, outer: Region) -> bool:
    disagree = inner.spacing_mm is not None and agreed_spacing([inner, outer]) is None
    return inner.mode == "tissue" and disagree and not _lies_in(outer, inner)


def _without(area: ScanArea, inset: Box) -> ScanArea:
    covered = area.box.intersection(inset)
    if not covered.size:
        return area
    footprint = np.ones(area.box.shape, bool) if area.footprint is None else area.footprint.copy()
    footprint[covered.shifted(-area.box.top, -area.box.left).slices] = False
    return replace(area, footprint=footprint)


def _typical_screen(scan: Scan) -> np.ndarray:
    """Each pixel's upper quartile of grey over the clip, so that neither a passing shadow nor a flash counts."""
    frames = scan.iter_frames(sampled(scan.frames))
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.shape[-1] == 3 else frame[..., 0] for frame in frames]
    # Each sweep carries the brightest of the rest to the end. np.quantile sorts pixel by pixel, many times slower.
    rank = round(0.75 * (len(greys) - 1))
    for end in range(len(greys) - 1, rank - 1, -1):
        for index in range(end):
            greys[index], greys[end] = np.minimum(greys[index], greys[end]), np.maximum(greys[index], greys[end])
    return greys[rank]
