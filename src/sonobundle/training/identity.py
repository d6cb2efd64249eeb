"""The proof that a resumed run is the same run, and words for what differs if it is not."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from textwrap import shorten
from typing import Any

from sonobundle.bundles.catalog import FORMAT_VERSION
from sonobundle.data.case import Case


def identify(
    cases: Iterable[tuple[str, Case]], pixel_digests: Mapping[Path, str], settings: dict[str, Any]
) -> dict[str, Any]:
    """The settings, one digest of the cases with their splits, and one of each case, to name what changed."""
    whole, each = hashlib.sha256(), {}
    for part, case in cases:
        content = (pixel_digests[case.image], case.label, case.report, case.outlines)
        files = b"".join(file.read_bytes() for file in filter(None, (*case.masks, case.elastogram)))
        files += case.bitmaps
        whole.update(repr((part, *content)).encode() + files)
        each[case.name] = zlib.crc32(repr(content).encode() + files)
    return {"format_version": FORMAT_VERSION, "data": whole.hexdigest(), "cases": each, "settings": settings}


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changed = _changed_settings(before["settings"], now["settings"])
    if before["data"] != now["data"]:
        changed.append(f"the data ({_changed_data(before.get('cases', {}), now['cases'])})")
    return changed


def _changed_settings(before: dict[str, Any], now: dict[str, Any], within: str = "") -> list[str]:
    """Each by its name for `--set`, with its earlier value."""
    changed = []
    for key in sorted(before.keys() | now.keys()):
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            changed += _changed_settings(old, new, f"{within}{key}#")
        elif old != new:
            changed.append(f"{within}{key} (it had {shorten(json.dumps(old, ensure_ascii=False), 80)})")
    return changed


def _changed_data(before: dict[str, int], now: dict[str, int]) -> str:
    for name in sorted(before.keys() | now.keys()) if before else ():
        if before.get(name) != now.get(name):
            return f"{name} {'is new' if name not in before else 'has changed' if name in now else 'is gone'}"
    return "their split or order"
