"""The files of an evaluation: `cases.csv`, `metrics.json` and the report."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from sonobundle.bundles.catalog import Bundle
from sonobundle.data.cells import FirstSpelling
from sonobundle.errors import InputError
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.evaluation.scoring import Scored, Scorer
from sonobundle.files import write_csv, write_json
from sonobundle.parallel import in_parallel
from sonobundle.results.overlays import thumbnail
from sonobundle.results.pages import write_page
from sonobundle.results.result import NOTICE

OUTPUTS = ("cases.csv", "metrics.json", "groups.json", "report.html")
_WORST_SHOWN = 24

logger = logging.getLogger("sonobundle")


def write_evaluation(
    folder: Path, bundle: Bundle, scorer: Scorer, outcomes: list[Scored], subject: str, by: str | None = None
) -> Metrics:
    """Sum up scored cases.

    Args:
        folder: where the files go.
        bundle: the model to name.
        scorer: the one that scored them.
        outcomes: every case, scored or not.
        subject: what they are, such as "the test split".
        by: a column by whose values the figures are also given.
    """
    rows = [{key: round(v, 6) if isinstance(v, float) else v for key, v in each.row.items()} for each in outcomes]
    columns = [*dict.fromkeys(key for row in rows for key in row), "notice"]
    write_csv(folder / "cases.csv", columns, (row | {"notice": NOTICE} for row in rows))
    scored = [each for each in outcomes if each.row["status"] == "ok"]
    if not scored:
        raise InputError(f"No case could be scored; {folder / 'cases.csv'} says why. The first: {rows[0]['message']}")
    metrics, groups = scorer.metrics(scored), {}
    if by:
        members: dict[str, list[Scored]] = {}
        spelling = FirstSpelling()
        for each in scored:
            members.setdefault(spelling(each.row[by]) or "(empty)", []).append(each)
        groups = {name: scorer.metrics(members[name]) for name in sorted(members)}
        write_json(folder / "groups.json", groups)

    def card(each: Scored) -> dict[str, Any]:
        result = each.model.predict_case(each.case, any_anatomy=True)
        picture, caption = scorer.illustrate(each, result)
        return {"name": each.case.name, "picture": thumbnail(result.scan, picture), "caption": caption}

    write_page(
        folder / "report.html",
        scorer.template,
        model=bundle.describe(),
        subject=subject,
        cases=len(scored),
        patients=len({each.case.patient for each in scored}),
        seen=Counter(each.row["seen_in"] for each in scored),
        same_patients=_same_patients(scored),
        unscored=[each.row for each in outcomes if each.row["status"] != "ok"],
        metrics=metrics,
        by=by,
        groups=groups,
        plots=scorer.plots(scored),
        legend=scorer.legend,
        worst=list(in_parallel(card, scorer.worst_first(scored)[:_WORST_SHOWN])),
    )
    write_json(folder / "metrics.json", metrics)
    return metrics


def log_evaluation(folder: Path, metrics: Metrics, outcomes: list[Scored], subject: str) -> None:
    """Tell the terminal what `write_evaluation` found."""
    logger.info("On %s:\n%s\nReport: %s", subject, format_metrics(metrics), folder / "report.html")
    if seen := [each for each in outcomes if each.row.get("seen_in")]:
        who = ", its segmenter" * bool(getattr(seen[0].model, "segmenter", None))
        logger.warning(
            "Warning: the model%s or one that it started from was trained or chosen on %d of these images, "
            "which flatters it.",
            who,
            len(seen),
        )
    if warning := _same_patients(outcomes):
        logger.warning("Warning: %s", warning)


def _same_patients(outcomes: list[Scored]) -> str | None:
    count = sum(bool(each.row.get("patient_seen")) and not each.row["seen_in"] for each in outcomes)
    if not count:
        return None
    return (
        f"the model was trained or chosen on other scans with the patient ids of {count} of these images. If they are "
        "the same people, that flatters it. cases.csv marks them."
    )


def format_metrics(metrics: Metrics) -> str:
    """A small table for the terminal."""
    width = max([20, *map(len, metrics)])
    return "\n".join(
        f"  {name:<{width}}{figure['value']:8.3f}"
        + ("  (95% CI {:.3f} to {:.3f})".format(*figure["ci95"]) if figure["ci95"] else "")
        + f"  n={figure['n']}"
        for name, figure in metrics.items()
    )
