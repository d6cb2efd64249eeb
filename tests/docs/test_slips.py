"""What a new user types by mistake gets its remedy."""

import os
import subprocess
import sys

import pytest

import sonobundle
from support.scan_files import write_dicom
from support.studies import BREAST, NODE_OUTLINER, SMALL, as_options, read_rows, write_rows


def test_a_mistyped_or_misplaced_model(cli, tmp_path):
    assert f"Did you mean {BREAST}?" in cli("train", "breast_segmentation", tmp_path, "--out", tmp_path / "run")[2]
    assert "The model comes first" in cli("predict", tmp_path, BREAST, "--out", tmp_path / "out")[2]


def test_a_setting_given_as_an_option(cli, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("train", BREAST, tmp_path, "--out", tmp_path, "--epochs", 1)
    assert "--set epochs=" in capsys.readouterr().err


def test_a_closed_pipe_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:  # noqa: PTH123
        done = subprocess.run(
            [sys.executable, "-m", "sonobundle", "list"], stdout=pipe, stderr=subprocess.PIPE, check=False
        )
    assert done.stderr == b""


def test_training_for_another_organ_than_the_headers_name(cli, tmp_path, study):
    rows = read_rows(study)[::4]
    for number, row in enumerate(rows):
        pixels = sonobundle.read(study.parent / row["image"]).frame(0)[..., 0]
        row["image"] = write_dicom(tmp_path / f"{number}.dcm", pixels, BodyPartExamined="LIVER")
        row["mask"] = study.parent / row["mask"]
    data, run = write_rows(tmp_path / "data.csv", rows), tmp_path / "run"
    settings = as_options(SMALL[NODE_OUTLINER] | {"epochs": 1})
    assert "--set organ=liver" in cli("train", NODE_OUTLINER, data, "--out", run, *settings)[2]
    assert "Add --any-anatomy" in cli("predict", run, data, "--out", tmp_path / "out")[1]
