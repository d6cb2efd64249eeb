"""From what the user names (manifests, folders, annotation files, scans) to cases."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sonobundle.data import cells, labelme, via
from sonobundle.data.case import Case
from sonobundle.data.exports import with_patients_of_originals
from sonobundle.data.folders import read_folder, scans_in
from sonobundle.data.manifests import is_manifest, read_manifest
from sonobundle.data.problems import Listing, refuse, some_of
from sonobundle.errors import InputError

Source = str | Path | Iterable[str | Path]
Columns = Mapping[str, str] | None


def load_cases(source: Source, columns: Columns = None) -> list[Case]:
    """The cases of a manifest, a folder or an annotation file, or of several. The scans are not checked."""
    listing = read_sources(source, columns)
    refuse([problem for problem in listing.problems if problem.blocking])
    return listing.cases


def read_sources(source: Source, columns: Columns = None) -> Listing:
    """As `load_cases`, but faulty rows are listed rather than raised."""
    joined = Listing()
    paths = list({os.path.realpath(path): path for path in as_paths(source)}.values())
    names = [path.name for path in paths]
    for path in paths:
        listing = _read_source(path, columns)
        if not path.is_dir():
            listing = with_patients_of_originals(listing)
        if not listing.cases:
            refuse([problem for problem in listing.problems if problem.blocking])
            raise InputError(f"{path}: holds no scans. Name a manifest, or a folder of DICOM files, pictures or clips.")
        if len(paths) > 1 and (path.is_dir() or names.count(path.name) > 1):  # each may hold a 1.png, or a data.csv
            prefix = f"{(path if path.is_dir() else path.parent).as_posix()}/"
            listing.cases = [replace(case, origin=prefix + case.origin) for case in listing.cases]
            listing.problems = [replace(problem, origin=prefix + problem.origin) for problem in listing.problems]
        joined.cases += listing.cases
        joined.problems += listing.problems
    joined.cases = _spelt_alike(joined.cases)
    return joined


def _spelt_alike(cases: Iterable[Case]) -> list[Case]:
    """P01 and p01 are one patient. So it is with exams and zones."""
    patient, exam, zone = (cells.FirstSpelling() for _ in range(3))
    return [replace(case, patient=patient(case.patient), exam=exam(case.exam), zone=zone(case.zone)) for case in cases]


def list_inputs(sources: Source, columns: Columns = None, annotated: bool = False) -> list[Case]:
    """The scans to predict on, each once. One that is missing is listed too, so that it gets its own error.

    With `annotated`, a folder's scans come with their masks and outlines.
    """
    cases: dict[str, Case] = {}
    paths = as_paths(sources)
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            found = read_folder(path).cases if annotated else scans_in(path)
        elif is_manifest(path) and cells.is_file(path):
            listing = _read_source(path, columns)
            # A wrong split or fold has no bearing on a prediction.
            refuse([problem for problem in listing.problems if problem.kind in ("bad_row", "bad_spacing")])
            found = listing.cases
        else:
            found = [Case(path.absolute(), str(path))]
        for case in found:
            cases.setdefault(os.path.realpath(case.image), case)
    if not cases:
        raise InputError(
            f"{some_of(map(str, paths))}: no scans found. Name DICOM files, pictures, clips or a manifest."
        )
    return _spelt_alike(cases.values())


def as_paths(source: Source) -> list[Path]:
    paths = [Path(source)] if isinstance(source, str | Path) else [Path(path) for path in source or ()]
    if not paths:
        raise InputError("No data were given. Name a manifest or a folder.")
    return [path.parent if path.name.upper() == "DICOMDIR" and cells.is_file(path) else path for path in paths]


def _read_source(path: Path, columns: Columns) -> Listing:
    if os.path.isdir(path):  # noqa: PTH112
        return read_folder(path)
    if not cells.is_file(path):
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if via.is_via_csv(path):
        return Listing(via.read_via_csv(path))
    if is_manifest(path):
        return read_manifest(path, columns)
    content = labelme.load_json(path) if path.suffix.lower() == ".json" else None
    if labelme.is_labelme(content):
        file = labelme.parse_labelme(path, content)
        return Listing([Case(labelme.find_picture(file), str(path), outlines=file.outlines, label=file.label)])
    if via.is_via_json(content):
        return Listing(via.parse_via_json(path, content))
    raise InputError(f"{path}: is no data set. Name a manifest (CSV or xlsx), a folder, or a Labelme or VIA file.")
