"""The peer nnU-Net v2 in 2D, with its own plans and defaults. Run it with the Python that has `nnunetv2`.

    python benchmarks/nnunet_peer.py train --home DIR --train FOLDER --val FOLDER --minutes N
    python benchmarks/nnunet_peer.py predict --home DIR --images FOLDER --out DIR

A FOLDER to learn from holds `images/<name>_0000.png` and `labels/<name>.png`. `train` prints how many steps it took.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

DATASET = "Dataset001_Breast"


def run(program, *words):
    subprocess.run([Path(sys.executable).with_name(program), *map(str, words)], check=True, stdout=sys.stderr)


def plan(home, parts):
    raw = home / "raw" / DATASET
    names = {part: sorted(file.stem for file in (folder / "labels").iterdir()) for part, folder in parts.items()}
    for folder in parts.values():
        for kind in ("images", "labels"):
            shutil.copytree(folder / kind, raw / f"{kind}Tr", dirs_exist_ok=True)
    description = {"channel_names": {"0": "US"}, "labels": {"background": 0, "lesion": 1}, "file_ending": ".png"}
    (raw / "dataset.json").write_text(json.dumps(description | {"numTraining": sum(map(len, names.values()))}))
    run("nnUNetv2_plan_and_preprocess", "-d", 1, "-c", "2d", "-np", 1, "-npfp", 1)
    (home / "preprocessed" / DATASET / "splits_final.json").write_text(json.dumps([names]))


def train(minutes):
    """nnU-Net's own trainer, with its schedule fitted into each core's CPU time in place of its 1,000 epochs."""
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112  Its dozen loaders would take the network's cores.
    trainer = get_trainer_from_args(DATASET, "2d", 0, device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.network.train()
    started, steps = time.process_time(), 0
    while (progress := (time.process_time() - started) / (60 * minutes * torch.get_num_threads())) < 1:
        trainer.lr_scheduler.step(progress * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")
    print(steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "predict"])
    for folder in ("home", "train", "val", "images", "out"):
        parser.add_argument(f"--{folder}", type=Path)
    parser.add_argument("--minutes", type=float)
    arguments = parser.parse_args()
    os.environ |= {f"nnUNet_{part}": str(arguments.home / part) for part in ("raw", "preprocessed", "results")}
    if arguments.command == "train":
        if not (arguments.home / "preprocessed" / DATASET / "splits_final.json").exists():
            plan(arguments.home, {"train": arguments.train, "val": arguments.val})
        train(arguments.minutes)
    else:
        run(
            "nnUNetv2_predict",
            "-i",
            arguments.images,
            "-o",
            arguments.out,
            "-d",
            1,
            "-c",
            "2d",
            "-f",
            0,
            "-device",
            "cpu",
        )
