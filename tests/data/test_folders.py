import pytest

from sonobundle.data.sources import list_inputs, load_cases, read_sources
from sonobundle.errors import InputError


def lay_out(clinic, *names):
    for name in names:
        clinic.scan(name)
    return clinic.root


@pytest.mark.parametrize(
    ("image", "masks", "label"),
    [
        ("benign/benign (1).png", ["benign/benign (1)_mask.png", "benign/benign (1)_mask_1.png"], "benign"),
        ("case001.jpg", ["case001_other1.png", "case001_tumor.png"], None),
        ("Center 1/Benign/3 Benign Image.bmp", ["Center 1/Benign/3 Benign Mask.tif"], "benign"),
        ("images/a.b.jpg", ["masks/a.b.png"], None),
        ("Images/a.jpg", ["Labels/A_mask.PNG"], None),
        ("images/img_001.png", ["masks/mask_001.png"], None),
        ("images/Malignant/a.png", ["masks/a.png"], "malignant"),
        ("benign/images/a.png", ["benign/masks/a.png"], "benign"),
        ("p001/image.png", ["p001/mask.png"], None),
    ],
)
def test_publishers_layouts(clinic, image, masks, label):
    root = lay_out(clinic, image, *masks)
    listing = read_sources(root)
    (case,) = listing.cases
    assert (case.name, case.masks, case.label) == (image, tuple(root / mask for mask in masks), label)
    assert not listing.problems
    assert [case.name for case in list_inputs([root])] == [image]


def test_ids_that_restart_in_each_folder_keep_their_own_masks(clinic):
    root = lay_out(clinic, "cyst/1.png", "cyst/1_mask.png", "node/1.png", "node/11.png", "node/11_mask.png")
    found = [(case.label, len(case.masks), case.outlined) for case in load_cases(root)]
    assert found == [("cyst", 1, True), ("node", 0, False), ("node", 1, True)]


def test_folders_name_split_class_and_patient(clinic):
    root = lay_out(clinic, "Training/normal/patient_1/a.png", "test/benign/patient_2/a.png")
    found = {(case.split, case.label, case.patient, case.outlined) for case in load_cases(root)}
    assert found == {("train", "normal", "patient_1", True), ("test", "benign", "patient_2", False)}


def test_numbered_folders_are_patients_not_classes(clinic):
    root = lay_out(clinic, "001/a.png", "002/a.png")
    assert [(case.label, case.patient) for case in load_cases(root)] == [(None, "001"), (None, "002")]


def test_what_is_not_understood_is_reported(clinic):
    root = lay_out(clinic, "north/smith/a.png", "south/jones/a.png", "lost_mask.png")
    clinic.text("data.csv", "image\n")
    listing = read_sources(root)
    assert {problem.kind for problem in listing.problems} == {"unclear_folders", "stray_mask", "unused_table"}
    assert [case.label for case in listing.cases] == [None, None]


@pytest.mark.parametrize(("folder", "kinds"), [("Baby {}", []), ("NICU-00{}", ["folders_as_patients"])])
def test_folders_below_the_classes_are_patients(clinic, folder, kinds):
    names = [
        f"{label}/{folder.format(baby)}/{zone}.png" for label in ("normal", "rds") for baby in range(5) for zone in "LR"
    ]
    listing = read_sources(lay_out(clinic, *names))
    assert [case.patient for case in listing.cases] == [name.split("/")[1] for name in names]
    assert [problem.kind for problem in listing.problems] == kinds


def test_inputs_leave_out_clutter_and_our_own_results(clinic):
    root = lay_out(clinic, "b.png", "a/c.png", "large_tumor.png", "old/x.png", "__MACOSX/b.png", "._b.png")
    for name in ("old/.sonobundle", ".DS_Store", "Thumbs.db", "notes.txt"):
        clinic.text(name, "x")
    (root / "a" / "loop").symlink_to(root)
    cases = list_inputs([root, root / "a" / ".." / "b.png", "gone.png"])
    assert [case.name for case in cases] == ["a/c.png", "b.png", "large_tumor.png", "gone.png"]


def test_inputs_from_a_manifest_keep_missing_files_and_ignore_the_split(clinic):
    path = clinic.manifest([{"File": "gone.png", "split": "external", "spacing_mm": "0.1"}])
    (case,) = list_inputs([path], {"image": "File"})
    assert (case.name, case.spacing_mm) == ("gone.png", (0.1, 0.1))


def test_nothing_to_read(clinic):
    with pytest.raises(InputError, match="no scans found"):
        list_inputs([clinic.root])
    with pytest.raises(InputError, match="holds no scans"):
        load_cases(clinic.root)
    with pytest.raises(InputError, match="no such file or folder"):
        load_cases(clinic.root / "gone.csv")


@pytest.mark.parametrize("name", ["busi", "breast_usg", "ddti"])
def test_published_folders_load_as_their_manifests_say(shared_data, name):
    in_folder, listed = load_cases(shared_data / name), load_cases(shared_data / f"{name}.csv")
    assert {case.image: set(case.masks) for case in in_folder} == {case.image: set(case.masks) for case in listed}
    if name == "busi":
        assert {case.image: case.label for case in in_folder} == {case.image: case.label for case in listed}
