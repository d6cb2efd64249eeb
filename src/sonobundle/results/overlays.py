"""Pictures of results. They show the scan areas only, never the names and ids printed around them."""

import base64
from fractions import Fraction
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from sonobundle.files import atomic
from sonobundle.results.lesion import Lesion
from sonobundle.results.result import Result
from sonobundle.scans.box import Box
from sonobundle.scans.scan import Scan
from sonobundle.transforms.cropping import scan_only
from sonobundle.transforms.drawing import draw_outlines, line_width, to_rgb

_CALIPER_YELLOW = (255, 220, 60)
_GLOW_ORANGE = np.array([255, 140, 0], np.uint8)
_THUMBNAIL_SIDE = 440
_FASTEST_VIDEO = 600  # frames a second: in hundredths, the rate must fit the encoder's 16 bits


def key_picture(result: Result, expert: np.ndarray | None = None) -> np.ndarray:
    """The key frame in RGB at the input's own size, with outlines and axes, or with the classifier's attention."""
    picture = scan_only(result.scan, result.key_pixels())
    if result.attention:
        picture = to_rgb(picture)
        for area, attention in zip(result.scan.areas, result.attention, strict=True):
            _glow(picture[area.box.slices], attention, area.footprint)
    picture = draw_outlines(picture, result.mask if result.lesions else None, expert)
    return picture if expert is not None else _with_calipers(picture, result.lesions)


def encode_jpeg(picture: np.ndarray, quality: int = 90) -> bytes:
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return jpeg.tobytes()


def thumbnail(scan: Scan, picture: np.ndarray) -> str:
    """A small data URL of the part of `picture` that shows the scan."""
    shown = picture[reduce(Box.hull, (area.box for area in scan.areas)).slices]
    shrink = min(_THUMBNAIL_SIDE / max(shown.shape), 1)
    size = [max(round(side * shrink), 1) for side in shown.shape[1::-1]]
    small = cv2.resize(shown, size, interpolation=cv2.INTER_AREA if shrink < 0.5 else cv2.INTER_LINEAR)
    return data_url(encode_jpeg(small, 82))


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def write_overlay_video(path: Path, result: Result) -> None:
    """Stream every frame with its outlines into an MP4."""
    import av

    scan = result.scan
    with atomic(path) as partial, av.open(str(partial), "w") as video:
        # MPEG-4 part 2 is FFmpeg's own encoder; its H.264 encoder is under the GPL.
        rate = Fraction(min(scan.frame_rate or 15, _FASTEST_VIDEO)).limit_denominator(100)
        stream = video.add_stream("mpeg4", rate=rate or 1)
        codec = stream.codec_context
        codec.width, codec.height = scan.columns + scan.columns % 2, scan.rows + scan.rows % 2
        codec.qmin = codec.qmax = 4
        for pixels, mask, lesions in zip(
            scan.iter_frames(), result.iter_masks(), result.frame_lesions or [], strict=True
        ):
            picture = _with_calipers(draw_outlines(scan_only(scan, pixels), mask if lesions else None), lesions)
            even: np.ndarray = cv2.copyMakeBorder(picture, 0, scan.rows % 2, 0, scan.columns % 2, cv2.BORDER_CONSTANT)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        video.mux(stream.encode())


def _with_calipers(picture: np.ndarray, lesions: list[Lesion]) -> np.ndarray:
    width = line_width(picture)
    for lesion in lesions:
        for x, y in (*lesion.long_axis_line, *lesion.short_axis_line):
            cv2.drawMarker(picture, (round(x), round(y)), _CALIPER_YELLOW, cv2.MARKER_CROSS, 6 * width, width)
    return picture


def _glow(pixels: np.ndarray, attention: np.ndarray, footprint: np.ndarray | None) -> None:
    """Tint an area's pixels in place. The place that got the least attention stays clear."""
    heat = np.float32((attention - attention.min()) / max(np.ptp(attention), 1e-6))
    weight = 0.5 * cv2.resize(heat, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    if footprint is not None:
        weight *= footprint
    orange = np.tile(_GLOW_ORANGE, (1, pixels.shape[1], 1)).repeat(len(pixels), 0)
    pixels[:] = cv2.blendLinear(pixels, orange, 1 - weight, weight)
