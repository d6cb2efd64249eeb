"""Scoring a nearest-neighbour classifier: the usual figures, and a map of its embeddings."""

from collections import defaultdict

import numpy as np

from sonobundle.data.pairs import paired_views
from sonobundle.errors import InputError
from sonobundle.evaluation import plots
from sonobundle.evaluation.classification import ClassificationScorer
from sonobundle.evaluation.scoring import Scored
from sonobundle.parallel import in_parallel
from sonobundle.results.result import Result
from sonobundle.scans.reader import read
from sonobundle.transforms.preparation import evenly

_MAPPED = 100


class NeighbourScorer(ClassificationScorer):
    def score(self, scored: Scored, result: Result) -> None:
        super().score(scored, result)
        scored.key_frame, scored.lesion = result.key_frame, next(iter(result.lesions), None)

    def plots(self, scored: list[Scored]) -> list[str]:
        # Each fold has an encoder of its own, and their spaces are unrelated.
        alike = [each for each in scored if each.model is scored[0].model]
        chosen = [alike[index] for index in evenly(range(len(alike)), _MAPPED)]
        points = defaultdict(list)
        for each, views in zip(chosen, in_parallel(_embed_views, chosen), strict=True):
            for view, embedding in views.items():
                points[view, each.row["label"]].append(embedding)
        return super().plots(scored) + ([plots.tsne(points, self.classes)] if len(chosen) > 2 else [])


def _embed_views(scored: Scored) -> dict[str, np.ndarray]:
    model, case, lesion = scored.model, scored.case, scored.lesion.blob if scored.lesion else None
    try:
        pair = paired_views(case, read(case.image), scored.key_frame, lesion, model.bundle.image_size)
    except (InputError, OSError):  # The diagnosis needs no elastogram, so a bad one costs its point on the map only.
        return {}
    views = {"B-mode": pair["image"], "rotated": np.rot90(pair["image"]).copy(), "elastogram": pair.get("elastogram")}
    return {name: model.network({"image": view}).values for name, view in views.items() if view is not None}
