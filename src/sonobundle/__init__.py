"""Ultrasound AI as MONAI bundles: scan in; mask, size in mm and report out.

The names below load on first use, so that prediction never waits for torch.
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# ONNX Runtime reads this as it is imported, and would otherwise queue usage data for its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "InputError": "errors",
    "Scan": "scans.scan",
    "read": "scans.reader",
    "check": "data.check",
    "load": "api",
    "predict": "api",
    "evaluate": "api",
    "index": "retrieval.indexing",
    "open_index": "retrieval.index",
    "search": "retrieval.index",
    "fuse": "training.fusion",
    "train": "training.launch",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
