"""The peer: a segmentation_models_pytorch U-Net (ImageNet ResNet-18, 256 px) in a stock MONAI pipeline.

    python benchmarks/stock_unet.py train MANIFEST... --weights FILE --minutes N
    python benchmarks/stock_unet.py predict FOLDER --weights FILE --out DIR

It uses nothing of sonobundle. `train` prints how many steps it took.
"""

import argparse
import csv
import math
import time
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader, Dataset, PILReader, PydicomReader, decollate_batch
from monai.losses import DiceCELoss
from monai.utils import set_determinism
from PIL import Image

SIZE = (256, 256)


def network(pretrained=False):
    return smp.Unet("tu-resnet18", encoder_weights="imagenet" if pretrained else None, in_channels=1)


def loading(dicom=False):
    pictures = PILReader(converter=lambda image: image.convert("L"), reverse_indexing=False)
    reader = PydicomReader(swap_ij=False) if dicom else pictures
    return [
        transforms.LoadImaged("image", reader=reader, ensure_channel_first=True),
        transforms.Resized("image", SIZE, mode="area"),
        transforms.NormalizeIntensityd("image"),
    ]


def read_cases(manifest, split):
    with manifest.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    for row in rows:
        image = manifest.parent / row["image"]
        mask = np.zeros(Image.open(image).size[::-1], bool)
        for name in filter(None, row["mask"].split("|")):
            mask |= np.asarray(Image.open(manifest.parent / name).convert("RGB")).max(2) > 127
        yield {"image": image, "label": mask[None].astype(np.float32)}


def train(manifests, weights, minutes):
    set_determinism(0)
    both = ["image", "label"]
    augmenting = [
        transforms.Resized("label", SIZE, mode="nearest"),
        transforms.RandFlipd(both, 0.5, spatial_axis=1),
        transforms.RandAffined(both, None, 0.8, 0.2, None, (20, 20), (0.2, 0.2), ["bilinear", "nearest"], "border"),
        transforms.RandAdjustContrastd("image", 0.5, (0.7, 1.5)),
    ]
    cases = [case for manifest in manifests for case in read_cases(manifest, "train")]
    dataset = CacheDataset(cases, transforms.Compose(loading() + augmenting), progress=False)
    model, loss = network(pretrained=True), DiceCELoss(sigmoid=True, batch=True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    started, steps = time.monotonic(), 0
    for batch in chain.from_iterable(repeat(DataLoader(dataset, batch_size=8, shuffle=True, drop_last=True))):
        progress = (time.monotonic() - started) / (60 * minutes)
        if progress >= 1:
            break
        optimizer.param_groups[0]["lr"] = 1e-3 * min(0.05 + 20 * progress, 1) * (1 + math.cos(math.pi * progress)) / 2
        optimizer.zero_grad()
        loss(model(batch["image"].as_tensor()), batch["label"].as_tensor()).backward()
        optimizer.step()
        steps += 1
    torch.save(model.state_dict(), weights)
    print(steps)


@torch.no_grad()
def predict(folder, weights, out):
    model = network().eval()
    model.load_state_dict(torch.load(weights))
    preprocessing = transforms.Compose(loading(dicom=any(folder.glob("*.dcm"))))
    postprocessing = transforms.Compose(
        [
            transforms.Activationsd("pred", sigmoid=True),
            transforms.AsDiscreted("pred", threshold=0.5),
            transforms.Transposed("pred", (0, 2, 1)),  # MONAI's PNG writer swaps rows and columns.
            transforms.SaveImaged(
                "pred", output_dir=out, output_ext=".png", output_dtype=np.uint8, scale=255, print_log=False
            ),
        ]
    )
    dataset = Dataset([{"image": path} for path in sorted(folder.iterdir())], preprocessing)
    for batch in DataLoader(dataset, batch_size=4):
        batch["pred"] = model(batch["image"])
        for sample in decollate_batch(batch):
            # Invertd would undo the normalisation too, and add the image's mean to the logits.
            restore = transforms.Resize(sample["image"].applied_operations[0]["orig_size"], mode="bilinear")
            postprocessing({"pred": restore(sample["pred"])})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "predict"])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--out")
    arguments = parser.parse_intermixed_args()
    if arguments.command == "train":
        train(arguments.paths, arguments.weights, arguments.minutes)
    else:
        predict(arguments.paths[0], arguments.weights, arguments.out)
