"""A made-up study with reports, and the settings for a tiny retrieval run."""

from pathlib import Path

import cv2
import numpy as np

import sonobundle
from support.studies import draw_scan, write_rows

RETRIEVAL = "thyroid_report_retrieval"
# The real config, on an early stage of a tiny backbone with random weights.
SMALL_RETRIEVAL = {
    "backbone": "test_resnet",
    "stages": [1],
    "pretrained": False,
    "image_size": 48,
    "passes": 1,
    "common_size": 16,
    "network_def#word_size": 8,
    "network_def#text_features": 12,
    "network_def#dropout": 0.1,
    "epochs": 40,
    "learning_rate": 0.01,
    "keep_best#times": 1,
}
# A `run` and its `index` in format 1, of `write_reported_study` and these settings. Never write them again: they prove
# that today's code reads what an earlier release saved.
STORED = Path(__file__).parents[1] / "retrieval/stored"

FINDINGS = {
    "normal": ("Even tissue. No nodule.", "腺体回声均匀，未见结节。"),  # noqa: RUF001
    "benign": ("A wide nodule. Smooth margin.", "可见扁平结节，边界清晰。"),  # noqa: RUF001
    "malignant": ("A tall nodule. Calcified bands.", "可见直立结节，内有条状钙化。"),  # noqa: RUF001
}


def draw_case(random, label):
    """A scan and its mask, in classes that even a backbone with random weights tells apart."""
    pixels, mask = draw_scan(random, label)
    if label == "malignant":
        pixels[(mask > 0) & (np.arange(len(mask))[:, None] % 8 < 4)] = 255
    return pixels, mask


def surname(patient):
    return "Quill" + "".join(chr(ord("a") + int(digit)) for digit in f"{patient:03}")


def write_reported_study(folder, patients=36, seed=0):
    """A manifest with a scan, mask and label for each patient, a `report` that names them, and a `chinese` one."""
    random, rows = np.random.default_rng(seed), []
    for part in ("scans", "masks"):
        (folder / part).mkdir(parents=True)
    for patient in range(patients):
        label, name = list(FINDINGS)[patient % 3], f"scans/{patient:03}.png"
        for file, pixels in zip((name, f"masks/{patient:03}.png"), draw_case(random, label), strict=True):
            cv2.imwrite(str(folder / file), pixels)
        english, chinese = FINDINGS[label]
        cells = {"patient": f"subject{patient:03}", "report": f"{surname(patient)}: {english}", "chinese": chinese}
        rows.append({"image": name, "mask": f"masks/{patient:03}.png", "label": label, **cells})
    return write_rows(folder / "study.csv", rows)


def read_until_ctrl_c(name):
    """A `sonobundle.read` that is interrupted at the file of this name."""

    def read(path):
        if path.name == name:
            raise KeyboardInterrupt
        return sonobundle.read(path)

    return read
