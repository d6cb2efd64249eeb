"""How large a scan may claim to be. Readers check the header against these before they decode anything."""

from pathlib import Path

from sonobundle.errors import InputError

MAX_FRAME_PIXELS = 50_000_000
# Both within the 32,767 that an axis of a NIfTI mask can hold.
MAX_SIDE = 30_000
MAX_FRAMES = 30_000
MAX_REGIONS = 64
# For what cannot be streamed: NRRD, MetaImage, deflated DICOM, and all the frames of a mask.
MAX_WHOLE_BYTES = 2 * 1024**3
MAX_KEPT_BYTES = 64 * 1024**2  # of the frames that were decoded to count a video's length
SPACING_RANGE_MM = (0.001, 5.0)  # of what users type: beyond it, they mean another unit


def check_size(source: Path | str, frames: int, rows: int, columns: int) -> None:
    if min(frames, rows, columns) < 1:
        raise InputError(f"{source}: holds no pixels ({frames} frames of {columns} x {rows}). Export it again.")
    if rows * columns > MAX_FRAME_PIXELS or max(rows, columns) > MAX_SIDE:
        raise InputError(
            f"{source}: claims {columns} x {rows} pixels, over the limit of {MAX_FRAME_PIXELS:,} a frame "
            f"or {MAX_SIDE:,} a side. Export it again at the size of the screen."
        )
    if frames > MAX_FRAMES:
        raise InputError(
            f"{source}: claims {frames:,} frames, over the limit of {MAX_FRAMES:,}. Export it as shorter clips."
        )


def check_whole_size(source: Path | str, size_bytes: int) -> None:
    if size_bytes > MAX_WHOLE_BYTES:
        raise InputError(
            f"{source}: has to be loaded whole, and is over the limit of {MAX_WHOLE_BYTES / 1024**3:g} GiB for that. "
            "Export it as shorter clips."
        )
