"""From stored values to the 8-bit grey or RGB that a viewer shows."""

from collections.abc import Iterable

import cv2
import numpy as np

ValueRange = tuple[float, float]

_USUAL_BIT_DEPTHS = (8, 10, 12, 14, 16)


def value_range(frames: Iterable[np.ndarray]) -> ValueRange:
    """The values to show as black and as white, where a file does not say. One range serves the whole clip.

    Values that fit 8 bits stay as they are, whatever type holds them, so that a scan reads the same in each format.
    """
    low, high, whole_numbers, is_fractional_type = 0.0, 0.0, True, False
    for frame in frames:
        if frame.dtype == np.uint8:
            return 0, 255
        values = frame[..., :3] if frame.shape[-1] > 2 else frame[..., :1]
        values = values[np.isfinite(values)]
        low, high = min(low, float(values.min(initial=0))), max(high, float(values.max(initial=0)))
        whole_numbers = whole_numbers and (frame.dtype.kind != "f" or bool((values % 1 == 0).all()))
        is_fractional_type = frame.dtype.kind in "bf"
    if low < 0:
        return low, high
    if high <= 1 and is_fractional_type:
        return 0, 1
    whites = [2**bits - 1 for bits in _USUAL_BIT_DEPTHS] if whole_numbers else [255]
    return 0, next((white for white in whites if high <= white), high)


def to_uint8(values: np.ndarray, shown: ValueRange) -> np.ndarray:
    if values.dtype == np.uint8 and shown == (0, 255):
        return values
    black, white = shown
    scaled = (values.astype(np.float64) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)


def for_display(frame: np.ndarray, shown: ValueRange) -> np.ndarray:
    """Map (rows, columns, 1 to 4 channels) to uint8 with 1 or 3. What is transparent becomes black, as a screen is."""
    if frame.shape[-1] == 4 and frame.dtype == np.uint8 and frame[..., 3].min() == 255:  # as screenshots are
        return to_uint8(cv2.cvtColor(frame, cv2.COLOR_RGBA2RGB), shown)
    if frame.shape[-1] in (2, 4):
        alpha = frame[..., -1:]
        opacity = to_uint8(alpha, value_range([alpha])).astype(np.uint16)
        return ((to_uint8(frame[..., :-1], shown) * opacity + 127) // 255).astype(np.uint8)
    return to_uint8(frame, shown)


def with_channels(frame: np.ndarray) -> np.ndarray:
    return frame[..., None] if frame.ndim == 2 else frame
