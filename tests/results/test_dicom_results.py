"""`predict --dicom`. What needs the validator is in tests/integration."""

import cv2
import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid

import sonobundle
from sonobundle.data.given import Given
from sonobundle.inference.dicom_output import DicomOutput
from sonobundle.inference.segmenter import measure_given
from support.dicom_results import PATIENT, groups_in, masks_in, numbers_in, objects_of, write_mixed_study
from support.scan_files import speckle, write_dicom
from support.studies import BREAST, files_in, python, read_mask, read_rows, write_rows


@pytest.fixture(scope="module")
def model():
    return sonobundle.load(BREAST)


@pytest.fixture(scope="module")
def done(tmp_path_factory, model, nodule):
    """Gives an input's header, its row and its DICOM results."""
    study, out = write_mixed_study(tmp_path_factory.mktemp("study"), nodule[0]), tmp_path_factory.mktemp("out")
    rows = {row["input"]: row for row in sonobundle.predict(model, study, out, dicom=True)}

    def of(name):
        return pydicom.dcmread(study / name), rows[name], objects_of(out, rows[name])

    of.study, of.out = study, out
    return of


@pytest.fixture
def predicted(tmp_path, model, nodule):
    """Gives the DICOM results of the nodule under a header of the test's choice."""

    def run(**tags):
        (row,) = sonobundle.predict(
            model, write_dicom(tmp_path / "a.dcm", nodule[0], **tags), tmp_path / "out", dicom=True, any_anatomy=True
        )
        return objects_of(tmp_path / "out", row)

    return run


def references(dataset):
    items = (item for element in dataset.iterall() if element.VR == "SQ" for item in element.value)
    return {
        (item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID) for item in items if "ReferencedSOPClassUID" in item
    }


def test_a_still_reads_back_to_the_same_mask_and_numbers(done):
    source, row, objects = done("a/still.dcm")
    segmentation = hd.seg.Segmentation.from_dataset(objects["SEG"])
    mask = segmentation.get_pixels_by_source_instance([source.SOPInstanceUID])[0, ..., 0]
    assert np.array_equal(mask > 0, read_mask(done.out / row["mask"])) and mask.any()
    (lesion,), whole = groups_in(objects["SR"])
    numbers = numbers_in(lesion)
    assert numbers["Long axis"] == (row["long_axis_mm"], "mm") and numbers["Short axis"] == (row["short_axis_mm"], "mm")
    assert numbers["Area"] == (row["area_mm2"], "mm2") and not whole
    assert lesion.tracking_uid == segmentation.SegmentSequence[0].TrackingUID
    drawn = cv2.fillPoly(np.zeros_like(mask), [(lesion.roi.value - 0.5).astype(np.int32)], 1)
    assert np.array_equal(drawn, mask)
    assert (lesion.finding_sites[0].value.meaning, lesion.finding_sites[0].laterality.meaning) == ("Breast", "Left")


def test_a_clip_refers_to_the_frames_that_hold_a_lesion(done, model):
    source, row, objects = done("a/clip.dcm")
    masks = np.stack(list(model.predict(done.study / "a/clip.dcm").iter_masks()))
    assert masks.any((1, 2)).tolist() == [False, True, True, True]
    assert np.array_equal(masks_in(objects["SEG"], 4), masks)
    segmentation = hd.seg.Segmentation.from_dataset(objects["SEG"])
    assert np.array_equal(segmentation.get_pixels_by_source_frame(source.SOPInstanceUID, [2, 3, 4])[..., 0], masks[1:])
    (lesion,), _ = groups_in(objects["SR"])
    assert lesion.roi.ContentSequence[0].referenced_frame_numbers == [row["key_frame"] + 1]
    assert objects["OT"].SourceImageSequence[0].ReferencedFrameNumber == row["key_frame"] + 1


def test_lesions_that_come_and_go_in_a_clip_keep_their_frames(tmp_path, model):
    scan = sonobundle.read(write_dicom(tmp_path / "a.dcm", np.stack([speckle(91, 101)] * 4)))
    masks = np.zeros((4, 91, 101), bool)
    masks[1, 10:60, 10:50] = masks[3, 20:40, 20:40] = masks[3, 60:70, 70:85] = True
    result = measure_given(scan, Given(masks=masks))
    objects = objects_of(tmp_path, DicomOutput(model, tmp_path).write("a", 1, result))
    assert np.array_equal(masks_in(objects["SEG"], 4), masks)
    assert (len(objects["SEG"].SegmentSequence), objects["SEG"].NumberOfFrames) == (2, 3)
    assert len(groups_in(objects["SR"])[0]) == 1


def test_each_lesion_has_its_segment_and_is_in_pixels_without_a_spacing(done):
    _, row, objects = done("b/IM0001")
    lesions, _ = groups_in(objects["SR"])
    areas = [(float(plane.sum()), "{pixels}") for plane in objects["SEG"].pixel_array]
    assert [numbers_in(lesion)["Area"] for lesion in lesions] == areas and len(areas) == 2
    assert numbers_in(lesions[0])["Long axis"] == (row["long_axis_px"], "{pixels}")


def test_no_lesion_is_a_report_without_a_segmentation(done):
    _, _, objects = done("b/normal.dcm")
    lesions, (whole,) = groups_in(objects["SR"])
    assert set(objects) == {"SR", "OT"} and not lesions and whole.finding_type.meaning == "No lesion found"


