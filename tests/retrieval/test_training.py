"""Training, and what a run then does, by the commands and by MONAI's."""

import json
import shutil

import monai.bundle
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sonobundle
from sonobundle.bundles.catalog import open_bundle
from sonobundle.engines.adversarial import AlternatingTrainer
from sonobundle.engines.networks import load_state
from sonobundle.inference.runtime import open_session
from sonobundle.retrieval.vocabulary import Vocabulary
from sonobundle.training import retrieval_features
from support.reports import FINDINGS, RETRIEVAL, SMALL_RETRIEVAL, surname
from support.studies import BREAST, SHARED, files_in, needs_shared, python, read_rows, write_rows

pytestmark = pytest.mark.filterwarnings("ignore")
BRIEF = SMALL_RETRIEVAL | {"epochs": 6}
VECTORS = "members.0.gan.word_cnn.vectors.weight"


def run_config(root, configs, **overrides):
    files = [str(root / f"configs/{name}.json") for name in configs]
    monai.bundle.run(config_file=files, logging_file=False, **overrides)


def read(path):
    return json.loads(path.read_bytes())


def test_searching_a_run_points_to_its_index(run):
    with pytest.raises(sonobundle.InputError, match=r"training cases are indexed in .*private.index"):
        sonobundle.search(run, text="nodule")


def test_a_run_learns_and_reports_itself_beside_cca_and_chance(run):
    metrics = read(run / "metrics.json")
    assert metrics["map"]["value"] > 0.9 > 0.7 > metrics["chance_map"]["value"]
    assert metrics["cca_map"]["value"] > metrics["chance_map"]["value"]
    assert {"map_image_to_text", "map_text_to_image", "recall_at_1", "recall_at_5", "recall_at_10"} <= metrics.keys()
    perfect = metrics["recall_at_10"]
    assert perfect["ci95"][0] < perfect["value"] == 1
    assert f"| mAP | {metrics['map']['value']:.3f}" in (run / "docs/README.md").read_text()
    logged = EventAccumulator(str(run / "private/tensorboard")).Reload().Tags()["scalars"]
    assert {"train_loss", "semantic_loss", "inter_discriminator_loss", "val_map"} <= set(logged)


def test_nothing_outside_private_names_a_patient_or_holds_a_word(run):
    public = b"".join((run / name).read_bytes() for name in files_in(run) if not name.startswith("private/")).lower()
    assert not any(secret in public for secret in (b"quill", b"subject0", b"scans/0", b"calcified"))
    vocabulary = Vocabulary.of_run(run)
    assert vocabulary.knows("calcified")
    assert not any(vocabulary.knows(surname(patient).lower()) for patient in range(36))


def test_a_moved_runs_configs_predict_and_score_as_the_commands_do(run, reported, tmp_path):
    moved = shutil.copytree(run, tmp_path / "moved")
    run_config(moved, ["inference"], dataset_dir=str(reported), output_dir=str(tmp_path / "monai"))
    rows = sonobundle.predict(moved, reported, tmp_path / "ours")
    assert files_in(tmp_path / "monai") == files_in(tmp_path / "ours")
    for theirs, ours in zip(read(tmp_path / "monai/results.json")["results"], rows, strict=True):
        np.testing.assert_allclose(theirs["embedding"], ours["embedding"], atol=1e-3)
        assert theirs["nearest_label"] == ours["nearest_label"]
    expected = sonobundle.evaluate(moved, reported, tmp_path / "scores", by="label")
    assert set(read(tmp_path / "scores/groups.json")) == set(FINDINGS)
    assert {row["seen_in"] for row in read_rows(tmp_path / "scores/cases.csv")} == {"train", "val", ""}
    run_config(moved, ["train", "evaluate"], dataset_dir=str(reported), output_dir=str(tmp_path / "theirs"))
    for name, figure in read(tmp_path / "theirs/metrics.json").items():
        assert figure["value"] == pytest.approx(expected[name]["value"], abs=0.03)


def test_monai_verifies_and_exports_the_network(run, tmp_path):
    for each in (open_bundle(RETRIEVAL), open_bundle(run)):
        files = {"meta_file": str(each.config("metadata")), "config_file": str(each.config("inference"))}
        monai.bundle.verify_net_in_out("network_def", **files)
    files["ckpt_file"] = str(run / "models/model.pt")
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), **files)
    monai.bundle.onnx_export("network_def", str(tmp_path / "model.onnx"), **files)
    image = torch.randn(1, 2, 48, 48)
    expected = torch.jit.load(tmp_path / "model.ts")(image).detach().numpy()
    for graph in (tmp_path / "model.onnx", run / "models/model.onnx"):
        session = open_session(graph)
        np.testing.assert_allclose(
            session.run(None, {session.get_inputs()[0].name: image.numpy()})[0], expected, atol=1e-3
        )


@needs_shared
def test_the_metadata_fit_monais_schema(run):
    for each in (open_bundle(RETRIEVAL), open_bundle(run)):
        monai.bundle.verify_metadata(str(each.config("metadata")), str(SHARED / "meta_schema_20240725.json"))


