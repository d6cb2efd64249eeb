"""Telling the B-mode image from the elastogram in a capture that shows both."""

from dataclasses import replace

import cv2

from sonobundle.scans.areas import ScanArea
from sonobundle.scans.box import Box
from sonobundle.scans.scan import Scan

_VIVID = 40  # between a pixel's strongest and weakest channel; JPEG's fringes stay below it
# Shares of vivid pixels. An elastogram fills its box, unlike colour flow, and calipers colour next to nothing.
_COLOURED, _GREY = 0.15, 0.03


def split_capture(scan: Scan) -> tuple[ScanArea, ScanArea] | None:
    """The B-mode area and the elastogram's, if the scan shows a grey image beside or above a coloured one."""
    frame = next(scan.iter_frames())
    if frame.shape[2] == 1:
        return None
    red, green, blue = cv2.split(frame)
    vivid = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue) > _VIVID
    if not vivid.any():
        return None
    for pair in [scan.areas] if len(scan.areas) == 2 else _halvings(scan.areas[0]) if len(scan.areas) == 1 else []:
        grey, coloured = sorted(pair, key=lambda area: area.cut(vivid).mean())
        if grey.cut(vivid).mean() < _GREY and coloured.cut(vivid).mean() > _COLOURED:
            return grey, coloured
    return None


def b_mode_of(scan: Scan) -> Scan:
    """The scan without the elastogram that it may show."""
    pair = split_capture(scan)
    return scan.showing(pair[0]) if pair else scan


def _halvings(area: ScanArea) -> list[tuple[ScanArea, ...]]:
    def part(box: Box) -> ScanArea:
        footprint = None if area.footprint is None else area.footprint[box.slices]
        return replace(area, box=box.shifted(area.box.top, area.box.left), footprint=footprint)

    rows, columns = area.box.shape
    beside = part(Box(0, 0, rows, columns // 2)), part(Box(0, columns // 2, rows, columns))
    above = part(Box(0, 0, rows // 2, columns)), part(Box(rows // 2, 0, rows, columns))
    # A single scan's colour box often fills just its upper half, so stacked images must make a tall screen.
    return [beside if columns > rows else above] if min(rows, columns) > 1 else []
