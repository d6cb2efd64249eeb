"""Finding re-saved, re-cropped, re-annotated and mirrored copies of a scan.

Keypoints with like descriptors nominate a few candidates for each image. A candidate is a copy if one shift and zoom
lays the keypoints on each other, and the texture of the tissue then agrees too. The last step keeps apart different
patients on one scanner, whose screens share text, scales and the shape of the fan.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

_SIDE = 96  # images are shrunk to the area of this square
_KEYPOINTS = 150
_NEIGHBOURS = 9  # for each keypoint, itself included; those vote that are much nearer than the last
_NEAR = 45  # so near that it votes in any case, as in a large group of copies
_CHECKS = 16
_CANDIDATES = 12  # for each image; larger groups of copies join up through their members
_LEAST_VOTES = 2
_LEAST_INLIERS = 8
_LEAST_OVERLAP = 0.3
_LEAST_AGREEMENT = 0.5
_SAME_VIEW = 0.9  # the agreement of an export with its original
_NOISE = 4  # grey levels that compression leaves in a thumbnail
_WINDOW = (11, 11)
_KD_TREE = 1  # FLANN_INDEX_KDTREE, which OpenCV does not export


@dataclass(frozen=True, eq=False)
class Fingerprint:
    thumbnail: np.ndarray  # uint8 (rows, columns)
    points: np.ndarray  # float32 (keypoints, 2)
    descriptors: np.ndarray  # uint8 (keypoints, 128)

    def mirrored(self) -> "Fingerprint":
        points = self.points * np.float32([-1, 1]) + np.float32([self.thumbnail.shape[1] - 1, 0])
        return Fingerprint(cv2.flip(self.thumbnail, 1), points, _flipped(self.descriptors))


def fingerprint(grey: np.ndarray) -> Fingerprint:
    thumbnail = shrink(grey)
    sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=0.005)  # low, for the dark images of lungs
    keypoints, descriptors = sift.detectAndCompute(thumbnail, _tissue(thumbnail))
    if descriptors is None:
        return Fingerprint(thumbnail, np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8))
    # The square root makes Euclidean distance a better measure for histograms ("RootSIFT").
    rooted = 255 * np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return Fingerprint(thumbnail, np.array([point.pt for point in keypoints], np.float32), rooted.astype(np.uint8))


def find_copies(prints: Sequence[Fingerprint]) -> list[tuple[int, int]]:
    """The pairs of positions that show one scan."""
    from threadpoolctl import threadpool_limits  # The Deploy application, which never searches, goes without it.

    with threadpool_limits(1, "blas"):  # Its other threads would spin between these small products.
        found = {
            (a, b)
            for a, b, mirror in set(_candidates(prints))
            if _agreement(prints[a].mirrored() if mirror else prints[a], prints[b]) >= _LEAST_AGREEMENT
        }
    return sorted(found)


def same_view(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails of one size show one scan in the same place, whatever their contrast and their text."""
    return bool(cv2.absdiff(first, second).max() <= _NOISE or _likeness(first, second) >= _SAME_VIEW)


