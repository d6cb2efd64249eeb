"""Which labels validate. Each round starts from the last one's weights, so who has trained never validates."""

from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from sonobundle.bundles.catalog import Bundle
from sonobundle.data.check import check
from sonobundle.data.groups import connect, sharing
from sonobundle.data.problems import refuse
from sonobundle.errors import InputError
from sonobundle.files import write_csv

FEWEST_PATIENTS = 3
_SHARE = 0.2
_COLUMNS = ("image", "mask", "label", "patient", "split")


def hold_out(rows: list[dict[str, Any]], model: Bundle, manifest: Path) -> Path:
    """Write `rows` as a manifest in which a fifth validates, and no patient does whom `model` has learned from."""
    write_csv(manifest, _COLUMNS, rows)
    report = check(manifest)
    refuse(report.blocking)
    groups = connect(len(rows), [*sharing(case.patient for case in report.cases), *report.copies])
    if len(groups) < FEWEST_PATIENTS:
        raise InputError(
            f"Training needs labels of {FEWEST_PATIENTS} patients, and has those of {len(groups)} (copies of a scan "
            "count as one). Submit labels of other patients."
        )
    strata = [case.label or seen.has_lesion for case, seen in zip(report.cases, report.sightings, strict=True)]
    if model.segments and (lesions := strata.count(True)) < 2:
        raise InputError(f"Training needs 2 labels that outline a lesion, and has {lesions}. Submit more.")
    learned, validated = (set(model.trained_on()[part]) for part in ("train", "val"))
    digests = [sighting.digest for sighting in report.sightings]
    unseen = [group for group in groups if learned.isdisjoint(digests[index] for index in group)]
    unseen.sort(key=lambda group: (validated.isdisjoint(digests[index] for index in group), len(group)))
    held = _fifth_of(unseen, strata)
    splits = ({"split": "val" if index in held else "train"} for index in range(len(rows)))
    write_csv(manifest, _COLUMNS, (row | split for row, split in zip(rows, splits, strict=True)))
    return manifest


def _fifth_of(groups: list[list[int]], strata: Sequence[Hashable]) -> set[int]:
    """The first groups that make up a fifth of each stratum, and leave some of it to train on."""
    totals, counts, held = Counter(strata), Counter[Hashable](), set()
    for group in groups:
        holds = Counter(strata[index] for index in group)
        wanted = any(counts[stratum] < _SHARE * totals[stratum] for stratum in holds)
        if wanted and all(counts[stratum] + count < totals[stratum] for stratum, count in holds.items()):
            counts += holds
            held.update(group)
    # Where a class is missing, training takes its own share, and its report flags the scans that the model knew.
    return held if all(counts[stratum] for stratum in totals if stratum) else set()
