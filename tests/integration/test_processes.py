"""Two processes under the real torchrun, on gloo."""

import json
import shutil

import pydicom
import pytest
from monai.bundle import ConfigWorkflow

import sonobundle
from sonobundle.bundles.catalog import open_bundle
from support import in_two_processes
from support.reports import RETRIEVAL, SMALL_RETRIEVAL, write_reported_study
from support.scan_files import write_dicom
from support.studies import BREAST, SMALL, files_in, python, read_rows

pytestmark = pytest.mark.filterwarnings("ignore")
TORCHRUN = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", "--master_port=29617"]


@pytest.fixture(scope="module")
def together(tmp_path_factory, study):
    """Every bundle trained in two processes: the runs' folder, and each process's record."""
    folder, jobs = tmp_path_factory.mktemp("together"), {}
    for name, settings in SMALL.items():
        configs = [str(open_bundle(name).config(config)) for config in ("train", "multi_gpu_train")]
        budget = {"minutes": 0.1} if name == BREAST else {"epochs": 3}
        jobs[name] = configs, settings | budget | {"dataset_dir": str(study), "output_dir": str(folder / name)}
    configs = [str(open_bundle(RETRIEVAL).config(config)) for config in ("train", "multi_gpu_train")]
    places = {"dataset_dir": str(write_reported_study(folder / "reports")), "output_dir": str(folder / RETRIEVAL)}
    jobs[RETRIEVAL] = configs, SMALL_RETRIEVAL | places | {"epochs": 3}
    (folder / "jobs.json").write_text(json.dumps(jobs))
    python(*TORCHRUN, in_two_processes.__file__, folder)
    return folder, [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("bundle", [*SMALL, RETRIEVAL])
def test_the_processes_share_out_the_samples_and_end_with_one_model(together, bundle):
    first, second = (record[bundle] for record in together[1])
    for ours, theirs in zip(first["epochs"], second["epochs"], strict=True):
        assert len(set(ours + theirs)) == len(ours + theirs) == first["samples"] // 2 * 2
    assert first["epochs"][0] != first["epochs"][1]
    # Retrieval ranks within the whole validation split, so each process takes all of it.
    validated = first["validated"] + second["validated"] * (bundle != RETRIEVAL)
    assert sorted(validated) == list(range(first["validation"]))
    assert (first["weights"], first["score"]) == (second["weights"], second["score"])
    assert len(list(together[0].glob(f"{bundle}/private/tensorboard/*"))) == 1
    assert open_bundle(together[0] / bundle).is_trained


def test_the_validation_score_is_one_processs(together, study, tmp_path):
    run = together[0] / BREAST
    overrides = {"dataset_dir": str(study), "output_dir": str(tmp_path), "init": str(run)}
    workflow = ConfigWorkflow(str(run / "configs/train.json"), logging_file=False, **overrides)
    workflow.initialize()
    evaluator = workflow.parser.get_parsed_content("validate#evaluator")
    evaluator.run()
    assert evaluator.state.metrics["val_dice"] == pytest.approx(together[1][0][BREAST]["score"], abs=0.005)


def test_the_contrastive_loss_and_its_step_are_those_of_one_whole_batch(together):
    for record in together[1]:
        assert record["step"] == pytest.approx(in_two_processes.contrastive_step(range(5)), abs=1e-5)


def test_an_archive_is_shared_out_and_ends_in_one_complete_table(study, tmp_path, nodule):
    scans = shutil.copytree(study.parent / "scans", tmp_path / "scans", ignore=shutil.ignore_patterns("0[12]*"))
    (scans / "empty.png").touch()
    for name in ("a", "b"):  # Neighbours go to different processes.
        write_dicom(scans / f"{name}.dcm", nodule[0], StudyInstanceUID="1.2.3", SeriesInstanceUID="1.2.3.4")
    options = ["--config_file", open_bundle(BREAST).config("inference"), "--dataset_dir", scans, "--dicom", True]
    python(*TORCHRUN, "-m", "monai.bundle", "run", *options, "--output_dir", tmp_path / "two", status=1)
    sonobundle.predict(BREAST, scans, tmp_path / "one", dicom=True)
    reports = [pydicom.dcmread(path) for path in tmp_path.glob("two/dicom/*.sr.dcm")]
    assert (len(reports), len({report.SeriesInstanceUID for report in reports})) == (2, 1)
    assert files_in(tmp_path / "two") == files_in(tmp_path / "one")
    one, two = (
        [
            [row[key] for key in ("input", "status", "mask", "lesions")]
            for row in read_rows(tmp_path / name / "results.csv")
        ]
        for name in ("one", "two")
    )
    assert (len(two), two) == (23, one)


def test_evaluation_in_two_processes_gives_the_figures_of_one(together, study, tmp_path):
    run = together[0] / BREAST
    options = ["--config_file", run / "configs/evaluate.json", "--dataset_dir", study]
    python(*TORCHRUN, "-m", "monai.bundle", "run", *options, "--output_dir", tmp_path / "two")
    two = json.loads((tmp_path / "two/metrics.json").read_text())
    for name, figure in sonobundle.evaluate(run, study, tmp_path / "one").items():
        assert (two[name]["n"], two[name]["value"]) == (figure["n"], pytest.approx(figure["value"], abs=0.005))
