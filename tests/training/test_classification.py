import json
import math

import cv2
import numpy as np
import pytest
import torch
from monai.data import Dataset
from sklearn import metrics as reference

import sonobundle
from sonobundle import InputError
from sonobundle.bundles.catalog import open_bundle
from sonobundle.data.case import Case
from sonobundle.data.classes import order_classes
from sonobundle.engines.losses import ClassLoss
from sonobundle.engines.transfer import oversample
from sonobundle.training.calibration import calibrate
from support.scan_files import write_dicom
from support.studies import LUNG, NODE_CLASSIFIER, NODE_OUTLINER, SMALL, draw_scan, read_rows, write_rows, write_study


def relabelled(study, name, label_of):
    return write_rows(study.with_name(name), [row | {"label": label_of(row)} for row in read_rows(study)])


@pytest.mark.parametrize("bundle", [NODE_CLASSIFIER, LUNG])
def test_a_classifier_learns_and_names_its_positive_class(trained, bundle):
    assert json.loads((trained(bundle) / "metrics.json").read_text())["auc"]["value"] > 0.9
    report = (trained(bundle) / "private/report.html").read_text("utf-8")
    assert "positive class is <b>malignant</b>" in report
    assert report.count("data:image/svg") == 3


def test_shuffled_labels_give_chance_and_the_figures_are_scikit_learns(tmp_path):
    study = write_study(tmp_path / "study", ["benign", "malignant"] * 50)
    labels = iter(np.random.default_rng(0).permutation(["benign", "malignant"] * 100))
    shuffled = relabelled(study, "shuffled.csv", lambda _: next(labels))
    settings = SMALL[NODE_CLASSIFIER] | {"transfer": "bottleneck", "epochs": 5, "batch_size": 32}
    metrics = sonobundle.train(NODE_CLASSIFIER, shuffled, tmp_path / "run", folds=3, settings=settings)
    assert metrics["auc"]["value"] == pytest.approx(0.5, abs=0.12)
    rows = read_rows(tmp_path / "run/private/cases.csv")
    truth, predicted = ([row[key] == "malignant" for row in rows] for key in ("label", "prediction"))
    expected = {
        "auc": reference.roc_auc_score(truth, [float(row["p_malignant"]) for row in rows]),
        "accuracy": reference.accuracy_score(truth, predicted),
        "sensitivity": reference.recall_score(truth, predicted),
        "specificity": reference.recall_score(truth, predicted, pos_label=False),
        "precision": reference.precision_score(truth, predicted),
        "f1": reference.f1_score(truth, predicted),
    }
    assert {name: metrics[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"transfer": "bottleneck", "smote": True, "pooling": "mean_max", "focal_gamma": 2, "cost": 50},
        {"transfer": "last_block", "crop": False},
    ],
)
def test_each_way_of_transfer_learns(study, tmp_path, settings):
    metrics = sonobundle.train(NODE_CLASSIFIER, study, tmp_path, settings=SMALL[NODE_CLASSIFIER] | settings)
    assert metrics["auc"]["value"] > 0.85


def test_one_call_outlines_crops_and_classifies(cli, trained, study, tmp_path):
    scans = [study.parent / f"scans/{name}_L1.png" for name in ("000", "001")]
    status, _, errors = cli("predict", trained(NODE_CLASSIFIER), *scans, "--out", tmp_path)
    assert (status, "--segmenter" in errors) == (1, True)
    cli("predict", trained(NODE_CLASSIFIER), *scans, "--out", tmp_path, "--segmenter", trained(NODE_OUTLINER))
    rows = read_rows(tmp_path / "results.csv")
    assert [row["prediction"] for row in rows] == ["benign", "malignant"]
    assert all(float(row["long_to_short"]) > 1.2 and (tmp_path / row["mask"]).exists() for row in rows)


def test_masks_beside_the_scans_serve_and_no_lesion_gives_no_probability(trained, tmp_path):
    write_study(tmp_path / "study", ["malignant", "normal"], seed=1)
    (tmp_path / "study/scans/000_R4_mask.png").unlink()
    rows = sonobundle.predict(trained(NODE_CLASSIFIER), tmp_path / "study/scans", tmp_path / "out")
    assert [(row["status"], row.get("prediction")) for row in rows[:3]] == [
        ("ok", "malignant"),
        ("error", None),
        ("ok", None),
    ]


