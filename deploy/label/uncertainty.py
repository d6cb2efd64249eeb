"""How unsure a model is of a scan, from 0 to 1."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sonobundle.inference.model import Model
from sonobundle.inference.models import assemble
from sonobundle.inference.runtime import Output
from sonobundle.scans.frames import picked
from sonobundle.scans.scan import Scan
from sonobundle.transforms.blobs import outline_level

_FRAMES = 4  # of a clip
_SMALL_LESION = 0.005  # of the image: doubt about less than this counts for little


def uncertainty(model: Model, scan: Scan) -> float | None:
    """For a segmenter, the Dice that it expects to lose; for a classifier, the entropy. None for a skipped scan."""
    if scan.frames > _FRAMES:
        frames = list(scan.iter_frames(slice(0, None, -(-scan.frames // _FRAMES))))
        scan = replace(scan, frames=len(frames), decode=partial(picked, frames))
    losses, traits = [], model.bundle.traits

    def watched(sample: Mapping[str, np.ndarray]) -> Output:
        output = model.network(sample)
        losses.append(expected_dice_loss(output.values, traits["threshold"], traits.get("edge")))
        return output

    result = (assemble(model.bundle, watched) if model.bundle.segments else model).predict(scan)
    if result.status != "ok":
        return None
    if model.bundle.segments:
        return float(np.mean(losses))
    shares = np.array([share for share in (result.probabilities or {}).values() if share > 0])
    return float(abs(shares @ np.log(shares)) / np.log(len(model.bundle.classes)))


def expected_dice_loss(probabilities: np.ndarray, threshold: float, edge: float | None = None) -> float:
    """Taking each pixel to be lesion with its probability."""
    mask = probabilities > (outline_level(probabilities, threshold, edge) or threshold)
    wrong = np.abs(probabilities - mask).mean()
    return float(wrong / (probabilities.mean() + mask.mean() + _SMALL_LESION))
