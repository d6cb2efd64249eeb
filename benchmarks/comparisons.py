"""Repeat the papers' comparisons at a reduced budget: on stand-in data, except for the breast model.

    python benchmarks/comparisons.py ../shared/data --out runs/comparisons [--only mfef activations ...]

Each row is one run with one seed. Finished runs in the folder are read, not repeated.
"""

import csv
import json
import random
from dataclasses import replace

import cv2
from figures import cell
from options import chosen_tasks
from simulated_pairs import write_pairs

import sonobundle
from sonobundle.custom_nets.noisy_activations import ACTIVATIONS
from sonobundle.data.splits import Splits, plan_splits
from sonobundle.engines.views import VIEWS
from sonobundle.transforms.preparation import evenly, resize, to_grey

VGG, RESNET, DENSENET = "vgg16.tv_in1k", "resnet50.a1_in1k", "densenet161.tv_in1k"
VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def row(title, keys, bundle, data, out, settings, **options):
    """Train, and print a table row. A backbone whose weights cannot be had gets a row that says so."""
    out = out / "".join(letter if letter.isalnum() else "_" for letter in title)
    if not (out / "configs/metadata.json").exists():
        try:
            sonobundle.train(bundle, data, out, settings={"image_size": 64, "keep_best#times": 3} | settings, **options)
        except sonobundle.InputError as error:
            if "pretrained weights could not be loaded" not in str(error):
                raise
            print(f"| {title} | its weights could not be downloaded |", flush=True)
            return
    metrics = json.loads((out / "metrics.json").read_text())
    cells = [cell(metrics[key], ".2f") for key in keys]
    print("|", " | ".join([title, *cells]), "|", flush=True)


def mfef(data, out):
    print("\nBoth breast test splits: Dice. The paper's network from scratch, narrowed, 64 px, 4 epochs.")
    manifests = [data / "busi_curated.csv", data / "breast_usg.csv"]
    budget = {"epochs": 4, "network_def#widths": [20, 32, 48, 64, 64], "learning_rate": 0.003, "batch_size": 8}
    budget |= {"schedule#cosine": True, "keep_best#times": 1, "split_plan": plan_splits(manifests, "mask")}
    variants = {
        "U-Net": ("plain", False, False),
        "SplitB": ("splitb", False, False),
        "SplitB plus": ("splitb_plus", False, False),
        "MFEF": ("mfef", False, False),
        "SFA": ("plain", True, False),
        "CRF": ("plain", False, True),
        "MFEF, SFA": ("mfef", True, False),
        "MFEF, CRF": ("mfef", False, True),
        "SFA, CRF": ("plain", True, True),
        "MFEF, SFA, CRF": ("mfef", True, True),
    }
    for title, (block, sfa, crf) in variants.items():
        settings = budget | {"network_def#block": block, "network_def#sfa": sfa, "network_def#crf": crf}
        row(title, ["dice"], "breast_nodule_segmentation", manifests, out, settings, recipe="paper")


def activations(data, out):
    print("\nDDTI test split: Dice. The paper's network from scratch, narrowed, 64 px, 15 epochs.")
    budget = {"epochs": 15, "network_def#widths": [16, 32, 48, 64, 64], "learning_rate": 0.003, "batch_size": 8}
    for name in ACTIVATIONS:
        settings = budget | {"activation": name}
        row(name, ["dice"], "lymph_node_segmentation", data / "ddti.csv", out, settings, recipe="paper")


