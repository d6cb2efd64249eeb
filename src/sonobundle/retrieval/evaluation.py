"""Evaluating a retrieval model. The cases that are scored together are each other's gallery."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from sonobundle.data.cells import fold_text
from sonobundle.data.given import Given
from sonobundle.data.problems import counted
from sonobundle.data.sources import Source
from sonobundle.evaluation.bootstrap import Metrics, Ratio, Share, estimate, mean_of
from sonobundle.evaluation.evaluate import Evaluation
from sonobundle.evaluation.scoring import Scored, Scorer
from sonobundle.inference.model import Model
from sonobundle.results.overlays import key_picture
from sonobundle.results.result import Result
from sonobundle.retrieval.encoders import Vectors
from sonobundle.retrieval.ranking import MEASURES, Truth, average_precisions, by_chance, rank
from sonobundle.retrieval.retriever import Retrieved, Retriever, load_retriever

_DIRECTIONS = ("_image_to_text", "_text_to_image")
_SYSTEMS = ("", "cca_", "chance_")
# The keys of metrics.json. One without a direction is the mean of both.
_KEYS = [
    *(f"{system}map{direction}" for direction in ("", *_DIRECTIONS) for system in _SYSTEMS),
    "map_without_masks",
    *(f"{system}{measure}" for measure in MEASURES[1:] for system in _SYSTEMS),
    *(f"{measure}{direction}" for direction in _DIRECTIONS for measure in MEASURES[1:]),
]
_RECALLS = ("recall", "cca_recall")
_QUOTED = 200  # characters of a report in a caption

logger = logging.getLogger("sonobundle")


class RetrievalScorer(Scorer):
    needs = "report"
    legend = "By average precision. Each scan has its own report, and the one that the model ranked first for it."
    template = "retrieval_evaluation.html"

    def __init__(self) -> None:
        self._vectors: dict[int, tuple[Vectors, Vectors]] = {}
        self._unaided: dict[int, np.ndarray] = {}  # of the scans that have a mask, the embedding without it

    def score(self, scored: Scored, result: Result) -> None:
        model, report = scored.model, str(scored.case.report)
        assert isinstance(model, Retriever) and isinstance(result, Retrieved)
        self._vectors[id(scored)] = Vectors(result.embedding, result.cca), model.embed_text(report)
        if result.outlined:
            self._unaided[id(scored)] = model.examine(result.scan, Given()).embedding
        scored.row["report"] = report
        if not model.understands(report):
            scored.row["message"] = "The model knows no word of this report."

    def compare(self, scored: list[Scored]) -> None:
        if not scored:
            return
        images, texts = (
            Vectors(*map(np.array, zip(*side, strict=True)))
            for side in zip(*(self._vectors.pop(id(each)) for each in scored), strict=True)
        )
        truth = Truth.of([each.case.label for each in scored], [fold_text(each.row["report"]) for each in scored])
        columns = {"map_without_masks": np.full(len(scored), np.nan)}
        if self._unaided:
            unaided = np.array(
                [self._unaided.pop(id(each), own) for each, own in zip(scored, images.embedding, strict=True)]
            )
            columns["map_without_masks"] = average_precisions(unaided, texts.embedding, truth)
        rankings = [(rank(*pair, truth), rank(*pair[::-1], truth)) for pair in zip(images, texts, strict=True)]
        for system, both in zip(_SYSTEMS, [*rankings, (by_chance(truth),) * 2], strict=True):
            for measure in MEASURES:
                columns[system + measure] = (both[0][measure] + both[1][measure]) / 2
                columns |= {system + measure + way: one[measure] for way, one in zip(_DIRECTIONS, both, strict=True)}
        for index, each in enumerate(scored):
            each.row["first_report"] = scored[rankings[0][0]["first"][index]].row["report"]
            each.row |= {key: None if np.isnan(columns[key][index]) else float(columns[key][index]) for key in _KEYS}
        if unread := sum(bool(each.row["message"]) for each in scored):
            logger.warning("Warning: the model knows no word of %s. Check their language.", counted(unread, "report"))

    def metrics(self, scored: list[Scored]) -> Metrics:
        values = {key: [each.row[key] for each in scored] for key in _KEYS}
        means = {key: mean_of(values[key], Share if key.startswith(_RECALLS) else Ratio) for key in _KEYS}
        figures = estimate(means, [each.case.patient for each in scored])
        return {key: figure | {"n": len(scored) - values[key].count(None)} for key, figure in figures.items()}

    def plots(self, scored: list[Scored]) -> list[str]:
        return []

    def worst_first(self, scored: list[Scored]) -> list[Scored]:
        return sorted((each for each in scored if each.row["map"] is not None), key=lambda each: each.row["map"])

    def illustrate(self, scored: Scored, result: Result) -> tuple[np.ndarray, str]:
        row = scored.row
        own, first = (text[:_QUOTED] + "…" * (len(text) > _QUOTED) for text in (row["report"], row["first_report"]))
        label = f", {row['label']}" if row["label"] else ""
        return key_picture(result), f"Average precision {row['map']:.2f}{label}\nOwn: {own}\nFirst: {first}"


def evaluation(model: str | Path | Model, data: Source, out: str | Path, **options: Any) -> Evaluation:
    """The job of `evaluate`, for a retrieval model."""
    return Evaluation(load_retriever(model), data, out, scorer=RetrievalScorer(), **options)
