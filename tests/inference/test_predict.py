"""`predict` with the shipped breast model."""

import json
import re

import av
import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st

import sonobundle
from support.scan_files import region, write_dicom
from support.studies import BREAST, LUNG, dice, files_in, python, read_mask, read_rows, write_rows


@pytest.fixture(scope="module")
def model():
    return sonobundle.load(BREAST)


@pytest.fixture
def picture(tmp_path, nodule):
    def write(name):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(path.suffix, nodule[0])[1].tofile(path)
        return path

    return write


def test_the_demo_measures_its_nodule_without_torch(tmp_path):
    script = (
        "import sys; from sonobundle.cli.main import main; assert not main(['demo']) and 'torch' not in sys.modules"
    )
    printed = python("-c", script, cwd=tmp_path)
    true, measured = (tuple(map(float, size)) for size in re.findall(r"([\d.]+) x ([\d.]+) mm", printed))
    assert measured == pytest.approx(true, abs=0.8)
    assert "data:image/jpeg" in (tmp_path / "out/demo/report.html").read_text("utf-8")


def test_a_dicom_gives_a_mask_and_sizes_in_mm(cli, tmp_path, nodule):
    scan = write_dicom(tmp_path / "scan.dcm", nodule[0], 0.08)
    status, _, errors = cli("predict", BREAST, scan, "--out", tmp_path / "out", "--spacing", 2)
    (row,) = read_rows(tmp_path / "out/results.csv")
    assert (status, "a spacing of their own" in errors) == (0, True)
    assert row["message"] == "Measured with its own spacing of 0.08 mm, not the given 2 mm."
    assert dice(read_mask(tmp_path / "out" / row["mask"]), nodule[1]) > 0.9
    assert float(row["long_axis_mm"]) == pytest.approx(14, abs=0.8)
    assert (row["status"], row["lesions"], row["spacing_source"]) == ("ok", "1", "dicom_region")
    (entry,) = json.loads((tmp_path / "out/results.json").read_text("utf-8"))["results"]
    assert entry["per_frame"][0]["lesions"][0]["depth_to_width"] == pytest.approx(8 / 14, abs=0.08)


def test_a_picture_is_in_mm_only_once_given_a_spacing(cli, tmp_path, picture):
    manifest = write_rows(tmp_path / "list.csv", [{"File": picture("a.png").name, "spacing_mm": "0,16"}])
    cli("predict", BREAST, picture("b.png"), "--out", tmp_path / "bare")
    cli(
        "predict",
        BREAST,
        manifest,
        tmp_path / "b.png",
        "--out",
        tmp_path / "given",
        "--spacing",
        "0,08",
        "--column",
        "image=File",
    )
    (bare,), (listed, told) = read_rows(tmp_path / "bare/results.csv"), read_rows(tmp_path / "given/results.csv")
    assert ("of 0.16 mm, not the given 0.08" in listed["message"], told["message"]) == (True, "")
    assert bare["long_axis_mm"] == bare["spacing_source"] == ""
    assert float(told["long_axis_mm"]) == pytest.approx(0.08 * float(bare["long_axis_px"]), abs=0.01)
    assert (listed["spacing_source"], float(listed["area_mm2"])) == (
        "manifest",
        pytest.approx(4 * float(told["area_mm2"]), abs=0.01),
    )


def test_every_format_gives_the_same_mask_and_a_nifti_mask_lies_on_its_image(tmp_path, nodule, picture, model):
    image = SimpleITK.GetImageFromArray(nodule[0])
    image.SetSpacing((0.08, 0.09))
    image.SetOrigin((5, -7))
    scans = [picture(f"a.{suffix}") for suffix in ("png", "bmp", "tif")] + [write_dicom(tmp_path / "a.dcm", nodule[0])]
    for suffix in ("nii.gz", "nrrd", "mha"):
        scans.append(tmp_path / f"a.{suffix}")
        SimpleITK.WriteImage(image, scans[-1])
    rows, expected = sonobundle.predict(model, scans, tmp_path / "out"), model.predict(nodule[0]).mask
    assert len({row["mask"] for row in rows}) == 7
    for row in rows:
        np.testing.assert_array_equal(read_mask(tmp_path / "out" / row["mask"]), expected)
    saved = SimpleITK.ReadImage(tmp_path / "out" / rows[-1]["mask"].replace(".png", ".nii.gz"))
    assert (*saved.GetOrigin()[:2], *saved.GetSpacing()[:2]) == pytest.approx((5, -7, 0.08, 0.09))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(saved).squeeze() > 0, expected)


def test_text_around_the_scan_reaches_neither_the_model_nor_the_pictures(tmp_path, nodule, model):
    for name in ("DOE JANE BIRADS 5", "ROE 12345"):
        screen = np.pad(nodule[0], ((90, 60), (120, 80)))
        cv2.putText(screen, name, (20, 35), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 1)
        cv2.imwrite(str(tmp_path / f"{name[:3]}.png"), screen)
    rows = sonobundle.predict(model, tmp_path, tmp_path / "out")
    for kind in ("mask", "overlay"):
        assert len({(tmp_path / "out" / row[kind]).read_bytes() for row in rows}) == 1
    assert dice(read_mask(tmp_path / "out" / rows[0]["mask"]), np.pad(nodule[1], ((90, 60), (120, 80)))) > 0.9


