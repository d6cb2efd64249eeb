"""`kill -9` and Ctrl-C, and then the same command again."""

import random
import re
import shutil
import threading
from functools import partial
from signal import SIGINT, SIGKILL

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sonobundle
from sonobundle.engines.networks import load_state, save_state
from sonobundle.parallel import in_parallel
from sonobundle.retrieval import indexing
from support.mishaps import command, signalled
from support.reports import read_until_ctrl_c
from support.studies import BREAST, files_in, read_rows, write_rows

killed, interrupted = partial(signalled, SIGKILL), partial(signalled, SIGINT)


def contents(folder):
    """A DICOM file gets new UIDs each time, so its end stands for it."""
    return {name: (folder / name).read_bytes()[-8 if name.endswith(".dcm") else 0 :] for name in files_in(folder)}


def hits(index):
    return [(hit["image"], hit["score"]) for hit in sonobundle.search(index, text="nodule", top=100)]


@pytest.mark.parametrize("name", ["predict", "index", "train"])
def test_no_file_is_written_under_its_own_name(undisturbed, name):
    opened = [change.removeprefix("open ") for change in undisturbed[name].changes if change.startswith("open ")]
    assert len(opened) > 5
    assert [path for path in opened if not re.search(r"(^|/)\.|tensorboard/", path)] == []


def test_predict_killed_at_random_moments_leaves_only_whole_files(commands, undisturbed, tmp_path):
    whole, steps = contents(undisturbed["predict"].out), len(undisturbed["predict"].changes)
    for step in random.Random(0).sample(range(steps), 6):
        assert command(*commands["predict"], out=tmp_path, mishap=partial(killed, step=step)).status == -SIGKILL
        left = contents(tmp_path)
        assert left == {name: whole[name] for name in left}
        assert "results.csv" not in left or left == whole
        if step % 2:  # The next kill then meets a finished folder, and else an unfinished one.
            assert command(*commands["predict"], out=tmp_path).status == 0
            assert contents(tmp_path) == whole
    assert command(*commands["predict"], out=tmp_path).status == 0
    assert contents(tmp_path) == whole
    assert not list(tmp_path.rglob(".partial*"))


def test_index_killed_at_random_moments_is_whole_or_absent(cli, commands, undisturbed, tmp_path):
    whole = undisturbed["index"]
    for step in random.Random(0).sample(range(len(whole.changes)), 6):
        out = tmp_path / str(step)
        assert command(*commands["index"], out=out, mishap=partial(killed, step=step)).status == -SIGKILL
        assert "is no index" in cli("search", out, "--text", "nodule")[2] or hits(out) == hits(whole.out)
        assert cli(*commands["index"], "--out", out)[0] == 0
        assert (files_in(out), hits(out)) == (files_in(whole.out), hits(whole.out))


def test_train_killed_at_a_random_moment_of_each_phase_keeps_its_split_and_schedule(
    cli, commands, undisturbed, tmp_path
):
    whole, draw = undisturbed["train"].out, random.Random(0).randrange
    phases = [("", 12), ("last.pt", 12), ("best.pt", 2), ("configs/|models/", 16), ("private/.partial|docs/", 6)]
    for phase, steps in phases:
        mishap = partial(killed, of=phase, step=draw(steps))
        assert command(*commands["train"], out=tmp_path, mishap=mishap).status == -SIGKILL
        with pytest.raises(sonobundle.InputError, match=r"has not finished|neither a trained run"):
            sonobundle.load(tmp_path)
    tidying = partial(killed, of="remove (best|last).pt", step=1)
    assert command(*commands["train"], out=tmp_path, mishap=tidying).status == -SIGKILL
    status, printed, _ = cli(*commands["train"], "--out", tmp_path)
    assert (status, "already been trained" in printed) == (0, True)

    def course(run):
        rates = EventAccumulator(str(run / "private/tensorboard")).Reload().Scalars("learning_rate")
        steps = re.search(r"\d+ steps", (run / "docs/README.md").read_text("utf-8"))[0]
        files = [name for name in files_in(run) if "tensorboard" not in name]
        return read_rows(run / "private/split.csv"), steps, (rates[-1].step, rates[-1].value), files

    assert course(tmp_path) == course(whole)


