"""Made-up data sets of any size for timing: scanner screens with a lesion, its mask, a label and a report.

No two scans are alike, so none is taken for a copy, and no model or heuristic was tuned on them.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from pydicom import uid

from sonobundle.data.case import Case
from sonobundle.files import read_json
from sonobundle.results.overlays import data_url
from sonobundle.results.writer import PICTURES_IN_REPORT, Record, write_summary

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.scan_files import screen, speckle, write_dicom, write_encapsulated, write_video
from support.studies import write_rows

_LAYOUT = np.array([(480, 640), (400, 520), (40, 60)])  # the screen, the scan, and its corner
_REPORTS = {"benign": "A wide nodule. Smooth margin.", "malignant": "A tall nodule. Uneven margin."}
_SERIES = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()}


@cache
def _grains():
    return cv2.GaussianBlur(speckle(*2 * _LAYOUT[1]), (0, 0), 1.2)


def _draw(number, label, frames, shrink):
    """Grey screens, over which the tissue drifts, and the first one's mask."""
    random, (shape, (rows, columns), corner) = np.random.default_rng(number), _LAYOUT // shrink
    echo = cv2.resize(random.uniform(0.5, 2, (50, 20)).astype(np.float32), (columns, rows))
    axes = random.uniform((140, 70), (220, 120))[:: 1 if label == "benign" else -1] / shrink
    lesion = np.zeros(echo.shape, np.uint8)
    cv2.ellipse(lesion, (random.uniform(150, 250, 2) / shrink, axes, 10), 255, cv2.FILLED)
    echo[lesion > 0] *= 0.2
    top, left = random.integers(_LAYOUT[1])
    tissue = cv2.multiply(_grains()[top : top + rows, left : left + columns], echo, dtype=cv2.CV_8U)
    screens = [screen((np.roll(tissue, frame, 1), *corner), shape=shape) for frame in range(frames)]
    return screens, np.pad(lesion, [(side, side) for side in corner])


def _write_case(folder, kinds, frames, shrink, number):
    label, kind = list(_REPORTS)[number // len(kinds) % 2], kinds[number % len(kinds)]
    screens, mask = _draw(number, label, frames, shrink)
    screens = [cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) for grey in screens]  # as most scanners export them
    row = {"image": f"scans/{number}.{kind}", "label": label, "patient": number, "report": _REPORTS[label]}
    path = folder / row["image"]
    if kind == "mp4":
        write_video(path, screens)
    elif kind == "dcm" and frames > 1:
        jpegs = [cv2.imencode(".jpg", pixels)[1].tobytes() for pixels in screens]
        tags = {"spacing_mm": 0.08, "PhotometricInterpretation": "YBR_FULL_422", **_SERIES}
        write_encapsulated(path, np.stack(screens), jpegs, uid.JPEGBaseline8Bit, **tags)
    elif kind == "dcm":
        write_dicom(path, screens[0], 0.08, **_SERIES)
    else:
        cv2.imwrite(path, screens[0])
    if frames == 1:
        row["mask"] = f"masks/{number}.png"
        cv2.imwrite(folder / row["mask"], mask)
    return row


def write_data_set(folder, count, kinds, frames, shrink, held_out):
    """`scans/`, for stills `masks/`, and last `data.csv`, in which `held_out` cases each validate and test."""
    for part in ("scans", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(partial(_write_case, folder, kinds, frames, shrink), range(count)))
    splits = ["test"] * held_out + ["val"] * held_out + ["train"] * count
    write_rows(folder / "data.csv", [row | {"split": split} for row, split in zip(rows, splits, strict=False)])


def double_report(out):
    """Write the summary of a prediction anew with each result twice, and return how many that makes."""
    written = read_json(out / "results.json")
    records = [Record(Case(Path(row["input"]), row["input"]), row) for row in 2 * written["results"]]
    for record in records[:PICTURES_IN_REPORT]:  # Whole overlays, which are larger than the usual thumbnails.
        record.picture = data_url((out / record.row["overlay"]).read_bytes())
    write_summary(out, written["model"], records, [])
    return len(records)
