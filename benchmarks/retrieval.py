"""Repeat the retrieval paper's ablation on DDTI, whose reports are model-written templates, and score the default.

    python benchmarks/retrieval.py ../shared/data --out runs/retrieval [--only default ablation]

Each row is five folds with one seed. The ablation trains and scores as the paper does, but on the default recipe's
features, layer sizes and number of epochs. Finished runs in the folder are read, not repeated.
"""

import argparse
import json
import time
from pathlib import Path

from figures import cell

import sonobundle
from sonobundle.bundles.catalog import open_bundle
from sonobundle.data.splits import plan_splits

BUNDLE = "thyroid_report_retrieval"
KEYS = (
    "map_image_to_text",
    "map_text_to_image",
    "map",
    "map_without_masks",
    "recall_at_1",
    "recall_at_5",
    "recall_at_10",
)
ORIGINAL = {"separate_layer": False, "shared_block": False}
_OF_THE_DEFAULT = (
    "epochs",
    "image_size",
    "backbone",
    "stages",
    "common_size",
    "network_def#text_features",
    "network_def#word_size",
)


def rows():
    """For each group, the titles and settings of its runs."""
    recipe = json.loads(open_bundle(BUNDLE).config("train_paper").read_text())
    paper = {key: value for key, value in recipe.items() if key not in _OF_THE_DEFAULT}
    return {
        "default": {"Default recipe": {}, "Default, both improvements off": ORIGINAL},
        "ablation": {
            "Original CM-GAN": paper | ORIGINAL,
            "Separate second layer alone": paper | {"shared_block": False},
            "Shared block alone": paper | {"separate_layer": False},
            "Both improvements": paper,
        },
    }


def print_row(title, metrics, prefix=""):
    cells = [f"{metrics[prefix + key]['value']:.3f}" if prefix + key in metrics else "" for key in KEYS]
    cells[KEYS.index("map")] = cell(metrics[prefix + "map"])
    print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    groups = rows()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    arguments = parser.parse_args()
    manifest = arguments.data / "ddti.csv"
    plan, seconds = plan_splits(manifest, "report", folds=5), {}
    print("| Model |", " | ".join(KEYS), "|")
    for title, settings in (row for group in arguments.only for row in groups[group].items()):
        out, started = arguments.out / "".join(each if each.isalnum() else "_" for each in title), time.process_time()
        if not (out / "configs/metadata.json").exists():
            sonobundle.train(BUNDLE, manifest, out, folds=5, settings=settings | {"split_plan": plan})
            seconds[title] = round(time.process_time() - started)
        metrics = json.loads((out / "metrics.json").read_text())
        print_row(title, metrics)
        print_row("CCA on its features", metrics, "cca_")
    print_row("Chance", metrics, "chance_")
    print("CPU seconds for five folds (the first run also computes the features):", seconds)
