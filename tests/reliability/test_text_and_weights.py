"""Names and labels stay text, and weights run no code."""

import shutil
from pathlib import Path

import monai.bundle
import pytest
import torch

import sonobundle
from sonobundle.bundles.catalog import WEIGHTS, open_bundle
from support.studies import BREAST, LUNG, SMALL, read_rows, write_rows, write_study

pytestmark = pytest.mark.filterwarnings("ignore")


def test_labels_patients_and_paths_stay_text_everywhere(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = write_study(Path("$x"), ["benign", "malignant"] * 5)
    labels = {"benign": "=1+1<b>", "malignant": "$x @seed+1<b>"}
    rows = [
        row | {"%label": labels[row["label"]], "patient": f"=<b>{row['patient']}", "exam": "@<b>", "=site": "-1+<b>"}
        for row in read_rows(study)
    ]
    write_rows(study, [{key: value for key, value in row.items() if key != "label"} for row in rows])
    settings = SMALL[LUNG] | {"epochs": 1, "positive_class": labels["malignant"]}
    sonobundle.train(LUNG, study, "@run", settings=settings, columns={"label": "%label"})
    assert open_bundle("@run").classes == list(labels.values())
    assert cli("evaluate", "@run", study, "--column", "label=%label", "--by", "=site", "--out", "%scores")[0] == 0
    # The run's metadata and configs now hold those labels, and MONAI parses both.
    configs = ["@run/configs/train.json", "@run/configs/inference.json"]
    monai.bundle.run(config_file=configs[1], logging_file=False, dataset_dir=study, output_dir="out")
    saved = monai.bundle.ConfigParser(monai.bundle.ConfigParser.load_config_file(configs[0]))
    assert saved.get_parsed_content("positive_class") == labels["malignant"]

    pages = [path.read_text("utf-8") for pattern in ("*.html", "*.md") for path in tmp_path.rglob(pattern)]
    assert len(pages) == 4
    assert all("+1&lt;b&gt;" in page and "+1<b>" not in page for page in pages)
    assert not [text for text in ("=<b>", "@<b>", "+<b>") for page in pages if text in page]
    tables = [read_rows(path) for path in tmp_path.rglob("*.csv") if path.name != study.name]
    cells = {cell for table in tables for row in table for cell in (*row, *row.values())}
    assert {"'=1+1<b>", "$x @seed+1<b>", "'=<b>subject000", "'-1+<b>"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "-1+"))]


class _Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_weights_that_hold_code_are_refused_and_the_code_does_not_run(trained, study, tmp_path):
    run, proof = shutil.copytree(trained(BREAST), tmp_path / "run"), tmp_path / "ran"
    torch.save({"weight": _Touches(proof)}, run / WEIGHTS)
    with pytest.raises(sonobundle.InputError, match="more than plain weights"):
        sonobundle.train(BREAST, study, tmp_path / "next", init=run)
    places = {"dataset_dir": str(study), "output_dir": str(tmp_path / "out")}
    with pytest.raises(RuntimeError):
        monai.bundle.run(config_file=str(run / "configs/inference.json"), logging_file=False, **places)
    assert not proof.exists()
    torch.load(run / WEIGHTS, weights_only=False)
    assert proof.exists()
