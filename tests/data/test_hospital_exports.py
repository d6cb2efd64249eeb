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


def test_an_export_keeps_the_class_that_only_its_own_folder_tells(clinic):
    clinic.dicom("dicom/a.dcm", 0, "P0")
    clinic.scan("benign/a.png", 0)
    assert {case.name: case.label for case in load_cases(clinic.root)} == {
        "benign/a.png": "benign",
        "dicom/a.dcm": None,
    }


@pytest.mark.parametrize(
    "folders",
    [
        ("20240131", "20240607", "20240608"),
        ("DICOM/00000001", "DICOM/00000002", "DICOM/00000003"),
        ("ST000001/SE000001", "ST000002/SE000001", "ST000003/SE000001"),
        ("PA000001/ST000001", "PA000001/ST000002", "PA000002/ST000001"),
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
