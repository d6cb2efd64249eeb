"""Turning cases into small in-memory samples, so that each file is decoded once however long training takes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from monai.data import DataLoader, Dataset
from torch.utils.data import DistributedSampler

from sonobundle.data.case import Case
from sonobundle.data.masks import read_mask
from sonobundle.engines.distributed import processes
from sonobundle.errors import InputError
from sonobundle.parallel import in_parallel
from sonobundle.scans.reader import read
from sonobundle.scans.scan import Scan
from sonobundle.transforms.blobs import Blob, split_blobs
from sonobundle.transforms.cropping import lesion_views, scan_only
from sonobundle.transforms.preparation import resize, resize_mask, to_grey
from sonobundle.transforms.sampling import sampled_areas

Sample = dict[str, Any]


def outlined_samples(cases: Sequence[Case], size: int, frames: int = 8) -> list[Sample]:
    """An `image` and a `mask` of `size` for each scan area, in up to `frames` frames of each case."""
    return gather_samples(partial(_outlined, size=size, frames=frames), cases)


def labelled_samples(
    cases: Sequence[Case], classes: list[str], size: int, crop: bool = False, outline: bool = False, frames: int = 16
) -> list[Sample]:
    """An `image` of `size`, its `label` as an index into `classes`, and the `case` that it comes from.

    Args:
        crop: take each case's largest lesion, and not its scan areas.
        outline: with `crop`, add the lesion's `outline`.
        frames: without `crop`, how many frames of a clip to take at most.
    """

    def samples_of(case: Case) -> Iterator[Sample]:
        scan = read(case.image)
        for view in _lesion(case, scan, size, outline) if crop else _areas(scan, size, frames):
            yield view | {"label": classes.index(str(case.label)), "case": str(case.image)}

    return gather_samples(samples_of, cases)


def _areas(scan: Scan, size: int, frames: int) -> Iterator[Sample]:
    return ({"image": resize(to_grey(pixels), size)} for pixels, _ in sampled_areas(scan, frames))


def largest_lesion(case: Case, scan: Scan) -> tuple[int, Blob] | None:
    """The frame and the blob of the case's largest outlined lesion within the scan areas."""
    masks = read_mask(case, scan)
    assert masks is not None, "The split holds outlined cases only."
    found = ((index, blob) for index, mask in enumerate(masks) for blob in split_blobs(scan_only(scan, mask)))
    return max(found, key=lambda each: np.count_nonzero(each[1].patch), default=None)


def _lesion(case: Case, scan: Scan, size: int, outline: bool) -> Iterator[Sample]:
    if found := largest_lesion(case, scan):
        yield from lesion_views(scan_only(scan, scan.frame(found[0])), found[1], size, outline)


def gather_samples(samples_of: Callable[[Case], Iterator[Sample]], cases: Sequence[Case]) -> list[Sample]:
    samples = list(chain.from_iterable(in_parallel(lambda case: list(samples_of(case)), cases)))
    if not samples:
        raise InputError(f"{cases[0].origin}: no case in its split shows 2D tissue to learn from. Add B-mode scans.")
    return samples


def _outlined(case: Case, size: int, frames: int) -> Iterator[Sample]:
    scan = read(case.image)
    masks = read_mask(case, scan)
    assert masks is not None, "The split holds outlined cases only."
    # Beside an outline, a frame or panel without one more likely shows the same lesion undrawn than normal tissue.
    is_normal = not masks.any()
    for pixels, mask in sampled_areas(scan, frames, masks):
        if is_normal or mask.any():
            yield {"image": resize(to_grey(pixels), size), "mask": resize_mask(mask, size)}


def shuffled_batches(dataset: Dataset, batch_size: int, **options: Any) -> DataLoader:
    """Full batches only, since batch norm cannot train on a last batch of one. Each process gets its own samples."""
    share = len(dataset) // processes()
    if share < 2:
        raise InputError(f"{len(dataset)} training images are too few: each process needs two. Add images.")
    options["sampler"] = DistributedSampler(dataset, drop_last=True) if processes() > 1 else None
    return DataLoader(dataset, batch_size=min(batch_size, share), shuffle=processes() == 1, drop_last=True, **options)
