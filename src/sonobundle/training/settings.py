"""Overrides of a training config: the user's, and those that make a network fit the model it starts from."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from monai.bundle import ConfigParser

from sonobundle.bundles.catalog import Bundle
from sonobundle.errors import InputError
from sonobundle.files import read_json

_SET_BY_THE_COMMAND = ("bundle_root", "dataset_dir", "output_dir", "columns", "fold")
_OF_THE_DATA = ("_target_", "pretrained", "classes", "in_channels", "image_size", "words")


def check_settings(settings: Mapping[str, Any], config: ConfigParser) -> dict[str, Any]:
    """MONAI takes any key, so a misspelt one would go unnoticed."""
    for key, value in settings.items():
        if key in _SET_BY_THE_COMMAND:
            raise InputError(f"--set {key}: the command sets this itself. Leave it out.")
        if not _exists(key, config):
            plain = [name for name, default in config.get().items() if not isinstance(default, dict | list)]
            known = [name for name in plain if name not in _SET_BY_THE_COMMAND]
            nested = [f"{name}#{inner}" for name, of in config.get().items() if isinstance(of, dict) for inner in of]
            near = get_close_matches(key, known + nested, 1) or [name for name in nested if name.endswith(f"#{key}")]
            remedy = f"Did you mean {near[0]}?" if near else f"Settings include {', '.join(known)}."
            raise InputError(f"--set {key}: no such setting. {remedy}")
        for kinds, words in (((bool,), "true or false"), ((int, float), "a number")):
            if type(config[key]) in kinds and type(value) not in kinds:
                raise InputError(f"--set {key}={value}: give {words}, such as {str(config[key]).lower()}.")
    return dict(settings)


def _exists(key: str, config: ConfigParser) -> bool:
    try:
        return bool(key) and key in config
    except (ValueError, IndexError):  # a path through a plain value, or past the end of a list
        return False


def settings_of(init: Bundle, config: ConfigParser) -> dict[str, Any]:
    """Start from `init`, or an ensemble's first member, and build a network of the same kind in the same way."""
    settings: dict[str, Any] = {"init": str(init.root.resolve())}
    definition = read_json(init.config("inference"))["network_def"]
    while ".ensemble." in definition["_target_"]:
        definition = definition["members"][0]
    if definition["_target_"] == config["network_def#_target_"]:
        settings["image_size"] = init.image_size
        for key, value in definition.items():
            wired = config["network_def"].get(key)
            if key not in _OF_THE_DATA:
                is_reference = isinstance(wired, str) and wired.startswith("@")
                settings[wired[1:] if is_reference else f"network_def#{key}"] = value
    return settings
