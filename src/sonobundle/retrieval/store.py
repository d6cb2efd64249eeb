"""An index on disk.

    index.json      the format version, the model's fingerprint, the current generation, and whether `index` finished
    model/          what of the model a search needs
    cases-N/        generation N: cases.jsonl, images.faiss and reports.faiss

Row i of each file is case i. The cases without a readable report come last, and reports.faiss ends before them.

A generation is never changed. A new one is written beside it and takes over when `index.json` is replaced, so the
index is whole at every moment.
"""

import io
import json
import logging
import re
import shutil
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np

from sonobundle.data import cells
from sonobundle.errors import InputError
from sonobundle.files import durable, read_json

FORMAT_VERSION = 1
HEADER, MODEL, _CASES = "index.json", "model", "cases.jsonl"
OWN_INDEX = Path("private/index")  # a run's index of its training cases
SIDES = ("images", "reports")

Hit = dict[str, Any]

logger = logging.getLogger("sonobundle")


class Indexed(NamedTuple):
    entry: dict[str, Any]  # `image`, `report`, `label`, `patient`, `path`, and digests and stamps of the files
    image: np.ndarray
    report: np.ndarray | None


def _completed(embeddings: np.ndarray, side: str) -> np.ndarray:
    """Bring embeddings to length 1 along an axis that only their own side has.

    The product of an image and a report stays as it was, and among images each is now nearest to itself.
    """
    rest = np.zeros((len(embeddings), len(SIDES)), np.float32)
    rest[:, SIDES.index(side)] = np.sqrt(np.maximum(1 - np.square(embeddings).sum(1), 0))
    return np.hstack([embeddings, rest], dtype=np.float32)


class Store:
    """The current generation of the index in `root`, in memory."""

    def __init__(self, root: Path, to_extend: bool = False) -> None:
        self.root = root
        if not cells.is_file(root / HEADER):
            own = root / OWN_INDEX
            hint = f" This run's training cases are indexed in {own}." * cells.is_file(own / HEADER)
            raise InputError(f"{root}: is no index. Build one with `sonobundle index MODEL DATA --out INDEX`.{hint}")
        try:
            while not self._load(read_json(root / HEADER)):
                pass
        except InputError:
            raise
        except (FileNotFoundError, RuntimeError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{root}: the index is damaged. Copy it again, or build it in a new folder.") from error
        if not (self.finished or to_extend):
            logger.warning("Warning: %s lacks cases, since `index` has not finished. Wait, or repeat it.", root)

    def _load(self, header: dict[str, Any]) -> bool:
        """False if a running `index` replaced this generation meanwhile."""
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.root}: an index in format {header['format_version']}, of a newer release. Upgrade sonobundle."
            )
        self.model, self.generation = header["model"], header["generation"]
        self.finished = header.get("finished", True)
        folder = self.root / f"cases-{self.generation:d}"
        try:
            self.lines = (folder / _CASES).read_bytes().split(b"\n")[:-1]  # parsed only when they are hits
            self.vectors = {side: _read_vectors(folder / f"{side}.faiss") for side in SIDES}
        except FileNotFoundError:
            if read_json(self.root / HEADER) == header:
                raise
            return False
        if not len(self.lines) == self.vectors["images"].ntotal == header["cases"]:
            raise ValueError("The files disagree on the number of cases.")
        return True

    def __len__(self) -> int:
        return len(self.lines)

    def refuse_other(self, model: str, name: Path) -> None:
        if model != self.model:
            raise InputError(
                f"{self.root}: was built with another model than {name}. Use that model, or build a new index in "
                "another folder."
            )

    def nearest(self, embedding: np.ndarray, of: str, among: str, top: int) -> list[tuple[float, dict[str, Any]]]:
        """The scores and entries of the best `top` cases, for an embedding `of` one side `among` another or itself."""
        vectors = self.vectors[among]
        if not vectors.ntotal:
            return []
        scores, rows = vectors.search(_completed(embedding[None], of), min(top, vectors.ntotal))
        return [(round(float(score), 4), self._entry(row)) for score, row in zip(scores[0], rows[0], strict=True)]

    def image_embedding(self, digest: str) -> np.ndarray | None:
        """That of the case with these pixels, if there is one."""
        row = self._rows_by_digest.get(digest.encode())
        return None if row is None else self.vectors["images"].reconstruct(row)[: -len(SIDES)]

    @cached_property
    def _rows_by_digest(self) -> dict[bytes, int]:
        return {line.rpartition(b'"digest": "')[2].partition(b'"')[0]: row for row, line in enumerate(self.lines)}

    def unpack(self) -> list[Indexed]:
        images, reports = (each.reconstruct_n(0, each.ntotal)[:, : -len(SIDES)] for each in self.vectors.values())
        return [Indexed(self._entry(row), *pair) for row, pair in enumerate(zip_longest(images, reports))]

    def _entry(self, row: int) -> dict[str, Any]:
        try:
            return json.loads(self.lines[row])
        except ValueError as error:
            raise InputError(f"{self.root}: case {row} is damaged. Copy the index again, or build it anew.") from error


def as_hit(score: float, entry: dict[str, Any]) -> Hit:
    return {"score": score} | {key: entry[key] for key in ("image", "report", "label", "patient", "path")}


def _read_vectors(path: Path) -> Any:
    # Through Python's own files, since FAISS cannot open a path with Chinese in it on Windows.
    with path.open("rb") as file:
        return faiss.read_index(faiss.PyCallbackIOReader(file.read))  # type: ignore[attr-defined]


def write_generation(root: Path, generation: int, model: str, cases: Sequence[Indexed], finished: bool = True) -> None:
    """Make `cases` the content of the index. `generation` must be above the current one."""
    folder = root / f"cases-{generation}"
    cases = sorted(cases, key=lambda case: case.report is None)
    with durable(folder / _CASES) as file:
        for case in cases:
            file.write(json.dumps(case.entry, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n")
    reports = [case.report for case in cases if case.report is not None]
    for side, embeddings in zip(SIDES, ([case.image for case in cases], reports), strict=True):
        vectors = faiss.IndexFlatIP(len(cases[0].image) + len(SIDES))
        if embeddings:
            vectors.add(_completed(np.array(embeddings), side))
        # Not `serialize_index`: whatever returns one of FAISS's C++ vectors fails once SimpleITK is imported. Nor
        # straight into the file: FAISS would hide a full disk behind an error of its own.
        serialized = io.BytesIO()
        faiss.write_index(vectors, faiss.PyCallbackIOWriter(serialized.write))  # type: ignore[attr-defined]
        with durable(folder / f"{side}.faiss") as file:
            file.write(serialized.getbuffer())
    header = {"format_version": FORMAT_VERSION, "model": model, "generation": generation, "cases": len(cases)}
    with durable(root / HEADER) as file:
        file.write(json.dumps(header | {"finished": finished}, indent=2).encode() + b"\n")
    remove_other_generations(root, generation)


def remove_other_generations(root: Path, generation: int) -> None:
    for other in root.iterdir():
        if re.fullmatch(r"cases-\d+", other.name) and other.name != f"cases-{generation}":
            shutil.rmtree(other, ignore_errors=True)  # On Windows a search may hold it open. It then goes next time.
