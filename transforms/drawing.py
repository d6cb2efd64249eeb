"""Outlines on pictures."""

import math

import cv2
import numpy as np

EXPERT_GREEN, OUR_RED = (0, 220, 90), (255, 50, 50)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """A new RGB copy of grey or RGB pixels."""
    return pixels.copy() if pixels.ndim == 3 and pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def line_width(picture: np.ndarray) -> int:
    return math.ceil(max(picture.shape[:2]) / 400)


def draw_outlines(pixels: np.ndarray, ours: np.ndarray | None = None, expert: np.ndarray | None = None) -> np.ndarray:
    """RGB pixels with the expert's contour in green and ours in red."""
    picture = to_rgb(pixels)
    for mask, colour in ((expert, EXPERT_GREEN), (ours, OUR_RED)):
        if mask is not None:
            contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(picture, contours, -1, colour, line_width(picture))
    return picture
