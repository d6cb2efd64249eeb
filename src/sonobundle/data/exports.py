"""Pictures that were exported from the DICOM files of a folder, since Labelme and VIA cannot open those."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sonobundle.data.case import Case
from sonobundle.data.duplicates import same_view
from sonobundle.data.folder_names import classes_and_splits
from sonobundle.data.layout import is_dicom, pairing_key
from sonobundle.data.patient_ids import id_in_header
from sonobundle.data.problems import Problem
from sonobundle.errors import InputError
from sonobundle.parallel import in_parallel
from sonobundle.scans.formats import format_by_suffix
from sonobundle.scans.reader import read
from sonobundle.transforms.preparation import to_grey


def merge_exports(cases: dict[Path, Case], root: Path) -> list[Problem]:
    """Move what was drawn on an export to its original, which knows the spacing and the patient.

    The pixels decide, since viewers number their exports anew. A picture that differs stays a case of its own.
    """
    pairs = _namesakes(cases, root)
    verdicts = list(in_parallel(lambda pair: _shows_the_same(*(cases[path].image for path in pair)), pairs))
    problems = []
    for (picture, dicom), same in zip(pairs, verdicts, strict=True):
        export, original = cases[picture], cases[dicom]
        drawn_twice = export.outlines and original.outlines
        if same and not drawn_twice and classes_and_splits(picture, root) <= classes_and_splits(dicom, root):
            cases[dicom] = original.annotated_as(cases.pop(picture))
        elif not same and export.outlines and not original.outlines:
            cases[picture] = replace(export, patient=export.patient or id_in_header(dicom))
            message = (
                f"is not {original.name} as a still at its own size, so it counts as a scan of that patient without "
                "a spacing. For sizes in mm, export stills at their original size and outline those."
            )
            problems.append(Problem("altered_export", export.name, message))
    return problems


def _namesakes(cases: dict[Path, Case], root: Path) -> list[tuple[Path, Path]]:
    """Each picture with the one DICOM file of its name: beside it, else in a parallel tree, else anywhere."""

    def keys(path: Path) -> Iterable[Hashable]:
        folders, stem = pairing_key(path, root)
        return enumerate([(folders, stem), (folders[1:], stem), stem])

    dicoms = defaultdict(list)
    for path in filter(is_dicom, cases):
        for key in keys(path):
            dicoms[key].append(path)
    pictures = [path for path, case in cases.items() if dicoms and format_by_suffix(case.image) == "pictures"]
    found = {path: next((dicoms[key] for key in keys(path) if key in dicoms), []) for path in pictures}
    return [(path, originals[0]) for path, originals in found.items() if len(originals) == 1]


def _shows_the_same(picture: Path, dicom: Path) -> bool:
    with suppress(InputError):  # The check reports it.
        scans = read(picture), read(dicom)
        if {(scan.frames, scan.rows, scan.columns) for scan in scans} == {(1, scans[0].rows, scans[0].columns)}:
            return same_view(*(to_grey(scan.frame(0)) for scan in scans))
    return False
