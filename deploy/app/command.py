"""The application's options and exit status."""

import logging
import os
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from sonobundle.deploy.app import sdk, workarounds
from sonobundle.errors import InputError

logger = logging.getLogger("sonobundle")


def parse(argv: Sequence[str] | None) -> Namespace:
    """The SDK's own parser would refuse a bundle's name as the model, and any option of ours."""
    parser = ArgumentParser("app", description="An ultrasound study in; DICOM results out. Research use only.")

    def option(*names: str, variable: str, summary: str, default: str | None = None, kind: type = str) -> None:
        described = f"{summary}; default: ${variable}" + (f", or {default}" if default else "")
        parser.add_argument(*names, default=os.environ.get(variable) or default, type=kind, help=described)

    option("-i", "--input", variable="HOLOSCAN_INPUT_PATH", default="input", kind=Path, summary="DICOM files")
    option("-o", "--output", variable="HOLOSCAN_OUTPUT_PATH", default="output", kind=Path, summary="for the results")
    option(
        "-m", "--model", variable="HOLOSCAN_MODEL_PATH", default="models",
        summary="a bundle that ships weights, a trained run, or a package's models folder",
    )  # fmt: skip
    option("--segmenter", variable="SONOBUNDLE_SEGMENTER", summary="outlines the lesions for a classifier")
    option("--index", variable="SONOBUNDLE_INDEX", kind=Path, summary="the index that a retrieval model searches")
    parser.add_argument("--any-anatomy", action="store_true", help="do not skip scans of other organs")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 unless nothing could be done: a workflow would drop the results of a task that failed."""
    arguments = parse(argv)
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module="pydicom")  # remarks on odd headers that it reads all the same
    logging.getLogger("pydicom").setLevel(logging.CRITICAL)
    try:
        if not find_spec("holoscan"):
            sdk.hand_over(sys.argv[1:] if argv is None else argv)
        workarounds.prepare_import()
        from sonobundle.deploy.app.application import run

        return run(arguments)
    except InputError as error:
        logger.error("Error: %s", error)
    except OSError as error:
        place = error.filename or arguments.output
        logger.error("Error: %s: %s. Check the folder's permissions and free space.", place, error.strerror or error)
    except KeyboardInterrupt:
        logger.error("\nStopped. Repeat the command to finish.")
        return 130
    return 1
