"""Cases from a spreadsheet."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from sonobundle.data import cells, tables
from sonobundle.data.case import Case
from sonobundle.data.problems import Listing, Problem, some_of
from sonobundle.errors import InputError

COLUMNS = ("image", "mask", "label", "patient", "elastogram", "report", "exam", "zone", "spacing_mm", "split", "fold")
_ROWS_ABOVE_HEADER = 30
# Headers that are not read, though the user most likely expects them to be.
_LOOKALIKES = {
    "patient": r"(patient|subject|pat|pt|case)s?(id|no|nr|number)?|pid|mrn",
    "label": r"labels|class|diagnosis|classification|pathology",
    "mask": r"masks|mask.*(path|file|filename)|segmentation|outlines?|annotations?|labelme",
    "split": r"splits|set|subset|partition",
    "spacing_mm": r"(pixel)?spacing|pixelsize(mm)?",
}

T = TypeVar("T")


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (*tables.TEXT_SUFFIXES, *tables.WORKBOOK_SUFFIXES, ".xls", ".ods", ".numbers")


def read_manifest(path: Path, columns: Mapping[str, str] | None = None) -> Listing:
    """Read every row. `columns` maps our headers to theirs."""
    mapping = {_key(ours): theirs for ours, theirs in (columns or {}).items()}
    wanted = {ours: mapping.pop(_key(ours), ours) for ours in COLUMNS}
    if mapping:
        raise InputError(f"--column: {some_of(mapping)} is none of our columns. Choose from {', '.join(COLUMNS)}.")
    (_, header), *rows = _read_table(path, wanted["image"])
    places = _place_columns(path, header, wanted)
    headers = [cells.fold_text(cell) for cell in header]
    listing = Listing(problems=_unused_lookalikes(path, header, places))
    for number, row in rows:
        origin = f"{path.name} row {number}"
        if row[places["image"] :][:1] == [header[places["image"]]]:  # a header of two rows, or tables pasted together
            continue
        if any(row[len(header) :]) and path.suffix.lower() in tables.TEXT_SUFFIXES:
            message = (
                f"has {len(row)} cells, but the header names {len(header)}. Put quotes around cells that hold "
                "the separator, such as decimal commas, and give every column a header."
            )
            listing.problems.append(Problem("bad_row", origin, message))
            continue
        row += [""] * (len(header) - len(row))
        ours = {name: row[place] for name, place in places.items()}
        everything = {name: cell for name, cell in zip(headers, row, strict=False) if name}
        _add_row(listing, path.absolute().parent, origin, ours, everything | ours)
    if not listing.cases and not any(problem.blocking for problem in listing.problems):
        raise InputError(f"{path}: names no image below its header. Add a row for each image.")
    return listing


def _add_row(listing: Listing, folder: Path, origin: str, ours: dict[str, str], everything: dict[str, str]) -> None:
    def parsed(column: str, parse: Callable[[str], T], kind: str = "bad_cell") -> T | None:
        cell = cells.value_of(ours.get(column))
        try:
            return parse(cell) if cell else None
        except InputError as error:
            listing.problems.append(Problem(kind, origin, str(error)))
            return None

    name = cells.value_of(ours["image"])
    if not name:
        listing.problems.append(Problem("no_image", origin, "names no image and is left out. Fill it in or delete it."))
        return
    masks = [mask.strip() for mask in (parsed("mask", str) or "").split("|")]
    listing.cases.append(
        Case(
            image=cells.locate(name, folder),
            name=name,
            origin=origin,
            masks=tuple(cells.locate(mask, folder) for mask in masks if mask),
            label=cells.parse_label(ours.get("label")),
            patient=parsed("patient", str),
            split=parsed("split", cells.parse_split),
            fold=parsed("fold", cells.parse_fold),
            spacing_mm=parsed("spacing_mm", cells.parse_spacing, "bad_spacing"),
            exam=parsed("exam", str),
            zone=parsed("zone", str),
            report=parsed("report", str),
            elastogram=parsed("elastogram", lambda cell: cells.locate(cell, folder)),
            columns=everything,
        )
    )


def _key(header: str) -> str:
    """`Spacing (mm)` and `spacing_mm` are one header."""
    return re.sub(r"[\s_()\[\].:*-]+", "", cells.fold_text(header))


def _read_table(path: Path, image_header: str) -> list[tables.Row]:
    """The rows from the header down. The header is known by its image column, which also settles the separator."""
    if path.suffix.lower() in tables.WORKBOOK_SUFFIXES:
        sheets = tables.workbook_sheets(path)
        found = {title: head for title, rows in sheets.items() if (head := _header(rows, image_header))}
        # A sheet that explains the columns names them too, but has no files below.
        found = {
            title: head for title, head in found.items() if _lists_files(sheets[title], head, image_header)
        } or found
        if len(found) > 1:
            raise InputError(
                f"{path}: the sheets {some_of(found)} each list images. Join them in one, or hide all but one."
            )
        for title, (start, _) in found.items():
            return [row for row in sheets[title] if row[0] >= start]
        raise _no_header(path, image_header, [row for rows in sheets.values() for row in rows[:_ROWS_ABOVE_HEADER]])
    if path.suffix.lower() not in tables.TEXT_SUFFIXES:
        raise InputError(f'{path}: this kind of spreadsheet is not read. Save it as xlsx or as "CSV UTF-8".')
    text = tables.read_text(path)
    heads = {
        separator: list(islice(tables.text_rows(path, text[:100_000], separator, strict=False), _ROWS_ABOVE_HEADER))
        for separator in tables.SEPARATORS
    }
    headers = {separator: head for separator, rows in heads.items() if (head := _header(rows, image_header))}
    if not headers:
        raise _no_header(path, image_header, [row for rows in heads.values() for row in rows[:5]])
    separator = max(headers, key=lambda separator: len(headers[separator][1]))
    start, header = headers[separator]
    if len(header) == 1:
        separator = "\t"  # a plain list, in which a comma belongs to the file's name
    return [row for row in tables.text_rows(path, text, separator) if row[0] >= start]


def _header(rows: Iterable[tables.Row], image_header: str) -> tables.Row | None:
    """The first row that names the image column, unless that is a title which happens to be this word."""
    naming = [row for row in islice(rows, _ROWS_ABOVE_HEADER) if _key(image_header) in map(_key, row[1])]
    return next((row for row in naming if sum(map(bool, row[1])) > 1), naming[0] if naming else None)


def _lists_files(rows: Sequence[tables.Row], header: tables.Row, image_header: str) -> bool:
    place = [_key(cell) for cell in header[1]].index(_key(image_header))
    below = [row[place] for number, row in rows if number > header[0] and place < len(row) and row[place]]
    return 2 * sum(bool(re.search(r"[/\\]|\.\w{2,4}$", cell)) for cell in below) > len(below)


def _no_header(path: Path, image_header: str, rows: Sequence[tables.Row]) -> InputError:
    if not rows:
        return InputError(f"{path}: is empty. It needs a header with the column 'image', and a row for each image.")
    widest = max((row for _, row in rows), key=len)
    return InputError(
        f"{path}: has no column {image_header!r}, only {some_of((repr(cell[:40]) for cell in widest if cell), 12)}. "
        "Rename the column that holds the file names, or pass --column image=HEADER."
    )


def _place_columns(path: Path, header: Sequence[str], wanted: Mapping[str, str]) -> dict[str, int]:
    keys = [_key(cell) for cell in header]
    taken = {_key(theirs) for ours, theirs in wanted.items() if theirs != ours}
    places = {}
    for ours, theirs in wanted.items():
        if theirs == ours and _key(ours) in taken:
            continue  # with --column mask=Label, their "Label" is not our label
        if keys.count(_key(theirs)) > 1:
            raise InputError(f"{path}: has more than one column {theirs!r}. Rename all but one.")
        if _key(theirs) in keys:
            places[ours] = keys.index(_key(theirs))
        elif theirs != ours:
            raise InputError(
                f"{path}: has no column {theirs!r}, only {some_of(map(repr, header), 12)}. Correct --column {ours}=."
            )
    return places


def _unused_lookalikes(path: Path, header: Sequence[str], places: Mapping[str, int]) -> list[Problem]:
    return [
        Problem(
            "unused_column", path.name, f'{cell!r} is not read. If it is the {ours}, pass --column "{ours}={cell}".'
        )
        for ours, pattern in _LOOKALIKES.items()
        for place, cell in enumerate(header)
        if ours not in places and place not in places.values() and re.fullmatch(pattern, _key(cell))
    ]
