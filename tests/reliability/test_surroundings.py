"""A full disk, a read-only folder, no network, and two commands on one folder."""

from functools import partial

import pytest

from sonobundle.folders import claim
from support.mishaps import command, disk_full, offline, unprivileged
from support.studies import files_in

every_command = pytest.mark.parametrize("name", ["predict", "index", "train"])
_MARKS_AS_FINISHED = {"predict": "results.csv", "index": "index.json", "train": "configs/metadata.json"}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("predict", ["overlays/.partial-clip.jpg", "clip.nii.gz", "clip.sr.dcm", "report.html", "results.csv"]),
        ("index", ["model.onnx", "images.faiss"]),
        ("train", ["tensorboard", "best.pt", "model.onnx"]),
    ],
)
def test_a_full_disk_is_named_and_the_command_finishes_once_there_is_room(cli, commands, tmp_path, name, files):
    for file in files:
        ended = command(*commands[name], out=tmp_path, mishap=partial(disk_full, of=f"open .*{file}"))
        last = ended.errors.splitlines()[-1]
        assert (ended.status, "Traceback" in ended.errors) == (1, False), ended.errors
        assert last.startswith(f"Error: {tmp_path}")
        assert last.endswith("free space.")
        assert not [*tmp_path.rglob(".partial*"), *tmp_path.glob(_MARKS_AS_FINISHED[name])]
    assert cli(*commands[name], "--out", tmp_path)[0] == 0


@every_command
def test_a_read_only_folder_gets_one_line(commands, tmp_path, name):
    tmp_path.chmod(0o555)
    for out in (tmp_path, tmp_path / "new"):
        ended = command(*commands[name], out=out, mishap=unprivileged)
        assert ended.status == 1
        assert ended.errors.splitlines()[-1].startswith(f"Error: {out}: Permission denied.")


@every_command
def test_nothing_tries_the_network(commands, tmp_path, name):
    ended = command(*commands[name], out=tmp_path / "out", mishap=offline)
    assert (ended.status, "tried the network" in ended.errors) == (0, False)


def test_pretrained_weights_out_of_reach_get_the_ways_around_it(commands, tmp_path):
    pretrained = ["--set", "backbone=resnet18.a1_in1k", "--set", "pretrained=true"]
    ended = command(*commands["train"], *pretrained, out=tmp_path / "out", mishap=offline)
    assert (ended.status, "tried the network" in ended.errors) == (1, True)
    assert "--set pretrained=false" in ended.errors.splitlines()[-1]


@every_command
def test_a_second_command_is_refused_and_touches_nothing(commands, undisturbed, name):
    out = undisturbed[name].out
    before = {file: (out / file).stat().st_mtime_ns for file in files_in(out)}
    with claim(out, name):
        ended = command(*commands[name], out=out)
    assert (ended.status, "another command is writing here" in ended.errors) == (1, True)
    assert {file: (out / file).stat().st_mtime_ns for file in files_in(out)} == before
