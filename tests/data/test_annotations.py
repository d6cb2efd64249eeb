import base64
import copy
import json
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sonobundle.data.check import check
from sonobundle.data.masks import read_mask
from sonobundle.data.sources import load_cases
from sonobundle.errors import InputError
from sonobundle.scans.reader import read
from sonobundle.scans.scan import Scan

RECTANGLE = {"label": "nodule", "shape_type": "rectangle", "points": [[29, 19], [10, 5]]}
VIA_RECTANGLE = {"name": "rect", "x": 10, "y": 5, "width": 20, "height": 15}
BOX = np.zeros((48, 64), bool)
BOX[5:20, 10:30] = True


def labelme(*shapes, **fields):
    return {"shapes": list(shapes), "imagePath": "a.png", "imageHeight": 48, "imageWidth": 64} | fields


def via(*shapes, **attributes):
    regions = [{"shape_attributes": shape, "region_attributes": {}} for shape in shapes]
    return {"a.png1": {"filename": "a.png", "regions": regions, "file_attributes": attributes}}


def only_mask(source):
    (case,) = load_cases(source)
    return read_mask(case, read(case.image))[0]


def drawn(clinic, content):
    clinic.scan("a.png")
    clinic.text("a.json", json.dumps(content))
    return only_mask(clinic.root)


def test_labelme_shapes(clinic):
    polygon = {"points": [[10, 5], [29.2, 5.9], [29.9, 19], [10.7, 19.6]]}
    bitmap = base64.b64encode(clinic.picture("a.png", np.ones((15, 20), np.uint8)).read_bytes()).decode()
    painted = {"shape_type": "mask", "points": [[10, 5], [29, 19]], "mask": bitmap}
    caliper = {"shape_type": "line", "points": [[0, 0], [60, 40]]}
    ignored = RECTANGLE | {"label": "__ignore__", "points": [[40, 30], [50, 40]]}
    for shape in (RECTANGLE, polygon, painted):
        assert np.array_equal(drawn(clinic, labelme(shape, caliper, ignored)), BOX)
    circle = drawn(clinic, labelme({"shape_type": "circle", "points": [[40, 20], [49, 32]]}))
    assert np.argwhere(circle).mean(axis=0) == pytest.approx([20, 40], abs=0.3)
    assert circle.sum() == pytest.approx(math.pi * 15**2, rel=0.08)
    hole = {"label": "_background_", "shape_type": "rectangle", "points": [[12, 7], [13, 8]]}
    assert drawn(clinic, labelme(RECTANGLE, hole)).sum() == BOX.sum() - 4


def test_labelme_with_embedded_pixels_needs_no_picture(clinic):
    picture = clinic.scan("a.png")
    content = labelme(RECTANGLE, imageData=base64.b64encode(picture.read_bytes()).decode(), flags={"Benign": True})
    clinic.text("a.json", json.dumps(content))
    assert [case.image for case in load_cases(clinic.root)] == [picture]
    picture.unlink()
    (case,) = load_cases(clinic.root)
    assert (case.name, case.label) == ("a.json", "benign")
    assert np.array_equal(read(case.image).pixels[0, ..., 0], clinic.tissue(0))
    assert np.array_equal(only_mask(clinic.root), BOX)
    assert [path.name for path in clinic.root.iterdir()] == ["a.json"]


def test_labelme_in_another_folder_and_in_a_mask_cell(clinic):
    clinic.scan("scans/a.png")
    clinic.text("drawn/first.json", json.dumps(labelme(RECTANGLE, imagePath="..\\scans\\a.png")))
    assert np.array_equal(only_mask(clinic.root), BOX)
    assert np.array_equal(only_mask(clinic.manifest([{"image": "scans/a.png", "mask": "drawn/first.json"}])), BOX)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (labelme(RECTANGLE, imageWidth=128), "drawn on a picture of 128x48"),
        (labelme({"shape_type": "star", "points": []}), "'star'"),
        (via(VIA_RECTANGLE | {"x": 500}), "outside the image"),
        (via(VIA_RECTANGLE | {"x": 1e12}), "far outside"),
    ],
)
def test_outlines_that_do_not_fit_are_refused(clinic, content, message):
    with pytest.raises(InputError, match=message):
        drawn(clinic, content)


