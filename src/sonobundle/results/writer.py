"""The files of `predict`: a mask and an overlay for each input, then the tables and the report."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sonobundle.data.case import Case
from sonobundle.files import write_bytes, write_csv, write_json
from sonobundle.results import exams as pooling
from sonobundle.results.lesion import MEASUREMENTS
from sonobundle.results.overlays import data_url, encode_jpeg, key_picture, thumbnail, write_overlay_video
from sonobundle.results.pages import write_page
from sonobundle.results.result import NOTICE, Result
from sonobundle.scans.mask_files import write_nifti_mask

MASKS, OVERLAYS = "masks", "overlays"
OUTPUTS = (MASKS, OVERLAYS, "results.csv", "results.json", "zones.csv", "exams.csv", "report.html")
_COLUMNS = ("input", "status", "message", "frames", "key_frame", "mask", "overlay", "dicom", "lesions")
PICTURES_IN_REPORT, _ROWS_IN_REPORT = 100, 1000
_LONGEST_STEM = 60  # characters, so that four-byte ones still fit a file name


@dataclass
class Record:
    """What is kept of one input once its pixels are gone."""

    case: Case
    row: dict[str, Any]
    picture: str | None = None
    neighbours: Sequence[str] = ()  # their pictures


def unique_stems(cases: Sequence[Case]) -> list[str]:
    """File names that differ even on a disk that ignores case: the input's stem, or more of its path if need be."""
    uses = Counter(case.image.stem.casefold() for case in cases)
    stems, taken = [], Counter[str]()
    for case in cases:
        image = case.image
        wanted = image.stem if uses[image.stem.casefold()] == 1 else f"{image.parent.name}_{image.name}"
        stem = base = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", wanted)[-_LONGEST_STEM:].lstrip(".") or "scan"
        while taken[stem.casefold()]:
            taken[base.casefold()] += 1
            stem = f"{base}-{taken[base.casefold()]}"
        taken[stem.casefold()] += 1
        stems.append(stem)
    return stems


def write_case(folder: Path, stem: str, case: Case, result: Result, pictured: bool) -> Record:
    """Write one input's mask and overlay."""
    record = Record(case, {"input": case.name, **result.to_json()})
    if result.status != "ok":
        return record
    scan, picture = result.scan, key_picture(result)
    row = record.row
    row["overlay"] = f"{OVERLAYS}/{stem}.jpg"
    write_bytes(folder / row["overlay"], encode_jpeg(picture))
    if result.frame_lesions is not None and scan.frames == 1:
        row["mask"] = f"{MASKS}/{stem}.png"
        write_bytes(folder / row["mask"], cv2.imencode(".png", result.mask.view(np.uint8) * 255)[1].tobytes())
    elif result.frame_lesions is not None:
        row["overlay"] = f"{OVERLAYS}/{stem}.mp4"
        write_overlay_video(folder / row["overlay"], result)
    if result.frame_lesions is not None and (scan.frames > 1 or scan.affine is not None):
        # A PNG cannot hold an image's geometry, so a still that has one gets both.
        write_nifti_mask(folder / f"{MASKS}/{stem}.nii.gz", scan, result.iter_masks())
        row.setdefault("mask", f"{MASKS}/{stem}.nii.gz")
    if pictured:
        record.picture = thumbnail(scan, picture)
        record.neighbours = [data_url(each.picture.read_bytes()) for each in result.neighbours]
    return record


def summarise(rows: Sequence[dict[str, Any]]) -> str:
    """One line, such as `3 inputs: 2 with a lesion, 1 error.`"""

    def outcome(row: dict[str, Any]) -> str:
        if row["status"] != "ok":
            return "skipped" if row["status"] == "skipped" else "failed"
        return row.get("prediction") or ("with a lesion" if row["lesions"] else "with no lesion")

    counts = ", ".join(f"{count} {name}" for name, count in Counter(map(outcome, rows)).most_common())
    return f"{len(rows)} input{'s' * (len(rows) != 1)}: {counts}."


def write_summary(folder: Path, model: dict[str, Any], records: list[Record], exams: list[pooling.Pooled]) -> None:
    """Write the tables and the report. `results.csv` comes last, so it is there only once all else is."""
    rows, probabilities = [record.row for record in records], [f"p_{name}" for name in model["classes"]]
    done = [row for row in rows if row["status"] == "ok"]
    pooled = {
        "zones": [{"exam": exam.name, "zone": z.name, **_cells(z)} for exam in exams for z in exam.zones if z.name],
        "exams": [{"exam": exam.name, **_cells(exam), "scans_without_result": len(exam.unread)} for exam in exams],
    }
    for name, table in pooled.items():
        if table:
            write_csv(folder / f"{name}.csv", list(table[0]), table)
    write_json(folder / "results.json", {"notice": NOTICE, "model": model, "results": rows, **pooled})
    write_page(
        folder / "report.html",
        "prediction.html",
        model=model,
        summary=summarise(rows),
        done=done,
        unfinished=[row for row in rows if row["status"] != "ok"],
        pictured=[(record.row, record.picture, record.neighbours) for record in records if record.picture],
        outlines=any("lesions" in row for row in done),
        exams=exams,
        charted_zones=pooling.CHARTED_ZONES,
        chart_columns=pooling.CHART_COLUMNS,
        most_rows=_ROWS_IN_REPORT,
    )
    columns = [*_COLUMNS, *MEASUREMENTS, "prediction", *probabilities, "notice"]
    write_csv(folder / "results.csv", columns, (row | {"notice": NOTICE} for row in rows))


def _cells(pooled: pooling.Pooled) -> dict[str, Any]:
    probabilities = {f"p_{name}": p for name, p in pooled.probabilities.items()}
    return {"scans": len(pooled.cases), "prediction": pooled.prediction, **probabilities}
