"""The first step of a training config."""

from monai.bundle import ConfigParser

from sonobundle.bundles.catalog import open_bundle
from sonobundle.engines.workflow import running_workflow
from sonobundle.files import read_json


def open_run() -> None:
    """Check the data and open the run's folder, unless the config was opened only for its network.

    `monai.bundle.load` initialises a trained bundle's `train.json` without data and fills `network_def` with the
    weights. That definition counts the classes of the data and downloads a backbone, so it gets the trained one.
    """
    parser = running_workflow().parser
    bundle = open_bundle(parser.get_parsed_content("bundle_root"))
    if parser["dataset_dir"] is None and bundle.is_trained:
        inference = read_json(bundle.config("inference"))
        parser.ref_resolver.resolved_content["network_def"] = ConfigParser(inference).get_parsed_content("network_def")
    else:
        parser.get_parsed_content("run_folder")