def test_lungs_get_results_per_frame_clip_zone_and_exam(trained, tmp_path):
    random, rows = np.random.default_rng(0), []
    for zone, label in (("L1", "malignant"), ("R6", "benign")):
        write_dicom(tmp_path / f"{zone}.dcm", np.stack([draw_scan(random, label)[0] for _ in range(5)]))
        rows.append({"image": f"{zone}.dcm", "label": label, "zone": zone, "exam": "day 1", "patient": "a"})
    manifest, out = write_rows(tmp_path / "exam.csv", rows), tmp_path / "out"
    clips = sonobundle.predict(trained(LUNG), manifest, out)
    assert [len(clip["per_frame"]) for clip in clips] == [5, 5]
    zones = [(row["zone"], row["prediction"]) for row in read_rows(out / "zones.csv")]
    assert zones == [("left anterior upper", "malignant"), ("right posterior lower", "benign")]
    (exam,) = read_rows(out / "exams.csv")
    assert float(exam["p_malignant"]) == pytest.approx(np.mean([clip["p_malignant"] for clip in clips]), abs=1e-5)
    assert (out / "report.html").read_text("utf-8").count("not scanned") == 10
    attention = cv2.imread(str(out / clips[0]["overlay"])).astype(int)
    assert (attention[..., 2] - attention[..., 0]).max() > 50
    assert {"frame_auc", "zone_auc"} <= set(sonobundle.evaluate(trained(LUNG), manifest, tmp_path / "scores"))


def test_three_classes_with_awkward_names(tmp_path):
    names = {"normal": "$import os", "benign": "%b<b>", "malignant": "=1+1"}
    study = write_study(tmp_path / "study", list(names) * 5)
    sonobundle.train(
        LUNG, relabelled(study, "odd.csv", lambda row: names[row["label"]]), tmp_path / "run", settings=SMALL[LUNG]
    )
    result = sonobundle.load(tmp_path / "run").predict(tmp_path / "study/scans/002_L1.png")
    assert (set(result.probabilities), result.prediction) == (set(names.values()), "=1+1")
    assert sum(result.probabilities.values()) == pytest.approx(1, abs=1e-5)
    # The run's metadata now holds those names, and MONAI parses it as a config.
    from monai.bundle import run

    run(
        config_file=str(tmp_path / "run/configs/inference.json"),
        dataset_dir=str(study),
        output_dir=str(tmp_path / "out"),
        logging_file=False,
    )
    assert "%b<b>" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_fusion_trusts_the_better_run_and_refuses_to_fit_on_training_data(cli, trained, study, tmp_path):
    flipped = relabelled(study, "flipped.csv", lambda row: "benign" if row["label"] == "malignant" else "malignant")
    sonobundle.train(LUNG, flipped, tmp_path / "wrong", settings=SMALL[LUNG])
    fresh = write_study(tmp_path / "fresh", ["benign", "malignant"] * 15, seed=5)
    assert cli("fuse", trained(LUNG), tmp_path / "wrong", "--data", fresh, "--out", tmp_path / "fused")[0] == 0
    good, bad = torch.load(tmp_path / "fused/models/model.pt")["weights"]
    assert good > 2 * bad
    assert json.loads((tmp_path / "fused/metrics.json").read_text())["auc"]["value"] > 0.9
    rows = [row | {"split": "val" if index < 30 else "train"} for index, row in enumerate(read_rows(study))]
    with pytest.raises(InputError, match="was trained on it"):
        sonobundle.fuse([trained(LUNG)] * 2, write_rows(study.with_name("seen.csv"), rows), tmp_path / "leaky")


@pytest.mark.parametrize(
    ("labels", "settings", "remedy"),
    [
        (["benign"] * 6, {}, "second class"),
        (["benign"] * 5 + ["malignant"], {}, "Every class needs patients"),
        (["benign", "malignant"], {}, "at least 3 patients"),
        (["benign", "malignant"] * 3, {"smote": True}, "transfer=bottleneck"),
        (["benign", "malignant"] * 3, {"positive_class": "cyst"}, "benign, malignant"),
    ],
)
def test_unfit_data_are_refused_before_training(tmp_path, labels, settings, remedy):
    with pytest.raises(InputError, match=remedy):
        sonobundle.train(
            LUNG, write_study(tmp_path / "study", labels), tmp_path / "run", settings=SMALL[LUNG] | settings
        )
    assert not list(tmp_path.glob("run/**/*.pt"))


