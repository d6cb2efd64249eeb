"""What the cells of a manifest mean."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from sonobundle.errors import InputError
from sonobundle.scans.limits import SPACING_RANGE_MM

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+)"
_SPACING = re.compile(rf"{_NUMBER}\s*(?:mm)?(?:(?:\s*[x\u00d7|;\\]\s*|,?\s+){_NUMBER}\s*(?:mm)?)?")


def fold_text(text: str) -> str:
    """The same words, whatever their case, their spaces and the keyboard that typed them."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def value_of(cell: str | None, dash_is_empty: bool = True) -> str | None:
    """None for an empty cell, and for what R, pandas and people write into one."""
    if cell is None or cell.casefold() in _NO_VALUE or (dash_is_empty and cell in ("-", "\u2013", "\u2014")):
        return None
    return cell


def parse_label(cell: str | None) -> str | None:
    label = value_of(cell, dash_is_empty=False)  # "+" and "-" can be the classes
    if not label:
        return None
    return re.sub(r"^(\d+)[.,]0+$", r"\1", fold_text(label)).rstrip(". ") or None  # 1.0 is 1, and "normal." is normal


def parse_split(cell: str) -> str:
    if fold_text(cell) not in SPLIT_NAMES:
        raise InputError(f"the split is {cell!r}. Write train, val or test, or leave it empty.")
    return SPLIT_NAMES[fold_text(cell)]


def parse_fold(cell: str) -> int:
    whole = re.fullmatch(r"(?:fold[ _-]?)?(\d{1,4})(?:[.,]0{1,2})?", fold_text(cell))
    if not whole:
        raise InputError(f"the fold is {cell!r}. Write a whole number, counting from 0.")
    return int(whole[1])


def parse_spacing(cell: str) -> tuple[float, float]:
    """One number, or one between rows and one between columns, as in 0.08x0.07."""
    numbers = _SPACING.fullmatch(fold_text(cell)) if len(cell) < 100 else None
    if numbers:
        rows, columns = (float(number.replace(",", ".")) for number in (numbers[1], numbers[2] or numbers[1]))
        if SPACING_RANGE_MM[0] <= min(rows, columns) and max(rows, columns) <= SPACING_RANGE_MM[1]:
            return rows, columns
    raise InputError(
        f"spacing_mm is {cell!r}. Write the size of one pixel in mm ({SPACING_RANGE_MM[0]} to "
        f"{SPACING_RANGE_MM[1]:g}), as 0.08 or as 0.08x0.07 for rows and columns, or leave it empty."
    )


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name that is too long, or a folder that may not be read
        return False


def locate(cell: str, folder: Path) -> Path:
    """The file that a cell names, which may have been typed on Windows or macOS. It need not exist."""
    written = cell.strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds quotes
    path = folder / written
    if is_file(path):
        return path
    windows = PureWindowsPath(written)
    if windows.drive:
        # The data have moved from another machine, so only the end of the path can still hold. Its last folder must
        # match too: a bare file name could be another patient's 1.png.
        parts = windows.parts[1:]
        found = [_spelled_otherwise(folder, parts[start:]) for start in range(len(parts) - 1)]
        if len(parts) == 1 or (len(parts) > 1 and fold_text(parts[-2]) == fold_text(folder.name)):
            found.append(_spelled_otherwise(folder, parts[-1:]))
        return next(filter(None, found), path)
    return _spelled_otherwise(folder, Path(written).parts) or path


def _spelled_otherwise(folder: Path, parts: tuple[str, ...]) -> Path | None:
    """Follow `parts` as Windows and macOS do, to which case and the encoding of accents make no difference."""
    try:
        for part in parts:
            if (folder / part).exists():
                folder /= part
                continue
            matches = _entries(folder, folder.stat().st_mtime_ns).get(_name_key(part), [])
            if len(matches) != 1:
                return None
            folder = matches[0]
    except (OSError, ValueError):
        return None
    return folder if is_file(folder) else None


@lru_cache(maxsize=64)
def _entries(folder: Path, changed: int) -> dict[str, list[Path]]:
    entries: dict[str, list[Path]] = {}
    for entry in folder.iterdir():
        entries.setdefault(_name_key(entry.name), []).append(entry)
    return entries


def _name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class FirstSpelling:
    """Gives each text as it was first written, whatever its letter case and spaces are now."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def __call__(self, text: str | None) -> str | None:
        return text and self._spellings.setdefault(fold_text(text), text)
