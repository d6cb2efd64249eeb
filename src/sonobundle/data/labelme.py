"""Labelme's JSON files, one for each picture."""

import base64
import hashlib
import json
import math
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sonobundle.data import cells, outlines, tables
from sonobundle.data.case import Outline
from sonobundle.errors import InputError

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


@dataclass(frozen=True)
class Labelme:
    path: Path
    image_path: str
    image_data: str  # base64, or empty
    outlines: tuple[Outline, ...]
    label: str | None


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def load_json(path: Path) -> Any:
    text = tables.read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}). Save it again from the annotation tool.") from None


def parse_labelme(path: Path, content: Any) -> Labelme:
    try:
        size = content.get("imageHeight"), content.get("imageWidth")
        drawn_on = (int(size[0]), int(size[1])) if all(size) else None
        shapes = [shape for shape in content["shapes"] if shape.get("shape_type") not in _WITHOUT_AREA]
        found = tuple(_outline(shape, drawn_on) for shape in shapes if shape.get("label") != "__ignore__")
        ticked = [cells.parse_label(flag) for flag, on in (content.get("flags") or {}).items() if on]
        named = {outline.name for outline in found} & {"benign", "malignant"}
        classes = ticked or list(named)
        return Labelme(
            path=path,
            image_path=str(content.get("imagePath") or ""),
            image_data=str(content.get("imageData") or ""),
            outlines=found,
            label=classes[0] if len(classes) == 1 else None,
        )
    except outlines.MALFORMED as error:
        raise InputError(f"{path}: is not as Labelme writes it ({error}). Save it again from Labelme.") from None


def _outline(shape: dict[str, Any], drawn_on: tuple[int, int] | None) -> Outline:
    kind = shape.get("shape_type") or "polygon"  # early versions had nothing else
    name = cells.fold_text(str(shape.get("label") or ""))
    # Labelme's pixel n reaches from n to n + 1, and its own masks take the pixel that a point lies in.
    points = tuple((x // 1, y // 1) for x, y in outlines.as_points(shape["points"]))
    if kind == "mask":
        return Outline("bitmap", (points[0],), name, base64.b64decode(shape["mask"]), drawn_on)
    if kind == "rectangle" and len(points) == 2:
        points = outlines.rectangle(*points[0], *points[1])
    elif kind == "circle":
        radius = math.dist(*outlines.as_points(shape["points"]))
        points = outlines.ellipse(*points[0], radius, radius)
    elif kind not in ("polygon", "rectangle", "oriented_rectangle") or len(points) < 3:
        raise ValueError(f"a shape of the type {kind!r} with {len(points)} points")
    return Outline("polygon", points, name, drawn_on=drawn_on)


def find_picture(labelme: Labelme) -> Path:
    """The file that was annotated. Failing that, its embedded copy, in a private folder that goes when we end."""
    named = cells.locate(labelme.image_path or labelme.path.stem, labelme.path.absolute().parent)
    if cells.is_file(named) or not labelme.image_data:
        return named
    try:
        pixels = base64.b64decode(labelme.image_data)
    except ValueError:
        raise InputError(f"{labelme.path}: its embedded picture is damaged. Put the picture beside it.") from None
    # Labelme encodes the picture again, as JPEG or as PNG, so the suffix in imagePath says nothing.
    suffix = ".jpg" if pixels.startswith(b"\xff\xd8") else ".png"
    folder = Path(_scratch().name) / hashlib.sha256(bytes(labelme.path.absolute())).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    picture = folder / f"{labelme.path.stem}{suffix}"
    picture.write_bytes(pixels)
    return picture


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sonobundle-")
