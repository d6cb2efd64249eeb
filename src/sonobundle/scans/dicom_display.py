"""How a DICOM header says that its stored values are to be shown: palette, window and polarity."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

from sonobundle.scans.display import ValueRange, to_uint8
from sonobundle.scans.frames import FrameSource, shown_frames

# Machines write 127/254, 128/255 or 128/256 alike for "as it is".
_FULL_WINDOW_TOLERANCE = 2


def with_palette(header: Dataset, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Turn palette indices into 8-bit RGB. Other frames pass unchanged."""
    if header.PhotometricInterpretation != "PALETTE COLOR":
        yield from frames
        return
    first_index = header.RedPaletteColorLookupTableDescriptor[1]
    colours = _palette(header)
    for frame in frames:
        yield colours.take(frame[..., 0].astype(np.intp) - first_index, axis=0, mode="clip")


def displayed_frames(header: Dataset, stored: FrameSource, wanted: slice) -> Iterator[np.ndarray]:
    colours = header.PhotometricInterpretation
    window = _window(header)
    if not colours.startswith("MONOCHROME"):
        frames = shown_frames(stored, wanted)
    elif window:
        frames = (to_uint8(apply_modality_lut(frame, header), window) for frame in stored(wanted))
    elif header.get("VOILUTSequence"):
        shown = 0, 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
        rescaled = (apply_modality_lut(frame, header).astype(int) for frame in stored(wanted))
        frames = (to_uint8(apply_voi(frame, header), shown) for frame in rescaled)
    elif header.BitsStored < header.BitsAllocated and not header.PixelRepresentation:
        frames = (to_uint8(frame, (0, 2**header.BitsStored - 1)) for frame in stored(wanted))
    else:
        frames = shown_frames(stored, wanted)
    return map(np.invert, frames) if colours == "MONOCHROME1" else frames


def _window(header: Dataset) -> ValueRange | None:
    """The first window, by the linear function of PS3.3 C.11.2.1.2."""
    values = header.get("WindowCenter"), header.get("WindowWidth")
    centre, width = (value[0] if isinstance(value, MultiValue) else value for value in values)
    if not (isinstance(centre, float) and isinstance(width, float) and width > 1):
        return None
    black, white = centre - width / 2, centre + width / 2 - 1
    return (0, 255) if max(abs(black), abs(white - 255)) <= _FULL_WINDOW_TOLERANCE else (black, white)


def _palette(header: Dataset) -> np.ndarray:
    """The (entries, 3) colours, made once for all frames."""
    count, first_index, _ = header.RedPaletteColorLookupTableDescriptor
    count = count or 2**16
    if "RedPaletteColorLookupTableData" in header:
        # Not apply_color_lut: it ignores the byte order, and wraps indices over 255 when the entries have 8 bits.
        tables = [header[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue")]
        word = "<u2" if header.original_encoding[1] else ">u2"
        entry = word if len(tables[0]) >= 2 * count else "u1"
        colours = np.column_stack([np.frombuffer(table, entry, count) for table in tables])
    else:
        colours = apply_color_lut(np.arange(count) + first_index, header)[:, :3]
    # Some machines put 8-bit colours into 16-bit entries.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
