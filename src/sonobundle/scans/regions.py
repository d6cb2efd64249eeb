"""The parts of an ultrasound screen, as the machine declared them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sonobundle.scans.box import Box

Spacing = tuple[float, float]
"""Millimetres from one row to the next, and from one column to the next."""

# Colour flow is drawn over the grey image, so both show a 2D section of tissue.
_TISSUE_MODES = ("tissue", "color_flow")
_TRACE_MODES = ("spectral", "m_mode")
# Wide enough for ultra-high-frequency probes and for thumbnails; beyond it lie placeholders and damage.
_MIN_SPACING_MM, _MAX_SPACING_MM = 1e-4, 5.0
# ITK, and so 3D Slicer, turns the DPI of a JPEG or a TIFF into a spacing when it converts one.
_PLACEHOLDERS_MM = (1, *(25.4 / dpi for dpi in (72, 96, 120, 144, 150, 300)))


@dataclass(frozen=True)
class Region:
    """`mode` is "tissue", "color_flow", "spectral", "m_mode", "waveform" or "other"."""

    box: Box
    mode: str
    spacing_mm: Spacing | None = None

    @property
    def shows_tissue(self) -> bool:
        return self.mode in _TISSUE_MODES

    @property
    def shows_trace(self) -> bool:
        return self.mode in _TRACE_MODES


def regions_fit(regions: Iterable[Region], rows: int, columns: int) -> bool:
    """Whether all tissue and traces lie within the image. Machines are careless about the other regions."""
    screen = Box(0, 0, rows, columns)
    return all(screen.hull(region.box) == screen for region in regions if region.shows_tissue or region.shows_trace)


def traces_only(regions: Sequence[Region]) -> bool:
    return any(region.shows_trace for region in regions) and not any(region.shows_tissue for region in regions)


def plausible_spacing(row_mm: float, column_mm: float) -> Spacing | None:
    # Rounding drops the noise of 32-bit floats and of the step from centimetres, so that formats agree.
    row, column = (float(f"{abs(step):.7g}") for step in (row_mm, column_mm))
    return (row, column) if all(_MIN_SPACING_MM <= step <= _MAX_SPACING_MM for step in (row, column)) else None


def header_spacing(row_mm: float, column_mm: float) -> Spacing | None:
    """The spacing of a header that must hold one: programs write 1, or a picture's DPI, where they know none."""
    steps = row_mm, column_mm
    made_up = any(all(math.isclose(abs(step), mm, rel_tol=1e-5) for step in steps) for mm in _PLACEHOLDERS_MM)
    return None if made_up else plausible_spacing(*steps)


def agreed_spacing(regions: Iterable[Region]) -> Spacing | None:
    """The spacing that the calibrated ones among the tissue regions share, if they share one."""
    spacings = [region.spacing_mm for region in regions if region.shows_tissue and region.spacing_mm]
    if not spacings:
        return None
    first = spacings[0]
    agree = all(math.isclose(a, b, rel_tol=1e-3) for other in spacings for a, b in zip(first, other, strict=True))
    return first if agree else None