def nearest_views(sought: Sequence[np.ndarray], among: Sequence[np.ndarray]) -> list[int]:
    """For each thumbnail, the position of the one whose texture is most like it. All have one size."""

    def signs(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([np.packbits(_texture(thumbnail)[::2, ::2] > 0.5) for thumbnail in thumbnails])

    return [match.trainIdx for match in cv2.BFMatcher(cv2.NORM_HAMMING).match(signs(sought), signs(among))]


def shrink(grey: np.ndarray) -> np.ndarray:
    scale = min(1.0, _SIDE / grey.size**0.5)
    size = max(1, round(grey.shape[1] * scale)), max(1, round(grey.shape[0] * scale))
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _tissue(thumbnail: np.ndarray) -> np.ndarray:
    """1 away from the even background of a screen, so neither on its text nor on the edge of the fan."""
    even = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= 1
    background = (even | (thumbnail <= 3)).astype(np.uint8)
    return 1 - cv2.dilate(background, np.ones((7, 7), np.uint8))


def _candidates(prints: Sequence[Fingerprint]) -> Iterator[tuple[int, int, bool]]:
    """Pairs of positions, and whether one looks like the mirror image of the other."""
    counts = [len(one.points) for one in prints]
    if np.count_nonzero(counts) < 2 or sum(counts) < 2 * _LEAST_INLIERS:
        return
    owners = np.repeat(np.arange(len(prints)), counts)
    keys, flipped = _search_keys(prints)
    cv2.setRNGSeed(0)  # the tree is randomised, and splits must not be
    tree = cv2.flann.Index(keys, {"algorithm": _KD_TREE, "trees": 1})
    for image, own in enumerate(np.split(np.arange(len(keys)), np.cumsum(counts)[:-1])):
        if len(own):
            nearest, squares = tree.knnSearch(keys[own], _NEIGHBOURS, params={"checks": _CHECKS})
            found = nearest.astype(int)
            telling = (squares < np.maximum(squares[:, -1:] / 2, _NEAR**2)) & (owners[found] != image)
            matches, first = np.unique(found[telling], return_index=True)
            mirrored = (flipped[found] != flipped[own, None])[telling][first]
            votes = Counter(zip(owners[matches].tolist(), mirrored.tolist(), strict=True))
            for (other, mirror), count in votes.most_common(_CANDIDATES):
                if count >= _LEAST_VOTES:
                    yield min(image, other), max(image, other), mirror


def _search_keys(prints: Sequence[Fingerprint]) -> tuple[np.ndarray, np.ndarray]:
    """A short key for each keypoint, and whether it was flipped for that.

    Of a descriptor and its mirror image, the same one always makes the key, so one search finds mirrored copies too.
    The key is its main components, which are faster to search and take a quarter of the memory.
    """

    def main_axes(rows: np.ndarray, count: int) -> np.ndarray:
        return np.linalg.eigh(np.cov(rows, rowvar=False))[1][:, -count:].astype(np.float32)

    def one_handed(descriptors: np.ndarray) -> np.ndarray:
        return np.where(descriptors @ handedness < 0, _flipped(descriptors), descriptors)

    sample = np.concatenate([one.descriptors for one in prints])
    sample = sample[:: 1 + len(sample) // 10_000].astype(np.float32)
    handedness = main_axes(sample - _flipped(sample), 1)
    axes = main_axes(one_handed(sample), 32)
    keys = np.concatenate([one_handed(one.descriptors) @ axes for one in prints])
    return keys, np.concatenate([one.descriptors @ handedness[:, 0] < 0 for one in prints])


def _flipped(descriptors: np.ndarray) -> np.ndarray:
    """Those of the mirror image. A descriptor is a 4 x 4 grid of histograms over 8 directions."""
    return descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)].reshape(-1, 128)


def _agreement(first: Fingerprint, second: Fingerprint) -> float:
    """The likeness of the two once they are aligned, or 0 if they cannot be."""
    transform = _align(first, second)
    if transform is None:
        return 0.0
    if np.hypot(*transform[0, :2]) > 1:  # compare at the coarser of the two resolutions
        first, second, transform = second, first, cv2.invertAffineTransform(transform)
    return _likeness(cv2.warpAffine(first.thumbnail, transform, second.thumbnail.shape[::-1]), second.thumbnail)


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The median local correlation of the tissue in two thumbnails."""
    tissues = _tissue(first), _tissue(second)
    shared = (tissues[0] & tissues[1]).astype(bool)
    if shared.sum() < max(400, _LEAST_OVERLAP * max(int(tissue.sum()) for tissue in tissues)):
        return 0.0
    a, b = _texture(first) * shared, _texture(second) * shared
    energy = np.maximum(cv2.blur(a * a, _WINDOW) * cv2.blur(b * b, _WINDOW), 1e-6)
    return float(np.median((cv2.blur(a * b, _WINDOW) / np.sqrt(energy))[shared]))


def _align(first: Fingerprint, second: Fingerprint) -> np.ndarray | None:
    likeness = first.descriptors.astype(np.float32) @ second.descriptors.astype(np.float32).T
    partners = likeness.argmax(axis=1)
    mutual = np.flatnonzero(likeness.argmax(axis=0)[partners] == np.arange(len(partners)))
    best = mutual[np.argsort(-likeness[mutual, partners[mutual]])[:50]]
    if len(best) < _LEAST_INLIERS:
        return None
    transform, inliers = cv2.estimateAffinePartial2D(
        first.points[best], second.points[partners[best]], ransacReprojThreshold=2, maxIters=200
    )
    if transform is None or inliers.sum() < _LEAST_INLIERS or not 0.4 < np.hypot(*transform[0, :2]) < 2.5:
        return None
    return transform


def _texture(thumbnail: np.ndarray) -> np.ndarray:
    values = thumbnail.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 2)
