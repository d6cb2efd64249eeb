"""Runs that an earlier release saved. Never write the archive again: add one for each new format."""

import pydoc
import re
import shutil
from pathlib import Path

import monai.bundle
import pytest

import sonobundle
from sonobundle.bundles.catalog import FORMAT_VERSION, open_bundle
from sonobundle.files import write_json
from support.studies import BREAST, DIAGNOSIS, LUNG, NODE_CLASSIFIER, NODE_OUTLINER, read_rows


@pytest.mark.filterwarnings("ignore")
def test_runs_of_format_1_give_the_results_that_they_gave(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("runs_format_1.zip"), tmp_path)
    scan, (then,) = str(tmp_path / "scan.png"), read_rows(tmp_path / "results.csv")
    (row,) = sonobundle.predict(tmp_path / DIAGNOSIS, scan, tmp_path / "ours", segmenter=tmp_path / BREAST)
    assert row["p_malignant"] == pytest.approx(float(then["p_malignant"]), abs=0.01)
    assert len(row["neighbours"]) == 5
    for run, options in ((BREAST, {}), (DIAGNOSIS, {"segmenter": str(tmp_path / BREAST)})):
        config, out = str(tmp_path / run / "configs/inference.json"), tmp_path / f"{run}_out"
        monai.bundle.run(config_file=config, logging_file=False, dataset_dir=scan, output_dir=str(out), **options)
        (now,) = read_rows(out / "results.csv")
        assert float(now["area_px"]) == pytest.approx(float(then["area_px"]), rel=0.01)
    assert now["prediction"] == then["prediction"]


@pytest.fixture
def stored(tmp_path):
    """A trained classifier with two scans and their results, and the configs of the lymph node bundles."""
    shutil.unpack_archive(Path(__file__).with_name("classifier_format_1.tar.xz"), tmp_path, filter="data")
    return tmp_path


@pytest.mark.filterwarnings("ignore")
def test_a_classifier_of_format_1_gives_the_results_that_it_gave(stored):
    sonobundle.predict(stored / LUNG, stored / "scans", stored / "ours")
    places = {"dataset_dir": str(stored / "scans"), "output_dir": str(stored / "monai")}
    monai.bundle.run(config_file=str(stored / LUNG / "configs/inference.json"), logging_file=False, **places)
    then, *now = (
        [float(row["p_malignant"]) for row in read_rows(stored / out / "results.csv")] for out in ("", "ours", "monai")
    )
    assert now == [pytest.approx(then, abs=0.01)] * 2


@pytest.mark.parametrize("bundle", [LUNG, NODE_CLASSIFIER, NODE_OUTLINER])
def test_what_configs_of_format_1_name_is_still_there(stored, bundle):
    configs = "".join(path.read_text() for path in (stored / bundle).glob("configs/*.json"))
    names = set(re.findall(r'"_target_": "(sonobundle[\w.]+)"', configs))
    assert len(names) > 10
    assert [name for name in names if pydoc.locate(name) is None] == []


def test_a_run_of_format_1_can_be_trained_on(stored, study):
    settings = {"epochs": 1, "learning_rate": 0, "keep_best#times": 1}
    sonobundle.train(LUNG, study, stored / "next", init=stored / LUNG, settings=settings)
    assert open_bundle(stored / "next").traits["format_version"] == FORMAT_VERSION


def test_a_run_of_a_newer_format_is_refused(stored):
    bundle = open_bundle(stored / LUNG)
    bundle.traits["format_version"] = FORMAT_VERSION + 1
    write_json(bundle.config("metadata"), bundle.metadata)
    with pytest.raises(sonobundle.InputError, match="Upgrade sonobundle"):
        sonobundle.load(stored / LUNG)
