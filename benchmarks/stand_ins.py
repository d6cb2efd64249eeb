"""Train the default recipes on stand-in or outside data, beside the stock U-Net.

    python benchmarks/stand_ins.py ../shared/data --out runs/stand_ins [--only outline stock classify lung diagnose]

All five take about 80 minutes.
"""

import csv
import json

import numpy as np
import peers_files
from options import chosen_tasks
from processes import SONOBUNDLE, STOCK_UNET, measure

from sonobundle.data.sources import load_cases
from sonobundle.evaluation.bootstrap import estimate
from sonobundle.evaluation.classification import auc


def report(title, folder, key, usage):
    figure = json.loads((folder / "metrics.json").read_text())[key]
    print(f"{title}: {key} {figure}; {usage.seconds / 60:.1f} minutes in all, {usage.peak_mb:.0f} MB", flush=True)


def outline(data, out):
    usage = measure(*SONOBUNDLE, "train", "lymph_node_segmentation", data / "ddti.csv", "--out", out, "--minutes", 10)
    report("DDTI test split", out, "dice", usage)


def stock(data, out):
    cases = [case for case in load_cases(data / "ddti.csv") if case.split == "test"]
    peers_files.write_split(out / "test", cases)
    measure(*STOCK_UNET, "train", data / "ddti.csv", "--weights", out / "stock.pt", "--minutes", 10)
    measure(*STOCK_UNET, "predict", out / "test/images", "--weights", out / "stock.pt", "--out", out / "masks")
    dice = peers_files.score(out / "test", cases, ["ddti"] * len(cases), out / "masks")["dice"]
    print(f"Stock U-Net on the DDTI test split: {dice}", flush=True)


def classify(data, out):
    busi, outside = data / "busi_curated.csv", out.with_name("classify_outside")
    usage = measure(*SONOBUNDLE, "train", "lymph_node_classification", busi, "--out", out, "--minutes", 5)
    measure(*SONOBUNDLE, "evaluate", out, data / "breast_usg.csv", "--split", "all", "--out", outside)
    report("Trained on BUSI, all BrEaST lesions", outside, "auc", usage)


def lung(data, out):
    clips = data / "covid_blues.csv"
    usage = measure(
        *SONOBUNDLE, "train", "neonatal_lung_classification", clips, "--out", out, "--folds", 5, "--minutes", 3
    )
    report("COVID-BLUES clips, five folds", out, "auc", usage)


def diagnose(data, out):
    busi, segmenter, outside = data / "busi_curated.csv", out / "segmenter", out / "outside"
    if not (segmenter / "metrics.json").exists():
        measure(*SONOBUNDLE, "train", "breast_nodule_segmentation", busi, "--out", segmenter, "--set", "epochs=20")
    usage = measure(*SONOBUNDLE, "train", "breast_contrastive_diagnosis", busi, "--out", out / "run", "--minutes", 10)
    options = ["--segmenter", segmenter, "--split", "all", "--out", outside]
    measure(*SONOBUNDLE, "evaluate", out / "run", data / "breast_usg.csv", *options)
    report("Trained on BUSI, the BrEaST lesions that got an outline", outside, "auc", usage)
    with (outside / "cases.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] != "normal"]
    truth = np.array([row["label"] == "malignant" for row in rows])
    scores = np.array([float(row["p_malignant"] or 0) for row in rows])
    figure = estimate({"auc": auc(truth, scores)}, [row["patient"] for row in rows])
    print(f"All {len(rows)} lesions, with a probability of 0 where none was outlined: {figure}", flush=True)


if __name__ == "__main__":
    data, out, tasks = chosen_tasks(__doc__, outline, stock, classify, lung, diagnose)
    for task in tasks:
        task(data, out / task.__name__)
