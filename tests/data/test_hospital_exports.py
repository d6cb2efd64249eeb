"""Folders as archives, scanners and viewers write them."""

import base64
import json

import cv2
import numpy as np
import pytest

from sonobundle.data.check import check
from sonobundle.data.masks import read_mask
from sonobundle.data.sources import list_inputs, load_cases, read_sources
from sonobundle.data.splits import plan_splits
from sonobundle.scans.reader import read
from support import scan_files as make


def outline(clinic, name, picture, embed=False):
    rows, columns = read(picture).pixels.shape[1:3]
    content = {
        "shapes": [{"label": "nodule", "shape_type": "rectangle", "points": [[10, 5], [29, 19]]}],
        "imagePath": picture.name,
        "imageHeight": rows,
        "imageWidth": columns,
        "imageData": base64.b64encode(picture.read_bytes()).decode() if embed else None,
    }
    clinic.text(name, json.dumps(content))
    if embed:
        picture.unlink()


def lesion_pixels(case):
    return int(read_mask(case, read(case.image)).sum())


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize(
    ("dicom", "picture"),
    [
        ("IM{}.dcm", "IM{}.png"),
        ("IM{}", "IM{}.jpg"),
        ("IM{}.dcm", "IM{}.dcm.png"),
        ("dicom/IM{}.dcm", "labelme/IM{}.png"),
        ("originals/IM{}", "drawn/IM{}.png"),
        ("originals/p{}/IM", "drawn/p{}/IM.png"),
        ("PA00000{}/ST000001/IM000001", "export/IMG-000{}-00001.jpg"),
    ],
)
def test_outlines_on_an_export_belong_to_its_dicom_file(clinic, dicom, picture, embed):
    for seed in range(2):
        clinic.dicom(dicom.format(seed), seed, f"P{seed}")
        export = clinic.picture(picture.format(seed), cv2.convertScaleAbs(clinic.tissue(seed), alpha=1.2), quality=90)
        outline(clinic, export.with_suffix(".json"), export, embed)
    report = check(clinic.root)
    found = [(case.name, case.label, lesion_pixels(case)) for case in report.cases]
    assert found == [(dicom.format(seed), None, 300) for seed in range(2)]
    assert not report.problems


@pytest.mark.parametrize(("change", "embed"), [("zoomed", 0), ("zoomed", 1), ("frame", 0), ("frame", 1), ("other", 0)])
def test_outlines_stay_on_a_picture_that_is_not_the_dicom_still(clinic, change, embed):
    tissue = clinic.tissue(0)
    make.write_dicom(clinic.path("a.dcm"), np.stack([tissue] * 2) if change == "frame" else tissue, PatientID="P7")
    pixels = {"zoomed": cv2.resize(tissue, None, fx=2, fy=2), "frame": tissue, "other": clinic.tissue(1)}[change]
    outline(clinic, "a.json", clinic.picture("a.png", pixels), embed)
    listing = read_sources(clinic.root)
    (case,) = [case for case in listing.cases if case.outlined]
    assert np.array_equal(read(case.image).pixels.squeeze(), pixels)
    assert (case.patient, lesion_pixels(case)) == ("P7", 300)
    assert [problem.kind for problem in listing.problems] == ["altered_export"]


def test_exports_that_were_numbered_anew_go_by_their_pixels(clinic):
    for seed in range(5):
        clinic.dicom(f"{seed}.dcm", seed, f"P{seed}")
    for number, seed in enumerate([3, 0, 9]):
        outline(clinic, f"{number}.json", clinic.picture(f"{number}.jpg", clinic.tissue(seed), quality=75))
    assert [case.name for case in load_cases(clinic.root) if case.outlined] == ["0.dcm", "2.jpg", "3.dcm"]


@pytest.mark.parametrize("classes", [("benign", "malignant"), ("cyst", "solid")])
def test_an_original_gets_the_class_that_only_the_folder_of_its_export_tells(clinic, classes):
    for seed in range(4):
        clinic.dicom(f"dicom/{seed}.dcm", seed, f"P{seed}")
        clinic.scan(f"{classes[seed % 2]}/{seed}.png", seed)
    found = [(case.name, case.label) for case in load_cases(clinic.root)]
    assert found == [(f"dicom/{seed}.dcm", classes[seed % 2]) for seed in range(4)]


def test_an_export_under_another_class_than_its_original_is_an_error(clinic):
    clinic.dicom("benign/a.dcm", 0, "P0")
    clinic.scan("malignant/a.png", 0)
    assert [problem.kind for problem in check(clinic.root).blocking] == ["two_labels"]


@pytest.mark.parametrize("folder", ["", "p12/"])
def test_outlined_frames_of_a_clip_are_of_its_patient(clinic, folder):
    clip = np.stack([clinic.tissue(seed) for seed in range(3)])
    make.write_dicom(clinic.path(f"{folder}IM1.dcm"), clip, PatientID="P7")
    for frame in (1, 2):
        outline(clinic, f"{folder}IM1_00{frame}.json", clinic.picture(f"{folder}IM1_00{frame}.png", clip[frame]))
    assert [case.patient for case in check(clinic.root).cases] == ["p12" if folder else "P7"] * 3


