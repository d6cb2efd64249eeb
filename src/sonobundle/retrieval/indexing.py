"""Building an index, and bringing it up to date."""

import logging
import shutil
import time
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
from sonobundle.retrieval.holdings import Holdings, entry_of
from sonobundle.retrieval.retriever import Retrieved, Retriever, load_retriever
from sonobundle.retrieval.store import HEADER, MODEL, Indexed
from sonobundle.scans.failures import NotAScan
from sonobundle.scans.reader import read

_SAVE_EVERY_SECONDS = 120
_MESSAGES_SHOWN = 20

logger = logging.getLogger("sonobundle")


class _SkippedError(InputError):
    """A sound file that this model does not take."""


class Indexing:
    """One pass of `cases` into the index in `root`."""

    def __init__(self, model: Retriever, cases: Sequence[Case], root: Path, any_anatomy: bool = False) -> None:
        self.model, self.root, self.any_anatomy = model.impartial(), root, any_anatomy
        self.fingerprint = fingerprint(model.bundle.root)
        listed = [(case, entry_of(case, model.takes_masks)) for case in cases]
        self.wanted = {(entry["path"], entry["report"]): (case, entry) for case, entry in listed}
        self.skipped, self.errors = list[str](), list[str]()

    def run(self) -> dict[str, Any]:
        with claim(self.root, "index", () if (self.root / HEADER).is_file() else None):
            self.held = held = Holdings(self.root, self.fingerprint, self.model.bundle.root, self.wanted.keys())
            mark_as_output(self.root)
            self._copy_model()
            try:
                self._add([(case, entry) for case, entry in self.wanted.values() if not held.is_current(entry)])
            except KeyboardInterrupt:
                held.save(finished=False)
                raise
            held.save(finished=True)
        if not held.rows:
            raise InputError(f"No case could be indexed. The first: {(self.errors + self.skipped)[0]}")
        return {"cases": len(held.rows), **held.changes, "skipped": self.skipped, "errors": self.errors}

    def _add(self, pending: list[tuple[Case, dict[str, Any]]]) -> None:
        saved = time.monotonic()
        with closing(in_parallel(self._embed, pending)) as outcomes:
            for outcome in tqdm(outcomes, total=len(pending), delay=1, disable=None):
                if isinstance(outcome, InputError):
                    is_sound = isinstance(outcome, NotAScan | _SkippedError)
                    (self.skipped if is_sound else self.errors).append(str(outcome))
                else:
                    self.held.take(outcome)
                if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self.held.save(finished=False)
                    saved = time.monotonic()

    def _copy_model(self) -> None:
        copy = self.root / MODEL
        write_json(copy / METADATA, self.model.bundle.metadata)
        if not all((copy / name).is_file() for name in MODEL_FILES) or fingerprint(copy) != self.fingerprint:
            for name in MODEL_FILES:
                with atomic(copy / name) as partial:
                    shutil.copyfile(self.model.bundle.root / name, partial)

    def _embed(self, pending: tuple[Case, dict[str, Any]]) -> Indexed | InputError:
        case, entry = pending
        try:
            with contained(case):
                scan = read(case.image)
                masks = read_mask(case, scan) if self.model.takes_masks else None
                drawn = None if masks is None else digest_frames([masks[..., None]])
                entry = entry | {"digest": pixel_digest(scan), "mask_digest": drawn}
                _, known = self.held.same_as(entry)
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
    if indexing.held.unread:
        logger.warning(
            "Warning: the model knows no word of %s, so only their images can be found. Check their language.",
            counted(indexing.held.unread, "report"),
        )
    changes = {"added": summary["added"], "updated": summary["updated"]}
    changes |= {word: len(summary[key]) for word, key in (("skipped", "skipped"), ("failed", "errors")) if summary[key]}
    counts = ", ".join(f"{count} {word}" for word, count in changes.items())
    logger.info("%s holds %s: %s.", out, counted(summary["cases"], "case"), counts)
    return summary
