import json
import shutil

import pytest
import torch
from monai.bundle import ConfigWorkflow
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sonobundle
from sonobundle import InputError
from sonobundle.bundles.catalog import open_bundle
from sonobundle.engines.networks import load_state
from support.studies import BREAST, NODE_OUTLINER, SMALL, as_options, files_in, read_rows, write_rows, write_study

BRIEF = SMALL[BREAST] | {"epochs": 1}


def logged(run):
    return EventAccumulator(str(run / "private/tensorboard")).Reload()


@pytest.mark.parametrize("bundle", [BREAST, NODE_OUTLINER])
def test_a_segmenter_learns_and_logs(trained, bundle):
    run = trained(bundle)
    dice = json.loads((run / "metrics.json").read_text())["dice"]
    assert dice["value"] > 0.8
    assert f"{dice['value']:.3f}" in (run / "docs/README.md").read_text("utf-8")
    tags = logged(run).Tags()
    assert {"train_loss", "learning_rate", "val_dice", "val_loss"} == set(tags["scalars"])
    assert tags["images"] == ["validation"]


def test_a_run_moves_and_predicts_without_its_private_folder(trained, study, tmp_path):
    moved = shutil.copytree(trained(BREAST), tmp_path / "moved", ignore=shutil.ignore_patterns("private"))
    assert sonobundle.load(moved).predict(study.parent / "scans/000_L1.png").lesions
    for name in files_in(moved):
        content = (moved / name).read_bytes()
        assert not [word for word in ("subject0", "_L1", str(study.parent)) if word.encode() in content], name


def test_minutes_fit_the_whole_schedule_whatever_the_epochs(study, tmp_path):
    sonobundle.train(BREAST, study, tmp_path, minutes=0.1, settings=BRIEF)
    rates = [event.value for event in logged(tmp_path).Scalars("learning_rate")]
    assert len(rates) > 2
    assert rates[0] < max(rates) > rates[-1]


def test_it_stops_early_when_validation_no_longer_improves(study, tmp_path):
    frozen = {"learning_rate": 0, "epochs": 50, "keep_best#times": 400, "keep_best#patience": 2}
    sonobundle.train(BREAST, study, tmp_path, settings=SMALL[BREAST] | frozen)
    assert 3 <= len(logged(tmp_path).Scalars("val_dice")) < 40


def test_without_a_metric_the_latest_weights_are_kept(study, tmp_path):
    latest = {"keep_best#metric": None, "keep_best#patience": 1, "dataset_dir": study, "output_dir": tmp_path}
    workflow = ConfigWorkflow(str(open_bundle(BREAST).config("train")), logging_file=False, **BRIEF | latest)
    workflow.initialize()
    workflow.run()
    best, last = (load_state(tmp_path / f"private/checkpoints/{name}.pt") for name in ("best", "last"))
    torch.testing.assert_close(best["network"], last["network"])
    assert len(logged(tmp_path).Scalars("val_dice")) == 3


def test_folds_predict_each_case_once_and_become_an_ensemble(study, tmp_path):
    metrics = sonobundle.train(BREAST, study, tmp_path, folds=3, settings=BRIEF)
    rows = read_rows(tmp_path / "private/cases.csv")
    assert sorted(row["image"] for row in rows) == sorted(row["image"] for row in read_rows(study))
    assert metrics["dice"]["n"] == len(rows)
    assert {row["seen_in"] for row in rows} == {""}
    assert len({(row["patient"], row["fold"]) for row in rows}) == 24
    sample = {"image": sonobundle.read(study.parent / rows[0]["image"]).pixels[0]}
    ensemble, *members = (
        torch.logit(torch.from_numpy(sonobundle.load(run).network(sample).values).double())
        for run in (tmp_path, *sorted(tmp_path.glob("private/folds/*")))
    )
    torch.testing.assert_close(ensemble, sum(members) / 3, atol=0.01, rtol=0.01)

    tuned = tmp_path.with_name(f"{tmp_path.name}_tuned")
    sonobundle.train(BREAST, study, tuned, init=tmp_path, settings={"epochs": 1, "learning_rate": 1e-9})
    first, result = (
        torch.load(run / "models/model.pt")["head.weight"] for run in (tmp_path / "private/folds/0", tuned)
    )
    torch.testing.assert_close(result, first)


def test_init_takes_over_the_network_its_weights_and_what_it_has_seen(trained, tmp_path):
    other = write_study(tmp_path / "other", ["benign"] * 5, seed=1)
    settings = {"epochs": 1, "learning_rate": 1e-6}
    assert (
        sonobundle.train(BREAST, other, tmp_path / "run", init=trained(BREAST), settings=settings)["dice"]["value"]
        > 0.8
    )
    before, after = (set(open_bundle(run).trained_on()["train"]) for run in (trained(BREAST), tmp_path / "run"))
    assert before < after


def test_the_node_default_starts_from_the_shipped_backbone(study, tmp_path):
    sonobundle.train(NODE_OUTLINER, study, tmp_path, settings={"epochs": 1, "image_size": 64, "learning_rate": 0})
    ours, shipped = (load_state(open_bundle(name).root / "models/model.pt") for name in (tmp_path, BREAST))
    names = [name for name in shipped if ".backbone." in name]
    assert names
    assert all(torch.equal(ours[name], shipped[name]) for name in names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "lerning_rate=1"], "Did you mean learning_rate?"),
        (["--set", "sfa=false"], "Did you mean network_def#sfa?"),
        (["--set", "epochs#x=1"], "no such setting"),
        (["--set", "epochs=many"], "give a number"),
        (["--set", "epochs=0"], "one or more"),
        (["--set", "image_size=100"], "multiple of 32"),
        (["--set", "network_def#block=odd"], "`block` is one of mfef"),
        (["--set", "backbone=resnet19"], "neither a timm model"),
        (["--set", "learning_rate=1e30"], "diverged"),
        (["--set", "learning_rate=1e30", "--set", "batch_size=99"], "diverged at step 1"),  # the only step
        (["--set", f"init={BREAST}"], "fit only"),
        (["--recipe", "best"], "default, paper"),
        (["--folds", "2"], "3 or more"),
    ],
)
def test_a_wrong_setting_gets_one_line(cli, study, tmp_path, options, message):
    status, _, errors = cli("train", BREAST, study, "--out", tmp_path, *as_options(BRIEF), *options)
    assert status == 1
    assert message in errors.splitlines()[-1]
    assert errors.splitlines()[-1].startswith("Error: ")


def test_it_overwrites_neither_a_finished_run_nor_the_data(trained, study):
    for out, cause in ((trained(BREAST), "finished run"), (study.parent, "already holds")):
        before = files_in(out)
        with pytest.raises(InputError, match=cause):
            sonobundle.train(BREAST, study, out, settings=BRIEF)
        assert files_in(out) == before


def test_a_split_that_shares_a_patient_is_refused(study, tmp_path):
    rows = [row | {"split": "train" if row["zone"] == "L1" else "test"} for row in read_rows(study)]
    with pytest.raises(InputError, match="subject000"):
        sonobundle.train(BREAST, write_rows(study.with_name("leaky.csv"), rows), tmp_path / "run", settings=BRIEF)
    assert not (tmp_path / "run").exists()