def test_each_half_of_a_dual_screen_has_its_own_spacing(tmp_path, nodule, model):
    rows, columns = nodule[0].shape
    halves = [region((0, 0, rows, columns), 0.08), region((0, columns, rows, 2 * columns), 0.16)]
    scan = write_dicom(tmp_path / "dual.dcm", np.hstack([nodule[0]] * 2), SequenceOfUltrasoundRegions=halves)
    right, left = model.predict(scan).lesions
    assert right.long_axis_mm == pytest.approx(2 * left.long_axis_mm)
    assert right.box == left.box.shifted(0, columns)


def test_a_clip_gives_a_mask_per_frame_a_video_and_its_key_frame(tmp_path, nodule, model):
    tissue, larger = nodule[0][:, :100].repeat(6, 1)[:, :520], cv2.resize(nodule[0][40:-40, 50:-50], (520, 440))
    frames = [tissue, nodule[0], tissue, tissue, nodule[0], larger, nodule[0], tissue]
    (row,) = sonobundle.predict(model, write_dicom(tmp_path / "clip.dcm", np.stack(frames), 0.08), tmp_path / "out")
    masks = np.asarray(nibabel.load(tmp_path / "out" / row["mask"]).dataobj)
    assert masks.shape == (520, 440, 8)
    assert np.flatnonzero(masks.any((0, 1))).tolist() == [4, 5, 6]
    assert (row["frames"], row["key_frame"], row["area_px"]) == (8, 5, masks[..., 5].sum())
    with av.open(tmp_path / "out" / row["overlay"]) as video:
        assert sum(1 for _ in video.decode()) == 8


@pytest.mark.parametrize(("milliseconds", "rate"), [(40, 25), (0.0333, 600), (1e6, 1)])
def test_any_frame_time_gives_a_video(tmp_path, nodule, model, milliseconds, rate):
    clip = write_dicom(tmp_path / "clip.dcm", np.stack([nodule[0]] * 3), FrameTime=milliseconds)
    (row,) = sonobundle.predict(model, clip, tmp_path / "out")
    with av.open(tmp_path / "out" / row["overlay"]) as video:
        assert video.streams.video[0].average_rate == rate


def test_no_lesion_is_an_answer(tmp_path, nodule, model):
    cv2.imwrite(str(tmp_path / "normal.png"), np.pad(nodule[0][:, :100], ((0, 0), (0, 400)), "symmetric"))
    (row,) = sonobundle.predict(model, tmp_path / "normal.png", tmp_path / "out")
    assert (row["status"], row["lesions"], row["message"]) == ("ok", 0, "No lesion found.")
    assert not read_mask(tmp_path / "out" / row["mask"]).any()


def test_another_organ_or_a_trace_alone_is_skipped(tmp_path, nodule, model):
    liver = write_dicom(tmp_path / "liver.dcm", nodule[0], BodyPartExamined="LIVER")
    trace = [region((0, 0, 440, 520), mode="spectral")]
    for scan, reason in (
        (liver, "liver"),
        (write_dicom(tmp_path / "pw.dcm", nodule[0], SequenceOfUltrasoundRegions=trace), "Doppler"),
    ):
        assert model.predict(scan).status == "skipped"
        assert reason in model.predict(scan).message
        assert model.predict(scan, any_anatomy=True).lesions


def test_a_bad_file_costs_its_own_row_only(cli, tmp_path, picture):
    picture("in/good.png")
    picture("in/good_mask.png")
    (tmp_path / "in/empty.dcm").touch()
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/good.png").read_bytes()[:900])
    status, _, errors = cli("predict", BREAST, tmp_path / "in", tmp_path / "gone.jpg", "--out", tmp_path / "out")
    rows = read_rows(tmp_path / "out/results.csv")
    assert (status, [row["status"] for row in rows]) == (1, ["error", "error", "ok", "error"])
    assert [
        name in line for name, line in zip(("cut.png", "empty.dcm", "gone.jpg"), errors.splitlines(), strict=True)
    ] == [True] * 3


@given(st.integers(1, 3), st.integers(1, 40), st.integers(5, 40), st.integers(0, 255), st.booleans())
@settings(max_examples=15)
def test_any_small_or_blank_scan_gets_an_answer(tmp_path_factory, model, frames, rows, columns, level, speckled):
    folder, pixels = tmp_path_factory.mktemp("odd"), np.full((frames, rows, columns, 1), level, np.uint8)
    pixels = np.random.default_rng(level).integers(0, 256, pixels.shape, np.uint8) if speckled else pixels
    (row,) = sonobundle.predict(
        model, write_dicom(folder / "a.dcm", pixels if frames > 1 else pixels[0]), folder / "out"
    )
    assert row["status"] == "ok", row["message"]
    assert speckled or not row["lesions"]