@pytest.mark.parametrize(
    ("labels", "chosen", "positive"),
    [
        (("normal", "abnormal"), None, "abnormal"),
        (("healthy", "diseased"), None, "diseased"),
        (("non-metastatic", "involved"), None, "involved"),
        (("0", "1"), None, "1"),
        (("0", "1"), 0, "0"),
    ],
)
def test_the_positive_class_is_the_disease(labels, chosen, positive):
    assert order_classes([Case(None, "x", label=label) for label in labels], chosen)[1] == positive


def test_a_cancer_is_the_positive_class_whatever_the_alphabet_says():
    for labels in (["fibroadenoma", "carcinoma"], ["cancer-free", "cancer"], ["非恶性", "恶性"]):
        assert order_classes([Case(None, "x", label=label) for label in labels]) == labels


def test_a_mask_may_be_a_file(trained, study):
    run, row = trained(NODE_CLASSIFIER), read_rows(study)[0]
    model, scan, mask = sonobundle.load(run), study.parent / row["image"], study.parent / row["mask"]
    assert (
        model.predict(scan, mask=str(mask)).probabilities == model.predict(scan, mask=cv2.imread(mask, 0)).probabilities
    )


def test_each_rate_counts_its_own_cases(trained):
    labels = [row["label"] for row in read_rows(trained(NODE_CLASSIFIER) / "private/cases.csv")]
    metrics = json.loads((trained(NODE_CLASSIFIER) / "metrics.json").read_text())
    counts = [metrics[name]["n"] for name in ("sensitivity", "specificity", "auc")]
    assert counts == [labels.count("malignant"), labels.count("benign"), len(labels)]


def test_the_loss_follows_its_formula():
    loss = ClassLoss([{"label": label} for label in (0, 0, 0, 1)], gamma=2, cost=50)
    value = loss(torch.tensor([[0.8, 0.2], [0.7, 0.3]]).log(), torch.tensor([0, 1]))
    assert value.item() == pytest.approx((2 / 3 * 0.2**2 * -math.log(0.8) + 50 * 2 * 0.7**2 * -math.log(0.3)) / 2)


def test_smote_balances_the_classes_and_keeps_the_real_samples():
    torch.manual_seed(0)
    samples = [{"image": torch.randn(4) + (index < 15), "label": int(index < 15)} for index in range(60)]
    grown = oversample(samples)
    assert all(one is other for one, other in zip(samples, grown, strict=False))
    assert np.bincount([sample["label"] for sample in grown]).tolist() == [45, 45]


def test_calibration_undoes_overconfidence_and_bias(trained):
    class Overconfident(torch.nn.Module):
        scale, bias = torch.ones(()), torch.zeros(2)

        def forward(self, logit):
            return torch.cat([0 * logit, 4 * logit + 3], 1) * self.scale + self.bias

    torch.manual_seed(0)
    logits, network = 2 * torch.randn(3000, 1) - 1, Overconfident()
    labels = torch.bernoulli(logits.sigmoid()).int().flatten().tolist()
    samples = [
        {"image": logit, "label": label, "case": case}
        for case, (logit, label) in enumerate(zip(logits, labels, strict=True))
    ]
    assert calibrate(network, Dataset(samples), np.bincount(labels) / len(labels)) == pytest.approx(
        np.mean(labels), abs=1e-4
    )
    torch.testing.assert_close(network(logits).softmax(1)[:, 1:], logits.sigmoid(), atol=0.04, rtol=0)
    assert torch.load(open_bundle(trained(LUNG)).root / "models/model.pt")["scale"] != 1


def test_an_exam_says_which_of_its_scans_gave_no_result(trained, study, tmp_path):
    scans = {"L1": study.parent / "scans/000_L1.png", "L2": tmp_path / "lost.png"}
    rows = [{"image": image, "patient": "a", "zone": zone} for zone, image in scans.items()]
    sonobundle.predict(trained(LUNG), write_rows(tmp_path / "exam.csv", rows), tmp_path / "out")
    (exam,) = read_rows(tmp_path / "out/exams.csv")
    assert (exam["scans"], exam["scans_without_result"]) == ("1", "1")
    assert (tmp_path / "out/report.html").read_text("utf-8").count(">no result</td>") == 1
