"""Finding what is wrong with a data set before time is spent on training."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from PIL import Image

from sonobundle.data.case import Case
from sonobundle.data.contact_sheet import choose_tiles, draw_sheet
from sonobundle.data.groups import sharing
from sonobundle.data.patients import copy_groups, fill_patients, stated_patients
from sonobundle.data.problems import Problem, counted, some_of
from sonobundle.data.sources import Columns, Source, read_sources
from sonobundle.data.survey import Sighting, survey

_FINEST_USUAL_SPACING_MM = 0.015


@dataclass(frozen=True)
class CheckReport:
    cases: list[Case]  # each with a patient
    sightings: list[Sighting]
    copies: list[list[int]]  # positions in `cases`
    problems: list[Problem]  # those that stop training come first

    @property
    def blocking(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.blocking]

    def contact_sheet(self) -> Image.Image | None:
        """None if no image could be read."""
        pairs = zip(self.cases, self.sightings, strict=True)
        tiles = [(case, sighting.tile) for case, sighting in pairs if sighting.tile is not None]
        return draw_sheet(sorted(tiles, key=lambda tile: tile[0].label or "")) if tiles else None

    def to_json(self) -> dict[str, Any]:
        # Joined sources may use one name for two files.
        unique = len({case.name for case in self.cases}) == len({case.image for case in self.cases})
        paths = [case.name if unique else str(case.image) for case in self.cases]
        return {
            "images": len(self.cases),
            "patients": len({case.patient for case in self.cases}),
            "labels": dict(sorted(Counter(case.label for case in self.cases if case.label).items())),
            "outlined": sum(case.outlined for case in self.cases),
            "splits": dict(Counter(case.split for case in self.cases if case.split).most_common()),
            "duplicates": [[paths[index] for index in group] for group in self.copies],
            "problems": [
                {
                    "origin": problem.origin,
                    "row": problem.row,
                    "kind": problem.kind,
                    "blocking": problem.blocking,
                    "message": problem.message,
                }
                for problem in self.problems
            ],
        }


def check(source: Source, columns: Columns = None) -> CheckReport:
    listing = read_sources(source, columns)
    cases = listing.cases
    sightings = survey(cases, choose_tiles(cases))
    copies = copy_groups(sightings)
    patients = stated_patients(cases, sightings)
    identical = sharing(sighting.digest for sighting in sightings)
    problems = [
        *listing.problems,
        *(problem for sighting in sightings for problem in sighting.problems),
        *_contradictions(cases, identical, copies),
        *_repeats(cases, identical),
        *_leaks(cases, patients, identical, copies, "split"),
        *_leaks(cases, patients, identical, copies, "fold"),
        *_gaps(cases, sightings, patients),
        *_doubtful_names(cases),
    ]
    problems.sort(key=lambda problem: not problem.blocking)
    return CheckReport(fill_patients(cases, sightings, copies), sightings, copies, problems)


def _disagreeing(cases: Sequence[Case], groups: Sequence[Sequence[int]], column: str) -> dict[tuple[int, ...], str]:
    """The groups whose members differ in a column, each with a list of who says what."""
    found = {}
    for group in groups:
        members: dict[object, list[str]] = {}
        for index in group:
            if (value := getattr(cases[index], column)) is not None:
                members.setdefault(value, []).append(cases[index].origin)
        if len(members) > 1:
            found[tuple(group)] = " and ".join(f"{value} ({some_of(rows, 3)})" for value, rows in members.items())
    return found


def _contradictions(cases: Sequence[Case], identical: list[list[int]], copies: list[list[int]]) -> Iterator[Problem]:
    certain = _disagreeing(cases, identical, "label")
    for group, sides in certain.items():
        message = f"one image is labelled {sides}. Correct the label, or remove a copy."
        yield Problem("two_labels", cases[group[0]].origin, message)
    for group, sides in _disagreeing(cases, copies, "label").items():
        if group not in certain:
            message = f"what look like copies of one scan are labelled {sides}. Compare them, and correct the label."
            yield Problem("copies_with_two_labels", cases[group[0]].origin, message)


def _repeats(cases: Sequence[Case], identical: list[list[int]]) -> Iterator[Problem]:
    for first, *others in sharing(case.image for case in cases):
        rows = some_of(cases[index].origin for index in others)
        message = f"the same file is listed again in {rows}. Keep one row; several masks are joined with |."
        yield Problem("repeated_image", cases[first].origin, message)
    for group, sides in _disagreeing(cases, identical, "patient").items():
        message = f"one image belongs to the patients {sides}. Correct the patient, or remove a copy."
        yield Problem("image_of_two_patients", cases[group[0]].origin, message)


def _leaks(
    cases: Sequence[Case], patients: list[str | None], identical: list[list[int]], copies: list[list[int]], column: str
) -> Iterator[Problem]:
    remedy = f"Move them into one {column}, or leave the {column}s to sonobundle by giving none."
    for group, sides in _disagreeing(cases, sharing(patients), column).items():
        message = f"patient {patients[group[0]]} is in the {column}s {sides}. {remedy}"
        yield Problem(f"patient_in_two_{column}s", cases[group[0]].origin, message)
    certain = _disagreeing(cases, identical, column)
    for group, sides in certain.items():
        message = f"identical images are in the {column}s {sides}. {remedy}"
        yield Problem(f"image_in_two_{column}s", cases[group[0]].origin, message)
    for group, sides in _disagreeing(cases, copies, column).items():
        if group not in certain and column == "split":
            message = (
                f"what look like copies of one scan are in the splits {sides}. "
                "Training leaves out copies of held-out images; move them into one split to use them all."
            )
            yield Problem("copies_in_two_splits", cases[group[0]].origin, message)


def _gaps(cases: Sequence[Case], sightings: Sequence[Sighting], patients: list[str | None]) -> Iterator[Problem]:
    """Rows that lack what other rows have, and masks at odds with their label."""
    outlined = any(case.masks or case.outlines for case in cases)
    labelled, split = any(case.label and not case.normal for case in cases), any(case.split for case in cases)
    identified = any(case.patient for case in cases)
    for case, sighting, patient in zip(cases, sightings, patients, strict=True):
        if sighting.other_image:
            continue
        found = {
            "unannotated": outlined and not case.outlined,
            "unlabelled": labelled and not case.label,
            "no_split": split and not case.split,
            "no_patient": identified and not patient,
            "doubtful_spacing": case.spacing_mm and max(case.spacing_mm) < _FINEST_USUAL_SPACING_MM,
            "trace_only": sighting.trace_only,
            "mask_outside_scan": sighting.lesion_outside,
            "normal_with_lesion": case.normal and sighting.has_lesion,
            "empty_mask": case.label in ("benign", "malignant") and sighting.has_lesion is False,
        }
        yield from (Problem(kind, case.origin, _GAPS[kind]) for kind, applies in found.items() if applies)


_GAPS = {
    "unannotated": (
        "has no mask, so segmentation leaves it out. Outline it; lines and points do not count. If it shows no lesion, "
        "label it normal: in the manifest, by a folder named normal, or by a Labelme flag named normal."
    ),
    "unlabelled": "has no label, so classification leaves it out. Give it one, unless you only segment.",
    "no_split": "has no split, so training leaves it out. Put it into train, val or test.",
    "no_patient": "has no patient, so it counts as a patient of its own. Fill in the patient.",
    "doubtful_spacing": "its spacing_mm is unusually fine. If it is in cm, multiply it by 10.",
    "trace_only": "shows a trace but no 2D image, so training leaves it out. Export a B-mode image instead.",
    "mask_outside_scan": "most of its mask lies beside the scan, where no model looks. Is it this image's mask?",
    "normal_with_lesion": "is labelled normal, but its mask shows a lesion. Correct the label or the mask.",
    "empty_mask": "is labelled as a lesion, but its mask is empty. Correct the label or the mask.",
}


def _doubtful_names(cases: Sequence[Case]) -> Iterator[Problem]:
    """Typing errors in labels, ids that a spreadsheet has changed, and outlines of different things."""
    labels = Counter(case.label for case in cases if case.label)
    common = [label for label, _ in labels.most_common(20)]
    for case in cases:
        if case.label and labels[case.label] <= 2:
            for other in common:
                alike = len(other) > 4 and SequenceMatcher(None, case.label, other).ratio() >= 0.8
                if alike and labels[other] >= 5 * labels[case.label] and not re.search(r"\d", other):
                    message = f"the label {case.label!r} is a class of its own. If it means {other!r}, correct it."
                    yield Problem("rare_label", case.origin, message)
    spellings: dict[str, str] = {}
    for patient, case in {case.patient: case for case in cases if case.patient}.items():
        other = spellings.setdefault(re.sub(r"^0+(?=\d)|[.,]0$", "", patient), patient)
        if other != patient:
            message = f"{other} and {patient} count as two patients. If they are one, write the id in one way."
            yield Problem("doubtful_patient", case.origin, message)
        elif re.fullmatch(r"\d[.,]\d+E\+\d+", patient, re.IGNORECASE):
            message = f"a spreadsheet has rounded the id to {patient}. Format the column as text and enter it again."
            yield Problem("doubtful_patient", case.origin, message)
    names = {outline.name: case for case in cases for outline in case.outlines}
    things = sorted(set(names) - {"", "_background_", "benign", "malignant"})
    if len(things) > 1:
        message = (
            f"outlines have {counted(len(things), 'name')} ({some_of(things)}), and all count as lesion. "
            "Delete those that show something else."
        )
        yield Problem("mixed_outlines", names[things[0]].origin, message)
