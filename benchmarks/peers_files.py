"""The files that every contestant gets, and the one way in which their masks are scored."""

import shutil

import av
import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import UltrasoundImageStorage, generate_uid

from sonobundle.data.masks import read_mask
from sonobundle.evaluation.bootstrap import Ratio, Share, estimate, mean_of
from sonobundle.evaluation.segmentation import overlap
from sonobundle.scans.reader import read


def write_split(folder, cases):
    """Grey PNGs under the names that nnU-Net needs, and which the others take as well."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for index, case in enumerate(cases):
        Image.open(case.image).convert("L").save(folder / f"images/case{folder.name}{index:04}_0000.png")
        mask = read_mask(case, read(case.image))[0]
        Image.fromarray(mask.astype(np.uint8)).save(folder / f"labels/case{folder.name}{index:04}.png")


def copy_evenly(images, folder, count):
    folder.mkdir()
    for index in range(count):
        shutil.copy(images[index * len(images) // count], folder / f"case{index:04}_0000.png")
    return folder


def write_dicom(image, folder):
    dataset = Dataset()
    dataset.set_pixel_data(np.asarray(Image.open(image)), "MONOCHROME2", 8)
    dataset.SOPClassUID, dataset.Modality, dataset.PixelSpacing = UltrasoundImageStorage, "US", [0.08, 0.08]
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = generate_uid(), generate_uid()
    folder.mkdir()
    dataset.save_as(folder / "scan.dcm", enforce_file_format=True)
    return folder


def write_clip(image, path, frames):
    """A 640 x 480 screen on which the scan sways from side to side."""
    scan = np.asarray(Image.open(image).resize((520, 440)))
    with av.open(path, "w") as video:
        stream = video.add_stream("mpeg4", rate=30, width=640, height=480, bit_rate=8_000_000)
        for index in range(frames):
            screen = np.pad(np.roll(scan, round(40 * np.sin(index / 30)), 1), ((20, 20), (60, 60)))
            video.mux(stream.encode(av.VideoFrame.from_ndarray(screen, "gray")))
        video.mux(stream.encode())
    return path


def score(folder, cases, sources, out):
    """Dice over the images with a lesion, for each of the cases' `sources` and for all; misses; false alarms."""
    rows = []
    for index, (case, source) in enumerate(zip(cases, sources, strict=True)):
        name = f"case{folder.name}{index:04}"
        (written,) = out.rglob(f"{name}*.png")
        ours, expert = (np.asarray(Image.open(file)) > 0 for file in (written, folder / f"labels/{name}.png"))
        if not expert.any():
            rows.append({"false_alarms": ours.any()})
            continue
        scores = overlap(int((ours & expert).sum()), int(ours.sum()), int(expert.sum()))
        missed = {"malignant_missed": scores["missed"]} if case.label == "malignant" else {}
        rows.append({"dice": scores["dice"], source: scores["dice"]} | missed)
    kinds = dict.fromkeys(set().union(*rows), Ratio) | {"false_alarms": Share, "malignant_missed": Share}
    columns = {name: mean_of([row.get(name) for row in rows], kind) for name, kind in kinds.items()}
    return estimate(columns, [case.patient for case in cases])
