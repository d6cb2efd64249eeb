"""`train`: pick the configs, set the overrides and run MONAI's workflow."""

import logging
import warnings
from collections import UserDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from sonobundle.bundles.catalog import Bundle, open_bundle, open_trained
from sonobundle.data.sources import Columns, Source, as_paths
from sonobundle.errors import InputError
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.evaluation.scoring import Scored
from sonobundle.files import read_json
from sonobundle.training.fusion import fuse_folds
from sonobundle.training.run import RECORD, AlreadyTrainedError, claim_run_folder, logger
from sonobundle.training.saving import remove_checkpoints
from sonobundle.training.settings import check_settings, settings_of


def train(
    bundle: str | Path,
    data: Source,
    out: str | Path,
    recipe: str | None = None,
    init: str | Path | None = None,
    folds: int = 0,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    columns: Columns = None,
) -> Metrics:
    """Train a bundle into the folder `out`, or resume the run there. If that has finished, nothing is left to do.

    Args:
        bundle: its name.
        data: a manifest or a folder, or several.
        out: the run's folder.
        recipe: `paper` for the published settings.
        init: a trained model to fine-tune.
        folds: cross-validate with this many folds; the run then predicts as their ensemble.
        minutes: fit the schedule, or each fold's, into this time.
        settings: overrides of the config, by id.
        columns: maps our column names to a manifest's headers.

    Returns:
        The figures on the held-out cases, as in `metrics.json`.
    """
    source, out = open_bundle(bundle), Path(out)
    configs = _configs(source, recipe)
    with _as_input_errors(bool(settings)):
        config = ConfigParser(ConfigParser.load_config_files(configs))
        overrides = settings_of(open_trained(init), config) if init else {}
        overrides |= {
            key: value for key, value in (("minutes", minutes), ("folds", folds or None)) if value is not None
        }
        overrides |= check_settings(settings or {}, config)
        if "positive_class" in overrides:
            overrides["positive_class"] = _as_text(overrides["positive_class"])
        # Paths and a UserDict, since MONAI would run plain text that starts with `$` or `%`.
        overrides |= {"dataset_dir": as_paths(data), "columns": UserDict(columns or {})}
        folds = overrides.get("folds", config["folds"])
    try:
        with _as_input_errors(bool(settings)):
            if folds:
                return _run_folds(source, configs, overrides, out, folds)
            _run(configs, overrides | {"output_dir": out, "fold": None})
    except AlreadyTrainedError:
        remove_checkpoints(out)  # A kill in its last moments may have left some.
        logger.info("%s has already been trained with these data and settings.", out)
    return read_json(out / "metrics.json")


def _as_text(label: Any) -> Any:
    """MONAI takes text that starts with `$`, `@` or `%` for code or a reference. This gives code that yields it."""
    if isinstance(label, str) and label.startswith(("$", "@", "%")):
        return "$" + repr(label).replace("@", r"\x40")
    return label


def _configs(bundle: Bundle, recipe: str | None) -> list[str]:
    recipes = {path.stem.removeprefix("train_"): path for path in bundle.config("train").parent.glob("train_*.json")}
    if recipe not in (None, "default", *recipes):
        raise InputError(f"--recipe {recipe}: {bundle.name} has the recipes default, {', '.join(sorted(recipes))}.")
    return [str(bundle.config("train")), *([str(recipes[recipe])] if recipe in recipes else [])]


def _run(configs: list[str], overrides: dict[str, Any]) -> tuple[list[Scored], Any]:
    """Run the workflow, and return the held-out scores and the plan of splits."""
    workflow = ConfigWorkflow(configs, logging_file=False, **overrides)
    try:
        workflow.initialize()
        workflow.run()
        return workflow.finalize()[-1], workflow.parser.get_parsed_content("split_plan")
    finally:
        run: Any = workflow.parser.ref_resolver.resolved_content.get("run_folder")
        if run:
            run.lock.release()


def _run_folds(bundle: Bundle, configs: list[str], overrides: dict[str, Any], out: Path, folds: int) -> Metrics:
    with claim_run_folder(out, with_folds=True, record=f"private/folds/0/{RECORD}"):
        folders, pooled = [out / "private/folds" / str(fold) for fold in range(max(folds, 1))], []
        for fold, folder in enumerate(folders):
            logger.info("Fold %d of 0 to %d", fold, folds - 1)
            scored, overrides["split_plan"] = _run(configs, overrides | {"output_dir": folder, "fold": fold})
            for each in scored:
                each.row["fold"] = fold
            pooled += scored
        if bundle.traits["kind"] != "retrieve":
            return fuse_folds(folders, pooled, out)
        from sonobundle.training.retrieval_finish import fuse_retrieval_folds

        return fuse_retrieval_folds(folders, pooled, out)


@contextmanager
def _as_input_errors(has_settings: bool) -> Iterator[None]:
    """Bring out the cause that MONAI wraps, and keep its remarks on configs in general off the screen."""
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "parsing config_file")
            yield
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, InputError | OSError):
            cause = cause.__cause__
        if isinstance(cause, InputError | OSError):
            raise cause from None
        if has_settings:
            raise InputError(f"Training failed: {str(cause).splitlines()[0]} Check the values of --set.") from error
        raise
