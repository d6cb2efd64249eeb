"""`monai.bundle.load` on what sonobundle ships and trains."""

import shutil

import monai.bundle
import pytest
import torch

from sonobundle.bundles.catalog import WEIGHTS, open_bundle
from sonobundle.engines.networks import load_state
from support.reports import STORED
from support.studies import BREAST, DIAGNOSIS, NODE_CLASSIFIER, files_in

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """An empty working directory, no downloads, and pytest's own logging left alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("monai.bundle.workflows._apply_logging_file", lambda _: None)


def assert_loads(root, **options):
    network = monai.bundle.load(root.name, bundle_dir=root.parent, device="cpu", **options)
    torch.testing.assert_close(dict(network.state_dict()), dict(load_state(root / WEIGHTS)), rtol=0, atol=0)


def test_the_shipped_model_loads_and_writes_nothing(tmp_path):
    assert_loads(open_bundle(BREAST).root)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("bundle", [NODE_CLASSIFIER, DIAGNOSIS])
def test_a_moved_run_loads_without_its_data(bundle, trained, tmp_path):
    assert_loads(shutil.copytree(trained(bundle), tmp_path / "moved", ignore=shutil.ignore_patterns("private")))


def test_a_run_of_the_first_release_loads_by_its_inference_config():
    assert_loads(STORED / "run", workflow_type="inference")
