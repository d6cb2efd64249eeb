"""Fitting a classifier's probabilities, its threshold and an ensemble's weights to validation data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.data import DataLoader, Dataset
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sonobundle.data.splits import Splits


@torch.inference_mode()
def case_logits(network: Callable, samples: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each case's mean logits (cases, classes), and its label."""
    logits = torch.cat([network(batch["image"]) for batch in DataLoader(samples, batch_size=16)]).numpy()
    _, first, owner = np.unique([sample["case"] for sample in samples.data], return_index=True, return_inverse=True)
    sums = np.zeros((len(first), logits.shape[1]))
    np.add.at(sums, owner, logits)
    return sums / np.bincount(owner)[:, None], np.array([samples.data[index]["label"] for index in first.tolist()])


def calibrate(network: Any, samples: Dataset, prevalence: np.ndarray) -> float:
    """Set the network's `scale` and `bias`, and return the threshold for the positive class."""
    network.scale.fill_(1)
    network.bias.zero_()
    scale, bias, threshold = fit_calibration(*case_logits(network.eval(), samples), prevalence)
    network.scale.fill_(scale)
    network.bias.copy_(torch.from_numpy(bias))
    return threshold


def fit_calibration(logits: np.ndarray, labels: np.ndarray, prevalence: np.ndarray) -> tuple[float, np.ndarray, float]:
    """The scale and the bias for these logits, and the threshold for the positive class.

    The fit weighs the classes alike and then adds their `prevalence`, since the few patients of a validation split
    say little about it. At even odds before that addition, the sum of sensitivity and specificity is at its best:
    on small data that is a far steadier threshold than the best corner of a ROC curve.
    """
    # The scale is fitted as its logarithm: it must never turn the ranking over.
    fitted = minimize(
        lambda x: _log_loss(np.exp(x[0]) * logits + x[1:], labels) + 0.5 * x @ x, np.zeros(1 + logits.shape[1])
    ).x
    threshold = round(float(prevalence[1]), 4) if len(prevalence) == 2 else 0.5
    return float(np.exp(fitted[0])), fitted[1:] + np.log(prevalence), threshold


def prevalence_in(splits: Splits, classes: list[str]) -> np.ndarray:
    """Each class's share of the training and validation cases."""
    counts = np.array([sum(case.label == name for case in (*splits.train, *splits.val)) for name in classes])
    return counts / counts.sum()


def fit_weights(ensemble: Any, samples: Dataset) -> None:
    """Set the members' weights to those of least log loss, drawn towards equal ones."""
    logits, labels = zip(*(case_logits(member, samples) for member in ensemble.members), strict=True)
    stacked = np.stack(logits, -1)
    fitted = minimize(lambda x: _log_loss(stacked @ softmax(x), labels[0]) + 0.5 * x @ x, np.zeros(len(logits))).x
    ensemble.weights.copy_(torch.from_numpy(softmax(fitted)))


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Summed with the classes weighed alike, against Platt's softened targets: a few right cases prove no certainty."""
    classes = logits.shape[1]
    counts = np.bincount(labels, minlength=classes)[labels, None]
    targets = (np.eye(classes)[labels] * counts + 1) / (counts + classes)
    return float(-(targets * log_softmax(logits, 1) / counts).sum() * len(labels) / classes)
