"""A bundle must be whole by itself, so some files are copies. They must not drift apart."""

import pytest

from sonobundle.bundles.catalog import open_bundle, shipped_bundles


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("logging.conf", ("segment", "classify", "retrieve")),
        ("evaluate.json", ("segment", "classify")),
        ("multi_gpu_train.json", ("segment", "classify")),
    ],
)
def test_the_copies_are_identical(name, kinds):
    bundles = [bundle for bundle in map(open_bundle, shipped_bundles().values()) if bundle.traits["kind"] in kinds]
    assert len({(bundle.root / "configs" / name).read_bytes() for bundle in bundles}) == 1 < len(bundles)
