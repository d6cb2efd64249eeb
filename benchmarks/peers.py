"""Train, score and time the breast model beside nnU-Net v2 and a stock U-Net, on the same files and splits.

    python benchmarks/peers.py ../shared/data/busi_curated.csv ../shared/data/breast_usg.csv --work build/peers

It takes about 90 minutes, and installs nnU-Net into an environment of its own under --work. Trainings and their masks
are kept there, so the same command goes on where it stopped. The timings are always taken anew, side by side.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import peers_files
from figures import cell
from matplotlib.figure import Figure
from processes import SONOBUNDLE, STOCK_UNET, measure

from sonobundle.data.case import SPLITS
from sonobundle.data.sources import load_cases
from sonobundle.files import read_json, write_json

BREAST = "breast_nodule_segmentation"
CLIP_FRAMES = 900


class Contestant(NamedTuple):
    title: str
    train: Callable[[], int] | None  # gives the number of steps
    predict: Callable[[Path, Path], list]  # the command for a folder of images and an output folder
    timed_images: int = 0
    splits: tuple[str, ...] = ("test", "val")  # The first gives its figures.


def ours(title, model, train=None, timed_images=0, splits=("test", "val")):
    return Contestant(
        title, train, lambda images, out: [*SONOBUNDLE, "predict", model, images, "--out", out], timed_images, splits
    )


def enter(manifests, work, minutes):
    def train_ours(run, minutes):
        def train():
            measure(*SONOBUNDLE, "train", BREAST, *manifests, "--out", work / run, "--minutes", minutes)
            card = (work / run / "docs/README.md").read_text(encoding="utf-8")
            return int(card.partition(" steps in ")[0].split()[-1])

        return ours(f"sonobundle, {minutes:g} minutes", work / run, train)

    python = work / "nnunet-env/bin/python"
    nnunet = [python, Path(__file__).with_name("nnunet_peer.py"), "--home", work / "nnunet"]
    stock = [*STOCK_UNET, "--weights", work / "stock.pt"]

    def steps(*command):
        return int(measure(*command, "--minutes", minutes).output.split()[-1])

    def train_nnunet():
        if not python.with_name("nnUNetv2_predict").exists():
            measure(sys.executable, "-m", "venv", python.parents[1])
            measure(python, "-m", "pip", "install", "nnunetv2")
        return steps(*nnunet, "train", "--train", work / "train", "--val", work / "val")

    return {
        # The test split only: the shipped weights have learned from the validation images too.
        "shipped": ours("sonobundle, shipped weights", BREAST, timed_images=1000, splits=("test",)),
        "equal": train_ours("equal", minutes),
        "quarter": train_ours("quarter", minutes / 4),
        "stock": Contestant(
            f"Stock U-Net, {minutes:g} minutes",
            lambda: steps(*stock, "train", *manifests),
            lambda images, out: [*stock, "predict", images, "--out", out],
            200,
        ),
        "nnunet": Contestant(
            f"nnU-Net, {minutes:g} minutes, scored on every tenth image",
            train_nnunet,
            lambda images, out: [*nnunet, "predict", "--images", images, "--out", out],
            2,
            ("tenth",),  # All of them would take it an hour.
        ),
    }


def accuracy(name, contestant, work, splits):
    record = work / f"{name}.json"
    if not record.exists():
        write_json(record, {"steps": contestant.train() if contestant.train else None})
    figures = read_json(record)
    for split in contestant.splits:
        if split not in figures:
            out = work / "masks" / name / split
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir(parents=True)
            measure(*contestant.predict(work / split / "images", out))
            figures[split] = peers_files.score(work / split, *splits[split], out)
            if contestant.train:
                write_json(record, figures)
    return figures


def images_a_second(contestant, images, scratch):
    """Without the start-up, which would hide the slower contestants' pace."""
    seconds = []
    for count in (1, contestant.timed_images + 1):
        out = Path(tempfile.mkdtemp(dir=scratch))
        folder = peers_files.copy_evenly(images, Path(f"{out}.in"), count)
        seconds.append(measure(*contestant.predict(folder, out)).seconds)
        assert len(list(out.rglob("*.png"))) == count, f"{contestant.title} left out images"
    return contestant.timed_images / (seconds[1] - seconds[0])


def time_single_files(shipped, stock, image, scratch):
    dicom = peers_files.write_dicom(image, scratch / "dicom")
    for contestant in (shipped, stock):
        runs = [measure(*contestant.predict(dicom, Path(tempfile.mkdtemp(dir=scratch)))) for _ in range(5)]
        seconds = statistics.median(run.seconds for run in runs)
        print(f"- {contestant.title}, one DICOM file, median of 5: {seconds:.2f} s, {runs[0].peak_mb:.0f} MB")
    clip = measure(*shipped.predict(peers_files.write_clip(image, scratch / "clip.mp4", CLIP_FRAMES), scratch / "clip"))
    print(f"- {shipped.title}, a 640 x 480 clip: {CLIP_FRAMES / clip.seconds:.0f} frames a second")


def print_table(contestants, figures, paces, sources):
    header = ["", "Steps", "Validation Dice", *(f"Dice, {source}" for source in sources)]
    header += ["Malignant missed", "False alarms", "Images a second"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name, each in figures.items():
        test = each[contestants[name].splits[0]]
        row = [
            contestants[name].title,
            each["steps"] or "",
            f"{each['val']['dice']['value']:.3f}" if "val" in each else "",
        ]
        row += [cell(test[source]) for source in sources]
        row += [cell(test["malignant_missed"], ".0%"), cell(test["false_alarms"], ".0%")]
        print("|", " | ".join(map(str, row)), "|", f"{paces[name]:.3g}" if name in paces else "", "|")


def plot(contestants, figures, paces, path):
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.set(xscale="log", xlabel="Images a second, files in to masks out", ylabel="Test Dice, with its 95% interval")
    for name in (name for name in figures if name != "quarter"):
        dice = figures[name][contestants[name].splits[0]]["dice"]
        spread = abs(dice["value"] - dice["ci95"][0]), abs(dice["value"] - dice["ci95"][1])
        pace = paces.get(name, paces["shipped"])  # Our rows are one network.
        axes.errorbar(
            pace, dice["value"], [[each] for each in spread], fmt="o", capsize=4, label=contestants[name].title
        )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--prepare", nargs="*", metavar="NAME", help="only train and score these contestants")
    arguments = parser.parse_args()
    work, sources = arguments.work.resolve(), [manifest.stem for manifest in arguments.manifests]
    cases = [(case, manifest.stem) for manifest in arguments.manifests for case in load_cases(manifest)]
    splits = {split: list(zip(*(each for each in cases if each[0].split == split), strict=True)) for split in SPLITS}
    splits["tenth"] = [column[::10] for column in splits["test"]]
    for split, (members, _) in splits.items():
        if len(list((work / split).glob("labels/*"))) != len(members):
            peers_files.write_split(work / split, members)
    contestants = enter(arguments.manifests, work, arguments.minutes)
    chosen = contestants if arguments.prepare is None else arguments.prepare
    figures = {name: accuracy(name, contestants[name], work, splits) for name in chosen}
    if arguments.prepare is not None:
        return
    images = sorted((work / "test/images").iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        paces = {
            name: images_a_second(each, images, scratch) for name, each in contestants.items() if each.timed_images
        }
        print_table(contestants, figures, paces, sources)
        time_single_files(contestants["shipped"], contestants["stock"], images[0], Path(scratch))
    plot(contestants, figures, paces, work / "peers.png")


if __name__ == "__main__":
    main()
