"""PNG, JPEG, BMP and TIFF, through Pillow. A TIFF of several pages is a clip. A picture's DPI is never a spacing."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from sonobundle.scans.display import with_channels
from sonobundle.scans.frames import picked, shown_frames
from sonobundle.scans.limits import check_size
from sonobundle.scans.scan import Scan

# Image.open would warn or raise about a huge picture in its own words, before we could check our limit.
_CLASS_BY_SIGNATURE: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
}
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")


def open_scan(path: Path) -> Scan:
    with _open(path) as image:
        count = sum(1 for _ in _pages(path, image))
        image.seek(0)
        first = _upright_values(image)
    stored = partial(picked, [first]) if count == 1 else partial(stored_frames, path)
    return Scan(path, count, first.shape[0], first.shape[1], partial(shown_frames, stored))


def stored_frames(path: Path, wanted: slice) -> Iterator[np.ndarray]:
    with _open(path) as image:
        yield from map(_upright_values, picked(_pages(path, image), wanted))


def _open(path: Path) -> ImageFile.ImageFile:
    with path.open("rb") as file:
        signature = file.read(2)
    if signature not in _CLASS_BY_SIGNATURE:
        raise ValueError("it does not start as a PNG, JPEG, BMP or TIFF does")
    return _CLASS_BY_SIGNATURE[signature](path)


def _pages(path: Path, image: ImageFile.ImageFile) -> Iterator[ImageFile.ImageFile]:
    """Step through the pages that are like the first. One of another kind is a thumbnail, and ends the clip."""
    kind = image.size, image.mode
    while (image.size, image.mode) == kind:
        check_size(path, image.tell() + 1, image.height, image.width)
        yield image
        if image.format != "TIFF":
            return
        try:
            image.seek(image.tell() + 1)
        except EOFError:
            return


def _upright_values(image: ImageFile.ImageFile) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("P", "PA", "L", "RGB") and image.has_transparency_data:
        return np.asarray(image.convert("LA" if image.mode == "L" else "RGBA"))
    return with_channels(np.asarray(image if image.mode in _PLAIN_MODES else image.convert("RGB")))
