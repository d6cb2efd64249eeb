"""The parts of the MONAI Label app that need no running server."""

import asyncio
import shutil
import socket
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from sonobundle.bundles.catalog import Bundle, open_bundle
from sonobundle.data.digests import pixel_digest
from sonobundle.deploy.label.application import SonobundleApp
from sonobundle.deploy.label.guard import Guard
from sonobundle.deploy.label.holdout import hold_out
from sonobundle.deploy.label.lineage import Lineage
from sonobundle.deploy.label.train_task import Train
from sonobundle.deploy.label.uncertainty import expected_dice_loss
from sonobundle.deploy.label.workarounds import PlainSessions
from sonobundle.errors import InputError
from sonobundle.files import write_json
from sonobundle.scans.reader import read
from support.scan_files import write_dicom
from support.studies import BREAST, DIAGNOSIS, LUNG, draw_scan, read_rows


@pytest.fixture
def label(cli, tmp_path, monkeypatch):
    """Runs the command, insists that it refuses in one line, and gives that line."""
    monkeypatch.setattr("os.environ", {})

    def run(*arguments):
        status, _, errors = cli("label", "--studies", tmp_path, "--port", 0, *arguments)
        assert status == 1 and errors.count("\n") == 1
        return errors

    return run


def test_the_command_refuses_before_it_starts_a_server(label, tmp_path):
    assert "has no trained weights" in label(LUNG)
    assert "is no folder" in label(BREAST, "--studies", tmp_path / "absent")
    assert "is no web origin" in label(BREAST, "--allow-origin", "*")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in label(BREAST, "--port", taken.getsockname()[1])
    copy = shutil.copytree(open_bundle(BREAST).root, tmp_path / BREAST)
    assert "another model is also called" in label(BREAST, copy)
    metadata = copy / "configs/metadata.json"
    metadata.write_text(metadata.read_text().replace('"segment"', '"retrieve"'))
    assert "Use `sonobundle search`" in label(copy)


def test_a_missing_install_is_told_with_its_remedy(label, monkeypatch):
    monkeypatch.setitem(sys.modules, "monailabel", None)
    assert "pip install --no-deps -r" in label(BREAST)


@pytest.mark.parametrize(
    ("host", "client", "name", "status"),
    [
        ("127.0.0.1", "127.0.0.1", "localhost:8000", 200),
        ("127.0.0.1", "::1", "[::1]:8000", 200),
        ("127.0.0.1", "192.0.2.7", "localhost:8000", 403),
        ("0.0.0.0", "192.0.2.7", "192.0.2.1:8000", 200),
        ("0.0.0.0", "192.0.2.7", "elsewhere.example.org:8000", 403),
        ("lab.example.org", "192.0.2.7", "lab.example.org:8000", 200),
    ],
)
def test_other_machines_are_answered_only_when_a_host_says_so(host, client, name, status):
    """No socket is opened: the guard gets the description of a request."""
    sent = []

    async def send(message):
        sent.append(message)

    scope = {
        "type": "http",
        "scheme": "http",
        "path": "/",
        "client": (client, 1),
        "headers": [(b"host", name.encode())],
    }
    asyncio.run(Guard(None, host, [])(scope, None, send))
    assert sent[0]["status"] == status


def test_a_patient_stays_on_one_side_as_labels_are_added(tmp_path):
    random, rows, sides = np.random.default_rng(0), [], {}
    model, known = Bundle(tmp_path, open_bundle(BREAST).metadata), {"train": [], "val": []}
    for number in range(20):
        paths = tmp_path / f"{number}.png", tmp_path / f"{number}_mask.png"
        for path, pixels in zip(paths, draw_scan(random, "benign"), strict=True):
            cv2.imwrite(str(path), pixels)
        rows.insert(0, {"image": paths[0], "mask": paths[1], "patient": f"p{number // 2}"})
        write_json(tmp_path / "models/trained_on.json", known)
        if number == 3:
            with pytest.raises(InputError, match="3 patients, and has those of 2"):
                hold_out(rows, model, tmp_path / "labels.csv")
        elif number > 3 and number % 3 == 1:
            for row in read_rows(hold_out(rows, model, tmp_path / "labels.csv")):
                assert sides.setdefault(row["patient"], row["split"]) == row["split"]
                known[row["split"]].append(pixel_digest(read(row["image"])))
    assert list(sides.values()).count("val") == 2 and len(sides) == 10

    # Scans that only validated may train later, or a study of them alone could not be learned from.
    write_json(tmp_path / "models/trained_on.json", {"train": [], "val": known["train"] + known["val"]})
    assert [row["split"] for row in read_rows(hold_out(rows, model, tmp_path / "labels.csv"))].count("val") == 4
    for row in rows[1:]:
        cv2.imwrite(str(row["mask"]), draw_scan(random, "normal")[1])
    with pytest.raises(InputError, match="2 labels that outline a lesion, and has 1"):
        hold_out(rows, model, tmp_path / "labels.csv")