def test_results_join_the_study_in_new_series_and_name_their_model(done):
    (source, _, still), (_, _, clip), (_, _, other) = map(done, ("a/still.dcm", "a/clip.dcm", "b/IM0001"))
    for kind, dataset in still.items():
        assert (dataset.StudyInstanceUID, dataset.PatientID) == (source.StudyInstanceUID, PATIENT["PatientID"])
        assert dataset.PatientName == PATIENT["PatientName"] and other[kind].PatientName == "Doe^Jo"
        assert dataset.SeriesInstanceUID == clip[kind].SeriesInstanceUID != other[kind].SeriesInstanceUID
        assert dataset.InstanceNumber != clip[kind].InstanceNumber
        assert references(dataset) == {(source.SOPClassUID, source.SOPInstanceUID)}
        assert (dataset.ManufacturerModelName, dataset.SoftwareVersions[0]) == (BREAST, "model 0.2.0")
        assert "research use only" in dataset.SeriesDescription
    assert len({dataset.SeriesInstanceUID for dataset in (source, *still.values())}) == 4


def test_the_capture_shows_the_outline_in_place_above_a_caption(done):
    source, row, objects = done("a/still.dcm")
    picture, mask = objects["OT"].pixel_array, read_mask(done.out / row["mask"])
    red = (picture == (255, 50, 50)).all(-1)
    assert np.argwhere(red).mean(0) == pytest.approx(np.argwhere(mask).mean(0), abs=3)
    assert picture[source.Rows :].max() == 255


def test_our_own_results_are_not_predicted_on(done, model, tmp_path):
    rows = sonobundle.predict(model, done.out / "dicom", tmp_path)
    assert rows and all(row["status"] == "skipped" and "earlier result" in row["message"] for row in rows)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [(["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"), ("ISO_IR 144", "Иванова^Анна"), ("ISO_IR 100", "Müller^Jö")],
)
def test_names_survive_in_any_character_set(predicted, character_set, name):
    objects = predicted(SpecificCharacterSet=character_set, PatientName=name)
    assert {str(dataset.PatientName) for dataset in objects.values()} == {name}


def test_an_id_with_a_backslash_stays_as_it_is(predicted):
    assert predicted(PatientID="12\\34")["SR"].PatientID == ["12", "34"]


def test_a_name_in_an_undeclared_character_set_keeps_its_bytes(predicted):
    for dataset in predicted(PatientName="王小东".encode("gbk")).values():
        assert dataset.PatientName.original_string == "王小东".encode("gbk") and "SpecificCharacterSet" not in dataset


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
@pytest.mark.filterwarnings("error::UserWarning:highdicom")  # It would print the patient's name.
@pytest.mark.parametrize(
    "sop_class", ["1.2.840.10008.5.1.4.1.1.6", "1.2.392.200036.9116.7.8.1.1.1", uid.SecondaryCaptureImageStorage]
)
def test_an_old_scanners_header_is_put_right(predicted, sop_class):
    tags = {"PatientName": "ANON", "PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "1997.04.24"}
    objects = predicted(SOPClassUID=sop_class, StudyTime="14:04:38", FrameOfReferenceUID="1.2.3", **tags)
    assert len(objects) == 3
    for dataset in objects.values():
        assert [str(dataset[keyword].value) for keyword in tags] == ["ANON", "", "", "19970424"]
        assert {pair[0] for pair in references(dataset)} == {sop_class}


def test_the_report_names_no_site_that_the_header_contradicts(predicted):
    (lesion,), _ = groups_in(predicted(BodyPartExamined="LIVER")["SR"])
    assert not lesion.finding_sites


def test_an_input_that_has_no_study_keeps_its_mask_and_says_why(cli, tmp_path, nodule):
    cv2.imwrite(str(tmp_path / "a.png"), nodule[0])
    write_dicom(tmp_path / "b.dcm", nodule[0], StudyInstanceUID="")
    manifest = write_rows(tmp_path / "list.csv", [{"image": "a.png"}, {"image": "b.dcm"}])
    status, _, errors = cli("predict", BREAST, manifest, "--out", tmp_path / "out", "--dicom")
    picture, bare = read_rows(tmp_path / "out/results.csv")
    assert status == 0 and "no DICOM results for 2" in errors
    assert "not DICOM" in picture["message"] and "lacks StudyInstanceUID" in bare["message"]
    assert picture["mask"] and bare["mask"] and not bare["dicom"]


def test_a_second_run_leaves_none_of_the_first_runs_objects(cli, tmp_path, nodule):
    for name, pixels in (("first", nodule[0]), ("second", speckle(300, 400))):
        cli("predict", BREAST, write_dicom(tmp_path / f"{name}.dcm", pixels), "--out", tmp_path / "out", "--dicom")
    assert files_in(tmp_path / "out/dicom") == ["second.sc.dcm", "second.sr.dcm"]
    assert read_rows(tmp_path / "out/results.csv")[0]["dicom"] == "dicom/second.sr.dcm|dicom/second.sc.dcm"


def test_a_users_own_dicom_folder_is_left_alone(cli, tmp_path, nodule):
    own, scan = (write_dicom(tmp_path / name, nodule[0]) for name in ("dicom/a.seg.dcm", "b.dcm"))
    assert cli("predict", BREAST, own.parent, "--out", tmp_path)[0] == 0
    for inputs, cause in ((own.parent, "is an input"), (scan, "already holds dicom")):
        status, _, errors = cli("predict", BREAST, inputs, "--out", tmp_path, "--dicom")
        assert status == 1 and cause in errors and own.exists()


def test_highdicom_is_imported_only_when_asked_for():
    python("-c", "import sys, sonobundle.inference.batch; assert 'highdicom' not in sys.modules")