def test_names_stay_text(tmp_path, picture, model):
    picture("in/=1+1.png")
    picture("in/<b>x.png")
    sonobundle.predict(model, tmp_path / "in", tmp_path / "out")
    assert [row["input"] for row in read_rows(tmp_path / "out/results.csv")] == ["<b>x.png", "'=1+1.png"]
    assert "<b>x.png" not in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("out", ["in", "in/out"])
def test_its_own_output_is_never_input(tmp_path, picture, model, out):
    picture("in/a.png")
    for _ in range(2):
        assert [row["input"] for row in sonobundle.predict(model, tmp_path / "in", tmp_path / out)] == ["a.png"]


def test_it_overwrites_neither_inputs_nor_other_peoples_files(cli, tmp_path, picture):
    scan = picture("study/a.png")
    picture("study/masks/a.png")
    cli("predict", BREAST, scan, "--out", tmp_path / "out")
    before = {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)}
    for source, out, cause in (
        (scan, "study", "already holds masks"),
        (scan, "study/a.png", "is a file"),
        (tmp_path / "out/overlays/a.jpg", "out", "is an input"),
    ):
        status, _, errors = cli("predict", BREAST, source, "--out", tmp_path / out)
        assert (status, cause in errors) == (1, True)
    assert {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)} == before


def test_namesakes_keep_their_own_results(tmp_path, nodule, model):
    names = ["one/a.png", "two/a.png", "two/a.bmp", "two/A.tif", "other/two/a.png", "two_a.png.png"]
    for width, name in enumerate(names, 500):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "in" / name), nodule[0][:, :width])
    rows = sonobundle.predict(model, tmp_path / "in", tmp_path / "out")
    for kind in ("mask", "overlay"):
        widths = {row["input"]: read_mask(tmp_path / "out" / row[kind]).shape[1] for row in rows}
        assert widths == {name: width for width, name in enumerate(names, 500)}
        assert len({row[kind].casefold() for row in rows}) == len(names)


def test_predicting_again_leaves_nothing_stale(tmp_path, nodule, picture, model):
    sonobundle.predict(model, write_dicom(tmp_path / "a.dcm", nodule[0]), tmp_path / "out", dicom=True)
    assert "dicom/a.seg.dcm" in files_in(tmp_path / "out")
    for out in ("out", "new"):
        sonobundle.predict(model, picture("b.png"), tmp_path / out)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "new")


def test_a_mask_that_somebody_corrected_or_added_is_never_lost(cli, tmp_path, picture):
    out = tmp_path / "out"
    cli("predict", BREAST, picture("a.png"), "--out", out)
    theirs = {path: path.read_bytes() for path in (picture("out/masks/a.png"), picture("out/masks/mine.png"))}
    status, _, errors = cli("predict", BREAST, tmp_path / "a.png", "--out", out)
    assert (status, "a.png: was changed or added" in errors, (out / "results.csv").exists()) == (1, True, True)
    status, _, errors = cli("predict", BREAST, picture("b.png"), "--out", out)
    assert (status, "keeping 2 files" in errors) == (0, True)
    assert "mine.png: was changed or added" in cli("predict", BREAST, picture("mine.png"), "--out", out)[2]
    assert {path: path.read_bytes() for path in theirs} == theirs


def test_a_folder_without_a_ledger_keeps_other_masks_but_no_dicom(tmp_path, nodule, picture, model):
    out = tmp_path / "out"
    sonobundle.predict(model, [write_dicom(tmp_path / "a.dcm", nodule[0]), picture("b.png")], out, dicom=True)
    (out / ".sonobundle-files.json").unlink()  # as release 0.1.0 left its folders
    sonobundle.predict(model, tmp_path / "b.png", out)
    assert ("masks/a.png" in files_in(out), files_in(out / "dicom")) == (True, [])


@pytest.mark.parametrize(("name", "remedy"), [(LUNG, f"sonobundle train {LUNG} DATA"), ("brest", BREAST)])
def test_a_model_without_weights_says_what_to_do(cli, tmp_path, picture, name, remedy):
    status, _, errors = cli("predict", name, picture("a.png"), "--out", tmp_path / "out")
    assert (status, remedy in errors, errors.count("\n")) == (1, True, 1)
    assert not (tmp_path / "out").exists()


def test_a_spacing_in_another_unit_is_refused(cli, study, tmp_path):
    status, _, errors = cli("predict", BREAST, study, "--out", tmp_path, "--spacing", 80)
    assert (status, "mm per pixel, from 0.001 to 5" in errors) == (1, True)


def test_results_are_kept_out_of_a_runs_own_folder(cli, trained, study):
    status, _, errors = cli("predict", BREAST, study, "--out", trained(BREAST))
    assert (status, "is a trained run" in errors) == (1, True)


def test_a_probe_in_the_air_shows_no_lesion_but_a_dim_scan_does(nodule):
    model, idle = sonobundle.load(BREAST), nodule[0] // 20
    idle[:25] = nodule[0][:25]
    result = model.predict(idle)
    assert (result.lesions, "nearly black" in result.message) == ([], True)
    assert dice(model.predict(nodule[0] // 3).mask, nodule[1]) > 0.85
