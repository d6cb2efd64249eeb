from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonobundle.data.case import Case
from sonobundle.data.dealing import deal
from sonobundle.data.digests import pixel_digest
from sonobundle.data.patients import identify_patients
from sonobundle.data.sources import load_cases
from sonobundle.data.splits import plan_splits
from sonobundle.errors import InputError
from sonobundle.scans.reader import read


def parts(plan, fold=None, by="name"):
    splits = plan.partition(fold)
    return [[getattr(case, by) for case in part] for part in (splits.train, splits.val, splits.test)]


def test_split_is_by_patient_stratified_and_repeatable(clinic):
    path = clinic.manifest(clinic.rows(60, patient=lambda i: i // 2, label=lambda i: "a" if i < 40 else "b"))
    plan = plan_splits(path, "label")
    assert [Counter(part) for part in parts(plan, by="label")] == [
        {"a": 28, "b": 14},
        {"a": 4, "b": 2},
        {"a": 8, "b": 4},
    ]
    assert sum(len(set(part)) for part in parts(plan, by="patient")) == 30
    assert parts(plan) == parts(plan_splits(path, "label")) != parts(plan_splits(path, "label", seed=1))
    assert plan.digests[clinic.root / "7.png"] == pixel_digest(read(clinic.root / "7.png"))


def test_without_a_patient_column_dicom_ids_and_copies_stay_together(clinic):
    for index in range(4):
        clinic.dicom(f"{index}.dcm", index, f"P{index // 2}")
    clinic.scan("a.png", 9)
    clinic.picture("b.jpg", clinic.tissue(9), quality=85)
    for name in "0123ab":
        clinic.mask(f"{name}_mask.png")
    assert sorted(parts(plan_splits(clinic.root, "mask"), by="patient")) == [["P0"] * 2, ["P1"] * 2, ["a.png"] * 2]
    cases = [*load_cases(clinic.root), Case(clinic.root / "gone.png", "gone.png")]
    assert [case.patient for case in identify_patients(cases)] == ["P0", "P0", "P1", "P1", "a.png", "a.png", "gone.png"]


def test_known_patients_need_no_reading(clinic, monkeypatch):
    monkeypatch.delattr("sonobundle.data.patients.survey")
    cases = [Case(clinic.root / "a.png", "a.png", patient="7")]
    assert identify_patients(cases) == cases


def test_tiny_sets(clinic):
    rows = clinic.rows(3)
    assert [len(part) for part in parts(plan_splits(clinic.manifest(rows), "mask"))] == [1, 1, 1]
    with pytest.raises(InputError, match="at least 3 patients, but there are 2"):
        plan_splits(clinic.manifest(rows[:2]), "mask")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patient": 0}, r"patient 0 is in the splits train \(data.csv row 2\) and test \(data.csv row 7\)"),
        ({"image": "0.png"}, "identical images are in the splits"),
        ({"image": "gone.png"}, "row 7: the image"),
        ({"mask": "0.png"}, "row 7: .*not of a mask"),
    ],
)
def test_refusals_name_the_rows(clinic, change, message):
    rows = clinic.rows(6, patient=lambda i: i, split=lambda i: "train" if i < 5 else "test")
    rows[5] |= change
    with pytest.raises(InputError, match=message):
        plan_splits(clinic.manifest(rows), "mask")


def test_copies_of_held_out_images_and_unannotated_ones_are_left_out(clinic):
    rows = clinic.rows(6, split=lambda i: ["test", "val"][i] if i < 2 else "train")
    for index in (0, 1):
        rows[2 + index]["image"] = clinic.picture(f"copy{index}.jpg", clinic.tissue(index), quality=85).name
    rows[4]["mask"] = ""
    plan = plan_splits(clinic.manifest(rows), "mask")
    assert parts(plan) == [["5.png"], ["1.png"], ["0.png"]]
    assert plan.notes == [
        "Left out 1 image without a mask: data.csv row 6.",
        "Left out 2 images as suspected copies of held-out images: data.csv row 4, data.csv row 5.",
    ]


