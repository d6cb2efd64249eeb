"""The one pass over the pixels of a data set."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sonobundle.data import cells
from sonobundle.data.case import Case
from sonobundle.data.contact_sheet import draw_tile
from sonobundle.data.digests import digest_frames
from sonobundle.data.duplicates import Fingerprint, fingerprint
from sonobundle.data.masks import read_mask
from sonobundle.data.problems import Problem
from sonobundle.errors import InputError
from sonobundle.parallel import in_parallel
from sonobundle.scans.anatomy import named_organs
from sonobundle.scans.reader import NotAScan, read
from sonobundle.scans.scan import Scan
from sonobundle.transforms.preparation import to_grey


@dataclass
class Sighting:
    """What opening the files of a case showed. Without a digest, its image could not be read."""

    digest: str | None = None
    fingerprint: Fingerprint | None = None
    patient_id: str | None = None
    organs: frozenset[str] = frozenset()  # that its header names
    other_image: bool = False  # a sound file that is no ultrasound, such as the mammogram of the same study
    has_lesion: bool | None = None
    lesion_outside: bool = False  # most of the mask lies beside the scan areas
    tile: np.ndarray | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def trace_only(self) -> bool:
        return self.digest is not None and self.fingerprint is None


def survey(cases: Sequence[Case], tiled: Collection[int] = ()) -> list[Sighting]:
    """Open every case, and draw those at the positions `tiled` for the contact sheet."""
    sightings = in_parallel(lambda index: _look_at(cases[index], index in tiled), range(len(cases)))
    return list(tqdm(sightings, "Checking", len(cases), leave=False, unit="image", disable=None, delay=1))


def _look_at(case: Case, tiled: bool) -> Sighting:
    sighting = Sighting()

    def report(kind: str, message: object) -> None:
        sighting.problems.append(Problem(kind, case.origin, str(message)))

    def exists(role: str, path: Path) -> bool:
        if not cells.is_file(path):
            remedy = "Correct the path, which is relative to the file that lists it, or remove the entry."
            report("missing_file", f"the {role} {path} does not exist. {remedy}")
        return cells.is_file(path)

    image_exists = exists("image", case.image)
    missing_masks = [path for path in case.masks if not exists("mask", path)]
    if case.elastogram and exists("elastogram", case.elastogram):
        try:
            next(iter(read(case.elastogram).iter_frames()))
        except InputError as error:
            report("unreadable_file", error)
    if not image_exists:
        return sighting
    try:
        scan = read(case.image)
        mask = None
        try:
            mask = None if missing_masks else read_mask(case, scan)
        except InputError as error:
            report("bad_mask", error)
        _study_pixels(sighting, scan, mask, tiled)
    except NotAScan as error:
        sighting.other_image = True
        report("not_ultrasound", str(error).removeprefix(f"{case.image}: ").replace("Leave it out", "It is left out"))
    except InputError as error:
        report("unreadable_file", error)
    return sighting


def _study_pixels(sighting: Sighting, scan: Scan, mask: np.ndarray | None, tiled: bool) -> None:
    kept: dict[int, np.ndarray] = {}
    shown = int(np.argmax([np.count_nonzero(frame) for frame in mask])) if tiled and mask is not None else 0

    def frames() -> Iterator[np.ndarray]:
        for index, frame in enumerate(scan.iter_frames()):
            if index in (0, shown):
                kept[index] = frame
            yield frame

    sighting.digest, sighting.patient_id = digest_frames(frames()), scan.patient_id
    sighting.organs = frozenset(named_organs(scan))
    sighting.has_lesion = None if mask is None else bool(mask.any())
    if not scan.areas:
        return
    tissue = np.ascontiguousarray(max(scan.areas, key=lambda area: area.box.size).cut(kept[0]))
    sighting.fingerprint = fingerprint(to_grey(tissue))
    if mask is not None and sighting.has_lesion:
        lesion = mask.max(axis=0)
        within = sum(np.count_nonzero(area.cut(lesion)) for area in scan.areas)
        sighting.lesion_outside = bool(2 * within < np.count_nonzero(lesion))
    if tiled:
        sighting.tile = draw_tile(kept[shown], scan.areas, None if mask is None else mask[shown])
