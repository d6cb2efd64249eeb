"""Joining several runs into one that predicts as their ensemble."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from monai.data import Dataset
from torch import nn

from sonobundle.bundles.catalog import WEIGHTS, Bundle, digests_behind, open_trained
from sonobundle.data.sources import Columns, Source
from sonobundle.data.splits import plan_splits
from sonobundle.engines.networks import load_state
from sonobundle.engines.samples import labelled_samples
from sonobundle.errors import InputError
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.evaluation.evaluate import Examiner
from sonobundle.evaluation.scoring import Scored
from sonobundle.files import read_json, write_json
from sonobundle.training.banking import join_banks
from sonobundle.training.calibration import calibrate, fit_weights, prevalence_in
from sonobundle.training.run import claim_run_folder, logger
from sonobundle.training.saving import build_network, conclude, derive, remove_checkpoints, save_model
from sonobundle.transforms.dictionary import PrepareScand


def fuse_folds(folds: Sequence[Path], scored: list[Scored], out: Path) -> Metrics:
    """Make `out` the ensemble of its folds, with the figures of their pooled test folds.

    No case is held out from every fold, so a classifier's weight is the scale fitted on its own validation fold.
    """
    members = [open_trained(fold) for fold in folds]
    threshold = round(fmean(member.traits["threshold"] for member in members), 4)
    if members[0].votes:
        join_banks(members, out)
    bundle, examiner = _save(members, *_ensemble(members), threshold, out, set())
    return conclude_folds(
        bundle, examiner, scored, "all cases, each predicted by the fold that held it out", len(folds)
    )


def conclude_folds(
    bundle: Bundle, examiner: Examiner, scored: list[Scored], subject: str, folds: int, remark: str = ""
) -> Metrics:
    """Mark the saved ensemble as finished, with the pooled figures of its folds."""
    write_json(bundle.config("train"), read_json(bundle.config("train")) | {"fold": None})
    training = f"An ensemble of {folds} folds, split by patient. `configs/train.json` holds the settings."
    metrics = conclude(bundle, examiner, scored, subject, training + remark)
    remove_checkpoints(bundle.root)
    return metrics


def fuse(runs: Sequence[str | Path], data: Source, out: str | Path, columns: Columns = None) -> Metrics:
    """Join trained classifiers into the run `out`, with weights fitted on the validation split of `data`.

    Returns:
        The figures on its test split, as in `metrics.json`.
    """
    members = [open_trained(run) for run in runs]
    first = members[0]
    if len(members) < 2 or any(member.traits["kind"] != "classify" for member in members):
        raise InputError("Name two or more trained classifiers to fuse. For an ensemble of segmenters, use --folds.")
    for member in members:
        if member.votes:
            raise InputError(
                f"{member.root}: votes by its neighbours, and cannot be fused. For an ensemble, use train --folds."
            )
        if _interface(member) != _interface(first):
            raise InputError(
                f"{member.root}: differs from {first.root} in its classes, image size, crop or outline. Train the "
                "runs with the same ones."
            )
    plan = plan_splits(data, "lesion" if first.traits["crop"] else "label", columns)
    splits = plan.partition()
    if {case.label for case in splits.val} != set(first.classes):
        raise InputError(f"The data's labels are not the runs' classes. Use data labelled {', '.join(first.classes)}.")
    trained = digests_behind(members)["train"]
    if leaked := [case for case in splits.val if plan.digests[case.image] in trained]:
        raise InputError(
            f"{leaked[0].origin}: validates here, but one of the runs was trained on it. Give the data and split "
            "that the runs were trained with, or new cases."
        )
    with claim_run_folder(Path(out)):
        network, definition = _ensemble(members)
        cases = labelled_samples(
            splits.val, first.classes, first.image_size, first.traits["crop"], first.in_channels == 2
        )
        samples = Dataset(cases, PrepareScand(first.image_size))
        fit_weights(network, samples)
        weights = ", ".join(f"{weight:.2f}" for weight in network.get_buffer("weights").tolist())
        logger.info("Weights: %s", weights)
        chosen_on = {plan.digests[case.image] for case in splits.val}
        threshold = calibrate(network, samples, prevalence_in(splits, first.classes))
        bundle, examiner = _save(members, network, definition, threshold, Path(out), chosen_on)
        subject = "the test split" if splits.test else "the validation split, which also chose the weights"
        training = (
            f"A fusion of {len(members)} runs, with the weights {weights} from {len(splits.val)} validation cases."
        )
        return conclude(bundle, examiner, examiner.score_all(splits.test or splits.val), subject, training)


def _interface(bundle: Bundle) -> tuple[Any, ...]:
    return bundle.classes, bundle.image_size, bundle.in_channels, bundle.traits["crop"]


def _ensemble(members: list[Bundle]) -> tuple[nn.Module, dict[str, Any]]:
    kind = "Ensemble" if members[0].segments else "JoinedEncoders" if members[0].votes else "ClassifierEnsemble"
    definition = {
        "_target_": f"sonobundle.custom_nets.ensemble.{kind}",
        "members": [read_json(member.config("inference"))["network_def"] for member in members],
    }
    network: Any = build_network(definition).eval()
    for part, member in zip(network.members, members, strict=True):
        part.load_state_dict(load_state(member.root / WEIGHTS))
    return network, definition


def _save(
    members: list[Bundle], network: nn.Module, definition: dict[str, Any], threshold: float, out: Path, val: set[str]
) -> tuple[Bundle, Examiner]:
    first, trained_on = members[0], digests_behind(members)
    trained_on["val"] |= val
    dimensions = sum(member.get("dimensions", 0) for member in definition["members"])
    bundle = derive(first, out, first.image_size, first.in_channels, {"threshold": threshold}, dimensions)
    return bundle, save_model(bundle, first, network, definition, trained_on)