def transfer(data, out):
    print("\nCurated BUSI test split: AUC, sensitivity, specificity. Crops without the outline, 64 px, 3 epochs.")
    manifest = data / "busi_curated.csv"
    budget = {
        "epochs": 3,
        "train#dataset#passes": 2,
        "outline": False,
        "loss#smoothing": 0,
        "head_first": 0.3,
        "split_plan": plan_splits(manifest, "lesion"),
    }
    variants = {
        f"{backbone.split('.')[0]}, {mode}": {"backbone": backbone, "transfer": mode}
        for backbone in (VGG, RESNET, DENSENET)
        for mode in ("bottleneck", "last_block")
    }
    changes = {
        "plain cross-entropy": {"loss#balanced": False},
        "focal loss": {"focal_gamma": 2},
        "cost weight 50": {"cost": 50},
        "Borderline-SMOTE2": {"smote": True},
        "mean-max pooling": {"pooling": "mean_max"},
    }
    for name, change in changes.items():
        variants[f"resnet50, bottleneck, {name}"] = variants["resnet50, bottleneck"] | change
    for title, settings in variants.items():
        row(title, ["auc", "sensitivity", "specificity"], "lymph_node_classification", manifest, out, budget | settings)


def write_stills(manifest, folder):
    """Four frames of each clip as pictures, as the paper's data were."""
    folder.mkdir(exist_ok=True)
    with manifest.open(encoding="utf-8") as source, (folder / "stills.csv").open("w", newline="") as target:
        writer = csv.writer(target)
        writer.writerow(["image", "label", "patient", "fold"])
        for clip in csv.DictReader(source):
            scan = sonobundle.read(manifest.parent / clip["image"])
            for index, frame in enumerate(scan.iter_frames()):
                if index in evenly(range(scan.frames), 4):
                    name = f"{scan.path.stem}_{index}.png"
                    cv2.imwrite(str(folder / name), resize(to_grey(scan.areas[0].cut(frame)), 224))
                    writer.writerow([name, clip["label"], clip["patient"], clip["fold"]])
    return folder / "stills.csv"


def split_by_frame(plan):
    """The leak that `train` refuses: frames dealt into folds regardless of their patient."""
    cases = [case for splits in plan.partitions for case in splits.test]
    random.Random(0).shuffle(cases)
    folds = [cases[fold :: plan.folds] for fold in range(plan.folds)]
    turns = [folds[fold:] + folds[:fold] for fold in range(plan.folds)]
    partitions = [Splits([case for part in rest for case in part], val, test) for test, val, *rest in turns]
    return replace(plan, partitions=partitions)


def lung(data, out):
    print("\nCOVID-BLUES, four frames a clip, three folds: frame AUC, accuracy. 64 px, 4 epochs.")
    stills = write_stills(data / "covid_blues.csv", out / "stills")
    by_patient = plan_splits(stills, "label", folds=3)
    variants = {
        "ViT-Tiny, split by patient": {"backbone": VIT},
        "ViT-Tiny, split by frame": {"backbone": VIT, "split_plan": split_by_frame(by_patient)},
        "ResNet-18": {"backbone": "resnet18.a1_in1k"},
        "MobileNetV2": {"backbone": "mobilenetv2_100.ra_in1k"},
        "ShuffleNet V2": {"backbone": "shufflenet_v2_x1_0"},
        "ShuffleNet V2 from scratch": {"backbone": "shufflenet_v2_x1_0", "pretrained": False},
    }
    for title, change in variants.items():
        settings = {"epochs": 4, "split_plan": by_patient} | change
        row(title, ["auc", "accuracy"], "neonatal_lung_classification", stills, out, settings, folds=3)


def views(_, out):
    print("\nSimulated pairs, 200 test patients: AUC from B-mode alone. No labels in the loss, 48 px, 8 epochs.")
    pairs = write_pairs(out / "pairs", {"train": 256, "val": 64, "test": 200})
    budget = {"epochs": 8, "image_size": 48, "batch_size": 32, "learning_rate": 0.001, "schedule#stages": 1}
    budget["split_plan"] = plan_splits(pairs, "label")
    variants = {name: {"views": name} for name in VIEWS}
    variants |= {f"full, {name}": {"backbone": name} for name in ("resnet34", "resnet50")}
    for title, change in variants.items():
        row(title, ["auc"], "breast_contrastive_diagnosis", pairs, out, budget | change, recipe="paper")


if __name__ == "__main__":
    data, out, tasks = chosen_tasks(__doc__, mfef, activations, transfer, lung, views)
    for task in tasks:
        task(data, out)
