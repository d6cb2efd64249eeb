"""Figures with 95% intervals, from resampling patients rather than their images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Takes how often each case is drawn. Gives NaN where the figure is undefined.
Statistic = Callable[[np.ndarray], float]
Metrics = dict[str, dict[str, Any]]

_RESAMPLES = 1000
_TAIL = 0.025


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


class Ratio:
    """The statistic that divides one sum over the cases by another."""

    def __init__(self, numerator: np.ndarray, denominator: np.ndarray) -> None:
        self.numerator, self.denominator = numerator.astype(float), denominator.astype(float)

    def __call__(self, weights: np.ndarray) -> float:
        return ratio(weights @ self.numerator, weights @ self.denominator)


class Share(Ratio):
    """A ratio that counts cases, and so lies from 0 to 1."""

    @property
    def trials(self) -> list[np.ndarray]:
        return [self.denominator > 0]


@dataclass(frozen=True)
class Bounded:
    """Any other statistic from 0 to 1. It rests on no more patients than the least of the sets of cases `trials`."""

    statistic: Statistic
    trials: list[np.ndarray]

    def __call__(self, weights: np.ndarray) -> float:
        return self.statistic(weights)


def mean_of(values: Sequence[float | None] | np.ndarray, kind: type[Ratio] = Ratio) -> Ratio:
    """The mean over the cases that have a value."""
    array = np.array(values, float)
    return kind(np.nan_to_num(array), ~np.isnan(array))


def estimate(statistics: Mapping[str, Statistic], patients: Sequence[str | None]) -> Metrics:
    """`value` and `ci95` for each statistic that is defined. One patient alone gives no interval."""
    names, owner = np.unique(np.array(patients, str), return_inverse=True)
    values = {name: statistic(np.ones(len(owner))) for name, statistic in statistics.items()}
    samples: dict[str, list[float]] = {name: [] for name, value in values.items() if not np.isnan(value)}
    random = np.random.default_rng(0)
    for _ in range(_RESAMPLES if len(names) > 1 else 0):
        weights = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names)).astype(float)[owner]
        for name, drawn in samples.items():
            drawn.append(statistics[name](weights))
    return {
        name: {
            "value": round(values[name], 4),
            "ci95": _interval(statistics[name], values[name], drawn, owner).round(4).tolist() if drawn else None,
        }
        for name, drawn in samples.items()
    }


def _interval(statistic: Statistic, value: float, drawn: list[float], owner: np.ndarray) -> np.ndarray:
    if isinstance(statistic, Share | Bounded) and value in (0, 1):
        # Every resample agrees, however few the patients. This is Clopper and Pearson's bound for their number.
        bound = _TAIL ** (1 / min(len(np.unique(owner[cases])) for cases in statistic.trials if cases.any()))
        return np.array([bound, 1] if value else [0, 1 - bound])
    return np.nanquantile(drawn, [_TAIL, 1 - _TAIL])
