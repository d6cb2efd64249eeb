"""Passes over some or all of a clip's frames, in which a reader spends as little as it can on the others."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from sonobundle.scans.display import for_display, value_range

# Starts a pass over the (rows, columns, channels) frames that a slice picks.
FrameSource = Callable[[slice], Iterator[np.ndarray]]

ALL = slice(None)
_SAMPLED_FRAMES = 12


def picked[Item](items: Iterable[Item], wanted: slice) -> Iterator[Item]:
    return islice(items, wanted.start, wanted.stop, wanted.step)


def sampled(frames: int) -> slice:
    """A few frames, spread over a clip of this length."""
    step = math.ceil(frames / _SAMPLED_FRAMES) or 1
    return slice(step // 2, None, step)


def shown_frames(stored: FrameSource, wanted: slice) -> Iterator[np.ndarray]:
    """Bring stored frames to 8 bits. Deeper ones take a first pass, to find their range."""
    shown = None
    for frame in stored(wanted):
        shown = shown or value_range([frame] if frame.dtype == np.uint8 else stored(ALL))
        yield for_display(frame, shown)