def test_the_paper_recipe_learns_chinese_under_monais_command_line(reported, tmp_path):
    rows = [
        {"image": reported.parent / row["image"], "report": row["chinese"], "label": row["label"]}
        for row in read_rows(reported)
    ]
    configs = str([str(open_bundle(RETRIEVAL).config(name)) for name in ("train", "train_paper")])
    small = {key: SMALL_RETRIEVAL[key] for key in ("backbone", "stages", "pretrained", "image_size", "learning_rate")}
    small |= {"dataset_dir": write_rows(tmp_path / "chinese.csv", rows), "output_dir": "run", "common_size": 32}
    options = [word for key, value in small.items() for word in (f"--{key}", value)]
    python("-m", "monai.bundle", "run", "--config_file", configs, *options, cwd=tmp_path)
    assert read(tmp_path / "run/configs/train.json")["optimizer"]["betas"] == [0.5, 0.999]
    assert read(tmp_path / "run/metrics.json")["map"]["value"] > 0.8
    (hit,) = sonobundle.search(tmp_path / "run/private/index", text="直立结节，条状钙化", top=1)  # noqa: RUF001
    assert hit["label"] == "malignant"


def test_without_labels_the_pairs_teach_it(reported, tmp_path):
    rows = [
        {"image": reported.parent / row["image"], "report": FINDINGS[row["label"]][0]} for row in read_rows(reported)
    ]
    settings = SMALL_RETRIEVAL | {"separate_layer": False, "shared_block": False, "loss#pair": 0}
    settings |= {"backbone": "test_vit", "stages": [0, 1]}  # of the default's kind
    metrics = sonobundle.train(RETRIEVAL, write_rows(tmp_path / "bare.csv", rows), tmp_path / "run", settings=settings)
    assert metrics["map"]["value"] > 0.9 > 0.7 > metrics["chance_map"]["value"]


def test_folds_read_each_scan_for_features_once_and_predict_as_their_mean(data, tmp_path, monkeypatch):
    rows, reads = read_rows(data), []
    for index, row in enumerate(rows):  # Each fold gets a word of its own, and some rows have no label.
        row |= {"fold": index // 12, "report": f"{row['report']} {'abc'[index // 12]}x"}
        row["label"] *= index % 7 > 0
    monkeypatch.setattr(retrieval_features, "read", lambda path: reads.append(path) or sonobundle.read(path))
    metrics = sonobundle.train(
        RETRIEVAL, write_rows(data, rows), tmp_path / "run", folds=3, settings=BRIEF | {"passes": 0, "masks": False}
    )
    assert len(reads) == len(set(reads)) == 36
    assert (metrics["recall_at_10"]["n"], metrics["map"]["n"]) == (36, 30)

    def score(folder):
        model = sonobundle.load(folder)
        return model.predict(data.parent / rows[0]["image"]).embedding @ model.embed_text("ax bx tall nodule").embedding

    folds = [score(fold) for fold in (tmp_path / "run/private/folds").iterdir()]
    assert score(tmp_path / "run") == pytest.approx(np.mean(folds), abs=1e-4)
    assert len(sonobundle.open_index(tmp_path / "run/private/index")) == 36


def test_an_interrupted_run_resumes(reported, tmp_path, monkeypatch):
    steps, iteration = [], AlternatingTrainer._iteration

    def interrupt_once(self, *arguments):
        steps.append(self.schedule.steps)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return iteration(self, *arguments)

    monkeypatch.setattr(AlternatingTrainer, "_iteration", interrupt_once)
    settings = BRIEF | {"checkpoint_seconds": 0, "minutes": 5}  # The epochs end it first.
    with pytest.raises(KeyboardInterrupt):
        sonobundle.train(RETRIEVAL, reported, tmp_path, settings=settings)
    sonobundle.train(RETRIEVAL, reported, tmp_path, settings=settings)
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    assert open_bundle(tmp_path).is_trained


def test_init_keeps_the_old_words_and_adds_new_ones_within_the_minutes(run, data, tmp_path):
    write_rows(data, [row | {"report": row["report"] + " Isthmus."} for row in read_rows(data)])
    settings = {"word2vec": True, "learning_rate": 1e-4, "passes": 0, "epochs": 10**6}
    metrics = sonobundle.train(RETRIEVAL, data, tmp_path / "tuned", init=run, minutes=0.003, settings=settings)
    assert metrics["map"]["value"] > 0.8
    before, after = (load_state(each / "models/model.pt")[VECTORS] for each in (run, tmp_path / "tuned"))
    assert torch.equal(after[:-1], before)
    assert Vocabulary.of_run(tmp_path / "tuned").clauses("isthmus") == [[len(before)]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--init", BREAST], "is no retrieval model"),
        (["--set", "min_patients=99"], "No word occurs in the training reports of 99 patients"),
        (["--set", "stages=[3,4,5]"], "test_resnet has the stages 0 to 4"),
        (["--set", "class_share=1"], "lies from 0 to below 1"),
    ],
)
def test_training_refuses_in_words(cli, reported, tmp_path, options, message):
    small = [word for key, value in BRIEF.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    status, _, errors = cli("train", RETRIEVAL, reported, "--out", tmp_path / "run", *small, *options)
    assert status == 1
    assert message in errors
