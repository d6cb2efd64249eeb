"""Access to the bundle workflow that is running.

MONAI tells a config neither where it lies nor what was overridden, and a run must record both. This module is the
one place that works around that.
"""

import sys
import traceback

from monai.bundle import ConfigWorkflow

from sonobundle.errors import InputError


def running_workflow() -> ConfigWorkflow:
    """The innermost workflow that called us."""
    for frame, _ in traceback.walk_stack(None):
        caller = frame.f_locals.get("self")
        if isinstance(caller, ConfigWorkflow):
            return caller
    raise InputError("This config is parsed outside a workflow. Run it with `monai.bundle run`, or set `bundle_root`.")


def is_monais_command() -> bool:
    """Whether this process is `python -m monai.bundle`."""
    spec = sys.modules["__main__"].__spec__
    return spec is not None and spec.parent == "monai.bundle"


def bundle_root() -> str:
    """The folder of the bundle whose config is running, wherever it was moved and whatever the working directory."""
    return str(running_workflow().config_root_path.resolve().parent)
