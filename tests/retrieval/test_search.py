"""`index`, `search` and `predict`, on the stored run."""

import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

import sonobundle
from sonobundle.retrieval import indexing, store
from support.reports import FINDINGS, RETRIEVAL, STORED, read_until_ctrl_c
from support.scan_files import write_dicom
from support.studies import BREAST, python, read_mask, read_rows, write_rows

RUN, INDEX = STORED / "run", STORED / "index"


@pytest.fixture
def index(tmp_path, data):
    """An index of the first 30 cases."""
    sonobundle.index(RUN, write_rows(data.with_name("first.csv"), read_rows(data)[:30]), tmp_path / "index")
    return tmp_path / "index"


def counts(summary):
    return summary["cases"], summary["added"], summary["updated"]


def everything(index):
    return sonobundle.search(index, text="nodule", top=100)


@pytest.mark.parametrize(("position", "label"), list(enumerate(FINDINGS)))
def test_an_index_in_the_first_format_answers_all_three_kinds_of_query(reported, position, label):
    index, scan = sonobundle.open_index(INDEX), reported.parent / f"scans/{position:03}.png"
    for hits in (index.search(text=FINDINGS[label][0], top=5), index.search(image=scan, top=5)):
        assert [hit["label"] for hit in hits] == [label] * 5
        assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    for mask in (None, reported.parent / "masks" / scan.name):
        nearest, *_ = index.search(image=sonobundle.read(scan), mask=mask, find="images")
        assert (nearest["image"], nearest["score"]) == (f"scans/{position:03}.png", pytest.approx(1, abs=2e-4))


def test_a_searchs_score_is_the_one_that_evaluate_ranks_by(reported):
    model, (hit,) = sonobundle.load(RUN), sonobundle.search(INDEX, text="tall nodule", top=1)
    mask = read_mask(reported.parent / hit["image"].replace("scans", "masks"))
    expected = (
        model.predict(reported.parent / hit["image"], mask=mask).embedding @ model.embed_text("tall nodule").embedding
    )
    assert hit["score"] == pytest.approx(expected, abs=1e-3)


def test_the_commands_need_no_torch(reported, tmp_path):
    commands = [
        ["index", RUN, reported, "--out", "索引"],
        ["predict", RUN, reported, "--index", "索引", "--out", "results"],
        ["search", "索引", "--image", reported.parent / "scans/001.png", "--top", "3", "--json"],
    ]
    script = f"""import sys; from sonobundle.cli.main import main
assert not any(main(command) for command in {[list(map(str, command)) for command in commands]!a})
assert not {{"torch", "monai"}} & sys.modules.keys()"""
    printed = python("-c", script, cwd=tmp_path)
    hits = json.loads(printed[printed.index("[") :])
    assert len(hits) == 3
    assert all(hit["score"] > 0 and hit["image"] and FINDINGS["benign"][0] in hit["report"] for hit in hits)
    pairs = zip(read_rows(tmp_path / "results/results.csv"), read_rows(reported), strict=True)
    assert np.mean([ours["nearest_label"] == truth["label"] for ours, truth in pairs]) > 0.9


def test_indexing_again_opens_only_the_new_files(index, data, monkeypatch):
    opened = []
    monkeypatch.setattr(indexing, "read", lambda path: opened.append(path) or sonobundle.read(path))
    assert counts(sonobundle.index(RUN, data, index)) == (36, 6, 0)
    header = (index / "index.json").read_text()
    assert counts(sonobundle.index(RUN, data, index)) == (36, 0, 0)
    assert counts(sonobundle.index(RUN, data.parent / "scans", index)) == (36, 0, 0)  # the same scans, without reports
    assert (len(opened), (index / "index.json").read_text()) == (6, header)
    assert [path.name for path in index.glob("cases-*")] == ["cases-2"]


