"""Dividing a data set into train, val and test, such that no patient and no scan is on two sides."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from sonobundle.data.case import SPLITS, Case
from sonobundle.data.check import CheckReport, check
from sonobundle.data.dealing import deal
from sonobundle.data.groups import connect, sharing
from sonobundle.data.problems import counted, refuse, some_of
from sonobundle.data.sources import Columns, Source
from sonobundle.errors import InputError

# What a case must have. `lesion` is a label and an outlined lesion.
Needs = Literal["mask", "label", "lesion", "report"]

_LABELLED = ("label", "lesion")
_SHARES = (0.7, 0.1, 0.2)
_FEWEST_IN_STRATUM = 5  # patients
_WITHOUT_LESIONS = ("there is nothing to learn", "Dice cannot choose the weights", "there will be no Dice")
_TOLD_BY_THE_PLAN = ("unannotated", "unlabelled", "no_split", "trace_only", "not_ultrasound")


@dataclass(frozen=True)
class Splits:
    train: list[Case]
    val: list[Case]
    test: list[Case]


@dataclass(frozen=True)
class SplitPlan:
    partitions: list[Splits]  # one, or one for each fold
    folds: int
    notes: list[str]
    digests: Mapping[Path, str]
    organs: Sequence[frozenset[str]] = ()  # that the header of each usable case names

    def partition(self, fold: int | None = None) -> Splits:
        """The only partition, or with folds the one in which `fold` tests and the next validates."""
        if fold not in (range(self.folds) if self.folds else (None,)):
            raise ValueError(f"There is no fold {fold} in a plan with {self.folds} folds.")
        return self.partitions[fold or 0]


@dataclass(frozen=True)
class _Pool:
    """The cases of a check by their positions, with what decides where they may go."""

    report: CheckReport
    strata: Sequence[Hashable]
    groups: Sequence[Sequence[int]]  # patients, joined where they share a scan
    seed: int

    def divide(self, positions: Sequence[int], shares: Sequence[float], what: str) -> list[list[int]]:
        chosen = set(positions)
        groups = [kept for group in self.groups if (kept := [index for index in group if index in chosen])]
        if len(groups) < len(shares):
            raise InputError(
                f"{what} need at least {len(shares)} patients, but there are {len(groups)} (copies of a scan count as "
                "one). Add images of other patients, or a patient column if all DICOM files carry the same id."
            )
        return deal(groups, self.strata, shares, self.seed)


def plan_splits(
    source: Source, needs: Needs, columns: Columns = None, folds: int = 0, seed: int = 0, unlabelled: bool = False
) -> SplitPlan:
    """Check the data set, refuse what would spoil training or its figures, and divide the rest.

    With `unlabelled`, cases without a label train too, unless they show a held-out patient.
    """
    if folds and folds < 3:
        raise InputError(f"--folds is {folds}. Give 3 or more: one fold tests, one validates and the others train.")
    report = check(source, columns)
    cases = report.cases
    waived = {"two_labels"} if needs in ("mask", "report") else set()
    if folds:
        waived |= {"patient_in_two_splits", "image_in_two_splits"}
    refuse([problem for problem in report.blocking if problem.kind not in waived])

    notes = _warnings(report)
    spare = [index for index, case in enumerate(cases) if unlabelled and not case.label]
    usable = _usable(report, needs, set(spare), notes)
    groups = connect(len(cases), [*sharing(case.patient for case in cases), *report.copies])
    pool = _Pool(report, _strata(report, needs), groups, seed)
    divisions = _by_fold(pool, usable, folds, notes) if folds else [_by_split(pool, usable, notes)]
    partitions = []
    for fold, division in enumerate(divisions):
        where = f" when fold {fold} tests" if folds else ""
        division[0] += _apart_from(pool, spare, division[1] + division[2], by_split=not folds)
        parts = _without_leaks(report, division, where, notes)
        splits = Splits(
            *([replace(cases[i], split=name) for i in part] for name, part in zip(SPLITS, parts, strict=True))
        )
        _refuse_unfit(splits, needs, where)
        notes += _without_lesions(report, parts, where) if needs == "mask" else []
        partitions.append(splits)
    digests = {case.image: seen.digest for case, seen in zip(cases, report.sightings, strict=True) if seen.digest}
    return SplitPlan(partitions, folds, notes, digests, [report.sightings[index].organs for index in usable])


def _strata(report: CheckReport, needs: Needs) -> list[Hashable]:
    """A label of very few patients would send them all to train. Where labels are not learned, it counts as none."""
    patients = Counter(label for label, _ in {(case.label, case.patient) for case in report.cases})
    return [
        case.label
        if case.label and (needs in _LABELLED or patients[case.label] >= _FEWEST_IN_STRATUM)
        else seen.has_lesion
        for case, seen in zip(report.cases, report.sightings, strict=True)
    ]


def _without_lesions(report: CheckReport, parts: list[list[int]], where: str) -> list[str]:
    return [
        f"Warning: no image in {name} has a lesion{where}, so {harm}. Add outlined patients, or change the split."
        for name, part, harm in zip(SPLITS, parts, _WITHOUT_LESIONS, strict=True)
        if part and not any(report.sightings[index].has_lesion for index in part)
    ]


def _warnings(report: CheckReport) -> list[str]:
    """The first warning of each kind."""
    counts = Counter(problem.kind for problem in report.problems)
    firsts = {problem.kind: problem for problem in reversed(report.problems)}
    return [
        f"Warning: {firsts[kind]}" + (f" ({count - 1} more like it: see `sonobundle check`.)" if count > 1 else "")
        for kind, count in counts.items()
        if kind not in _TOLD_BY_THE_PLAN and not kind.endswith(("_splits", "_folds"))
    ]


def _leave_out(cases: Sequence[Case], positions: Sequence[int], why: str, notes: list[str]) -> None:
    if positions:
        notes.append(
            f"Left out {counted(len(positions), 'image')} {why}: {some_of(cases[i].origin for i in positions)}."
        )


def _apart_from(pool: _Pool, spare: list[int], held_out: list[int], by_split: bool) -> list[int]:
    held, cases = set(held_out), pool.report.cases
    free = {index for group in pool.groups if held.isdisjoint(group) for index in group}
    free -= {index for index in spare if by_split and cases[index].split in ("val", "test")}
    return [index for index in spare if index in free and pool.report.sightings[index].fingerprint is not None]


def _usable(report: CheckReport, needs: Needs, spare: set[int], notes: list[str]) -> list[int]:
    cases = report.cases
    if needs == "report" and not any(case.report for case in cases):
        raise InputError("No image has a report. Add a report column to the manifest, or use --column report=HEADER.")
    if needs == "mask" and not any(case.masks or case.outlines for case in cases):
        raise InputError(
            "No image has a mask. In a manifest, name the mask or Labelme files in a mask column (or --column "
            "mask=HEADER). In a folder, add <image>_mask.png files, a masks folder, or Labelme or VIA files."
        )
    if needs == "lesion" and not any(sighting.has_lesion for sighting in report.sightings):
        raise InputError("No image has an outlined lesion to crop to. Add masks, or use --set crop=false.")
    if needs in _LABELLED and not any(case.label for case in cases):
        raise InputError("No image has a label. Add a label column (or --column label=HEADER), or a folder per class.")
    lacking = "label" if needs in _LABELLED else needs
    fit = [case.outlined if needs == "mask" else bool(getattr(case, lacking)) for case in cases]
    others = {index for index, sighting in enumerate(report.sightings) if sighting.other_image}
    _leave_out(cases, sorted(others), "of another kind than ultrasound", notes)
    unfit = [index for index, ok in enumerate(fit) if not ok and index not in spare and index not in others]
    fit = [ok and index not in others for index, ok in enumerate(fit)]
    _leave_out(cases, unfit, f"without a {lacking}", notes)
    if needs == "lesion":
        bare = [index for index, ok in enumerate(fit) if ok and not report.sightings[index].has_lesion]
        _leave_out(cases, bare, "without an outlined lesion", notes)
        fit = [ok and bool(sighting.has_lesion) for ok, sighting in zip(fit, report.sightings, strict=True)]
    traces = [index for index, ok in enumerate(fit) if ok and report.sightings[index].trace_only]
    _leave_out(cases, traces, "with a trace but no 2D image", notes)
    return [index for index, ok in enumerate(fit) if ok and not report.sightings[index].trace_only]


def _by_split(pool: _Pool, usable: list[int], notes: list[str]) -> list[list[int]]:
    cases = pool.report.cases
    if not any(case.split for case in cases):
        return pool.divide(usable, _SHARES, "Training, validation and testing")
    _leave_out(cases, [index for index in usable if not cases[index].split], "without a split", notes)
    train, val, test = ([index for index in usable if cases[index].split == name] for name in SPLITS)
    if not train:
        raise InputError("No usable image is in the train split. Put some there, or give no splits at all.")
    if not val:
        train, _, _ = _without_leaks(pool.report, [train, [], test], "", notes)
        train, val = pool.divide(train, (0.875, 0.125), "Training and validation")
        notes.append(f"The split has no val part, so {counted(len(val), 'image')} of train now validate.")
    return [train, val, test]


def _by_fold(pool: _Pool, usable: list[int], folds: int, notes: list[str]) -> list[list[list[int]]]:
    cases = pool.report.cases
    given = sorted({fold for index in usable if (fold := cases[index].fold) is not None})
    if len(given) == folds:
        refuse([problem for problem in pool.report.problems if problem.kind.endswith("_in_two_folds")])
        _leave_out(cases, [index for index in usable if cases[index].fold is None], "without a fold", notes)
        members = [[index for index in usable if cases[index].fold == fold] for fold in given]
    else:
        if given:
            notes.append(f"The fold column has {counted(len(given), 'fold')}, not {folds}, so new folds were made.")
        members = pool.divide(usable, [1 / folds] * folds, f"{folds} folds")
    for fold, positions in enumerate(members):
        for index in positions:
            cases[index] = replace(cases[index], fold=fold)
    turns = [members[fold:] + members[:fold] for fold in range(folds)]
    return [[sorted(index for part in rest for index in part), val, test] for test, val, *rest in turns]


def _without_leaks(report: CheckReport, parts: list[list[int]], where: str, notes: list[str]) -> list[list[int]]:
    """Of copies that lie in several parts, keep those in test, else those in val."""
    part_of = {index: part for part, positions in enumerate(parts) for index in positions}
    leaks = set()
    for group in report.copies:
        placed = [index for index in group if index in part_of]
        last = max((part_of[index] for index in placed), default=0)
        leaks |= {index for index in placed if part_of[index] < last}
    _leave_out(report.cases, sorted(leaks), f"as suspected copies of held-out images{where}", notes)
    return [[index for index in positions if index not in leaks] for positions in parts]


def _refuse_unfit(splits: Splits, needs: Needs, where: str) -> None:
    classes = {case.label for case in (*splits.train, *splits.val, *splits.test) if case.label}
    if needs in _LABELLED and len(classes) < 2:
        raise InputError(f"Every image is labelled {some_of(classes)}. A classifier needs images of a second class.")
    for name, part in (("train", splits.train), ("val", splits.val)):
        if not part:
            raise InputError(f"All images in {name} look like copies of held-out ones{where}. Add other scans.")
        if needs in _LABELLED and (absent := sorted(classes - {case.label for case in part})):
            raise InputError(
                f"No image in {name} is labelled {some_of(absent)}{where}. Every class needs patients in both train "
                "and val: correct the spelling, add patients, change the split, or merge the class with another."
            )
