"""What differs on Windows and macOS: the system's encoding, and processes that are not forked."""

import io
import pickle
import sys
from functools import partial

import pytest
from monai.bundle import ConfigWorkflow, config_parser

import sonobundle
from sonobundle.bundles.catalog import open_bundle
from sonobundle.cli.main import main
from support.studies import LUNG, SMALL, read_rows, write_rows, write_study

pytestmark = pytest.mark.filterwarnings("ignore")


def test_monai_reads_a_runs_chinese_labels_in_a_western_encoding(tmp_path, monkeypatch):
    study, labels = write_study(tmp_path, ["benign", "malignant"] * 5), {"benign": "良性", "malignant": "恶性"}
    write_rows(study, [row | {"label": labels[row["label"]]} for row in read_rows(study)])
    sonobundle.train(LUNG, study, tmp_path / "run", settings=SMALL[LUNG] | {"epochs": 1, "positive_class": "恶性"})
    monkeypatch.setattr(config_parser, "open", partial(open, encoding="cp1252"), raising=False)
    parser = ConfigWorkflow(str(tmp_path / "run/configs/train.json"), logging_file=False).parser
    assert (parser["positive_class"], list(parser["_meta_#sonobundle#classes"])) == ("恶性", ["良性", "恶性"])


def test_a_pipe_without_chinese_still_gets_the_summary(cli, commands, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert main([*map(str, commands["predict"][:3]), "--out", str(tmp_path / "结果")]) == 0
    assert rb"\u7ed3\u679c" in pipe.buffer.getvalue()


@pytest.mark.parametrize("bundle", SMALL)
def test_a_loaders_parts_can_be_sent_to_workers_that_are_not_forked(bundle, study, tmp_path):
    places = {"dataset_dir": str(study), "output_dir": str(tmp_path)}
    workflow = ConfigWorkflow(str(open_bundle(bundle).config("train")), logging_file=False, **SMALL[bundle] | places)
    workflow.initialize()
    for part in ("train", "validate"):
        loader = workflow.parser.get_parsed_content(f"{part}#dataloader")
        dataset, collate, _ = pickle.loads(pickle.dumps((loader.dataset, loader.collate_fn, loader.worker_init_fn)))
        assert len(collate([dataset[0], dataset[1]])["image"]) >= 2
