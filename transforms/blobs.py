"""From a probability map to separate lesions."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from sonobundle.scans.box import Box

_SMALLEST_SHARE = 0.0005  # of the scan: about 1 mm across in a 4 cm field
_RIVAL_CONFIDENCE = 0.9  # of the surest lesion's peak, which a further lesion must reach


class Blob(NamedTuple):
    """Connected pixels: their bounding box, and which pixels of the box they are."""

    box: Box
    patch: np.ndarray


def split_blobs(mask: np.ndarray) -> Iterator[Blob]:
    """The 8-connected parts of a boolean mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return
    occupied = np.ascontiguousarray(mask[top : top + height, left : left + width]).view(np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(occupied)
    for label, (x, y, columns, rows, _) in enumerate(statistics[1:].tolist(), 1):
        box = Box(y, x, y + rows, x + columns)
        yield Blob(box.shifted(top, left), labels[box.slices] == label)


def outline_level(probability: np.ndarray, threshold: float, edge: float | None) -> float | None:
    """Where outlines run in a network's map. None unless its peak passes `threshold`.

    With `edge`, they run at that share of the peak: on another scanner a network is less sure, and the threshold would
    cut out only a fragment.
    """
    peak = probability.max()
    if peak <= threshold:
        return None
    return edge * peak if edge else threshold


def outline_lesions(
    probability: np.ndarray,
    threshold: float,
    shape: tuple[int, int],
    footprint: np.ndarray | None = None,
    edge: float | None = None,
) -> list[Blob]:
    """The lesions of a network's map at the scan's own `shape`, without holes, specks or half-hearted extras."""
    level = outline_level(probability, threshold, edge)
    if level is None:
        return []
    enlarged = cv2.resize(probability, shape[::-1], interpolation=cv2.INTER_LINEAR)
    contours, _ = cv2.findContours((enlarged > level).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = np.zeros(shape, np.uint8)
    cv2.drawContours(filled, contours, -1, (1,), cv2.FILLED)
    mask = filled.view(bool) if footprint is None else filled.view(bool) & footprint
    blobs = [blob for blob in split_blobs(mask) if np.count_nonzero(blob.patch) >= _SMALLEST_SHARE * mask.size]
    if len(blobs) < 2:
        return blobs
    peaks = [enlarged[blob.box.slices][blob.patch].max() for blob in blobs]
    return [blob for blob, own in zip(blobs, peaks, strict=True) if own >= _RIVAL_CONFIDENCE * max(peaks)]
