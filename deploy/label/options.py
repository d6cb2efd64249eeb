"""Reading the values that come from `--conf` and from clients."""

import math
from collections.abc import Mapping
from typing import Any

from sonobundle.errors import InputError


def listed(conf: Mapping[str, Any], key: str) -> list[str]:
    """A list, or text with commas."""
    value = conf.get(key, [])
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def number(request: Mapping[str, Any], key: str, default: float = 0) -> float:
    """3D Slicer sends 0 for an empty field."""
    value = request.get(key) or default
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise InputError(f"{key}={value!r}: give a number above zero, or leave it out.")
    return value


def choose[Choice](choices: Mapping[str, Choice], name: Any, what: str) -> Choice:
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"{name}: no such {what}. Choose from {', '.join(choices)}.")
    return choices[name]
