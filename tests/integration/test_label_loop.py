"""The loop of labelling and training, over HTTP."""

import json
import shutil

import cv2
import numpy as np
import pytest

import sonobundle
from sonobundle.bundles.catalog import open_bundle
from sonobundle.deploy.label.uncertainty import uncertainty
from support.label_server import label_server, on_grid_of, pixels_of, stock_command_server, until
from support.studies import BREAST, NODE_CLASSIFIER, dice, draw_scan, read_rows


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_scans(folder, labels):
    random, masks = np.random.default_rng(5), {}
    folder.mkdir()
    for number, label in enumerate(labels):
        pixels, mask = draw_scan(random, label)
        cv2.imwrite(str(folder / f"{label}{number}.png"), pixels)
        masks[f"{label}{number}"] = mask[None] // 255
    return masks


def submit(client, image_id, mask, **options):
    label = on_grid_of(client.download("/datastore/image", image=image_id), mask)
    assert client.submit(image_id, label, **options).status_code == 200


def refused_training(client, model, **params):
    response = client.send("POST", f"/train/{model}", json=params)
    assert response.status_code == 400, response.text
    return response.json()["detail"]


def test_corrected_labels_train_the_shipped_model_and_outlast_a_restart(tmp_path):
    studies, shipped = tmp_path / "studies", open_bundle(BREAST).root
    # This user wants a margin around each lesion, which the shipped model does not draw.
    wanted = {
        name: cv2.dilate(mask[0], np.ones((13, 13), np.uint8))[None]
        for name, mask in write_scans(studies, ["benign", "malignant"] * 4).items()
    }
    model, weights = sonobundle.load(BREAST), contents(shipped)
    doubts = {name: uncertainty(model, sonobundle.read(studies / f"{name}.png")) for name in wanted}
    *labelled, unseen = sorted(doubts, key=doubts.get, reverse=True)

    with label_server(studies, BREAST) as client:
        info = client.ask("GET", "/info/")
        assert info["models"][BREAST]["type"] == "segmentation" and next(iter(info["strategies"])) == "uncertainty"
        before = pixels_of(client.infer(BREAST, unseen, {"save_label": True})[0])
        for count, name in enumerate(labelled):
            if count == 2:
                assert "3 patients, and has 2 labels" in refused_training(client, BREAST)
            assert client.next_sample()["id"] == name
            mask, _ = client.infer(BREAST, name)
            assert client.submit(name, on_grid_of(mask, wanted[name])).status_code == 200
        assert "give a number" in refused_training(client, BREAST, minutes="$exit()")

        client.ask("POST", f"/train/{BREAST}", json={"minutes": 30})
        client.wait_for("/train/", "RUNNING")
        assert "is running" in refused_training(client, BREAST)
        until(lambda: any(studies.glob("sonobundle-label/runs/*/0001/private/checkpoints/last.pt")))
        assert client.ask("DELETE", "/train/")["status"] == "STOPPED"
        assert np.array_equal(pixels_of(client.infer(BREAST, unseen)[0]), before)

        client.ask("POST", f"/train/{BREAST}", json={"max_epochs": 7, "learning_rate": 0.001})
        task = client.wait_for("/train/", "DONE", "ERROR")
        assert task["status"] == "DONE", task["details"]
        mask, answer = client.infer(BREAST, unseen)
        assert 0 < client.ask("GET", "/info/")["train_stats"][BREAST]["best_metric"] <= 1
        assert client.next_sample()["uncertainty"] != pytest.approx(doubts[unseen])
        assert client.contacts() == ""

    (run,) = studies.glob("sonobundle-label/runs/*/0*")
    after = pixels_of(mask)
    assert dice(after, wanted[unseen]) > dice(before, wanted[unseen]) + 0.05
    assert answer["model"]["folder"] == str(run)
    assert np.array_equal(sonobundle.load(run).predict(studies / f"{unseen}.png").mask, after[0])
    used = sorted(row["image"] for row in read_rows(run / "private/split.csv"))
    assert used == sorted(str(studies / f"{name}.png") for name in labelled)
    assert contents(shipped) == weights

    with stock_command_server(studies, BREAST, tmp_path / "app") as client:
        assert np.array_equal(pixels_of(client.infer(BREAST, unseen)[0]), after)
        assert client.send("GET", "/info/", headers={"Origin": "https://elsewhere.example.org"}).status_code == 403
        assert client.contacts() == ""


def test_a_crop_classifier_takes_the_saved_outline_or_a_segmenters_and_trains(tmp_path, trained):
    studies, run = tmp_path / "studies", shutil.copytree(trained(NODE_CLASSIFIER), tmp_path / "my nodes")
    outliner = shutil.copytree(open_bundle(BREAST).root, tmp_path / "outliner")
    metadata = outliner / "configs/metadata.json"
    metadata.write_text(metadata.read_text().replace('"organ": "breast"', '"organ": "lymph_node"'))
    lonely = shutil.copytree(run, tmp_path / "lonely")
    metadata = lonely / "configs/metadata.json"
    metadata.write_text(metadata.read_text().replace('"organ": "lymph_node"', '"organ": "thyroid"'))
    masks, original = write_scans(studies, ["benign", "malignant"] * 3), contents(run)
    scan = studies / "benign0.png"

    with label_server(studies, run, outliner, lonely) as client:
        info = client.ask("GET", "/info/")
        assert info["models"]["my_nodes"]["type"] == "classification"
        assert info["strategies"]["uncertainty"]["config"]["model"] == ["my_nodes", "outliner"]
        assert 0 <= client.next_sample(model="my_nodes")["uncertainty"] <= 1
        assert "Save its label first" in client.post_infer("lonely", "benign0").json()["detail"]
        as_mask = client.send("POST", "/infer/my_nodes", params={"image": "benign0", "output": "image"})
        assert as_mask.status_code == 400 and "output=json" in as_mask.text
        outlined = sonobundle.load(run, outliner).predict(scan)
        assert client.infer("my_nodes", "benign0")[1]["p_malignant"] == outlined.probabilities["malignant"]

        for name, mask in masks.items():
            submit(client, name, mask, segment="Benign" if name.startswith("benign") else "lesion")
        given = sonobundle.load(run).predict(scan, mask=masks["benign0"])
        assert (
            client.infer("my_nodes", "benign0")[1]["per_frame"] == json.loads(json.dumps(given.to_json()))["per_frame"]
        )
        assert "has 3 benign, 0 malignant" in refused_training(client, "my_nodes")
        for name in ("malignant1", "malignant3", "malignant5"):
            query, form = {"label": name, "tag": "final"}, {"info": '{"label": "malignant"}'}
            client.ask("PUT", "/datastore/label/info", params=query, data=form)

        first, second = (client.ask("POST", "/train/my_nodes?run_sync=true", json={"max_epochs": 2}) for _ in range(2))
        assert client.infer("my_nodes", "benign0")[1]["model"]["folder"] == second["run"]

    assert json.loads(open_bundle(second["run"]).config("train").read_text())["init"] == first["run"]
    assert open_bundle(second["run"]).classes == ["benign", "malignant"]
    assert contents(run) == original
