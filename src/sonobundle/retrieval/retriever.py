"""A trained retrieval model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sonobundle.bundles.catalog import Bundle, open_trained
from sonobundle.data.case import Case
from sonobundle.data.given import Given
from sonobundle.errors import InputError
from sonobundle.inference.model import Model
from sonobundle.results.result import Result
from sonobundle.retrieval.encoders import Encoders, OnnxEncoders, Vectors, fingerprint
from sonobundle.retrieval.store import HEADER, OWN_INDEX, Hit, Store, as_hit
from sonobundle.retrieval.vocabulary import Vocabulary, join_clauses
from sonobundle.scans.reader import read
from sonobundle.scans.regions import Spacing
from sonobundle.scans.scan import Scan
from sonobundle.transforms.sampling import sampled_areas

_FRAMES = 8  # of a clip
_HITS = 5


View = dict[str, np.ndarray]


def views_of(scan: Scan, masks: np.ndarray | None = None) -> list[View]:
    """All that the model ever sees of a scan: its areas of tissue, without what is printed around them.

    Each view is an `image` and an `outline`. If `masks` outline a nodule, only the views that show it are taken.
    """
    views = [{"image": image, "outline": mask * np.uint8(255)} for image, mask in sampled_areas(scan, _FRAMES, masks)]
    return [view for view in views if view["outline"].any()] or views


@dataclass
class Retrieved(Result):
    """
    Attributes:
        embedding: the scan in the space that it shares with reports.
        cca: the same for the CCA baseline.
        outlined: whether a mask said where the nodule is.
        hits: the indexed reports that fit it best, best first.
    """

    embedding: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    cca: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    outlined: bool = False
    hits: list[Hit] = field(default_factory=list, repr=False)

    def to_row(self) -> dict[str, Any]:
        row = {"status": self.status, "message": self.message, "frames": self.scan.frames}
        for hit in self.hits[:1]:
            row |= {"score": hit["score"]} | {f"nearest_{key}": hit[key] for key in ("report", "label", "image")}
        return row

    def to_json(self) -> dict[str, Any]:
        return self.to_row() | {"hits": self.hits, "embedding": self.embedding.astype(float).round(6).tolist()}


class Retriever(Model):
    """Embeds scans and reports. With a `store`, a prediction also holds the reports that fit the scan."""

    def __init__(self, bundle: Bundle, encoders: Encoders, store: Store | None = None) -> None:
        self.bundle, self.encoders, self.store = bundle, encoders, store
        self.vocabulary = Vocabulary.of_run(bundle.root)

    @property
    def takes_masks(self) -> bool:
        """Whether it was trained on nodules. It then uses a scan's mask, and without one looks for the nodule."""
        return self.bundle.traits["masks"]

    def predict_case(self, case: Case, spacing_mm: Spacing | None = None, any_anatomy: bool = False) -> Retrieved:
        scan = read(case.image)
        return self._predict(scan, Given.of_case(case, scan, self.takes_masks), any_anatomy)

    def impartial(self) -> "Retriever":
        return Retriever(self.bundle, self.encoders)

    def searching(self, index: str | Path | None) -> "Retriever":
        """This model on an index. By default that is the one it has, or the run's own if `private/` is there."""
        own = self.bundle.root / OWN_INDEX
        if index is None and (self.store or not (own / HEADER).is_file()):
            return self
        store = Store(own if index is None else Path(index))
        store.refuse_other(fingerprint(self.bundle.root), self.bundle.root)
        return Retriever(self.bundle, self.encoders, store)

    def embed_text(self, text: str) -> Vectors:
        return self.encoders.text(join_clauses(self.vocabulary.clauses(text)))

    def understands(self, text: str) -> bool:
        return bool(join_clauses(self.vocabulary.clauses(text)).any())

    def examine(self, scan: Scan, given: Given) -> Retrieved:
        views = views_of(scan, given.masks if self.takes_masks else None)
        embedding, cca = (np.mean(vectors, 0) for vectors in zip(*map(self.encoders.image, views), strict=True))
        found = self.store.nearest(embedding, "images", "reports", _HITS) if self.store else []
        hits, outlined = [as_hit(*each) for each in found], bool(views[0]["outline"].any())
        return Retrieved(scan, key_frame=scan.frames // 2, embedding=embedding, cca=cca, outlined=outlined, hits=hits)

    def _predict(self, scan: Scan, given: Given, any_anatomy: bool) -> Retrieved:
        result = super()._predict(scan, given, any_anatomy)
        return result if isinstance(result, Retrieved) else Retrieved(scan, result.status, result.message)


def load_retriever(model: str | Path | Model) -> Retriever:
    """A trained run's model, without an index."""
    if isinstance(model, Retriever):
        return model
    bundle = model.bundle if isinstance(model, Model) else open_trained(model)
    if bundle.traits["kind"] != "retrieve":
        raise InputError(f"{bundle.root}: is no retrieval model. Name a trained run of thyroid_report_retrieval.")
    return Retriever(bundle, OnnxEncoders(bundle).loaded())