@pytest.mark.parametrize(
    "folders",
    [
        ("20240131", "20240607", "20240608"),
        ("DICOM/00000001", "DICOM/00000002", "DICOM/00000003"),
        ("ST000001/SE000001", "ST000002/SE000001", "ST000003/SE000001"),
        ("PA000001/ST000001", "PA000001/ST000002", "PA000002/ST000001"),
        ("2023/DICOM/PA000001", "2023/DICOM/PA000002", "2023/DICOM/PA000003"),
        ("PA000001", "PA000001/ST000002", "export"),
        ("20240131/S0001", "20240607/S0001", "20240607/S0002"),
        ("Doe_Jane/20240131", "Doe_Jane/20240607", "Roe_Ann/20240131"),
    ],
)
def test_two_visits_are_one_patient_and_no_classes(clinic, folders):
    for seed, (folder, patient) in enumerate(zip(folders, "AAB", strict=True)):
        clinic.dicom(f"{folder}/IM000001", seed, patient)
    report = check(clinic.root)
    first, second, third = (case.patient for case in report.cases)
    assert first == second != third
    assert (report.to_json()["labels"], report.problems) == ({}, [])


def test_numbered_folders_stay_apart_under_one_id_for_all(clinic):
    for seed in range(3):
        clinic.dicom(f"00{seed}/a.dcm", seed, "STUDY")
    assert [case.patient for case in load_cases(clinic.root)] == ["000", "001", "002"]


def test_guessed_classes_are_pointed_out(clinic):
    for seed, folder in enumerate(["cyst", "cyst", "solid"]):
        clinic.dicom(f"{folder}/{seed}.dcm", seed, f"P{seed}")
    (problem,) = read_sources(clinic.root).problems
    assert "cyst, solid are taken for classes" in problem.message


def test_a_disc_is_read_by_its_dicomdir_without_its_viewer(clinic):
    clinic.dicom("DICOM/IM1", 0, "A")
    clinic.scan("IHE_PDI/preview.jpg")
    clinic.scan("DicomViewer/logo.png")
    index = make.write_report_object(clinic.path("DICOMDIR"), "1.2.840.10008.1.3.10")
    for source in (index, clinic.root):
        assert (
            [case.name for case in list_inputs(source)] == [case.name for case in load_cases(source)] == ["DICOM/IM1"]
        )


def test_a_mammogram_among_the_scans_is_left_out(clinic):
    for seed in range(9):
        clinic.dicom(f"{['benign', 'malignant'][seed % 2]}/{seed}", seed, f"P{seed}", modality="US" if seed else "MG")
    assert [(problem.kind, problem.blocking) for problem in check(clinic.root).problems] == [("not_ultrasound", False)]
    plan = plan_splits(clinic.root, "label")
    assert sum(map(len, vars(plan.partition()).values())) == 8
    assert plan.notes == ["Left out 1 image of another kind than ultrasound: benign/0."]


def test_a_slicer_segmentation_is_a_mask(clinic):
    import SimpleITK

    clinic.dicom("a.dcm", 0, "A")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(clinic.lesion()[None].view(np.uint8)), clinic.path("a.seg.nrrd"))
    assert [lesion_pixels(case) for case in load_cases(clinic.root)] == [clinic.lesion().sum()]


def outlined_export(clinic, stem, seed):
    clinic.dicom(stem, seed, f"P{seed}")
    outline(clinic, f"{stem}.json", clinic.scan(f"{stem}.png", seed))


@pytest.mark.parametrize("folder", ["Doe_{letter}", "P00{number}", "BR-2026-00{number}"])
@pytest.mark.parametrize("normals", [0, 2])
def test_patient_folders_beside_normal_are_no_classes(clinic, folder, normals):
    for seed, letter in enumerate("abcdefgh"):
        outlined_export(clinic, folder.format(letter=letter, number=seed) + "/IM0001", seed)
    for seed in range(10, 10 + normals):
        clinic.dicom(f"normal/IM{seed}", seed, f"P{seed}")
    report = check(clinic.root)
    assert (report.to_json()["labels"], report.problems) == ({"normal": 2} if normals else {}, [])
    splits = plan_splits(clinic.root, "mask").partition()
    assert [sum(not case.normal for case in part) for part in (splits.train, splits.val, splits.test)] == [5, 1, 2]


def test_a_scan_outside_its_patients_folder_joins_it_by_its_id(clinic):
    for seed, (name, id_) in enumerate({"P001/a": "X", "P002/a": "Y", "normal/a": "X", "normal/b": "Z"}.items()):
        clinic.dicom(name, seed, id_)
    assert [case.patient for case in check(clinic.root).cases] == ["P001", "P002", "P001", "Z"]


def test_unfamiliar_classes_beside_normal_stay_classes(clinic):
    for seed, name in enumerate(["normal", "rds", "ttn"] * 2):
        clinic.dicom(f"{name}/{seed}.dcm", seed, f"P{seed}")
    assert check(clinic.root).to_json()["labels"] == {"normal": 2, "rds": 2, "ttn": 2}


def test_a_listed_export_has_the_patient_of_its_dicom_file(clinic):
    for stem in ("a", "b"):
        outlined_export(clinic, stem, 7)
    listing = read_sources(clinic.manifest([{"image": f"{stem}.png", "mask": f"{stem}.json"} for stem in "ab"]))
    assert [case.patient for case in listing.cases] == ["P7", "P7"]
    assert [problem.kind for problem in listing.problems] == ["listed_export"]


def test_a_prediction_counts_an_outlined_export_and_its_original_once(clinic):
    outlined_export(clinic, "a", 0)
    clinic.dicom("b", 1, "P1")
    clinic.scan("b.png", 2)
    assert [case.name for case in list_inputs(clinic.root)] == ["a", "b", "b.png"]


def test_patients_and_exams_in_another_letter_case_are_the_same(clinic):
    rows = clinic.rows(2, patient=lambda index: "Pp"[index] + "1", exam=lambda index: "Dd"[index] + "ay 1")
    for cases in (list_inputs(clinic.manifest(rows)), load_cases(clinic.manifest(rows))):
        assert [(case.patient, case.exam) for case in cases] == [("P1", "Day 1")] * 2
