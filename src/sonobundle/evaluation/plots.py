"""The plots of evaluation reports, as data URLs of SVG pictures.

Matplotlib and scikit-learn take longer to import than a small evaluation takes to run, so each loads on first use.
"""

from __future__ import annotations

import base64
import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _GREY = "#1f66b3", "#5b6675"


def bland_altman(expert: np.ndarray, ours: np.ndarray, title: str, unit: str) -> str:
    axes = _axes(
        f"{title}, {len(ours)} lesions", f"Mean of ours and the expert's ({unit})", f"Ours less the expert's ({unit})"
    )
    difference = ours - expert
    axes.scatter((ours + expert) / 2, difference, s=14, color=_BLUE, alpha=0.6, rasterized=len(ours) > 1000)
    bias, spread = difference.mean(), 1.96 * difference.std(ddof=1)
    axes.axhline(bias, color=_GREY, label=f"bias {bias:+.1f}")
    low, high = bias - spread, bias + spread
    axes.axhline(low, color=_GREY, linestyle="--", label=f"95% limits {low:+.1f} to {high:+.1f}")
    axes.axhline(high, color=_GREY, linestyle="--")
    axes.figure.legend(loc="outside lower center", ncols=2, fontsize="small", frameon=False)
    return _data_url(axes)


def roc(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> str:
    """`curves` gives each class's truth and probability."""
    from sklearn.metrics import roc_curve

    axes = _unit_square("ROC", "1 - specificity", "Sensitivity")
    for name, (truth, probability) in curves.items():
        axes.plot(*roc_curve(truth, probability)[:2], label=_literal(name))
    axes.legend(loc="lower right", fontsize="small")
    return _data_url(axes)


def calibration(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> str:
    from sklearn.calibration import calibration_curve

    axes = _unit_square("Calibration", "Probability given", "Share that had the class")
    for name, (truth, probability) in curves.items():
        bins = int(np.clip(len(truth) // 20, 2, 10))
        observed, given = calibration_curve(truth, probability, n_bins=bins, strategy="quantile")
        axes.plot(given, observed, marker="o", label=_literal(name))
    axes.legend(loc="lower right", fontsize="small")
    return _data_url(axes)


def confusion(counts: np.ndarray, classes: Sequence[str]) -> str:
    axes = _axes("Confusion matrix", "Predicted", "Label")
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=1.8 * counts.max())
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center")
    names = [_literal(name) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=0 if len(names) < 4 else 45)
    axes.set_yticks(range(len(names)), names)
    return _data_url(axes)


def tsne(points: Mapping[tuple[str, str], Sequence[np.ndarray]], classes: Sequence[str]) -> str:
    """`points` gives the embeddings of each view and class, which get a marker and a colour."""
    from sklearn.manifold import TSNE

    embeddings = np.concatenate([np.stack(group) for group in points.values()])
    perplexity = min(30, (len(embeddings) - 1) / 3)
    places = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0).fit_transform(embeddings)
    axes = _axes("t-SNE of the embeddings", "", "", width=5.6)
    markers = dict(zip(dict.fromkeys(view for view, _ in points), "ox^", strict=False))
    groups = np.split(places, np.cumsum([len(group) for group in points.values()])[:-1])
    for (view, name), group in sorted(zip(points, groups, strict=True), key=lambda each: each[0][::-1]):
        style, label = f"C{classes.index(name) % 10}{markers[view]}", f"{view}, {_literal(name)}"
        axes.plot(group[:, 0], group[:, 1], style, markersize=3.5, alpha=0.7, label=label)
    axes.set(xticks=[], yticks=[])
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return _data_url(axes)


def _literal(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as a formula."""
    return text.replace("$", r"\$")


def _axes(title: str, across: str, up: str, width: float = 3.9) -> Axes:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, 3.4), layout="constrained").add_subplot(title=title, xlabel=across, ylabel=up)


def _unit_square(title: str, across: str, up: str) -> Axes:
    axes = _axes(title, across, up)
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
    return axes


def _data_url(axes: Axes) -> str:
    from matplotlib import rc_context

    picture = BytesIO()
    # As text, the browser draws the labels, and it has fonts for every script.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        axes.figure.savefig(picture, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
