"""A served model, and the runs that were trained on from it."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from sonobundle.bundles.catalog import METADATA, Bundle, open_bundle, open_trained
from sonobundle.errors import InputError
from sonobundle.files import write_text
from sonobundle.inference.model import Model
from sonobundle.inference.models import load


def open_models(models: Sequence[str]) -> dict[str, Bundle]:
    """By the names of their tasks, which are those of their folders."""
    if not models:
        raise InputError("No model was named. Add --conf models MODEL,MODEL.")
    bundles: dict[str, Bundle] = {}
    for model in models:
        if open_bundle(model).traits["kind"] not in ("segment", "classify"):
            raise InputError(f"{model}: neither outlines nor classifies, so it cannot label. Use `sonobundle search`.")
        bundle = open_trained(Path(model).resolve() if (Path(model) / METADATA).is_file() else model)
        name = re.sub(r"[^\w.-]", "_", bundle.root.name)
        if bundles.setdefault(name, bundle).root != bundle.root:
            raise InputError(f"{model}: another model is also called {name}. Rename one of the folders.")
    return bundles


class Lineage:
    """Runs are numbered, and the last one that is finished and not withheld is the model. `base` is only ever read."""

    def __init__(self, name: str, base: Bundle, state: Path) -> None:
        self.name, self.base = name, base
        # With the digest, another model of the same name does not inherit these runs.
        digest = base.graph_digest()[:8]
        self.folder = state / "runs" / f"{name}-{digest}"
        self._loaded: tuple[str, Model] | None = None
        self.current()

    def root(self) -> Path:
        served = [run for run in self._runs() if (run / METADATA).is_file() and not _note(run).exists()]
        return served[-1] if served else self.base.root

    def current(self) -> Model:
        return self.versioned()[1]

    def versioned(self) -> tuple[str, Model]:
        """The model, after a text that changes with its weights."""
        root, loaded = self.root(), self._loaded
        version = "base" if root == self.base.root else f"{root.name} {(root / METADATA).stat().st_mtime_ns}"
        if loaded is None or loaded[0] != version:
            loaded = self._loaded = version, load(root)
        return loaded

    def next_run(self) -> Path:
        """A new folder. Stopped runs are cleared away, since the labels have moved on."""
        for run in self._runs():
            if not (run / METADATA).is_file():
                shutil.rmtree(run)
        return self.folder / f"{max((int(run.name) for run in self._runs()), default=0) + 1:04}"

    def withhold(self, run: Path, reason: str) -> None:
        write_text(_note(run), f"{reason} Delete this file to serve the run all the same.\n")

    def release(self, run: Path) -> None:
        _note(run).unlink()

    def _runs(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]" * 4))


def _note(run: Path) -> Path:
    return run.with_name(f"{run.name}-withheld.txt")


def with_outlines(model: Model, lineages: Sequence[Lineage]) -> Model:
    """A classifier that crops to the lesion is joined with the first segmenter of its organ, if there is one."""
    for lineage in lineages if model.needs_masks else ():
        if lineage.base.segments and lineage.base.traits["organ"] == model.bundle.traits["organ"]:
            return load(model, lineage.current())
    return model