def test_an_annotation_without_shapes_is_no_finding(clinic):
    clinic.scan("a.png")
    for content in (labelme(), via()):
        clinic.text("a.json", json.dumps(content))
        assert not load_cases(clinic.root)[0].outlined


def test_via_versions_and_formats(clinic):
    clinic.scan("a.png")
    second = via(VIA_RECTANGLE, Label="Benign", patient="007")
    first = copy.deepcopy(second)
    first["a.png1"]["regions"] = {"0": second["a.png1"]["regions"][0]}
    row = {
        "filename": "a.png",
        "file_attributes": json.dumps(second["a.png1"]["file_attributes"]),
        "region_shape_attributes": json.dumps(VIA_RECTANGLE),
    }
    files = [
        lambda: clinic.text("via.json", json.dumps(first)),
        lambda: clinic.text("via.json", json.dumps(second)),
        lambda: clinic.text("via.json", json.dumps({"_via_settings": {}, "_via_img_metadata": second})),
        lambda: clinic.manifest([row]),
        lambda: clinic.manifest([{"#filename": "a.png"} | {key: row[key] for key in list(row)[1:]}]),
    ]
    for write in files:
        path = write()
        for source in (path, clinic.root):
            assert np.array_equal(only_mask(source), BOX)
            assert [(case.label, case.patient) for case in load_cases(source)] == [("benign", "007")]
        path.unlink()


def test_via_shapes(clinic):
    corners = {"all_points_x": [10, 29, 29, 10, 10], "all_points_y": [5, 5, 19, 19, 6]}
    caliper = {"name": "polyline", "all_points_x": [0, 60], "all_points_y": [0, 40]}
    for name in ("polygon", "polyline"):
        assert np.array_equal(drawn(clinic, via(corners | {"name": name}, caliper, {"name": "point"})), BOX)
    assert drawn(clinic, via({"name": "circle", "cx": 30, "cy": 20, "r": 9})).any(axis=0).sum() == 19
    turned = drawn(clinic, via({"name": "ellipse", "cx": 30, "cy": 20, "rx": 18, "ry": 4, "theta": math.pi / 4}))
    assert turned[30, 40] and not turned[10, 40]


def test_outlines_of_different_things_are_pointed_out(clinic):
    drawn(clinic, labelme(RECTANGLE, RECTANGLE | {"label": "trachea"}))
    assert [problem.kind for problem in check(clinic.root).problems] == ["mixed_outlines"]


def test_the_tools_own_samples(shared_data):
    folder = shared_data / "annotations"
    mask = only_mask(folder / "labelme")
    assert mask[85, 82] and mask[84, 240] and mask[355, 467] and not mask[200, 174]
    table, tree = (load_cases(folder / f"via2/sherlock_ep01_tracks_FRCNN.{suffix}") for suffix in ("csv", "json"))
    assert {case.name: case.outlines for case in table} == {case.name: case.outlines for case in tree}
    for name in ("unit_test_annotation1.csv", "unit_test_annotation2.json"):
        assert [len(case.outlines) for case in load_cases(folder / "via1" / name)] == [4, 1, 2]


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "mask", "circle", "polyline", "\0", "\ud800", "QQ=="]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("name"), inner),
    max_leaves=5,
)
SOUND = [
    labelme(RECTANGLE, {"shape_type": "mask", "points": [[1, 1]], "mask": ""}, imageData="QQ==", flags={"a": True}),
    via(VIA_RECTANGLE, {"name": "polyline", "all_points_x": [1, 9, 9, 1], "all_points_y": [1, 1, 9, 2]}, split="val"),
]


@settings(
    max_examples=400, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.sampled_from(SOUND), st.data(), JSON)
def test_fuzzed_annotations_give_a_mask_or_a_message(clinic, sound, data, value):
    content = json.loads(json.dumps(sound))
    node, key = data.draw(st.sampled_from(list(slots(content))))
    node[key] = value
    path = clinic.text("a.json", json.dumps(content))
    try:
        for case in load_cases(data.draw(st.sampled_from([path, clinic.root]))):
            mask = read_mask(case, Scan.from_array(clinic.tissue(0)))
            assert mask is None or mask.shape == (1, 48, 64)
    except InputError as error:
        assert "\n" not in str(error)
