"""Where a breast model errs on the test splits: by class, and by the lesion's size.

    python benchmarks/breast_errors.py ../shared/data/busi_curated.csv ../shared/data/breast_usg.csv [--model RUN]

BUSI has no spacing, so a size is the share of the image that the lesions cover.
"""

import argparse
import csv
import math
import tempfile
from pathlib import Path

from figures import cell

import sonobundle
from sonobundle.data.masks import read_mask
from sonobundle.data.sources import load_cases
from sonobundle.evaluation.bootstrap import Share, estimate, mean_of

SIZES = {"Under 2% of the image": 0.02, "2 to 10%": 0.1, "Over 10%": math.inf}


def lesion_rows(model, manifest):
    with tempfile.TemporaryDirectory() as out:
        print(f"{manifest.name}: {sonobundle.evaluate(model, manifest, out)}\n")
        with Path(out, "cases.csv").open(encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row["dice"]]
    cases = {case.name: case for case in load_cases(manifest)}
    for row in rows:
        case = cases[row["image"]]
        share = read_mask(case, sonobundle.read(case.image)).mean()
        yield row | {"size": next(name for name, limit in SIZES.items() if share < limit)}


def print_row(title, rows):
    dice, missed = [float(row["dice"]) for row in rows], [row["missed"] == "True" for row in rows]
    figures = estimate({".3f": mean_of(dice), ".1%": mean_of(missed, Share)}, [row["patient"] for row in rows])
    cells = [cell(figure, form) for form, figure in figures.items()]
    print("|", " | ".join([title, str(len(rows)), *cells]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--model", default="breast_nodule_segmentation")
    arguments = parser.parse_args()
    lesions = [row for manifest in arguments.manifests for row in lesion_rows(arguments.model, manifest)]
    print("| Lesions | Images | Dice | Missed whole |\n|---|---|---|---|")
    for group in ("benign", "malignant", *SIZES):
        print_row(group.capitalize(), [row for row in lesions if group in (row["label"], row["size"])])