def test_corrected_moved_and_copied_cases_are_not_held_twice(index, data):
    rows = read_rows(data)[:30]
    rows[0]["report"], rows[1]["label"] = FINDINGS["malignant"][0], "unsure"
    shutil.copy(data.parent / "scans/035.png", data.parent / rows[2]["image"])
    shutil.copy(data.parent / "masks/034.png", data.parent / rows[4]["mask"])
    outlined = {"image": data.parent / rows[4]["image"], "mask": data.parent / rows[4]["mask"], "find": "images"}
    assert sonobundle.search(index, **outlined)[0]["score"] < 0.999
    assert counts(sonobundle.index(RUN, write_rows(data, rows), index)) == (30, 0, 4)
    assert sonobundle.search(index, **outlined)[0]["score"] > 0.999
    shutil.copy(data.parent / rows[3]["image"], data.parent / "copy.png")
    moved = data.parent.rename(data.parent.with_name("moved")) / data.name
    summary = sonobundle.index(RUN, write_rows(moved, [*rows, rows[3] | {"image": "copy.png"}]), index)
    assert counts(summary) == (30, 0, 30)
    hits = {hit["image"]: hit for hit in everything(index)}
    assert (hits["scans/000.png"]["report"], hits["scans/001.png"]["label"]) == (rows[0]["report"], "unsure")
    assert all(hit["path"] == str((moved.parent / name).resolve()) for name, hit in hits.items())


