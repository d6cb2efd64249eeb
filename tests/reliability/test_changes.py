"""Telling a repeated command from a changed one, and damaged records from whole ones."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import sonobundle
from sonobundle.data.case import Case, Outline
from sonobundle.retrieval.holdings import entry_of
from sonobundle.training.identity import differences, identify
from support.studies import BREAST, SMALL, files_in


def test_a_repainted_labelme_mask_is_a_change():
    before = Case(Path("a.png"), "a.png", outlines=(Outline("bitmap", ((0, 0),), png=b"one"),))
    after = replace(before, outlines=(replace(before.outlines[0], png=b"two"),))
    identities = [identify([("train", case)], {case.image: "pixels"}, {}) for case in (before, after)]
    assert differences(*identities) == ["the data (a.png has changed)"]
    assert entry_of(before, with_masks=True) != entry_of(after, with_masks=True)


def test_a_tuple_or_a_path_is_the_setting_that_was_saved(trained, study):
    settings = SMALL[BREAST] | {
        "network_def#widths": tuple(SMALL[BREAST]["network_def#widths"]),
        "organ": Path("breast"),
    }
    assert sonobundle.train(BREAST, study, trained(BREAST), settings=settings)["dice"]["value"] > 0.8


@pytest.mark.parametrize(("name", "record"), [("predict", ".sonobundle-files.json"), ("train", "private/run.json")])
def test_a_damaged_record_is_named_and_nothing_is_removed(cli, commands, undisturbed, tmp_path, name, record):
    out = shutil.copytree(undisturbed[name].out, tmp_path / "out")
    (out / record).write_bytes(b"")
    status, _, errors = cli(*commands[name], "--out", out)
    assert (status, errors.startswith(f"Error: {out / record}: is damaged.")) == (1, True)
    assert files_in(out) == files_in(undisturbed[name].out)
