import json

import cv2
import numpy as np
import pytest

import sonobundle
from support.studies import BREAST, SHARED, needs_shared, read_rows, write_rows, write_study


def test_each_figure_counts_the_right_cases(cli, tmp_path, nodule):
    found = sonobundle.load(BREAST).predict(nodule[0]).mask
    elsewhere = np.zeros_like(found)
    elsewhere[400:420, 10:40] = True
    for name, pixels in {"a": nodule[0], "found": found, "elsewhere": elsewhere, "small": found[::2]}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), pixels if name == "a" else pixels * np.uint8(255))
    cases = [
        ("found.png", "benign"),
        ("elsewhere.png", "benign"),
        ("", "normal"),
        ("", "benign"),
        ("small.png", "benign"),
    ]
    rows = [
        {"image": "a.png", "mask": mask, "label": label, "patient": index, "spacing_mm": 0.08, "Site": "xyYyy"[index]}
        for index, (mask, label) in enumerate(cases)
    ]
    out = tmp_path / "out"
    status, _, errors = cli("evaluate", BREAST, write_rows(tmp_path / "data.csv", rows), "--out", out, "--by", "site")
    assert (status, "Save the mask at the size of its image" in errors) == (1, True)
    assert [row["status"] for row in read_rows(out / "cases.csv")] == ["ok", "ok", "ok", "skipped", "error"]
    figures = {
        name: (each["value"], each["n"]) for name, each in json.loads((out / "metrics.json").read_text()).items()
    }
    assert figures["dice"] == figures["precision"] == figures["miss_rate"] == (0.5, 2)
    assert (figures["false_alarm_rate"], figures["long_axis_error_mm"]) == ((1, 1), (0, 1))
    assert figures["hd95_mm"][0] == pytest.approx(0.08 * figures["hd95_px"][0], abs=0.001)
    assert [group["dice"]["value"] for group in json.loads((out / "groups.json").read_text()).values()] == [1, 0]
    report = (out / "report.html").read_text("utf-8")
    assert report.index("Missed") < report.index("False alarm<") < report.index("Dice 1.00")


def test_images_that_the_model_trained_on_are_flagged(cli, tmp_path, trained, study):
    _, _, warnings = cli("evaluate", trained(BREAST), study, "--out", tmp_path)
    split = {row["image"]: row["split"] for row in read_rows(trained(BREAST) / "private/split.csv")}
    assert {row["image"]: row["seen_in"] or "test" for row in read_rows(tmp_path / "cases.csv")} == split
    assert "flatters" in warnings and "patient ids" not in warnings


def test_new_scans_of_patients_that_the_model_trained_on_are_flagged(cli, tmp_path, trained):
    follow_up = write_study(tmp_path / "later", ["benign"] * 26, seed=1)
    _, _, warnings = cli("evaluate", trained(BREAST), follow_up, "--out", tmp_path / "out")
    known = {row["patient"] for row in read_rows(trained(BREAST) / "private/split.csv") if row["split"] != "test"}
    assert {row["patient"] for row in read_rows(tmp_path / "out/cases.csv") if row["patient_seen"] == "True"} == known
    report, warning = (tmp_path / "out/report.html").read_text(), f"patient ids of {2 * len(known)} of these"
    assert warning in warnings and warning in report


@pytest.mark.parametrize(("option", "remedy"), [(("--split", "val"), "--split all"), (("--by", "age"), "zone")])
def test_a_split_or_column_that_is_not_there_is_refused(cli, tmp_path, study, option, remedy):
    status, _, errors = cli("evaluate", BREAST, study, "--out", tmp_path, *option)
    assert (status, remedy in errors) == (1, True)


@needs_shared
@pytest.mark.parametrize(("manifest", "least"), [("busi_curated.csv", 0.77), ("breast_usg.csv", 0.76)])
def test_the_shipped_model_holds_its_dice_on_unseen_real_scans(tmp_path, manifest, least):
    assert sonobundle.evaluate(BREAST, SHARED / "data" / manifest, tmp_path)["dice"]["value"] >= least
    assert not any(row["seen_in"] for row in read_rows(tmp_path / "cases.csv"))