@pytest.mark.parametrize("syncs", [0, 3])  # while the first file is written; just before the header takes over
def test_a_killed_index_leaves_the_old_one_whole(index, data, syncs):
    before = everything(index)
    script = f"""import itertools, os, sonobundle
calls = itertools.count()
os.fsync = lambda _: next(calls) == {syncs} and os._exit(9)
sonobundle.index({str(RUN)!r}, {str(data)!r}, {str(index)!r})"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert everything(index) == before
    assert counts(sonobundle.index(RUN, data, index)) == (36, 6, 0)


def test_a_long_interrupted_index_keeps_what_it_had_done(cli, index, data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "read", read_until_ctrl_c("033.png"))
        patch.setattr(indexing, "_SAVE_EVERY_SECONDS", -1)
        assert cli("index", RUN, data, "--out", index)[0] == 130
    assert len(everything(index)) == 33
    assert counts(sonobundle.index(RUN, data, index)) == (36, 3, 0)


def test_a_search_that_meets_a_new_generation_reads_that_one(index, data, monkeypatch):
    stale = [json.loads((index / "index.json").read_text())]
    sonobundle.index(RUN, data, index)
    monkeypatch.setattr(store, "read_json", lambda path: stale.pop() if stale else json.loads(path.read_bytes()))
    assert len(sonobundle.open_index(index)) == 36


def test_an_index_refuses_another_model_and_stays_as_it_was(cli, index, data, tmp_path):
    other, before = shutil.copytree(RUN, tmp_path / "other"), everything(index)
    words = other / "models/vocabulary.json"
    words.write_text(json.dumps(json.loads(words.read_text())[::-1]))
    for command in (
        ("index", other, data, "--out", index),
        ("predict", other, data, "--index", index, "--out", tmp_path / "out"),
    ):
        status, _, errors = cli(*command)
        assert status == 1
        assert "was built with another model" in errors
    assert everything(index) == before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("index.json", lambda old: old.replace(b'"format_version": 1', b'"format_version": 2'), "Upgrade sonobundle"),
        ("index.json", lambda old: b"[]", "damaged"),
        ("cases-1/images.faiss", lambda old: old[:200], "damaged"),
        ("cases-1/cases.jsonl", lambda old: old[:2000], "damaged"),
        ("model/models/text.onnx", lambda old: old[:200], "cannot be loaded"),
    ],
)
def test_a_newer_or_damaged_index_gets_a_message(index, name, change, message):
    (index / name).write_bytes(change((index / name).read_bytes()))
    with pytest.raises(sonobundle.InputError, match=message):
        everything(index)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["search", INDEX, "--text", ""], "The query is empty"),
        (["search", INDEX, "--text", " ?! "], "The query is empty"),
        (["search", INDEX, "--text", "Xylophone 结节"], "knows none of the query's words (xylophone, 结节)"),
        (["search", INDEX, "--text", "nodule " * 2000], "the limit is 10,000"),
        (["search", INDEX, "--text", "nodule", "--top", "0"], "give 1 to 1000"),
        (["search", INDEX, "--image", "absent.png"], "absent.png"),
        (["search", INDEX, "--text", "nodule", "--mask", "mask.png"], "--mask goes with --image"),
        (["search", RUN, "--text", "nodule"], "is no index"),
        (["index", BREAST, "data.csv", "--out", "out"], "is no retrieval model"),
        (["index", RETRIEVAL, "data.csv", "--out", "out"], "has no trained weights"),
        (["predict", RUN, "scan.png", "--out", "out", "--segmenter", BREAST], "Leave out --segmenter"),
        (["predict", BREAST, "scan.png", "--out", "out", "--index", INDEX], "Leave out --index"),
    ],
)
def test_a_hopeless_command_gets_a_message(cli, command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, errors = cli(*command)
    assert (status, printed, os.listdir()) == (1, "", [])  # noqa: PTH208
    assert message in errors


def test_each_odd_file_costs_only_its_own_case(cli, data, tmp_path):
    pixels = cv2.imread(str(data.parent / "scans/002.png"), cv2.IMREAD_GRAYSCALE)
    write_dicom(data.parent / "clip.dcm", pixels[None].repeat(3, 0), 0.1)
    write_dicom(data.parent / "breast.dcm", pixels, 0.1, BodyPartExamined="BREAST")
    (data.parent / "empty.png").touch()
    reports = {"clip.dcm": "Tall nodule", "breast.dcm": "Nodule", "empty.png": "Nodule", "absent.png": "Nodule"}
    reports |= {"scans/000.png": "", "scans/001.png": "Knoten"}
    write_rows(data, [{"image": name, "report": report} for name, report in reports.items()])
    status, printed, errors = cli("index", RUN, data, "--out", tmp_path / "index")
    assert status == 1
    assert "holds 3 cases: 3 added, 0 updated, 1 skipped, 2 failed" in printed
    assert all(words in errors for words in ("empty.png", "absent.png", "--any-anatomy", "no word of 1 report"))
    assert len(everything(tmp_path / "index")) == 3
    assert [hit["image"] for hit in sonobundle.search(tmp_path / "index", image=pixels)] == ["clip.dcm"]
    status, _, errors = cli("predict", RUN, data, "--out", tmp_path / "out")
    statuses = [row["status"] for row in read_rows(tmp_path / "out/results.csv")]
    assert (status, statuses) == (1, ["ok", "skipped", "error", "error", "ok", "ok"])
    assert "Add --index" in errors


def test_reports_stay_text_in_the_table_the_pages_and_the_spreadsheet(cli, data, tmp_path):
    rows = [row | {"report": "=1+1 <script> \x1b[2J\nnodule"} for row in read_rows(data)[:3]]
    sonobundle.index(RUN, write_rows(data, rows), tmp_path / "index")
    sonobundle.predict(RUN, data, tmp_path / "out", index=tmp_path / "index")
    shutil.copy(data.parent / "scans/035.png", data.parent / rows[0]["image"])
    status, printed, errors = cli("search", tmp_path / "index", "--text", "<script> nodule", "--out", tmp_path / "out")
    assert (status, printed.count("=1+1 <script> [2J nodule")) == (0, 3)
    assert "unknown to the model: script" in errors
    search, report = ((tmp_path / "out" / name).read_text() for name in ("search.html", "report.html"))
    assert all("<script>" not in page and "&lt;script&gt;" in page for page in (search, report))
    assert (search.count("data:image/jpeg"), search.count("has moved or changed")) == (2, 1)
    assert read_rows(tmp_path / "out/results.csv")[0]["nearest_report"].startswith("'=1+1")


@pytest.mark.parametrize("first", ["faiss", "SimpleITK"])
def test_faiss_and_simpleitk_work_together_whichever_comes_first(first, reported, tmp_path):
    """Both are wrapped by SWIG, and the one that is imported first names the C++ types that they share."""
    script = f"""import {first}, SimpleITK as itk, sonobundle
itk.WriteImage(itk.ReadImage({str(reported.parent / "scans/001.png")!r}), "scan.nrrd")
for data in ({str(reported.parent / "scans")!r}, "."):
    sonobundle.index({str(RUN)!r}, data, "index")
print(sonobundle.search("index", image="scan.nrrd", find="images")[0]["score"])"""
    assert float(python("-c", script, cwd=tmp_path)) > 0.999