def test_a_doppler_trace_is_left_out(clinic):
    clinic.dicom("trace.dcm", 9, "P", trace=True)
    plan = plan_splits(clinic.manifest([*clinic.rows(3), {"image": "trace.dcm", "mask": "mask.png"}]), "mask")
    assert sorted(parts(plan)) == [["0.png"], ["1.png"], ["2.png"]]
    assert plan.notes == ["Left out 1 image with a trace but no 2D image: data.csv row 5."]


def test_val_is_carved_from_train_and_test_may_be_empty(clinic):
    plan = plan_splits(clinic.manifest(clinic.rows(16, split=lambda i: "train", patient=lambda i: i // 2)), "mask")
    train, val, test = parts(plan, by="patient")
    assert (len(train), len(val), test) == (14, 2, [])
    assert not set(train) & set(val)


def test_two_labels_stop_a_classifier_only(clinic):
    rows = clinic.rows(8, label=lambda i: "ab"[i % 2])
    rows[1]["image"] = clinic.scan("again.png", 0).name
    path = clinic.manifest(rows)
    assert sum(map(len, parts(plan_splits(path, "mask")))) == 8
    with pytest.raises(InputError, match="one image is labelled a"):
        plan_splits(path, "label")


@pytest.mark.parametrize(
    ("labels", "message"),
    [("aaaaaa", "second class"), ("aaaaab", "No image in val is labelled b"), ("      ", "No image has a label")],
)
def test_classes_that_cannot_be_learned(clinic, labels, message):
    with pytest.raises(InputError, match=message):
        plan_splits(clinic.manifest(clinic.rows(6, label=labels.__getitem__)), "label")


def test_folds(clinic):
    path = clinic.manifest(
        clinic.rows(12, patient=lambda i: i % 6, fold=lambda i: 1 + i % 3, split=lambda i: ["train", "test"][i // 6])
    )
    given_folds = plan_splits(path, "mask", folds=3)
    assert parts(given_folds, 2) == [[f"{index}.png" for index in range(start, 12, 3)] for start in (1, 0, 2)]
    made = plan_splits(path, "mask", folds=4)
    assert "new folds" in made.notes[0]
    tests = [parts(made, fold, "patient")[2] for fold in range(4)]
    assert (sum(map(len, tests)), sum(len(set(test)) for test in tests)) == (12, 6)
    assert [parts(made, fold, "patient")[1] for fold in range(4)] == tests[1:] + tests[:1]
    with pytest.raises(InputError, match="3 or more"):
        plan_splits(path, "mask", folds=2)


def test_given_folds_may_not_share_a_patient(clinic):
    path = clinic.manifest(clinic.rows(6, patient=lambda i: i // 2, fold=lambda i: i % 3))
    with pytest.raises(InputError, match="patient 0 is in the folds"):
        plan_splits(path, "mask", folds=3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 6)), min_size=4, max_size=25),
    st.sampled_from([(0.7, 0.1, 0.2), (0.875, 0.125), (0.25,) * 4]),
    st.integers(0, 9),
)
def test_dealing_keeps_groups_whole_and_spreads_every_class(patients, shares, seed):
    strata, groups = [], []
    for label, images in patients:
        groups.append(range(len(strata), len(strata) + images))
        strata += [label] * images
    dealt = deal(groups, strata, shares, seed)
    assert all(dealt)
    assert sorted(index for part in dealt for index in part) == list(range(len(strata)))
    assert all(any(set(group) <= set(part) for part in dealt) for group in groups)
    for label, number in Counter(label for label, _ in patients).items():
        if number >= len(shares):
            assert all(label in {strata[index] for index in part} for part in dealt)


def test_labels_of_single_patients_do_not_starve_a_segmenters_test_split(clinic):
    splits = plan_splits(clinic.manifest(clinic.rows(20, label=lambda index: f"remark {index}")), "mask").partition()
    assert [len(part) for part in (splits.train, splits.val, splits.test)] == [14, 2, 4]


def test_a_validation_split_without_a_lesion_gets_a_warning(clinic):
    rows = clinic.rows(3, split=lambda index: ("train", "val", "test")[index], label=lambda index: "benign")
    rows[1] |= {"mask": "", "label": "normal"}
    (note,) = plan_splits(clinic.manifest(rows), "mask").notes
    assert "no image in val has a lesion" in note
