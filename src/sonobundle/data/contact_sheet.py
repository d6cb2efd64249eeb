"""One picture on which to see whether scans, outlines and labels belong together."""

import unicodedata
from collections.abc import Sequence
from itertools import chain, zip_longest

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonobundle.data.case import Case
from sonobundle.scans.scan import ScanArea

MOST_TILES = 48
_TILE = 200
_ACROSS = 8
_CAPTION = 34
_GAP = 6


def choose_tiles(cases: Sequence[Case]) -> set[int]:
    """Positions spread over the whole data set, with every class shown."""
    by_label: dict[str | None, list[int]] = {}
    for index, case in enumerate(cases):
        by_label.setdefault(case.label, []).append(index)
    # Multiples of the golden ratio leave no large gap, wherever the sequence is cut off.
    spread = [sorted(indices, key=lambda index: index * 0.6180339887 % 1) for indices in by_label.values()]
    return set([index for index in chain(*zip_longest(*spread)) if index is not None][:MOST_TILES])


def draw_tile(frame: np.ndarray, areas: Sequence[ScanArea], mask: np.ndarray | None) -> np.ndarray:
    """The scan areas where they lie on the screen, without what is printed around them, as a small RGB picture."""
    screen = np.zeros((*frame.shape[:2], 3), np.uint8)
    covered = np.zeros(frame.shape[:2], np.uint8)
    for area in areas:
        screen[area.box.slices] = area.cut(frame)
        covered[area.box.slices] = 1
    left, top, width, height = cv2.boundingRect(covered)
    window = np.s_[top : top + height, left : left + width]
    scale = _TILE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    tile = cv2.resize(screen[window], size, interpolation=cv2.INTER_AREA)
    if mask is not None:
        small = cv2.resize(mask[window].astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA)
        contours, _ = cv2.findContours((small > 63).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(tile, contours, -1, (255, 214, 0), 1)
    return tile


def draw_sheet(tiles: Sequence[tuple[Case, np.ndarray]]) -> Image.Image:
    """The tiles, each above its file name and label."""
    down = -(-len(tiles) // _ACROSS)
    step_x, step_y = _TILE + _GAP, _TILE + _CAPTION + _GAP
    sheet = Image.new("RGB", (min(len(tiles), _ACROSS) * step_x + _GAP, down * step_y + _GAP), (32, 32, 36))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for index, (case, tile) in enumerate(tiles):
        x, y = _GAP + index % _ACROSS * step_x, _GAP + index // _ACROSS * step_y
        sheet.paste(Image.fromarray(tile), (x + (_TILE - tile.shape[1]) // 2, y + _TILE - tile.shape[0]))
        facts = ", ".join(filter(None, [case.label, case.split, None if case.outlined else "no mask"]))
        # The font has plain Latin letters only, and the row serves where the name has others.
        name = case.name if _unaccented(case.name).isascii() else case.origin
        for line, text in enumerate(map(_unaccented, (name, facts))):
            text = " ".join(text.encode("ascii", "replace").decode().split())[-80:]
            while pen.textlength(text, font) > _TILE:
                text = "..." + text[4:]
            pen.text((x, y + _TILE + 3 + 15 * line), text, (235, 235, 235), font)
    return sheet


def _unaccented(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
