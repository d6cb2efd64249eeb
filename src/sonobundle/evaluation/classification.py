"""Scoring class probabilities against labels."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from sonobundle.errors import InputError
from sonobundle.evaluation import plots
from sonobundle.evaluation.bootstrap import Bounded, Metrics, Share, estimate, ratio
from sonobundle.evaluation.scoring import Scored, Scorer, Unscorable
from sonobundle.inference.classifier import Classifier
from sonobundle.results.exams import pool_exams
from sonobundle.results.overlays import key_picture
from sonobundle.results.result import Result


class ClassificationScorer(Scorer):
    """With two classes the figures are the positive class's; with more, the mean over each class against the rest."""

    needs = "label"
    legend = "Mistakes only, the most confident first."

    def __init__(self, model: Classifier) -> None:
        self.model, self.classes = model, model.bundle.classes
        self.positives = [1] if len(self.classes) == 2 else list(range(len(self.classes)))

    def score(self, scored: Scored, result: Result) -> None:
        label = scored.case.label
        if self.model.bundle.traits["crop"] and scored.case.normal and label not in self.classes:
            raise Unscorable("It has no lesion to classify.")
        if label not in self.classes:
            raise InputError(
                f"{scored.case.origin}: the label {label} is not among the model's classes "
                f"({', '.join(self.classes)}). Correct it, or remove the row."
            )
        if not result.probabilities:
            raise Unscorable("No lesion was outlined, so there is no probability.")
        scored.row |= {"prediction": result.prediction, "correct": result.prediction == label}
        scored.row |= {f"p_{name}": probability for name, probability in result.probabilities.items()}
        if result.frame_probabilities:
            scored.frame_probabilities = np.array([list(each.values()) for each in result.frame_probabilities])

    def metrics(self, scored: list[Scored]) -> Metrics:
        truth, predicted, probabilities = self._arrays(scored)
        statistics: dict[str, Share | Bounded] = {"auc": self._auc(truth, probabilities)}
        statistics["accuracy"] = Share(truth == predicted, np.ones(len(truth)))
        for name in ("sensitivity", "specificity", "precision", "f1"):
            statistics[name] = _mean([_rate(name, truth == each, predicted == each) for each in self.positives])
        metrics = estimate(statistics, [each.case.patient for each in scored])
        counted = {
            name: figure | {"n": int(np.any(statistics[name].trials, axis=0).sum())} for name, figure in metrics.items()
        }
        return counted | self._frame_metrics(scored, truth) | self._pooled_metrics(scored)

    def plots(self, scored: list[Scored]) -> list[str]:
        truth, predicted, probabilities = self._arrays(scored)
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, (truth, predicted), 1)
        curves = {
            self.classes[each]: (truth == each, probabilities[:, each])
            for each in self.positives
            if 0 < np.count_nonzero(truth == each) < len(truth)
        }
        return [
            plots.confusion(counts, self.classes),
            *([plots.roc(curves), plots.calibration(curves)] if curves else []),
        ]

    def worst_first(self, scored: list[Scored]) -> list[Scored]:
        mistakes = [each for each in scored if not each.row["correct"]]
        return sorted(mistakes, key=lambda each: each.row[f"p_{each.case.label}"])

    def illustrate(self, scored: Scored, result: Result) -> tuple[np.ndarray, str]:
        prediction = scored.row["prediction"]
        caption = f"Labelled {scored.case.label}, predicted {prediction} (p = {scored.row[f'p_{prediction}']:.2f})"
        return key_picture(result), caption

    def _arrays(self, scored: list[Scored]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        truth, predicted = ([self.classes.index(each.row[key]) for each in scored] for key in ("label", "prediction"))
        probabilities = [[each.row[f"p_{name}"] for name in self.classes] for each in scored]
        return np.array(truth), np.array(predicted), np.array(probabilities)

    def _auc(self, truth: np.ndarray, probabilities: np.ndarray) -> Bounded:
        return _mean([auc(truth == each, probabilities[:, each]) for each in self.positives])

    def _auc_at(self, level: str, truth: np.ndarray, probabilities: np.ndarray, patients: list[str | None]) -> Metrics:
        metrics = estimate({f"{level}_auc": self._auc(truth, probabilities)}, patients)
        return {name: figure | {"n": len(truth)} for name, figure in metrics.items()}

    def _frame_metrics(self, scored: list[Scored], truth: np.ndarray) -> Metrics:
        frames = [each.frame_probabilities for each in scored if each.frame_probabilities is not None]
        if len(frames) < len(scored) or all(len(each) == 1 for each in frames):
            return {}
        owner = np.repeat(np.arange(len(scored)), [len(each) for each in frames])
        return self._auc_at("frame", truth[owner], np.concatenate(frames), [scored[i].case.patient for i in owner])

    def _pooled_metrics(self, scored: list[Scored]) -> Metrics:
        """Of two classes, a zone or exam is positive if any of its scans is. Of more, it counts if they agree."""
        pairs = [(each.case, {name: each.row[f"p_{name}"] for name in self.classes}) for each in scored]
        exams, metrics = pool_exams(pairs, self.model.decide), Metrics()
        for level, groups in (("zone", [zone for exam in exams for zone in exam.zones if zone.name]), ("exam", exams)):
            kept = [each for each in groups if len(self.classes) == 2 or len({case.label for case in each.cases}) == 1]
            if kept:
                truth = np.array([max(self.classes.index(str(case.label)) for case in each.cases) for each in kept])
                probabilities = np.array([list(each.probabilities.values()) for each in kept])
                metrics |= self._auc_at(level, truth, probabilities, [each.cases[0].patient for each in kept])
        return metrics


def auc(positive: np.ndarray, scores: np.ndarray) -> Bounded:
    """The area under the ROC curve, with ties counting half. It ranks once for all resamples, unlike scikit-learn's."""
    rank = np.unique(scores, return_inverse=True)[1]

    def weighted(weights: np.ndarray) -> float:
        positives, negatives = np.bincount(rank, weights * positive), np.bincount(rank, weights * ~positive)
        return ratio((positives * (negatives.cumsum() - negatives / 2)).sum(), positives.sum() * negatives.sum())

    return Bounded(weighted, [positive, ~positive])


def _rate(name: str, truth: np.ndarray, predicted: np.ndarray) -> Share:
    return {
        "sensitivity": Share(truth & predicted, truth),
        "specificity": Share(~truth & ~predicted, ~truth),
        "precision": Share(truth & predicted, predicted),
        "f1": Share(2 * (truth & predicted), truth.astype(int) + predicted),
    }[name]


def _mean(statistics: Sequence[Share | Bounded]) -> Bounded:
    """Over the classes for which the statistic is defined."""

    def mean(weights: np.ndarray) -> float:
        values = [value for statistic in statistics if not np.isnan(value := statistic(weights))]
        return fmean(values) if values else np.nan

    return Bounded(mean, [cases for statistic in statistics for cases in statistic.trials])
