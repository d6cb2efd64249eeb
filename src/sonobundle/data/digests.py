"""Telling whether two files show exactly the same pixels."""

import hashlib
from collections.abc import Iterable

import cv2
import numpy as np

from sonobundle.scans.scan import Scan


def pixel_digest(scan: Scan) -> str:
    """The same for the same pixels in any lossless format, with grey stored as grey or as RGB."""
    return digest_frames(scan.iter_frames())


def digest_frames(frames: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for frame in frames:
        if frame.shape[-1] == 3:
            red, *others = cv2.split(frame)
            frame = red[..., None] if all(np.array_equal(red, other) for other in others) else frame
        digest.update(str(frame.shape).encode())
        digest.update(np.ascontiguousarray(frame).data)
    return digest.hexdigest()[:16]
