"""Finding the scans that the Labelme and VIA files of a folder belong to."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from sonobundle.data import cells, labelme, via
from sonobundle.data.case import Case
from sonobundle.data.layout import is_dicom, name_in, pairing_key
from sonobundle.data.problems import Problem
from sonobundle.errors import InputError
from sonobundle.scans.reader import read


def add_annotations(cases: dict[Path, Case], documents: Sequence[Path], root: Path) -> list[Problem]:
    """Give the cases their outlines. A picture that lies within its Labelme file becomes a case."""
    if not documents:
        return []
    scans, problems = _Scans(cases, root), []
    for document in documents:
        name = name_in(root, document)
        try:
            content = labelme.load_json(document) if document.suffix.lower() == ".json" else None
            if labelme.is_labelme(content):
                file = labelme.parse_labelme(document, content)
                drawn = Case(document, name, outlines=file.outlines, label=file.label)
                if owner := scans.drawn_in(file):
                    cases[owner] = cases[owner].annotated_as(drawn)
                else:
                    cases[document] = replace(drawn, image=labelme.find_picture(file))
            elif via.is_via_json(content) or via.is_via_csv(document):
                for drawn in via.parse_via_json(document, content) if content else via.read_via_csv(document):
                    if owner := scans.at(document, drawn.name) or scans.called(drawn.name):
                        cases[owner] = cases[owner].annotated_as(drawn)
                    else:
                        message = "the folder has no such image, or several. Put the VIA file beside its images."
                        problems.append(Problem("bad_annotation", drawn.origin, message))
            elif content is None:
                message = "is not read when a folder is given. If it lists labels or patients, pass it instead."
                problems.append(Problem("unused_table", name, message))
        except InputError as error:
            problems.append(Problem("bad_annotation", name, str(error).removeprefix(f"{document}: ")))
    return problems


class _Scans:
    def __init__(self, cases: dict[Path, Case], root: Path) -> None:
        self.root, self.by_file = root, {path.resolve(): path for path in cases}
        self.by_key, self.by_name = defaultdict(list), defaultdict(list)
        for path in cases:
            self.by_key[pairing_key(path, root)].append(path)
            self.by_name[path.name.casefold()].append(path)

    def at(self, document: Path, written: str) -> Path | None:
        located = cells.locate(written, document.parent)
        return self.by_file.get(located.resolve()) if cells.is_file(located) else None

    def called(self, written: str) -> Path | None:
        return _only(self.by_name.get(PureWindowsPath(written).name.casefold(), []))

    def drawn_in(self, file: labelme.Labelme) -> Path | None:
        """The scan of the Labelme file's own name comes first: pairs get renamed, and `imagePath` stays."""
        named, beside = self.at(file.path, file.image_path), self.by_key.get(pairing_key(file.path, self.root), [])
        if named and (named in beside or not beside):
            return named
        if not beside:  # The embedded picture is surer than a namesake elsewhere.
            return None if file.image_data else self.called(file.image_path)
        owner = _only([path for path in beside if not is_dicom(path)] or beside)
        return None if owner and file.image_data and is_dicom(owner) and not _fits(owner, file) else owner


def _only(paths: Sequence[Path]) -> Path | None:
    return paths[0] if len(paths) == 1 else None


def _fits(dicom: Path, file: labelme.Labelme) -> bool:
    """Not if the outlines were drawn on one frame of a clip, or on an export of another size."""
    with suppress(InputError):
        scan = read(dicom)
        return scan.frames == 1 and all(one.drawn_on in (None, (scan.rows, scan.columns)) for one in file.outlines)
    return True