@pytest.mark.parametrize("bundle", [LUNG, DIAGNOSIS])
def test_the_other_classifiers_infer_and_train(tmp_path, trained, bundle):
    random, run = np.random.default_rng(1), trained(bundle)
    app = SonobundleApp("", str(tmp_path), {"models": str(run), "server_mode": "true"})
    for number, name in enumerate(["benign", "malignant"] * 3):
        pixels, mask = draw_scan(random, name)
        write_dicom(tmp_path / f"{number}.dcm", pixels[None].repeat(6 if bundle == LUNG else 1, 0))
        if bundle == LUNG:
            assert 0 <= app.next_sample({"strategy": "uncertainty"})["uncertainty"] <= 1
        else:
            cv2.imwrite(str(tmp_path / ".mask.png"), mask)
            app.datastore().save_label(str(number), str(tmp_path / ".mask.png"), "final", {})
        app.datastore().update_label_info(str(number), "final", {"label": name})
    assert app.next_sample({"strategy": "first"}) == {}
    request = {"model": bundle, "image": "1"}
    before = app.infer(request)["params"]
    new = app.train({"model": bundle, "max_epochs": 2})
    after = app.infer(request)["params"]
    assert new["served"] and new["after"] >= max(new["before"], 0.5)
    assert (before["model"]["folder"], after["model"]["folder"]) == (str(run.resolve()), new["run"])
    assert after["p_malignant"] != before["p_malignant"]


def test_a_run_that_is_worse_or_unjudged_is_not_served(tmp_path, trained, monkeypatch):
    random, base = np.random.default_rng(1), trained(BREAST).resolve()
    app = SonobundleApp("", str(tmp_path), {"models": str(base), "server_mode": "true"})
    for number in range(5):  # The labels are the model's own outlines, so any change is for the worse.
        cv2.imwrite(str(tmp_path / f"{number}.png"), draw_scan(random, "benign")[0])
        mask = app.infer({"model": BREAST, "image": str(number)})["file"]
        app.datastore().save_label(str(number), mask, "final", {})
        Path(mask).unlink()
    lineage, answering, judge = app.lineages[BREAST], [], Train._judge
    monkeypatch.setattr(Train, "_judge", lambda *given: answering.append(lineage.root()) or judge(*given))

    outcome = app.train({"model": BREAST, "max_epochs": 2, "learning_rate": 0.05})
    assert not outcome["served"] and outcome["after"] < outcome["before"] == 1
    assert answering == [base] == [Lineage(BREAST, lineage.base, app.folder.state).root()]
    (note,) = lineage.folder.glob("*-withheld.txt")
    assert "Dice went from 1.000" in note.read_text()
    note.unlink()
    assert app.infer({"model": BREAST, "image": "0"})["params"]["model"]["folder"] == outcome["run"]


def test_broken_sessions_are_cleared_away_and_whole_ones_stay(tmp_path):
    sessions, names = PlainSessions(str(tmp_path / "sessions")), []
    for _ in range(4):
        (tmp_path / "scan.png").touch()
        names.append(sessions.add_session(str(tmp_path / "scan.png"))[0])
    whole, cut_off, half_written, moved = (tmp_path / "sessions" / name for name in names)
    (cut_off / "meta.info").unlink()
    (half_written / "meta.info").write_text("")
    (moved / "scan.png").unlink()
    PlainSessions(str(tmp_path / "sessions")).remove_expired()
    assert list((tmp_path / "sessions").iterdir()) == [whole]


def test_another_model_of_the_same_name_inherits_no_runs(tmp_path):
    base = shutil.copytree(open_bundle(BREAST).root, tmp_path / "mine")
    lineage = Lineage("mine", open_bundle(base), tmp_path)
    run = shutil.copytree(base, lineage.next_run())
    assert lineage.current().bundle.root == run and lineage.next_run().name == "0002"
    with (base / "models/model.onnx").open("ab") as graph:
        graph.write(b"\x32\x01x")  # a doc string
    assert Lineage("mine", open_bundle(base), tmp_path).current().bundle.root == base


def test_a_vague_outline_is_less_certain_than_a_sharp_one_or_none():
    sharp = np.pad(np.ones((20, 30)), 30)
    losses = [expected_dice_loss(each, 0.5) for each in (sharp, sharp * 0, cv2.blur(sharp, (9, 9)), sharp * 0.45)]
    assert losses[0] == losses[1] == 0 < losses[2] < losses[3] < 1


def test_the_doubt_is_about_the_outline_that_the_user_gets():
    faint = np.pad(np.pad([[0.6]], 10, constant_values=0.3), 30)
    assert expected_dice_loss(faint, 0.5, edge=0.4) == expected_dice_loss(faint, 0.24) != expected_dice_loss(faint, 0.5)
