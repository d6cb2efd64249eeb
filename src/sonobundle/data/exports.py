"""Pictures that were exported from the DICOM files of a folder, since Labelme and VIA cannot open those."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonobundle.data import cells
from sonobundle.data.case import Case
from sonobundle.data.duplicates import nearest_views, same_view, shrink
from sonobundle.data.layout import is_dicom, pairing_key
from sonobundle.data.patient_ids import id_in_header
from sonobundle.data.problems import Listing, Problem, counted
from sonobundle.errors import InputError
from sonobundle.parallel import in_parallel
from sonobundle.scans.formats import format_by_suffix
from sonobundle.scans.reader import read
from sonobundle.transforms.preparation import to_grey

_FRAME_NUMBER = re.compile(r"(\.dcm)?[ _.-]+(f|frame)?[ _-]?\d+$")


class Original(NamedTuple):
    path: Path
    unaltered: bool  # The picture shows this still at its own size. Otherwise it merely has its name.


class _Still(NamedTuple):
    shape: tuple[int, int]
    thumbnail: np.ndarray


def find_originals(cases: Mapping[Path, Case], root: Path) -> dict[Path, Original]:
    """The DICOM file of each export. Names suggest it, but the pixels decide, since viewers number exports anew."""
    dicoms = list(filter(is_dicom, cases))
    pictures = [path for path, case in cases.items() if dicoms and format_by_suffix(case.image) == "pictures"]
    drawn = {path for path in pictures if cases[path].outlines or cases[path].masks}
    namesakes = _namesakes(pictures, dicoms, root)
    stills = _stills(cases, {*namesakes, *namesakes.values(), *drawn})
    same = {picture: dicom for picture, dicom in namesakes.items() if _alike(stills, picture, dicom)}
    if renamed := sorted(drawn - same.keys()):
        stills |= _stills(cases, set(dicoms) - {*namesakes.values()})
        same |= _lookalikes(renamed, dicoms, stills)
    altered = {picture: Original(namesakes[picture], False) for picture in renamed if picture in namesakes}
    return dict(sorted((altered | {picture: Original(dicom, True) for picture, dicom in same.items()}).items()))


def merge_exports(cases: dict[Path, Case], originals: Mapping[Path, Original]) -> list[Problem]:
    """Move what is known of an export to its original, which has the spacing and the patient."""
    problems = []
    for picture, (dicom, unaltered) in originals.items():
        export, original = cases[picture], cases[dicom]
        patient = original.patient or id_in_header(dicom)
        if unaltered and not _conflict(export, original):
            cases[dicom] = original.annotated_as(replace(cases.pop(picture), patient=patient or export.patient))
        elif not unaltered and not original.outlines:
            cases[picture] = replace(export, patient=export.patient or patient)
            message = (
                f"differs from {original.name} in size or content, or is one frame of it, so it counts as another "
                "scan, without a spacing. For sizes in mm, export stills at their original size and outline those."
            )
            problems.append(Problem("altered_export", export.name, message))
    return problems


def with_patients_of_originals(listing: Listing) -> Listing:
    """Where a table lists a picture without a patient, take the one of the DICOM file of that name beside it."""

    def id_beside(case: Case) -> str | None:
        if case.patient or format_by_suffix(case.image) != "pictures":
            return None
        namesakes = (case.image.with_suffix(suffix) for suffix in ("", ".dcm", ".DCM"))
        return next(filter(None, map(id_in_header, filter(cells.is_file, namesakes))), None)

    ids = [id_beside(case) for case in listing.cases]
    exports = [case for case, id_ in zip(listing.cases, ids, strict=True) if id_]
    if not exports:
        return listing
    message = (
        f"is a picture beside its DICOM file ({counted(len(exports), 'row')} in all). It gets that file's patient, but "
        "not its spacing. For sizes in mm, list the DICOM file as the image, or give the folder."
    )
    cases = [replace(case, patient=case.patient or id_) for case, id_ in zip(listing.cases, ids, strict=True)]
    return Listing(cases, [*listing.problems, Problem("listed_export", exports[0].origin, message)])


def _conflict(export: Case, original: Case) -> bool:
    """If so both stay, and the check finds them to be copies."""
    told = (export.label, original.label), (export.split, original.split), (export.outlines, original.outlines)
    return any(one and other and one != other for one, other in told)


def _namesakes(pictures: Sequence[Path], dicoms: Sequence[Path], root: Path) -> dict[Path, Path]:
    """Each picture with the one DICOM file of its name: beside it, else in a parallel tree, else anywhere."""

    def places(folders: tuple[str, ...], stem: str) -> list[Hashable]:
        return list(enumerate([(folders, stem), (folders[1:], stem), stem]))

    named = defaultdict(list)
    for path in dicoms:
        for place in places(*pairing_key(path, root)):
            named[place].append(path)
    found = {}
    for path in pictures:
        folders, stem = pairing_key(path, root)
        sought = places(folders, stem) + places(folders, _FRAME_NUMBER.sub("", stem))
        found[path] = next((named[place] for place in sought if place in named), [])
    return {path: originals[0] for path, originals in found.items() if len(originals) == 1}


def _lookalikes(pictures: Sequence[Path], dicoms: Sequence[Path], stills: Mapping[Path, _Still]) -> dict[Path, Path]:
    found: dict[Path, Path] = {}
    for shape in {stills[path].shape for path in pictures if path in stills}:
        sought, among = ([p for p in paths if p in stills and stills[p].shape == shape] for paths in (pictures, dicoms))
        if among:
            nearest = nearest_views(*([stills[path].thumbnail for path in paths] for paths in (sought, among)))
            found |= {picture: among[index] for picture, index in zip(sought, nearest, strict=True)}
    return {picture: dicom for picture, dicom in found.items() if _alike(stills, picture, dicom)}


def _alike(stills: Mapping[Path, _Still], picture: Path, dicom: Path) -> bool:
    first, second = stills.get(picture), stills.get(dicom)
    return bool(first and second and first.shape == second.shape and same_view(first.thumbnail, second.thumbnail))


def _stills(cases: Mapping[Path, Case], paths: Iterable[Path]) -> dict[Path, _Still]:
    def look_at(path: Path) -> tuple[Path, _Still | None]:
        with suppress(InputError):  # The check reports it.
            if (scan := read(cases[path].image)).frames == 1:
                return path, _Still((scan.rows, scan.columns), shrink(to_grey(scan.frame(0))))
        return path, None

    return {path: still for path, still in in_parallel(look_at, paths) if still}
