"""Small made-up studies, and ways to run the product on them."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

REPOSITORY = Path(__file__).parents[2]
SHARED = REPOSITORY.parent / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="../shared/data is absent")

BREAST = "breast_nodule_segmentation"
NODE_OUTLINER = "lymph_node_segmentation"
NODE_CLASSIFIER = "lymph_node_classification"
LUNG = "neonatal_lung_classification"
DIAGNOSIS = "breast_contrastive_diagnosis"

# The real configs, with networks small enough to train in seconds.
_SMALL = {"image_size": 64, "pretrained": False, "keep_best#times": 3}
_SMALL_UNET = _SMALL | {"backbone": None, "init": None, "network_def#widths": [8, 8, 16, 16, 16], "epochs": 14}
SMALL = {
    BREAST: _SMALL_UNET | {"learning_rate": 0.02, "batch_size": 4},
    NODE_OUTLINER: _SMALL_UNET | {"learning_rate": 0.02, "batch_size": 4},
    NODE_CLASSIFIER: _SMALL | {"backbone": "test_resnet", "epochs": 20, "learning_rate": 0.01, "batch_size": 8},
    DIAGNOSIS: _SMALL | {"backbone": "test_resnet", "epochs": 8, "learning_rate": 0.01, "batch_size": 8},
    LUNG: _SMALL | {"backbone": "test_vit", "epochs": 20, "learning_rate": 0.01, "batch_size": 8},
}


def draw_scan(random, label, shape=(96, 112)):
    """Speckle with no lesion (normal), a wide one (benign), or a tall one in a darkening scan (malignant)."""
    speckle = cv2.GaussianBlur(random.normal(size=shape), (0, 0), 1)
    pixels, mask = 150 + 25 * speckle / speckle.std(), np.zeros(shape, np.uint8)
    if label != "normal":
        axes = (int(random.integers(18, 26)), int(random.integers(10, 14)))
        centre = (int(random.integers(40, 70)), int(random.integers(36, 58)))
        cv2.ellipse(mask, centre, axes[:: -1 if label == "malignant" else 1], 0, 0, 360, 255, -1)
    if label == "malignant":
        pixels *= np.linspace(1.3, 0.5, shape[0])[:, None]
    return np.where(mask, pixels * 0.25, pixels).clip(5, 255).astype(np.uint8), mask


def write_study(folder, labels, seed=0):
    """A manifest with two scans and masks for each patient, who has one of `labels`."""
    random, rows = np.random.default_rng(seed), []
    (folder / "scans").mkdir(parents=True)
    for patient, label in enumerate(labels):
        for zone in ("L1", "R4"):
            name = f"scans/{patient:03}_{zone}"
            for suffix, pixels in zip(("", "_mask"), draw_scan(random, label), strict=True):
                cv2.imwrite(str(folder / f"{name}{suffix}.png"), pixels)
            cells = {"label": label, "patient": f"subject{patient:03}", "zone": zone, "spacing_mm": 0.25}
            rows.append({"image": f"{name}.png", "mask": f"{name}_mask.png", **cells})
    return write_rows(folder / "study.csv", rows)


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def read_mask(path):
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def as_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def python(*arguments, cwd=None, status=0):
    """Run Python in a process of its own, and insist on its exit status."""
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr[-3000:]
    return done.stdout
