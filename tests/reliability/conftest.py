from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from support.mishaps import command
from support.reports import STORED, write_reported_study
from support.scan_files import write_dicom
from support.studies import BREAST, SMALL, as_options, draw_scan, write_study


@pytest.fixture(scope="package")
def commands(tmp_path_factory, trained):
    """A small job for each command, without its `--out`."""
    folder, random = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    pixels = draw_scan(random, "benign")[0]
    write_dicom(folder / "scans/clip.dcm", np.stack([pixels] * 3), 0.2)
    write_dicom(folder / "scans/still.dcm", pixels, 0.2)
    cv2.imwrite(str(folder / "scans/picture.png"), pixels)
    study = write_study(folder / "study", ["benign"] * 6)
    settings = as_options(SMALL[BREAST] | {"epochs": 6, "checkpoint_seconds": 0})
    return {
        "predict": ["predict", trained(BREAST), folder / "scans", "--dicom"],
        "index": ["index", STORED / "run", write_reported_study(folder / "reported", 6)],
        "train": ["train", BREAST, study, *settings],
    }


@pytest.fixture(scope="package")
def undisturbed(tmp_path_factory, commands):
    """What each command does when nothing goes wrong: its folder `out`, and the `changes` that it made there."""
    done = {}
    for name, arguments in commands.items():
        out = tmp_path_factory.mktemp(name) / "out"
        ended = command(*arguments, out=out)
        assert ended.status == 0, ended.errors
        done[name] = SimpleNamespace(out=out, changes=ended.changes)
    return done
