"""What all trained models have in common."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sonobundle.bundles.catalog import Bundle
from sonobundle.data.case import Case
from sonobundle.data.given import Given
from sonobundle.inference.runtime import Network
from sonobundle.results.result import Result
from sonobundle.scans.anatomy import named_organs
from sonobundle.scans.reader import read
from sonobundle.scans.regions import Spacing
from sonobundle.scans.scan import Scan

OWN_SPACING = "Measured with its own spacing"


class Model:
    """A trained bundle, ready to predict. Get one from `sonobundle.load`."""

    def __init__(self, bundle: Bundle, network: Network) -> None:
        self.bundle, self.network = bundle, network

    @property
    def needs_masks(self) -> bool:
        """Whether each scan must come with its lesion's outline."""
        return False

    @property
    def takes_masks(self) -> bool:
        """Whether it uses an outline that comes with a scan."""
        return self.needs_masks

    def impartial(self) -> "Model":
        """The model as it is to be scored."""
        return self

    def predict(
        self,
        source: str | Path | Scan | np.ndarray,
        spacing_mm: float | Spacing | None = None,
        mask: np.ndarray | str | Path | None = None,
        any_anatomy: bool = False,
    ) -> Result:
        """Predict on one still or clip.

        Args:
            source: a file, a scan, or pixels as `Scan.from_array` takes them.
            spacing_mm: the size of a pixel, one number or (row, column), for a scan that has none of its own.
            mask: the lesion, as pixels or a file, for a classifier that crops to it.
            any_anatomy: also predict when the DICOM header names another organ.
        """
        if isinstance(source, np.ndarray):
            source = Scan.from_array(source)
        scan = source if isinstance(source, Scan) else read(source)
        return self._predict(scan, Given.of_arguments(scan, spacing_mm, mask), any_anatomy)

    def predict_case(self, case: Case, spacing_mm: Spacing | None = None, any_anatomy: bool = False) -> Result:
        """Predict on a row of a data set, whose own spacing comes before `spacing_mm`."""
        scan = read(case.image)
        result = self._predict(scan, Given.of_case(case, scan, self.takes_masks, spacing_mm), any_anatomy)
        if case.spacing_mm and OWN_SPACING not in result.message:
            _note_overruled(result, [case.spacing_mm], spacing_mm)
        return result

    def examine(self, scan: Scan, given: Given) -> Result:
        """The model's own work, on a scan that it may take."""
        raise NotImplementedError

    def _predict(self, scan: Scan, given: Given, any_anatomy: bool) -> Result:
        organ, named = self.bundle.traits["organ"], named_organs(scan)
        if named and organ not in named and not any_anatomy:
            reason = f"The header names {' or '.join(sorted(named))}, but this model is for {organ}."
            return Result(scan, "skipped", f"{reason.replace('_', ' ')} Add --any-anatomy to predict anyway.")
        if not scan.areas:
            if not any_anatomy:
                reason = "It shows a Doppler or M-mode trace and no 2D tissue. Add --any-anatomy to predict anyway."
                return Result(scan, "skipped", reason)
            scan = replace(scan, regions=(), spacing_mm=None)
        result = self.examine(scan, given)
        _note_overruled(result, [area.spacing_mm for area in scan.areas if area.spacing_mm], given.spacing_mm)
        return result


def _note_overruled(result: Result, used: list[Spacing], wanted: Spacing | None) -> None:
    """Say so where sizes in mm do not rest on the spacing that the user gave."""
    if wanted and result.lesions and (other := [each for each in used if not np.allclose(each, wanted, rtol=0.01)]):
        own, given = (" x ".join(dict.fromkeys(f"{mm:.4g}" for mm in spacing)) for spacing in (other[0], wanted))
        result.message = f"{result.message} {OWN_SPACING} of {own} mm, not the given {given} mm.".strip()
