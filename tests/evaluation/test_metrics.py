import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_iou
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from sonobundle.evaluation.bootstrap import Share, estimate, mean_of
from sonobundle.evaluation.classification import auc
from sonobundle.evaluation.segmentation import hausdorff95, overlap
from support.studies import draw_scan

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(seeds)
def test_overlap_and_hd95_are_monais(seed):
    random = np.random.default_rng(seed)
    ours, expert = (draw_scan(random, label)[1] > 0 for label in ("benign", "malignant"))
    tensors = [torch.from_numpy(mask)[None, None] for mask in (ours, expert)]
    scores = overlap((ours & expert).sum(), ours.sum(), expert.sum())
    assert scores["dice"] == pytest.approx(compute_dice(*tensors).item())
    assert scores["iou"] == pytest.approx(compute_iou(*tensors).item())
    expected = compute_hausdorff_distance(*tensors, include_background=True, percentile=95, spacing=[0.1, 0.3])
    assert hausdorff95(ours, expert, (0.1, 0.3)) == pytest.approx(expected.item(), rel=1e-4)


@given(seeds)
def test_weighted_auc_with_ties_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth, scores, weights = np.arange(30) % 3 == 0, random.random(30).round(1), random.integers(1, 4, 30)
    assert auc(truth, scores)(weights) == pytest.approx(roc_auc_score(truth, scores, sample_weight=weights))


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    values, patients = np.random.default_rng(0).random(40), np.arange(40)
    once = estimate({"x": mean_of(values)}, patients)["x"]
    assert estimate({"x": mean_of(values.repeat(9))}, patients.repeat(9))["x"] == once
    assert np.diff(once["ci95"])[0] == pytest.approx(2 * 1.96 * values.std() / 40**0.5, rel=0.15)


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_rate_of_none_or_all_is_only_as_certain_as_its_patients_allow(outcome):
    values, patients = [outcome] * 12 + [None] * 5, [*range(6), *range(11)]
    exact = binomtest(6 * outcome, 6).proportion_ci()
    assert estimate({"x": mean_of(values, Share)}, patients)["x"]["ci95"] == pytest.approx(exact, abs=1e-4)


def test_a_perfect_auc_is_only_as_certain_as_its_rarer_class_allows():
    figure = estimate({"auc": auc(np.arange(13) > 8, np.arange(13))}, range(13))["auc"]
    assert (figure["value"], figure["ci95"]) == (1, pytest.approx(binomtest(4, 4).proportion_ci(), abs=1e-4))


def test_an_undefined_figure_is_left_out_and_one_patient_gives_no_interval():
    statistics = {"x": mean_of([1, None]), "y": mean_of([None, None])}
    assert estimate(statistics, ["a", "a"]) == {"x": {"value": 1, "ci95": None}}
