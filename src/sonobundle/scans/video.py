"""Video files, and the video streams inside DICOM, through PyAV."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from sonobundle.errors import InputError
from sonobundle.scans.display import with_channels
from sonobundle.scans.frames import ALL, picked, sampled
from sonobundle.scans.limits import MAX_FRAME_PIXELS, MAX_KEPT_BYTES, check_size
from sonobundle.scans.scan import Scan

# FFmpeg goes by content, and would follow a playlist named .mp4 to other files or to the network.
_OPTIONS = {
    "format_whitelist": "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,m4v,h264,hevc",
    "max_pixels": str(MAX_FRAME_PIXELS),
}


def open_scan(path: Path) -> Scan:
    """Only decoding counts right: headers and packets include frames that were trimmed or dropped."""
    reformatter = VideoReformatter()
    kept: dict[int, np.ndarray] = {}
    with path.open("rb") as file, _open(path, file) as container:
        track = container.streams.video[0]
        worth_keeping = _worth_keeping(track)
        count, rows, columns = 0, 0, 0
        for count, frame in enumerate(_decode(container), 1):
            rows, columns = (frame.width, frame.height) if _quarter_turns(frame) % 2 else (frame.height, frame.width)
            check_size(path, count, rows, columns)
            if count - 1 in worth_keeping and (len(kept) + 1) * rows * columns * 3 <= MAX_KEPT_BYTES:
                kept[count - 1] = _upright_pixels(frame, reformatter)
                kept[count - 1].flags.writeable = False
        rate = track.average_rate
    decode = partial(_kept_or_decoded, path, count, kept)
    return Scan(path, count, rows, columns, decode, frame_rate=float(rate) if rate else None)


def stored_frames(path: Path, wanted: slice) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        yield from decode_frames(path, file, wanted)


def decode_frames(path: Path, stream: BinaryIO, wanted: slice) -> Iterator[np.ndarray]:
    """The upright uint8 frames of a video `stream` that comes from `path`."""
    reformatter = VideoReformatter()
    with _open(path, stream) as container:
        for frame in picked(_decode(container), wanted):
            yield _upright_pixels(frame, reformatter)


def _worth_keeping(track: av.VideoStream) -> range:
    """Going by the header: all frames of a short clip, and of a long one those in which its scan area is sought."""
    size = track.frames * track.codec_context.height * track.codec_context.width * 3
    return range(track.frames)[ALL if size <= MAX_KEPT_BYTES else sampled(track.frames)]


def _kept_or_decoded(path: Path, count: int, kept: Mapping[int, np.ndarray], wanted: slice) -> Iterator[np.ndarray]:
    indices = range(count)[wanted]
    return map(kept.__getitem__, indices) if all(index in kept for index in indices) else stored_frames(path, wanted)


def _upright_pixels(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    layout = "gray" if frame.format.name.startswith("gray") else "rgb24"
    pixels = with_channels(reformatter.reformat(frame, format=layout).to_ndarray())
    return np.ascontiguousarray(np.rot90(pixels, _quarter_turns(frame)))


@contextmanager
def _open(path: Path, stream: BinaryIO) -> Iterator[InputContainer]:
    with av.open(stream, "r", options=_OPTIONS) as container:
        if not container.streams.video:
            raise InputError(f"{path}: holds no video track, or is incomplete. Copy or export it again.")
        track = container.streams.video[0]
        if track.codec_context is None:
            raise InputError(f"{path}: its video codec is unknown. Export the clip as MP4 (H.264).")
        check_size(path, track.frames or 1, track.codec_context.height or 1, track.codec_context.width or 1)
        track.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        yield container


def _decode(container: InputContainer) -> Iterator[av.VideoFrame]:
    for packet in container.demux(container.streams.video[0]):
        if packet.is_corrupt:
            raise ValueError("its video is cut short")
        yield from packet.decode()


def _quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90)
