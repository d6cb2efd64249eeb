"""CSV and xlsx files as rows of text, numbered as a spreadsheet shows them."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sonobundle.data import limits
from sonobundle.errors import InputError

Row = tuple[int, list[str]]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SEPARATORS = ",;\t|"
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_PADDING = re.compile(r"\A[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+\Z")


def read_text(path: Path) -> str:
    try:
        limits.refuse_oversized(path, path.stat().st_size)
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path and its permissions.") from None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f'{path}: is not UTF-8 text. Save it again as UTF-8 (in Excel: Save As, "CSV UTF-8" or xlsx).')
    return text


def text_rows(path: Path, text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    # When strict, a quote that is never closed is an error; otherwise it swallows the rows below it.
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            yield from _filled(path, number, cells)
    except csv.Error as error:
        raise InputError(
            f'{path} row {number + 1}: a quote (") is out of place ({error}). '
            "Correct it, or save the table from a spreadsheet."
        ) from None


def workbook_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets by their titles."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            limits.refuse_oversized(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and validation, which we do not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {
                sheet.title: _sheet_rows(path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile, zlib and the XML parser raise
        raise InputError(
            f"{path}: cannot be read as a workbook ({type(error).__name__}). Save it again as xlsx, without a password."
        ) from None


def _sheet_rows(path: Path, sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
    rows: list[Row] = []
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        if number > 2**20:  # Excel's own last row
            raise _too_long(path)
        rows.extend(_filled(path, number, map(_cell_text, cells)))
    _fill_merged(rows, sheet)
    return rows


def _fill_merged(rows: list[Row], sheet: Any) -> None:
    """Repeat a merged cell in each of its rows, as a patient's id holds for all of them."""
    from openpyxl.utils import range_boundaries

    # openpyxl tells of merges only if it loads the sheet whole, and then makes an object of each cell in them.
    with sheet._get_source() as source:
        merges = _MERGE.findall(source.read())
    numbers = [number for number, _ in rows]
    for merge in merges:
        left, top, _, bottom = range_boundaries(merge.decode())
        first, *others = rows[bisect_left(numbers, top) : bisect_right(numbers, bottom)] or [(0, [])]
        if first[0] == top and left <= len(first[1]):
            for _, cells in others:
                cells += [""] * (left - len(cells))
                cells[left - 1] = first[1][left - 1]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # the id 007 is stored as 7 with the format 000
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _filled(path: Path, number: int, cells: Iterable[str]) -> Sequence[Row]:
    """The row without padding, or nothing if it is empty."""
    trimmed = [_PADDING.sub("", cell) for cell in cells]
    if not any(trimmed):
        return ()
    if number > limits.MAX_ROWS:
        raise _too_long(path)
    if any(trimmed[limits.MAX_COLUMNS :]):
        raise InputError(f"{path} row {number}: has more than {limits.MAX_COLUMNS:,} columns. Delete the unused ones.")
    return ((number, trimmed[: limits.MAX_COLUMNS]),)


def _too_long(path: Path) -> InputError:
    return InputError(f"{path}: has more than {limits.MAX_ROWS:,} rows. Split it into several files.")
