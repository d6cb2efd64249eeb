"""The MONAI Deploy application, on the real SDK."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import sonobundle
from sonobundle.folders import claim
from support.dicom_results import errors_in, masks_in, objects_of, write_mixed_study
from support.reports import STORED
from support.scan_files import speckle, write_dicom
from support.studies import BREAST, REPOSITORY, read_mask, read_rows


@pytest.fixture
def app(tmp_path):
    """Runs the application as the manual says, and gives its exit status and messages."""

    def run(study, *options, model=BREAST, under=()):
        command = [*under, sys.executable, "deploy/app", "-i", study, "-o", tmp_path / "out", "-m", model, *options]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr and "stack size" not in done.stderr, done.stderr
        return done.returncode, done.stderr

    return run


def test_a_mixed_study_gets_the_results_of_predict_and_a_reason_for_the_rest(app, tmp_path, nodule):
    study, out = write_mixed_study(tmp_path / "study", nodule[0]), tmp_path / "out"
    expected = {row["input"]: row for row in sonobundle.predict(BREAST, study, tmp_path / "predicted", dicom=True)}
    for path in (tmp_path / "predicted/dicom").glob("still.*"):
        shutil.copy(path, study)
    (study / "a/still.dcm.json").write_text("{}")
    (study / "notes.txt").write_text("Not a scan.")

    ended, messages = app(study)

    assert ended == 0, messages
    rows = {row["input"]: row for row in read_rows(out / "results.csv")}
    reasons = {
        "b/liver.dcm": ("skipped", "names liver"),
        "b/ct.dcm": ("skipped", "not ultrasound"),
        "still.sc.dcm": ("skipped", "earlier result"),
        "still.seg.dcm": ("skipped", "earlier result"),
        "still.sr.dcm": ("skipped", "Comprehensive SR"),
        "notes.txt": ("skipped", "no DICOM file"),
        "b/cut.dcm": ("error", "damaged"),
        "b/empty.dcm": ("error", "empty"),
    }
    for name, (status, reason) in reasons.items():
        row = rows.pop(name)
        assert row["status"] == status and reason in row["message"] and reason in messages and not row["dicom"]
    assert set(rows) == {"a/still.dcm", "a/clip.dcm", "b/IM0001", "b/normal.dcm"}
    for name in ("a/still.dcm", "a/clip.dcm", "b/IM0001"):
        ours, theirs = objects_of(out, rows[name]), objects_of(tmp_path / "predicted", expected[name])
        assert np.array_equal(masks_in(ours["SEG"], 4), masks_in(theirs["SEG"], 4))
        assert ours["SR"].PatientID == theirs["SR"].PatientID
    assert errors_in(out) == []


def test_a_study_of_many_batches_loses_no_image(app, tmp_path, nodule):
    for number in range(35):
        write_dicom(
            tmp_path / f"study/{number:02}.dcm", speckle(64, 64) if number else nodule[0], PatientID=str(number)
        )
    assert app(tmp_path / "study")[0] == 0
    rows = read_rows(tmp_path / "out/results.csv")
    assert [objects_of(tmp_path / "out", row)["SR"].PatientID for row in rows] == [str(each) for each in range(35)]
    assert read_mask(tmp_path / "out" / rows[0]["mask"]).any()


@pytest.mark.parametrize(
    ("tags", "status", "message"),
    [({"Modality": "MR", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.4"}, 1, "holds no ultrasound image"),
     ({"BodyPartExamined": "HEART"}, 0, "names heart"),
     ({"PixelData": b"\0\0"}, 1, "damaged")],
)  # fmt: skip
def test_a_study_without_a_result_says_why(app, tmp_path, tags, status, message):
    study = write_dicom(tmp_path / "study/a.dcm", speckle(64, 64), **tags).parent
    ended, messages = app(study)
    assert ended == status and message in messages
    assert len(read_rows(tmp_path / "out/results.csv")) == 1


def test_wrong_options_are_refused_in_words(app, tmp_path):
    (tmp_path / "empty").mkdir()
    scan = write_dicom(tmp_path / "a.dcm", speckle(64, 64))
    for outcome, message in (
        (app(tmp_path / "absent"), "no such folder"),
        (app(tmp_path / "empty"), "holds no DICOM files"),
        (app(scan, model="lymph_node_segmentation"), "no trained weights"),
        (app(scan, model=STORED / "run"), "SONOBUNDLE_INDEX"),
        (app(scan, "--index", STORED / "index"), "no retrieval model"),
    ):
        assert outcome[0] == 1 and message in outcome[1]


def test_a_refused_write_stops_the_run_and_frees_the_folder(app, tmp_path):
    for number in range(40):
        write_dicom(tmp_path / f"study/{number}.dcm", speckle(64, 64))
    status, messages = app(tmp_path / "study", under=["prlimit", "--fsize=1000"])
    assert status == 1 and "File too large" in messages
    assert not (tmp_path / "out/results.csv").exists()
    claim(tmp_path / "out", "predict").lock.release()
