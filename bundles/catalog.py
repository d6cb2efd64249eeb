"""Finding bundles, shipped or trained, and reading what they say of themselves."""

import csv
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from sonobundle.errors import InputError
from sonobundle.files import read_json

FORMAT_VERSION = 1
METADATA = Path("configs/metadata.json")
WEIGHTS = Path("models/model.pt")
GRAPH = Path("models/model.onnx")
TRAINED_ON = Path("models/trained_on.json")
SPLIT = Path("private/split.csv")
BANK = Path("models/neighbours.npz")
BANK_CASES = Path("private/neighbours/cases.json")  # beside it, a picture for each


@dataclass(frozen=True)
class Bundle:
    """A bundle's folder and its `metadata.json`."""

    root: Path
    metadata: dict[str, Any]

    @property
    def name(self) -> str:
        return self.metadata["name"]

    @property
    def traits(self) -> dict[str, Any]:
        """The metadata that is ours, not MONAI's: kind, organ, threshold, classes and so on."""
        return self.metadata["sonobundle"]

    @property
    def segments(self) -> bool:
        return self.traits["kind"] == "segment"

    @property
    def votes(self) -> bool:
        """Whether the network gives an embedding, and the nearest labelled cases vote on the class."""
        return self.traits.get("votes", False)

    @property
    def classes(self) -> list[str]:
        """In the order of the network's outputs; of two, the second is the positive one.

        They are stored as keys, because MONAI would run a value that starts with `$` or `%`.
        """
        return list(self.traits.get("classes", ()))

    @property
    def image_size(self) -> int:
        return self.metadata["network_data_format"]["inputs"]["image"]["spatial_shape"][0]

    @property
    def in_channels(self) -> int:
        """1 for grey, 2 for grey and the lesion's outline, or 3 for colour."""
        return self.metadata["network_data_format"]["inputs"]["image"]["num_channels"]

    @property
    def is_trained(self) -> bool:
        return (self.root / GRAPH).is_file() and (self.root / WEIGHTS).is_file()

    def describe(self) -> dict[str, Any]:
        """What results say of the model that made them."""
        return {
            "name": self.name,
            "version": self.metadata["version"],
            "run": None if (folder := self.root.absolute().name) == self.name else folder,
            "threshold": self.traits["threshold"],
            "classes": self.classes,
            "votes": self.votes,
            "positive_class": self.classes[1] if len(self.classes) == 2 else None,
        }

    def graph_digest(self) -> str:
        with (self.root / GRAPH).open("rb") as graph:
            return hashlib.file_digest(graph, "sha256").hexdigest()

    def config(self, name: str) -> Path:
        return self.root / "configs" / f"{name}.json"

    def trained_on(self) -> dict[str, list[str]]:
        """Pixel digests of the images that shaped the model, under `train` and `val`."""
        return read_json(self.root / TRAINED_ON)

    def patients(self) -> set[str]:
        """The ids of the patients that shaped the model, as far as its private folder is there to tell."""
        found: set[str] = set()
        for path in (*self.root.glob(SPLIT.as_posix()), *self.root.glob(f"private/folds/*/{SPLIT.as_posix()}")):
            with path.open(encoding="utf-8", errors="replace", newline="") as file:
                found |= {row.get("patient") or "" for row in csv.DictReader(file) if row.get("split") != "test"}
        return found


def digests_behind(bundles: Sequence[Bundle]) -> dict[str, set[str]]:
    """`Bundle.trained_on` of several bundles together."""
    records = [bundle.trained_on() for bundle in bundles]
    return {part: {digest for record in records for digest in record[part]} for part in ("train", "val")}


def shipped_bundles() -> dict[str, Path]:
    return {path.parents[1].name: path.parents[1] for path in sorted(Path(__file__).parent.glob(f"*/{METADATA}"))}


def open_bundle(name: str | Path) -> Bundle:
    """A bundle by its folder or, failing that, by its shipped name."""
    shipped = shipped_bundles()
    root = Path(name) if (Path(name) / METADATA).is_file() else shipped.get(str(name))
    if root is None:
        if (Path(name) / "private").is_dir():
            raise InputError(f"{name}: this run has not finished. Repeat its train command to resume it.")
        remedy = f"Name a run's folder or {', '.join(shipped)}."
        if Path(name).exists():
            remedy = f"The model comes first, and then the data. {remedy}"
        elif close := get_close_matches(str(name), shipped, 1):
            remedy = f"Did you mean {close[0]}? `sonobundle list` shows them all."
        raise InputError(f"{name}: neither a trained run nor a bundle. {remedy}")
    try:
        bundle = Bundle(root, read_json(root / METADATA))
        version = bundle.traits["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{root / METADATA}: damaged, or not a sonobundle model. Copy the run again.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{root}: saved in format {version}, by a newer release. Upgrade sonobundle.")
    return bundle


def open_trained(name: str | Path) -> Bundle:
    """Like `open_bundle`, for a bundle that has weights."""
    bundle = open_bundle(name)
    if not bundle.is_trained:
        raise InputError(
            f"{name}: has no trained weights. Train it on your data with "
            f"`sonobundle train {bundle.name} DATA --out RUN`, then name RUN as the model."
        )
    return bundle