def test_a_resumed_run_keeps_its_best_checkpoint_and_refuses_other_data_or_settings(cli, commands, tmp_path):
    _, _, study, *options = commands["train"]
    study, run = shutil.copytree(study.parent, tmp_path / "study") / study.name, tmp_path / "run"
    ended = command("train", BREAST, study, *options, out=run, mishap=partial(interrupted, of="last.pt", step=14))
    assert (ended.status, ended.errors.splitlines()[-1]) == (130, "Stopped. Repeat the command to resume.")

    def train(*more, data=study):
        return cli("train", BREAST, data, *options, *more, "--out", run)

    assert "has not finished" in cli("predict", run, study, "--out", tmp_path / "out")[2]
    assert "differs in epochs (it had 6)" in train("--set", "epochs=7")[2]
    assert "differs in folds" in train("--folds", 3)[2]
    fewer = write_rows(study.with_name("fewer.csv"), read_rows(study)[1:])
    assert "the data (scans/000_L1.png is gone)" in train(data=fewer)[2]
    mask = study.parent / "scans/002_R4_mask.png"
    original = mask.read_bytes()
    shutil.copy(mask.with_name("003_R4_mask.png"), mask)
    assert "the data (scans/002_R4.png has changed)" in train()[2]
    mask.write_bytes(original)

    best = load_state(run / "private/checkpoints/best.pt") | {"score": 2.0}  # which no later Dice can beat
    save_state(run / "private/checkpoints/best.pt", best)
    moved = study.parent.rename(tmp_path / "moved") / study.name
    status, printed, _ = train(data=moved)
    assert (status, "Resuming" in printed) == (0, True)
    torch.testing.assert_close(load_state(run / "models/model.pt"), best["network"])


def test_folds_resume_in_the_fold_that_was_killed(cli, commands, tmp_path):
    arguments = [*commands["train"], "--folds", 3, "--set", "epochs=1"]
    assert command(*arguments, out=tmp_path, mishap=partial(killed, of="folds/1/models")).status == -SIGKILL
    assert "differs in epochs (it had 1)" in cli(*arguments, "--set", "epochs=2", "--out", tmp_path)[2]
    first = load_state(tmp_path / "private/folds/0/models/model.pt")
    assert cli(*arguments, "--out", tmp_path)[0] == 0
    torch.testing.assert_close(load_state(tmp_path / "private/folds/0/models/model.pt"), first)
    assert len(read_rows(tmp_path / "private/cases.csv")) == 12
    assert "already been trained" in cli(*arguments, "--out", tmp_path)[1]


@pytest.mark.parametrize(("name", "moment"), [("predict", "masks/.partial-still"), ("index", "faiss")])
def test_ctrl_c_stops_with_one_line_and_nothing_half_written(cli, commands, tmp_path, name, moment):
    ended = command(*commands[name], out=tmp_path, mishap=partial(interrupted, of=moment))
    assert (ended.status, ended.errors.strip()) == (130, "Stopped. Repeat the command to finish.")
    assert not [*tmp_path.rglob(".partial*"), *tmp_path.glob("results.csv")]
    assert cli(*commands[name], "--out", tmp_path)[0] == 0


def test_an_interrupted_index_keeps_its_cases_and_says_that_it_lacks_some(cli, commands, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "read", read_until_ctrl_c("004.png"))
        assert cli(*commands["index"], "--out", tmp_path)[0] == 130
    assert "has not finished" in cli("search", tmp_path, "--text", "nodule")[2]
    assert "6 cases: 2 added" in cli(*commands["index"], "--out", tmp_path)[1]
    assert cli("search", tmp_path, "--text", "nodule")[::2] == (0, "")


def test_an_abandoned_worker_leaves_its_long_clip():
    begun, decoded = threading.Event(), []

    def decode(_):
        while True:
            decoded.append(begun.set())
            yield np.zeros((8, 8, 1), np.uint8)

    def until_ctrl_c():
        yield sonobundle.Scan(None, 20_000, 8, 8, decode)
        begun.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(lambda scan: [threading.Event().wait(1e-4) for _ in scan.iter_frames()], until_ctrl_c()))
    assert 0 < len(decoded) < 20_000
