"""Writing files so that a half-written one is never taken for a whole one."""

import csv
import errno
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sonobundle.errors import InputError, causes_of

PARTIAL = ".partial-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` with the same suffix, which replaces `path` once the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL + path.name)
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        # torch and pydicom bury the disk's complaint under errors of their own, and others name the wrong file.
        for cause in causes_of(error):
            if isinstance(cause, OSError) and (cause.errno in _NO_ROOM or cause.filename == str(partial)):
                raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A new file that has reached the disk before it replaces `path`, so that even a power cut leaves one whole."""
    with atomic(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    """Write plain ASCII: MONAI reads configs in the system's encoding, which on Windows is seldom UTF-8."""
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: is damaged. Copy it again, or make its folder anew.") from error


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table in which text that a spreadsheet would run as a formula stays text."""
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writerow({column: _as_cell(column) for column in columns})
        writer.writerows({column: _as_cell(value) for column, value in row.items()} for row in rows)


def _as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value
