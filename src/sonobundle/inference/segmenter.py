"""Outlining and measuring lesions."""

from functools import partial

import numpy as np

from sonobundle.data.given import Given
from sonobundle.inference.model import Model
from sonobundle.parallel import in_parallel
from sonobundle.results.lesion import Lesion, measure
from sonobundle.results.result import Result
from sonobundle.scans.areas import ScanArea
from sonobundle.scans.scan import Scan
from sonobundle.transforms.blobs import outline_lesions, split_blobs

_PERSISTENCE = 3  # consecutive frames
# Of the darkest public breast scans nearly half is above this grey, and of idle probes 7% at most.
_BLACK, _LEAST_ECHO = 16, 0.1


class Segmenter(Model):
    def examine(self, scan: Scan, given: Given) -> Result:
        each = in_parallel if scan.frames > 1 else map
        found = list(each(partial(self._outline, scan, given), scan.iter_frames()))
        result = Result.of_lesions(scan, keep_persistent(found))
        if not result.lesions and not any(
            _shows_echo(area, frame) for frame in scan.iter_frames() for area in scan.areas
        ):
            result.message += " The scan is nearly black: was the probe in the air, or the gain too low?"
        return result

    def _outline(self, scan: Scan, given: Given, frame: np.ndarray) -> list[Lesion]:
        lesions, threshold, edge = [], self.bundle.traits["threshold"], self.bundle.traits.get("edge")
        for area in (area for area in scan.areas if _shows_echo(area, frame)):
            probability = self.network({"image": area.cut(frame)}).values[0]
            blobs = outline_lesions(probability, threshold, area.box.shape, area.footprint, edge)
            lesions += [measure(blob, area, *given.spacing_in(scan, area)) for blob in blobs]
        return lesions


def _shows_echo(area: ScanArea, frame: np.ndarray) -> bool:
    """A network would take the black field of a probe in the air for one large lesion."""
    lit = frame[area.box.slices][::4, ::4].max(2) > _BLACK
    inside = lit if area.footprint is None else lit[area.footprint[::4, ::4]]
    return int(np.count_nonzero(inside)) >= _LEAST_ECHO * inside.size


def measure_given(scan: Scan, given: Given) -> Result:
    """The lesions of the user's own masks, measured as a segmenter's are."""
    assert given.masks is not None
    frame_lesions = [
        [
            measure(blob, area, *given.spacing_in(scan, area))
            for area in scan.areas
            for blob in split_blobs(np.ascontiguousarray(area.cut(mask)))
        ]
        for mask in given.masks
    ]
    return Result.of_lesions(scan, frame_lesions)


def keep_persistent(frames: list[list[Lesion]]) -> list[list[Lesion]]:
    """Drop the lesions that do not stay in place over a few consecutive frames, or over all of a shorter scan."""
    before, after = _streaks(frames), _streaks(frames[::-1])[::-1]
    needed = min(_PERSISTENCE, len(frames))
    return [
        [lesion for lesion, up_to, onwards in zip(*frame, strict=True) if up_to + onwards - 1 >= needed]
        for frame in zip(frames, before, after, strict=True)
    ]


def _streaks(frames: list[list[Lesion]]) -> list[list[int]]:
    """For each lesion, over how many frames in a row it has been seen, its own included."""
    streaks: list[list[int]] = []
    previous: list[tuple[Lesion, int]] = []
    for lesions in frames:
        streaks.append(
            [
                1 + max((streak for other, streak in previous if other.box.intersection(lesion.box).size), default=0)
                for lesion in lesions
            ]
        )
        previous = list(zip(lesions, streaks[-1], strict=True))
    return streaks
