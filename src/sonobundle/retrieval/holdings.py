"""Which cases an index holds while it is brought up to date. A case is an image's pixels together with a report."""

import os
import zlib
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sonobundle.data.case import Case
from sonobundle.retrieval.store import HEADER, Indexed, Store, remove_other_generations, write_generation


def entry_of(case: Case, with_masks: bool) -> dict[str, Any]:
    """All that is known of a case without opening its files."""
    outlines = repr(case.outlines).encode() + case.bitmaps
    drawn = [zlib.crc32(outlines), *map(_stamp, case.masks)] if with_masks else []
    return {
        "image": case.name,
        "report": case.report,
        "label": case.label,
        "patient": case.patient,
        "path": os.path.realpath(case.image),
        "stamp": [_stamp(case.image), *drawn],
    }


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:  # Reading it will say what is wrong.
        return []
    return [status.st_size, status.st_mtime_ns]


class Holdings:
    """The cases of the index in `root`, which may be new.

    Args:
        fingerprint: that of the model in the folder `model`. An index of another model is refused.
        wanted: the path and report of each case in this pass.

    Attributes:
        changes: how many cases were `added` and `updated`.
        unread: how many new reports have no word that the model knows.
    """

    def __init__(self, root: Path, fingerprint: str, model: Path, wanted: Collection[tuple[str, str | None]]) -> None:
        self.root, self.fingerprint = root, fingerprint
        self.wanted, self.paths = wanted, {path for path, _ in wanted}
        self.changes, self.unread, self.unsaved = {"added": 0, "updated": 0}, 0, False
        self.generation, self.finished, self.rows = 0, True, dict[int, Indexed]()
        if (root / HEADER).exists():
            store = Store(root, to_extend=True)
            store.refuse_other(fingerprint, model)
            self.generation, self.finished = store.generation, store.finished
            self.rows = dict(enumerate(store.unpack()))
            remove_other_generations(root, self.generation)  # A kill may have left one.
        self.next_row = len(self.rows)
        self.by_content = {(old.entry["digest"], old.entry["report"]): (row, old) for row, old in self.rows.items()}
        self.by_path = defaultdict(list)
        for row, old in self.rows.items():
            self.by_path[old.entry["path"]].append(row)

    def is_current(self, entry: dict[str, Any]) -> bool:
        """Whether the file is indexed and unchanged. A bare scan adds nothing to the same scan with its report."""
        for row in self.by_path[entry["path"]]:
            old = self.rows[row].entry
            if (old["report"], old["stamp"]) == (entry["report"], entry["stamp"]):
                self._update(row, self.rows[row]._replace(entry=old | entry))
                return True
            if old["report"] and not entry["report"] and old["stamp"][0] == entry["stamp"][0]:
                return True
        return False

    def same_as(self, entry: dict[str, Any]) -> tuple[int, Indexed | None]:
        """The row and the case that had these pixels and this report when the pass began."""
        return self.by_content.get((entry["digest"], entry["report"]), (-1, None))

    def take(self, new: Indexed) -> None:
        path, report = new.entry["path"], new.entry["report"]
        row, _ = self.same_as(new.entry)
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
            self.changes["updated" if outdated else "added"] += 1
            self.unread += bool(report) and new.report is None

    def save(self, finished: bool) -> None:
        if self.rows and (self.unsaved or (finished and not self.finished)):
            self.generation += 1
            write_generation(self.root, self.generation, self.fingerprint, list(self.rows.values()), finished)
            self.unsaved, self.finished = False, finished

    def _is_replaced(self, old: dict[str, Any], path: str, report: str | None) -> bool:
        return old["path"] == path and (old["report"] == report or (path, old["report"]) not in self.wanted)

    def _update(self, row: int, new: Indexed) -> None:
        if new.entry != self.rows[row].entry:
            self.rows[row], self.unsaved = new, True
            self.changes["updated"] += 1
