"""Scoring outlines against an expert's, at the image's own size."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from sonobundle.data.case import Case
from sonobundle.data.given import Given
from sonobundle.evaluation import plots
from sonobundle.evaluation.bootstrap import Metrics, Ratio, Share, estimate, mean_of
from sonobundle.evaluation.scoring import Scored, Scorer
from sonobundle.inference.segmenter import measure_given
from sonobundle.results.lesion import SIZES, Lesion
from sonobundle.results.overlays import key_picture
from sonobundle.results.result import Result
from sonobundle.scans.regions import Spacing

_MEANS = ("dice", "iou", "precision", "recall", "hd95_mm", "hd95_px", "long_axis_error_mm", "long_axis_error_px")
_SHARES = {"miss_rate": "missed", "false_alarm_rate": "false_alarm"}


class SegmentationScorer(Scorer):
    needs = "mask"
    legend = "Green: the expert's outline. Red: ours."

    def score(self, scored: Scored, result: Result) -> None:
        truth, expert = _expert(scored.case, result)
        outlined = np.asarray(truth.any((1, 2)))
        scored.row |= {"has_lesion": bool(outlined.any()), "lesions": len(result.lesions)}
        if not outlined.any():
            scored.row["false_alarm"] = bool(result.lesions)
            return
        shared = ours = 0
        for index, mask in enumerate(result.iter_masks()):
            if outlined[index]:  # as in training, a clip's other frames count as not drawn
                shared += int(np.count_nonzero(mask & truth[index]))
                ours += int(np.count_nonzero(mask))
        scored.row |= overlap(shared, ours, int(np.count_nonzero(truth)))
        result = replace(result, key_frame=expert.key_frame)
        if result.lesions and expert.lesions:
            scored.row["hd95_px"] = hausdorff95(result.mask, truth[expert.key_frame], (1, 1))
            if spacing := expert.lesions[0].spacing_mm:
                scored.row["hd95_mm"] = hausdorff95(result.mask, truth[expert.key_frame], spacing)
            scored.row |= _sizes(expert.lesions[0], result.lesions)

    def metrics(self, scored: list[Scored]) -> Metrics:
        columns = {name: name for name in _MEANS} | _SHARES
        values = {name: [each.row.get(column) for each in scored] for name, column in columns.items()}
        statistics = {name: mean_of(of, Share if name in _SHARES else Ratio) for name, of in values.items()}
        metrics = estimate(statistics, [each.case.patient for each in scored])
        return {name: figure | {"n": len(scored) - values[name].count(None)} for name, figure in metrics.items()}

    def plots(self, scored: list[Scored]) -> list[str]:
        measured = [each.row for each in scored if "expert_long_axis_px" in each.row]
        in_mm = [row for row in measured if row["expert_long_axis_mm"] and row["long_axis_mm"]]
        in_px = [row for row in measured if not row["expert_long_axis_mm"]]
        return [
            plots.bland_altman(
                expert=np.array([row[f"expert_{axis}_axis_{unit}"] for row in rows]),
                ours=np.array([row[f"{axis}_axis_{unit}"] for row in rows]),
                title=f"{axis.capitalize()} axis",
                unit=unit,
            )
            for unit, rows in (("mm", in_mm), ("px", in_px))
            for axis in ("long", "short")
            if len(rows) > 1
        ]

    def worst_first(self, scored: list[Scored]) -> list[Scored]:
        shown = [each for each in scored if each.row["has_lesion"] or each.row["false_alarm"]]
        return sorted(shown, key=lambda each: (each.row.get("dice", 0), not each.row["has_lesion"]))

    def illustrate(self, scored: Scored, result: Result) -> tuple[np.ndarray, str]:
        truth, expert = _expert(scored.case, result)
        if not scored.row["has_lesion"]:
            return key_picture(result, truth[result.key_frame]), "False alarm"
        picture = key_picture(replace(result, key_frame=expert.key_frame), truth[expert.key_frame])
        return picture, "Missed" if scored.row["missed"] else f"Dice {scored.row['dice']:.2f}"


def overlap(shared: int, ours: int, expert: int) -> dict[str, Any]:
    """From pixel counts. An empty mask of ours has precision 0."""
    return {
        "dice": 2 * shared / (ours + expert),
        "iou": shared / (ours + expert - shared),
        "precision": shared / max(ours, 1),
        "recall": shared / expert,
        "missed": not shared,
    }


def hausdorff95(first: np.ndarray, second: np.ndarray, spacing: Spacing) -> float:
    """The greater of the two directed 95th percentiles of the distances between two masks' edges, as MONAI has it."""
    from scipy.spatial import KDTree  # slow to import, and other kinds of model have no use for it

    one, other = _edge(first) * spacing, _edge(second) * spacing
    return max(float(np.percentile(KDTree(to).query(start)[0], 95)) for start, to in ((one, other), (other, one)))


def _edge(mask: np.ndarray) -> np.ndarray:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return np.unique(np.concatenate(contours)[:, 0, ::-1], axis=0)


def _expert(case: Case, result: Result) -> tuple[np.ndarray, Result]:
    given = Given.of_case(case, result.scan, with_masks=True)
    assert given.masks is not None
    return given.masks, measure_given(result.scan, given)


def _sizes(expert: Lesion, ours: list[Lesion]) -> dict[str, Any]:
    """The sizes of the expert's largest lesion, and of the largest of ours that touches it."""
    match = next((lesion for lesion in ours if _touch(lesion, expert)), None)
    if match is None:
        return {}
    sizes = {name: getattr(match, name) for name in SIZES} | {f"expert_{name}": getattr(expert, name) for name in SIZES}
    for unit in ("mm", "px"):
        if sizes[f"long_axis_{unit}"] and sizes[f"expert_long_axis_{unit}"]:
            sizes[f"long_axis_error_{unit}"] = abs(sizes[f"long_axis_{unit}"] - sizes[f"expert_long_axis_{unit}"])
    return sizes


def _touch(first: Lesion, second: Lesion) -> bool:
    both = first.box.intersection(second.box)
    if not both.size:
        return False
    one, other = (each.blob.patch[both.shifted(-each.box.top, -each.box.left).slices] for each in (first, second))
    return bool((one & other).any())
