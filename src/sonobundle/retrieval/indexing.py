"""Building an index, and bringing it up to date."""

import logging
import os
import shutil
import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sonobundle.bundles.catalog import METADATA
from sonobundle.data.case import Case
from sonobundle.data.digests import digest_frames, pixel_digest
from sonobundle.data.masks import read_mask
from sonobundle.data.problems import counted
from sonobundle.data.sources import Columns, Source, load_cases
from sonobundle.errors import InputError
from sonobundle.files import atomic, write_json
from sonobundle.folders import claim, mark_as_output
from sonobundle.inference.job import contained
from sonobundle.inference.model import Model
from sonobundle.parallel import in_parallel
from sonobundle.retrieval.encoders import MODEL_FILES, fingerprint
from sonobundle.retrieval.retriever import Retrieved, Retriever, load_retriever
from sonobundle.retrieval.store import HEADER, MODEL, Indexed, Store, remove_other_generations, write_generation
from sonobundle.scans.failures import NotAScan
from sonobundle.scans.reader import read

_SAVE_EVERY_SECONDS = 120
_MESSAGES_SHOWN = 20

logger = logging.getLogger("sonobundle")


class _SkippedError(InputError):
    """A sound file that this model does not take."""


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:  # Reading it will say what is wrong.
        return []
    return [status.st_size, status.st_mtime_ns]


def _entry(case: Case, with_masks: bool) -> dict[str, Any]:
    """All that is known of a case without opening its files."""
    drawn = [zlib.crc32(repr(case.outlines).encode()), *map(_stamp, case.masks)] if with_masks else []
    return {
        "image": case.name,
        "report": case.report,
        "label": case.label,
        "patient": case.patient,
        "path": os.path.realpath(case.image),
        "stamp": [_stamp(case.image), *drawn],
    }


