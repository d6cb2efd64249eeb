"""Split, class and patient from the names of the folders that a scan lies in."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from sonobundle.data import cells
from sonobundle.data.case import NORMAL_LABELS, Case
from sonobundle.data.groups import connect
from sonobundle.data.layout import pairing_key
from sonobundle.data.patient_ids import id_in_header
from sonobundle.data.problems import Problem, some_of

_CLASS_NAMES = NORMAL_LABELS | {"benign", "malignant", "abnormal", "metastatic", "positive", "negative", "良性", "恶性"}
_MOST_CLASSES = 12
_PATIENT_FOLDER = re.compile(
    r"(?:patient|subject|case|baby|infant|neonate|newborn|child|pat|pa|pt|id|p)[ _-]?\d+|\d{3,}"
)
# Archives and scanners name folders by dates, UIDs and running numbers, as in ST000001.
_NO_CLASS = re.compile(rf"{_PATIENT_FOLDER.pattern}|.*\d{{4}}.*")
_YEAR_OR_DATE = re.compile(r"20[0-3]\d([01]\d([0-3]\d)?)?")
_FEWEST_PATIENTS = 5  # Fewer folders are more likely sites or batches.
_MOST_VISITS = 20  # An id in more folders than this is an anonymiser's constant.
_REMEDY = "A manifest with the columns image, label and patient settles it."

# The patient id in the header of the scan at a position.
_Ids = Callable[[int], str | None]


def describe(cases: dict[Path, Case], headers: Mapping[Path, Path], root: Path) -> list[Problem]:
    """Complete the cases that `headers` lists, each with the file whose header may name its patient."""
    paths, splits, rests = list(headers), [], []
    for path in paths:
        folders = pairing_key(path, root)[0]
        named = [cells.SPLIT_NAMES.get(cells.fold_text(part)) for part in folders]
        splits.append(next(filter(None, named), None))
        rests.append([part for part, split in zip(folders, named, strict=True) if not split])
    ids: _Ids = cache(lambda index: id_in_header(headers[paths[index]]))
    depth, classes, problems = _class_folders(rests, ids)
    levels = [
        depth if classes.intersection(map(cells.fold_text, parts[depth : depth + 1])) else None for parts in rests
    ]
    others = [[part for at, part in enumerate(parts) if at != levels[index]] for index, parts in enumerate(rests)]
    patients = _joined([_patient(parts, partial(ids, index)) for index, parts in enumerate(others)], ids)
    own_name = cells.fold_text(root.resolve().name)
    unexplained = {}
    for index, (path, split, parts, patient) in enumerate(zip(paths, splits, rests, patients, strict=True)):
        case, level = cases[path], levels[index]
        label = None if level is None else cells.parse_label(parts[level])
        if not classes and own_name in _CLASS_NAMES:
            label = own_name
        split = case.split or split or cells.SPLIT_NAMES.get(own_name)
        cases[path] = replace(case, label=label or case.label, patient=case.patient or patient, split=split)
        if len(parts) > (0 if level is None else level + 1) and not (case.patient or patient or ids(index)):
            unexplained[path] = others[index]
    return [*problems, _group_by_folder(cases, unexplained)] if unexplained else problems


def _group_by_folder(cases: dict[Path, Case], folders: Mapping[Path, Sequence[str]]) -> Problem:
    """Take the first level with many folders for patients. If that is wrong the split is coarse, but it cannot leak."""
    for depth in range(1, max(map(len, folders.values())) + 1):
        patients = {path: "/".join(parts[:depth]) for path, parts in folders.items()}
        names = sorted(set(patients.values()))
        if len(names) >= _FEWEST_PATIENTS:
            cases |= {path: replace(cases[path], patient=patient) for path, patient in patients.items()}
            message = f"the folders {some_of(names, 3)} are taken for patients. Are they something else? {_REMEDY}"
            return Problem("folders_as_patients", names[0], message)
    message = (
        f"it is unclear whether the folders {some_of(names, 3)} are classes or patients, so they count as neither, and "
        f"the scans of one may be both trained and tested on. {_REMEDY}"
    )
    return Problem("unclear_folders", names[0], message)


def _class_folders(folders: Sequence[Sequence[str]], ids: _Ids) -> tuple[int, set[str], list[Problem]]:
    """The depth at which folders name classes, and which do: where a known class occurs, else the one without ids."""
    depth = max(map(len, folders), default=0)
    levels = [{cells.fold_text(parts[level]) for parts in folders if level < len(parts)} for level in range(depth)]
    known = [level for level, names in enumerate(levels) if names & _CLASS_NAMES]
    worded = [level for level, names in enumerate(levels) if sum(not _NO_CLASS.fullmatch(name) for name in names) > 1]
    if not known and len(worded) != 1:
        return 0, set(), []
    level = (known or worded)[0]
    familiar, others = levels[level] & _CLASS_NAMES, levels[level] - _CLASS_NAMES
    owners = {
        (parts[level], ids(index))
        for index, parts in enumerate(folders)
        if level < len(parts) and cells.fold_text(parts[level]) in others
    }
    if _are_patients(others, {id_ for _, id_ in owners if id_}, len(owners)):  # They may lie beside `normal`.
        return level, familiar, []
    if len(others) < 2:
        return level, levels[level], []
    names = some_of(sorted(others), _MOST_CLASSES)
    message = f"the folders {names} are taken for classes. Are they something else? {_REMEDY}"
    return level, levels[level], [Problem("folders_as_classes", min(folder for folder, _ in owners), message)]


def _are_patients(names: set[str], ids: set[str], pairs: int) -> bool:
    """Whether folders are no classes, given the patient ids in them and the number of pairs of a folder and an id."""
    if len(names) < 2:
        return all(map(_PATIENT_FOLDER.fullmatch, names))
    return len(names) > _MOST_CLASSES or all(map(_NO_CLASS.fullmatch, names)) or len(names) == len(ids) == pairs


def _patient(parts: Sequence[str], id_: Callable[[], str | None]) -> str | None:
    """The folders down to the first that is named like a patient. A date counts only if the header knows no better."""
    for end, part in enumerate(parts, 1):
        if _PATIENT_FOLDER.fullmatch(cells.fold_text(part)) and not (_YEAR_OR_DATE.fullmatch(part) and id_()):
            return "/".join(parts[:end])
    return None


def _joined(patients: Sequence[str | None], ids: _Ids) -> list[str | None]:
    """A number may be that of a visit, or of a patient on one disc. Folders are joined if their DICOM files say so.

    A scan outside such folders joins the one that has its id.
    """
    numbered = sorted(set(filter(None, patients)))
    position = {name: index for index, name in enumerate(numbered)}
    visits = defaultdict(set)
    for index, name in enumerate(patients):
        if name in position and (id_ := ids(index)):
            visits[id_].add(position[name])
    most = min(_MOST_VISITS, max(len(numbered) - 1, 1))
    folders_of = {id_: sorted(group) for id_, group in visits.items() if len(group) <= most}
    links = [group for group in folders_of.values() if len(group) > 1]
    first = {numbered[index]: numbered[group[0]] for group in connect(len(numbered), links) for index in group}
    by_id: dict[str | None, str] = {id_: first[numbered[group[0]]] for id_, group in folders_of.items()}
    return [first[name] if name else by_id.get(ids(index)) if by_id else None for index, name in enumerate(patients)]
