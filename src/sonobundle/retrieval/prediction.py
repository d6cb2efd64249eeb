"""`predict` for a retrieval model: each scan's embedding, and the indexed reports that fit it best."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy

from sonobundle.data.case import Case
from sonobundle.data.problems import counted
from sonobundle.data.sources import Columns, Source, list_inputs
from sonobundle.files import write_csv, write_json
from sonobundle.folders import claim, refuse_overwriting
from sonobundle.inference.batch import Predicting, log_unfinished
from sonobundle.inference.job import files_of
from sonobundle.inference.model import Model
from sonobundle.results.pages import write_page
from sonobundle.results.result import NOTICE, Result
from sonobundle.results.writer import PICTURES_IN_REPORT, Record
from sonobundle.retrieval.page import picture_of
from sonobundle.retrieval.retriever import Retriever, load_retriever

_OUTPUTS = ("results.csv", "results.json", "report.html")
_COLUMNS = ["input", "status", "message", "frames", "score", "nearest_report", "nearest_label", "nearest_image"]
_NO_INDEX = "There are no reports to search, so results.json has only each scan's embedding. Add --index INDEX."

logger = logging.getLogger("sonobundle")


class ReportPrediction(Predicting):
    """See `sonobundle.predict`. A caller that has listed the `cases` of its inputs itself passes them too."""

    model: Retriever

    def __init__(
        self,
        model: str | Path | Model,
        inputs: Source,
        out: str | Path,
        index: str | Path | None = None,
        any_anatomy: bool = False,
        columns: Columns = None,
        cases: list[Case] | None = None,
    ) -> None:
        self.model, self.out, self.any_anatomy = load_retriever(model).searching(index), Path(out), any_anatomy
        self.cases = cases or list_inputs(inputs, columns, annotated=self.model.takes_masks)
        refuse_overwriting(self.out, _OUTPUTS, files_of(inputs, self.cases))

    def begin(self) -> AcquireReturnProxy:
        lock = claim(self.out, "predict", _OUTPUTS)
        for name in _OUTPUTS:
            (self.out / name).unlink(missing_ok=True)
        return lock

    def record(self, index: int, result: Result) -> Record:
        case, pictured = self.cases[index], result.status == "ok" and index < PICTURES_IN_REPORT
        return Record(case, {"input": case.name, **result.to_json()}, picture_of(result) if pictured else None)

    def finish(self, outcomes: list[Record]) -> list[dict[str, Any]]:
        rows, model = [record.row for record in outcomes], self.model.bundle.describe()
        words = {"ok": "done", "skipped": "skipped", "error": "failed"}
        counts = Counter(words[row["status"]] for row in rows).most_common()
        summary = f"{counted(len(rows), 'input')}: {', '.join(f'{count} {word}' for word, count in counts)}."
        warning = None if self.model.store else _NO_INDEX
        write_json(self.out / "results.json", {"notice": NOTICE, "model": model, "results": rows})
        write_page(
            self.out / "report.html",
            "retrieval_prediction.html",
            model=model,
            summary=summary,
            warning=warning,
            pictured=[record for record in outcomes if record.picture],
            done=sum(row["status"] == "ok" for row in rows),
            unfinished=[row for row in rows if row["status"] != "ok"],
        )
        write_csv(self.out / "results.csv", [*_COLUMNS, "notice"], (row | {"notice": NOTICE} for row in rows))
        log_unfinished(rows)
        if warning:
            logger.warning("Warning: %s", warning)
        logger.info("%s Report: %s", summary, self.out / "report.html")
        return rows