class Indexing:
    """One pass of `cases` into the index in `root`. A case is an image's pixels together with a report."""

    def __init__(self, model: Retriever, cases: Sequence[Case], root: Path, any_anatomy: bool = False) -> None:
        self.model, self.root, self.any_anatomy = model.impartial(), root, any_anatomy
        self.fingerprint = fingerprint(model.bundle.root)
        listed = [(case, _entry(case, model.takes_masks)) for case in cases]
        self.wanted = {(entry["path"], entry["report"]): (case, entry) for case, entry in listed}
        self.paths = {path for path, _ in self.wanted}
        self.summary: dict[str, Any] = {"cases": 0, "added": 0, "updated": 0, "skipped": [], "errors": []}
        self.unread, self.unsaved = 0, False

    def run(self) -> dict[str, Any]:
        with claim(self.root, "index", () if (self.root / HEADER).is_file() else None):
            self._open()
            pending = [(case, entry) for case, entry in self.wanted.values() if not self._is_current(entry)]
            try:
                self._add(pending)
            except KeyboardInterrupt:
                self._save(finished=False)
                raise
            self._save(finished=True)
        if not self.rows:
            first = (self.summary["errors"] + self.summary["skipped"])[0]
            raise InputError(f"No case could be indexed. The first: {first}")
        return self.summary | {"cases": len(self.rows)}

    def _add(self, pending: list[tuple[Case, dict[str, Any]]]) -> None:
        saved = time.monotonic()
        with closing(in_parallel(self._embed, pending)) as outcomes:
            for outcome in tqdm(outcomes, total=len(pending), delay=1, disable=None):
                if isinstance(outcome, InputError):
                    is_sound = isinstance(outcome, NotAScan | _SkippedError)
                    self.summary["skipped" if is_sound else "errors"].append(str(outcome))
                else:
                    self._take(outcome)
                if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self._save(finished=False)
                    saved = time.monotonic()

    def _open(self) -> None:
        self.generation, self.finished, self.rows = 0, True, dict[int, Indexed]()
        if (self.root / HEADER).exists():
            store = Store(self.root, to_extend=True)
            store.refuse_other(self.fingerprint, self.model.bundle.root)
            self.generation, self.rows = store.generation, dict(enumerate(store.unpack()))
            self.finished = store.finished
            remove_other_generations(self.root, self.generation)  # A kill may have left one.
        self.next_row = len(self.rows)
        self.by_content = {(old.entry["digest"], old.entry["report"]): (row, old) for row, old in self.rows.items()}
        self.by_path = defaultdict(list)
        for row, old in self.rows.items():
            self.by_path[old.entry["path"]].append(row)
        mark_as_output(self.root)
        self._copy_model()

    def _copy_model(self) -> None:
        copy = self.root / MODEL
        write_json(copy / METADATA, self.model.bundle.metadata)
        if not all((copy / name).is_file() for name in MODEL_FILES) or fingerprint(copy) != self.fingerprint:
            for name in MODEL_FILES:
                with atomic(copy / name) as partial:
                    shutil.copyfile(self.model.bundle.root / name, partial)

    def _is_current(self, entry: dict[str, Any]) -> bool:
        """Whether the file is indexed and unchanged. A bare scan adds nothing to the same scan with its report."""
        for row in self.by_path[entry["path"]]:
            old = self.rows[row].entry
            if (old["report"], old["stamp"]) == (entry["report"], entry["stamp"]):
                self._update(row, self.rows[row]._replace(entry=old | entry))
                return True
            if old["report"] and not entry["report"] and old["stamp"][0] == entry["stamp"][0]:
                return True
        return False

    def _embed(self, pending: tuple[Case, dict[str, Any]]) -> Indexed | InputError:
        case, entry = pending
        try:
            with contained(case):
                scan = read(case.image)
                masks = read_mask(case, scan) if self.model.takes_masks else None
                drawn = None if masks is None else digest_frames([masks[..., None]])
                entry = entry | {"digest": pixel_digest(scan), "mask_digest": drawn}
                _, known = self.by_content.get((entry["digest"], case.report), (-1, None))
                if known and known.entry["mask_digest"] == drawn:
                    return known._replace(entry=entry)
                result = self.model.predict(scan, mask=masks, any_anatomy=self.any_anatomy)
                assert isinstance(result, Retrieved)
                if result.status != "ok":
                    raise _SkippedError(f"{case.name}: {result.message.replace('predict', 'index it')}")
                report = case.report if case.report and self.model.understands(case.report) else None
                return Indexed(entry, result.embedding, self.model.embed_text(report).embedding if report else None)
        except InputError as error:
            return error

    def _take(self, new: Indexed) -> None:
        path, report = new.entry["path"], new.entry["report"]
        row, _ = self.by_content.get((new.entry["digest"], report), (-1, None))
        # The file now shows another scan, or its report was corrected.
        outdated = [
            other
            for other in self.by_path[path]
            if other != row and other in self.rows and self._is_replaced(self.rows[other].entry, path, report)
        ]
        for other in outdated:
            del self.rows[other]
            self.unsaved = True
        was_at = self.rows[row].entry["path"] if row in self.rows else None
        if was_at and (was_at == path or was_at not in self.paths):  # touched, outlined anew, or moved
            self._update(row, new)
        elif not was_at or outdated:  # Else it is a copy of a case that the index holds.
            self.rows[self.next_row] = new
            self.next_row, self.unsaved = self.next_row + 1, True
            self.summary["updated" if outdated else "added"] += 1
            self.unread += bool(report) and new.report is None

    def _is_replaced(self, old: dict[str, Any], path: str, report: str | None) -> bool:
        return old["path"] == path and (old["report"] == report or (path, old["report"]) not in self.wanted)

    def _update(self, row: int, new: Indexed) -> None:
        if new.entry != self.rows[row].entry:
            self.rows[row], self.unsaved = new, True
            self.summary["updated"] += 1

    def _save(self, finished: bool) -> None:
        if self.rows and (self.unsaved or (finished and not self.finished)):
            self.generation += 1
            write_generation(self.root, self.generation, self.fingerprint, list(self.rows.values()), finished)
            self.unsaved, self.finished = False, finished


def index(
    model: str | Path | Model, data: Source, out: str | Path, columns: Columns = None, any_anatomy: bool = False
) -> dict[str, Any]:
    """Build the index `out`, or add to it the cases that it lacks.

    Args:
        model: a trained run of `thyroid_report_retrieval`.
        data: a manifest or a folder, or several. A case without a report can still be found by its image.
        out: the index's folder.
        columns: maps our column names to a manifest's headers.
        any_anatomy: also index scans whose DICOM header names another organ.

    Returns:
        How many `cases` it now holds, how many were `added` and `updated`, and the messages of the files that were
        `skipped` or had `errors`. A bad file costs its own case only.
    """
    indexing = Indexing(load_retriever(model), load_cases(data, columns), Path(out), any_anatomy)
    summary = indexing.run()
    for message in summary["errors"][:_MESSAGES_SHOWN]:
        logger.error("Error: %s", message)
    for message in summary["skipped"][:_MESSAGES_SHOWN]:
        logger.warning("Skipped: %s", message)
    if indexing.unread:
        logger.warning(
            "Warning: the model knows no word of %s, so only their images can be found. Check their language.",
            counted(indexing.unread, "report"),
        )
    changes = {"added": summary["added"], "updated": summary["updated"]}
    changes |= {word: len(summary[key]) for word, key in (("skipped", "skipped"), ("failed", "errors")) if summary[key]}
    counts = ", ".join(f"{count} {word}" for word, count in changes.items())
    logger.info("%s holds %s: %s.", out, counted(summary["cases"], "case"), counts)
    return summary
