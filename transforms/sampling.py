"""The few frames of a clip that stand for it."""

from collections.abc import Iterator

import numpy as np

from sonobundle.scans.scan import Scan
from sonobundle.transforms.preparation import evenly


def sampled_areas(scan: Scan, frames: int, masks: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pixels and the mask of each scan area, in up to `frames` evenly spread frames.

    If `masks` outline anything, only their outlined frames are chosen from. Without them each mask is empty.
    """
    outlined = [] if masks is None else np.flatnonzero(masks.any((1, 2))).tolist()
    chosen, blank = evenly(outlined or range(scan.frames), frames), np.zeros((scan.rows, scan.columns), bool)
    for index, frame in enumerate(scan.iter_frames(slice(chosen[0], chosen[-1] + 1)), chosen[0]):
        for area in scan.areas if index in chosen else ():
            yield area.cut(frame), area.cut(blank if masks is None else masks[index])
