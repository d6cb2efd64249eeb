"""Training on the labels that users saved as final."""

import logging
import re
from collections import Counter
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import tasks

from sonobundle.data.cells import parse_label
from sonobundle.data.folders import read_folder
from sonobundle.data.problems import counted
from sonobundle.deploy.label.comparison import agreement, validation_cases
from sonobundle.deploy.label.holdout import FEWEST_PATIENTS, hold_out
from sonobundle.deploy.label.lineage import Lineage
from sonobundle.deploy.label.options import number
from sonobundle.deploy.label.studies import FINAL, Studies
from sonobundle.errors import InputError
from sonobundle.files import read_json
from sonobundle.inference.models import load

_MINUTES = 2.0
_RATE_SHARE = 0.1  # of the rate at which the model was first trained
_QUICKLY_CHECKED = 50  # labels

logger = logging.getLogger("sonobundle")


class Train(TrainTask):
    def __init__(self, lineage: Lineage) -> None:
        super().__init__(f"Fine-tune {lineage.name} on the saved labels.")
        self.lineage, self.base = lineage, lineage.base
        self.recipe = read_json(self.base.config("train"))

    def config(self) -> dict[str, Any]:
        return {"minutes": _MINUTES, "max_epochs": 0, "learning_rate": self.recipe["learning_rate"] * _RATE_SHARE}

    def stats(self) -> dict[str, Any]:
        """Under the names that 3D Slicer's two bars read."""
        root, stats = self.lineage.root(), dict[str, Any]()
        if root != self.base.root:
            metrics = read_json(root / "metrics.json")
            score = metrics.get("dice" if self.base.segments else "accuracy", {}).get("value")
            stats = {"run": str(root), "metrics": metrics, "best_metric": score or 0}
        for task in tasks("train"):
            if task["status"] == "RUNNING":
                shares = re.findall(r"Training +(\d+)%", "".join(task.get("details", ())))
                stats |= {"epoch": int(shares[-1]) if shares else 0, "total_epochs": 100}
        return stats

    def vet(self, request: dict[str, Any], studies: Studies) -> None:
        """Refuse at once what can be seen at once."""
        self._settings(request)
        if len(rows := self._rows(studies)) <= _QUICKLY_CHECKED:
            hold_out(rows, self.lineage.current().bundle, studies.state / "checked.csv")

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any]:
        from sonobundle.training.launch import train

        settings, current = self._settings(request), self.lineage.current().bundle
        manifest = hold_out(self._rows(datastore), current, self.lineage.folder / "labels.csv")
        run = self.lineage.next_run()
        # Before the run exists, so that the server never answers with it unjudged, even if this process is killed.
        self.lineage.withhold(run, "This run has not been compared with the model before it.")
        metrics = train(self.base.root, manifest, run, init=current.root, settings=settings)
        return {"run": str(run), "metrics": metrics} | self._judge(run, manifest)

    def _judge(self, run: Path, manifest: Path) -> dict[str, Any]:
        """Serve `run` unless it does worse on the validation labels than the current model."""
        cases = validation_cases(run, manifest)
        before, after = (agreement(model, cases) for model in (self.lineage.current(), load(run)))
        measure = "Dice" if self.base.segments else "accuracy"
        figures = f"On {counted(len(cases), 'validation label')}, {measure} went from {before:.4f} to {after:.4f}"
        if after >= before:
            self.lineage.release(run)
            logger.info("%s. The new model answers from now on.", figures)
        else:
            self.lineage.withhold(run, f"{figures}.")
            logger.info("%s. The earlier model stays. Submit more labels, or train for longer.", figures)
        return {"served": after >= before, "before": before, "after": after}

    def _settings(self, request: dict[str, Any]) -> dict[str, Any]:
        if ".ensemble." in read_json(self.base.config("inference"))["network_def"]["_target_"]:
            raise InputError(
                f"{self.lineage.name}: is an ensemble, which cannot be trained on. Serve one of its members, such as "
                "a fold under private/folds."
            )
        minutes, epochs, rate = (number(request, key, default) for key, default in self.config().items())
        length = {"minutes": None, "epochs": max(int(epochs), 1)} if epochs else {"minutes": minutes}
        # A run's config holds the options of its own training. Here all weights come from `init`, with no download.
        settings: dict[str, Any] = {"learning_rate": rate, "folds": 0, "pretrained": False} | length
        if len(self.base.classes) == 2:
            settings["positive_class"] = self.base.classes[1]
        return {key: value for key, value in settings.items() if key in self.recipe}

    def _rows(self, studies: Studies) -> list[dict[str, Any]]:
        studies.refresh()
        folder_patients = {case.image: case.patient for case in read_folder(studies.root).cases}
        outlines, rows = self.base.segments or bool(self.base.traits.get("crop")), []
        for image_id in studies.get_labeled_images():
            info, mask = studies.get_label_info(image_id, FINAL), studies.get_label_uri(image_id, FINAL)
            image, label = studies.scans[image_id], _class_of(info, self.base.classes)
            if (mask or not outlines) and (label or self.base.segments):
                patient = info.get("patient") or folder_patients.get(image)
                rows.append({"image": image, "mask": mask if outlines else "", "label": label, "patient": patient})
        counts = Counter(row["label"] for row in rows)
        if any(counts[name] < 2 for name in self.base.classes):
            has = ", ".join(f"{counts[name]} {name}" for name in self.base.classes)
            raise InputError(
                f"Training {self.lineage.name} needs 2 labels of each class{', with outlines' if outlines else ''}, "
                f"and has {has}. Name the segment after its class, and submit the label."
            )
        if len(rows) < FEWEST_PATIENTS:
            raise InputError(
                f"Training {self.lineage.name} needs labels of {FEWEST_PATIENTS} patients, and has "
                f"{counted(len(rows), 'label')}. Submit more."
            )
        return rows


def _class_of(info: dict[str, Any], classes: list[str]) -> str | None:
    """`label`, or else the one class that a segment is named after: 3D Slicer has no other way to give it."""
    segments = info.get("label_info")
    names = [each.get("name") for each in segments if isinstance(each, dict)] if isinstance(segments, list) else []
    for candidates in ([info.get("label")], names):
        if len(found := {parse_label(str(name)) for name in candidates if name is not None} & set(classes)) == 1:
            return found.pop()
    return None
