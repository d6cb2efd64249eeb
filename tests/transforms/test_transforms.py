import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monai.transforms import LoadImage

from sonobundle.scans.box import Box
from sonobundle.transforms import dictionary
from sonobundle.transforms.blobs import Blob, outline_lesions
from sonobundle.transforms.cropping import crop_lesion
from sonobundle.transforms.image_reader import UltrasoundReader
from sonobundle.transforms.preparation import evenly, prepare
from support.scan_files import write_dicom
from support.studies import dice, draw_scan

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("frames", [1, 5])
def test_monai_loads_through_our_reader(tmp_path, frames):
    pixels = np.random.default_rng(0).integers(0, 255, (frames, 30, 40, 3), np.uint8)
    path = write_dicom(tmp_path / "scan.dcm", pixels.squeeze(), (0.1, 0.2))
    image = LoadImage(UltrasoundReader(), ensure_channel_first=True)(path)
    np.testing.assert_array_equal(image, pixels.transpose(3, 1, 2, 0).squeeze())
    np.testing.assert_allclose(image.pixdim[:2], (0.1, 0.2))


def test_gain_and_colour_storage_do_not_change_the_input():
    pixels = draw_scan(np.random.default_rng(0), "benign")[0] // 2
    np.testing.assert_allclose(prepare(pixels * 2, 64), prepare(pixels, 64), atol=0.06)
    np.testing.assert_array_equal(prepare(np.dstack([pixels] * 3), 64), prepare(pixels, 64))
    assert not prepare(pixels * 0, 64).any()


@given(seeds)
def test_a_random_view_moves_image_and_mask_together(seed):
    mask = draw_scan(np.random.default_rng(seed), "benign", (96, 96))[1]
    view = dictionary.RandViewd(64).set_random_state(seed)({"image": mask // 2, "mask": mask})
    assert view["image"].shape == (64, 64)
    assert dice(view["image"] > 63, view["mask"] > 127) > 0.99


@pytest.mark.parametrize("name", ["RandScannerd", "RandMarkingsd", "RandEchogenicityd"])
@given(seed=seeds)
def test_a_change_of_look_leaves_the_mask_and_the_cached_sample_alone(name, seed):
    image, mask = draw_scan(np.random.default_rng(seed), "benign", (96, 96))
    image.flags.writeable = mask.flags.writeable = False
    changed = getattr(dictionary, name)(prob=1).set_random_state(seed)({"image": image, "mask": mask})
    assert changed["mask"] is mask
    assert changed["image"].dtype == np.uint8
    assert changed["image"].shape == image.shape
    assert not np.array_equal(changed["image"], image)


def test_the_lesion_free_part_holds_no_lesion():
    mask = np.zeros((64, 64), np.uint8)
    mask[20:30, 5:25] = 255
    part = dictionary.RandLesionFreed(prob=1)({"image": 255 - mask, "mask": mask})
    assert part["image"].min() == 255
    assert not part["mask"].any()


@pytest.mark.parametrize(("peak", "edge", "width"), [(1, 0.4, 47), (0.55, 0.4, 47), (0.55, None, 7), (0.5, 0.4, None)])
def test_an_unsure_network_outlines_the_whole_lesion_or_nothing(peak, edge, width):
    cone = (1 - np.hypot(*np.ogrid[-50:50, -50:50]) / 39).clip(0).astype(np.float32)
    blobs = outline_lesions(peak * cone, 0.5, (100, 100), edge=edge)
    assert [blob.box.shape[1] for blob in blobs] == ([width] if width else [])


def test_outlines_lose_holes_specks_and_doubtful_extras():
    probability = np.zeros((100, 100), np.float32)
    probability[10:30, 10:30] = probability[60:80, 10:25] = probability[95, 95] = 0.99
    probability[15:20, 15:20], probability[60:80, 60:80] = 0, 0.6
    blobs = outline_lesions(probability, 0.5, (100, 100))
    assert [(blob.box, bool(blob.patch.all())) for blob in blobs] == [
        ((10, 10, 30, 30), True),
        ((60, 10, 80, 25), True),
    ]


def test_a_crop_keeps_the_lesions_proportions_at_the_images_edge():
    crop = crop_lesion(np.full((50, 80), 99, np.uint8), Blob(Box(0, 0, 10, 40), np.ones((10, 40), bool)), 60)
    assert (crop["outline"].any(1).sum(), crop["outline"].any(0).sum()) == (10, 40)
    assert set(crop["image"][crop["outline"] > 0]) == {99}


@given(st.integers(1, 500), st.integers(1, 20))
def test_frames_are_chosen_once_each(frames, count):
    chosen = evenly(range(frames), count)
    assert len(set(chosen)) == min(frames, count)
