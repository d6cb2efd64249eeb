"""`sonobundle check`: count a data set and name its problems."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from PIL import Image

from sonobundle.data.check import CheckReport, check
from sonobundle.data.problems import counted, some_of
from sonobundle.errors import InputError
from sonobundle.folders import mark_as_output

_WARNINGS_PER_KIND = 10


def run(arguments: argparse.Namespace) -> int:
    report = check(arguments.data, arguments.columns)
    picture = report.contact_sheet()
    sheet = _save_sheet(picture, arguments.out) if picture else None
    if arguments.json:
        print(json.dumps({**report.to_json(), "contact_sheet": sheet and str(sheet)}, indent=2))
    else:
        encoding = sys.stdout.encoding or "utf-8"  # a console may lack the letters of a file name
        print("\n".join(_describe(report, sheet)).encode(encoding, "backslashreplace").decode(encoding))
    return 1 if report.blocking else 0


def _save_sheet(picture: Image.Image, out: Path | None) -> Path:
    """Write into the folder `out`, or as the picture `out`, under a name that is still free."""
    try:
        if out is None:  # the current folder may well be the data set
            out = Path(tempfile.mkdtemp(prefix="sonobundle-check-"))
        wanted = out if out.suffix.lower() in (".jpg", ".jpeg", ".png") else out / "contact_sheet.jpg"
        if not wanted.parent.exists():
            mark_as_output(wanted.parent)
        names = (wanted.with_stem(f"{wanted.stem}_{number}") if number > 1 else wanted for number in count(1))
        path = next(name for name in names if not os.path.lexists(name))
        picture.save(path, quality=90, subsampling=0)
    except OSError as error:
        raise InputError(
            f"{out}: the contact sheet cannot be written ({error.strerror}). Choose another --out."
        ) from None
    return path


def _describe(report: CheckReport, sheet: Path | None) -> list[str]:
    facts = report.to_json()
    lines = [f"{counted(facts['images'], 'image')} of {counted(facts['patients'], 'patient')}"]
    for title, counts in (("Labels", facts["labels"]), ("Splits", facts["splits"])):
        if counts:
            lines.append(f"{title}: {some_of((f'{name} {number}' for name, number in counts.items()), 20)}")
    lines.append(f"Outlined: {facts['outlined'] if any(case.masks or case.outlines for case in report.cases) else 0}")
    if report.copies:
        images = sum(map(len, report.copies))
        lines.append(f"Copies: {images} images in {counted(len(report.copies), 'group')} (--json lists them)")
    if sheet:
        lines.append(f"Contact sheet: {sheet}")
    if report.problems:
        lines.append("")
    seen: Counter[str] = Counter()
    for problem in report.problems:
        if problem.blocking:
            lines.append(f"Error: {problem}")
            continue
        seen[problem.kind] += 1
        if seen[problem.kind] <= _WARNINGS_PER_KIND:
            lines.append(f"Warning: {problem}")
    for kind, number in seen.items():
        if number > _WARNINGS_PER_KIND:
            lines.append(f"... and {number - _WARNINGS_PER_KIND} more of the kind {kind} (--json lists them).")
    if report.blocking:
        lines += ["", f"Put {counted(len(report.blocking), 'error')} right before training."]
    else:
        lines += ["", "No errors." if report.problems else "No problems found."]
    return lines
