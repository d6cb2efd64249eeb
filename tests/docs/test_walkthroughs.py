"""The README and the tutorial, command by command, with a moment's training in place of minutes."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from sonobundle.bundles.catalog import open_bundle
from sonobundle.data.sources import load_cases
from sonobundle.files import read_json, write_json
from support.docs import blocks_in, commands_in
from support.scan_files import write_dicom
from support.studies import NODE_OUTLINER, draw_scan, read_rows, write_study

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs a page's commands in an empty folder, offline and without Docker, and gives their names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def run(page):
        for words in commands_in(page):
            briefly = ["--minutes", 0.01, "--set", "image_size=96"] if words[0] == "train" else []
            status, _, errors = cli(*words, *briefly)
            assert status == 0, (words, errors)
        return [words[0] for words in commands_in(page)]

    return run


def write_outlined_dicom(folder, patients, seed):
    """Two scans a patient, each with the picture that was exported of it and Labelme's file of that."""
    random = np.random.default_rng(seed)
    for number in range(2 * patients):
        pixels, mask = draw_scan(random, "benign")
        scan = write_dicom(Path(folder, f"IM{number}.dcm"), pixels, 0.25, PatientID=f"{folder}{number // 2}")
        cv2.imwrite(str(scan.with_suffix(".png")), pixels)
        (contour,), _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        shapes = [{"label": "nodule", "shape_type": "polygon", "points": contour[:, 0].tolist()}]
        write_json(scan.with_suffix(".json"), {"shapes": shapes, "imagePath": f"IM{number}.png", "imageData": None})


def test_the_exported_pictures_count_as_their_dicom_files(follow, nodule):
    write_dicom(Path("study/Doe/IM1.dcm"), nodule[0], 0.08)
    exec(blocks_in("docs/data.md", "python")[0])
    assert Path("study/Doe/IM1.png").exists()
    assert [case.name for case in load_cases("study")] == ["Doe/IM1.dcm"]


def test_the_readme_leads_from_dicom_and_labelme_to_a_package(follow, cli, nodule, monkeypatch):
    write_dicom(Path("scans/IM1"), nodule[0], 0.08)
    write_outlined_dicom("study", 5, seed=0)
    write_dicom(Path("study/normal/IM99.dcm"), draw_scan(np.random.default_rng(2), "normal")[0], PatientID="study9")
    write_outlined_dicom("other_patients", 2, seed=1)
    assert follow("README.md") == ["predict", "check", "train", "evaluate", "evaluate", "package"]

    assert float(read_rows(Path("out/scans/results.csv"))[0]["long_axis_mm"]) == pytest.approx(14, abs=1)
    split = read_rows(Path("runs/mine/private/split.csv"))
    assert len(split) == 11 and len({(row["patient"], row["split"]) for row in split}) == 6
    scores = read_json(Path("out/scores/metrics.json"))
    assert scores["dice"]["n"] == 4 and scores["dice"]["value"] > 0.7 and "long_axis_error_mm" in scores
    assert Path("runs/mine/private/report.html").exists() and Path("out/package/app.yaml").exists()
    assert open_bundle("out/package/models/model").graph_digest() == open_bundle("runs/mine").graph_digest()

    assert cli("demo")[0] == 0
    monkeypatch.setattr("monai.bundle.workflows._apply_logging_file", lambda _: None)  # It would replace pytest's.
    names = {}
    for code in (blocks_in("docs/results.md", "python")[0], *blocks_in("docs/training.md", "python")):
        exec(code, names)
    assert names["mask"].any() and not names["network"].training


def test_the_tutorial_makes_a_thyroid_segmenter_without_code(follow, tmp_path):
    write_study(tmp_path, ["benign"] * 5).rename("thyroid.csv")
    metadata = shutil.copytree(open_bundle(NODE_OUTLINER).root, tmp_path / "thyroid_nodules") / "configs/metadata.json"
    (changes,) = blocks_in("docs/new_organ.md", "json")
    write_json(metadata, read_json(metadata) | json.loads(changes))
    pixels = draw_scan(np.random.default_rng(1), "benign")[0]
    for organ in ("THYROID", "BREAST"):
        write_dicom(tmp_path / f"scans/{organ}.dcm", pixels, BodyPartExamined=organ)
    assert follow("docs/new_organ.md") == ["check", "train", "predict", "package"]

    statuses = {Path(row["input"]).name: row["status"] for row in read_rows(Path("out/thyroid/results.csv"))}
    assert (statuses["THYROID.dcm"], statuses["BREAST.dcm"]) == ("ok", "skipped")
    assert "Outline and measure thyroid nodules" in Path("runs/thyroid/docs/README.md").read_text("utf-8")
    assert "thyroid-nodule-segmentation" in Path("out/thyroid_app/app.yaml").read_text("utf-8")
