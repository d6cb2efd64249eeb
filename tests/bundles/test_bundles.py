"""The bundles under MONAI's own commands."""

import json
import shutil

import monai.bundle
import pytest
import torch

import sonobundle
from sonobundle.bundles.catalog import open_bundle, shipped_bundles
from support.scan_files import write_dicom
from support.studies import (
    BREAST,
    DIAGNOSIS,
    LUNG,
    NODE_CLASSIFIER,
    SHARED,
    SMALL,
    dice,
    files_in,
    needs_shared,
    python,
    read_mask,
    read_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore")
every_bundle = pytest.mark.parametrize("bundle", SMALL)  # Retrieval has tests of its own.


def run(root, configs, **overrides):
    files = [str(root / f"configs/{name}.json") for name in configs]
    monai.bundle.run(config_file=files, logging_file=False, **overrides)


def test_list_shows_every_bundle_with_its_folder(cli):
    status, printed, _ = cli("list")
    assert status == 0
    assert all(str(path) in printed for path in shipped_bundles().values())
    assert len(shipped_bundles()) == len(SMALL) + 1


@every_bundle
def test_the_shipped_model_files_fit_in_40_mb(bundle):
    assert sum(path.stat().st_size for path in open_bundle(bundle).root.glob("models/*")) < 40e6


def test_the_shipped_inference_config_writes_what_predict_does(tmp_path, nodule):
    write_dicom(tmp_path / "in/still.dcm", nodule[0], 0.08)
    write_dicom(tmp_path / "in/clip.dcm", nodule[0][None].repeat(3, 0), 0.08)
    (tmp_path / "in/empty.png").touch()
    config = open_bundle(BREAST).config("inference")
    options = ["--config_file", config, "--dataset_dir", "in", "--output_dir", "monai"]
    python("-m", "monai.bundle", "run", *options, cwd=tmp_path, status=1)
    sonobundle.predict(BREAST, tmp_path / "in", tmp_path / "ours")
    assert files_in(tmp_path / "monai") == files_in(tmp_path / "ours")
    assert dice(*(read_mask(tmp_path / f"{route}/masks/still.png") for route in ("monai", "ours"))) >= 0.98
    assert [row["status"] for row in read_rows(tmp_path / "monai/results.csv")] == ["ok", "error", "ok"]


def test_the_train_config_runs_from_the_command_line_and_records_its_overrides(tmp_path, study):
    options = ["--dataset_dir", study, "--output_dir", "run", "--network_def#sfa", "False"]
    options += ["--epochs", 1, "--image_size", 64, "--pretrained", "False"]
    python("-m", "monai.bundle", "run", "--config_file", open_bundle(BREAST).config("train"), *options, cwd=tmp_path)
    assert json.loads((tmp_path / "run/configs/inference.json").read_text())["network_def"]["sfa"] is False
    assert sonobundle.load(tmp_path / "run").predict(study.parent / "scans/000_L1.png").status == "ok"


@every_bundle
def test_the_paper_recipe_trains(bundle, study, tmp_path):
    brief = {"image_size": 64, "pretrained": False, "epochs": 1}
    if bundle == LUNG:
        brief |= {"backbone": "vit_tiny_patch16_224", "train#trainer#epoch_length": 20}
    run(open_bundle(bundle).root, ["train", "train_paper"], dataset_dir=str(study), output_dir=str(tmp_path), **brief)
    paper = json.loads(open_bundle(bundle).config("train_paper").read_text())
    assert json.loads((tmp_path / "configs/train.json").read_text())["optimizer"] == paper["optimizer"]
    assert open_bundle(tmp_path).is_trained


@pytest.mark.parametrize("bundle", [NODE_CLASSIFIER, LUNG, DIAGNOSIS])
def test_the_default_backbone_trains(bundle, study, tmp_path):
    size = open_bundle(bundle).image_size // 2
    metrics = sonobundle.train(bundle, study, tmp_path, settings={"pretrained": False, "epochs": 1, "image_size": size})
    assert metrics["auc"]["n"] >= 8


@every_bundle
def test_a_moved_runs_configs_predict_and_score_as_the_commands_do(bundle, trained, study, tmp_path):
    moved = shutil.copytree(trained(bundle), tmp_path / "moved")
    run(moved, ["inference"], dataset_dir=str(study), output_dir=str(tmp_path / "monai"))
    sonobundle.predict(moved, study, tmp_path / "ours")
    assert files_in(tmp_path / "monai") == files_in(tmp_path / "ours")
    for theirs, ours in zip(
        *(read_rows(tmp_path / f"{route}/results.csv") for route in ("monai", "ours")), strict=True
    ):
        for column in {"area_px", "p_malignant"} & {key for key, value in ours.items() if value}:
            assert float(theirs[column]) == pytest.approx(float(ours[column]), rel=0.01, abs=1e-4)
    expected = sonobundle.evaluate(moved, study, tmp_path / "scores")
    for configs in (["evaluate"], ["train", "evaluate"]):
        run(moved, configs, dataset_dir=str(study), output_dir=str(tmp_path / configs[0]))
        for name, figure in json.loads((tmp_path / configs[0] / "metrics.json").read_text()).items():
            assert figure["value"] == pytest.approx(expected[name]["value"], abs=0.02)


@every_bundle
def test_monai_verifies_and_exports_the_network(bundle, trained, tmp_path):
    shipped = open_bundle(bundle)
    ready = shipped if shipped.is_trained else open_bundle(trained(bundle))
    for each in (shipped, ready):
        files = {"meta_file": str(each.config("metadata")), "config_file": str(each.config("inference"))}
        monai.bundle.verify_net_in_out("network_def", **files)
    files["ckpt_file"] = str(ready.root / "models/model.pt")
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), **files)
    image = torch.randn(1, ready.in_channels, ready.image_size, ready.image_size)
    (expected, *_) = sonobundle.load(ready.root).network.session.run(None, {"image": image.numpy()})
    torch.testing.assert_close(
        torch.jit.load(tmp_path / "model.ts")(image), torch.from_numpy(expected), atol=0.01, rtol=0.01
    )
    monai.bundle.onnx_export("network_def", str(tmp_path / "model.onnx"), **files)
    assert (tmp_path / "model.onnx").stat().st_size > 0.9 * (ready.root / "models/model.onnx").stat().st_size / 2


@needs_shared
@every_bundle
def test_the_metadata_fit_monais_schema(bundle, trained):
    for each in (open_bundle(bundle), open_bundle(trained(bundle))):
        monai.bundle.verify_metadata(str(each.config("metadata")), str(SHARED / "meta_schema_20240725.json"))
