"""What the user tells us of a scan beyond its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonobundle.data.case import Case
from sonobundle.data.masks import read_mask
from sonobundle.errors import InputError
from sonobundle.scans.areas import ScanArea
from sonobundle.scans.regions import Spacing
from sonobundle.scans.scan import Scan, as_spacing


@dataclass(frozen=True)
class Given:
    spacing_mm: Spacing | None = None
    spacing_source: str = "given"
    masks: np.ndarray | None = None  # bool (frames, rows, columns)
    patient: str | None = None

    @classmethod
    def of_case(cls, case: Case, scan: Scan, with_masks: bool, spacing_mm: Spacing | None = None) -> "Given":
        masks = read_mask(case, scan) if with_masks else None
        return cls(case.spacing_mm or spacing_mm, "manifest" if case.spacing_mm else "given", masks, case.patient)

    @classmethod
    def of_arguments(
        cls, scan: Scan, spacing_mm: float | Spacing | None, mask: np.ndarray | str | Path | None
    ) -> "Given":
        if isinstance(mask, str | Path):
            mask = read_mask(Case(scan.path or Path(), str(scan.path or "the scan"), masks=(Path(mask),)), scan)
        shape = (scan.frames, scan.rows, scan.columns)
        masks = None if mask is None else np.array(mask, ndmin=3) > 0
        if masks is not None and masks.shape != shape:
            raise InputError(f"mask: its shape {masks.shape} is not the scan's {shape}. Pass it at the scan's size.")
        return cls(None if spacing_mm is None else as_spacing(spacing_mm), masks=masks)

    def spacing_in(self, scan: Scan, area: ScanArea) -> tuple[Spacing | None, str | None]:
        """The spacing of an area and where it comes from. The file's own comes first."""
        if area.spacing_mm:
            return area.spacing_mm, scan.spacing_source or "dicom_region"
        return self.spacing_mm, self.spacing_source
