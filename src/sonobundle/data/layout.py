"""Which files of a folder are scans, and which are their masks."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from sonobundle.errors import InputError
from sonobundle.folders import OUTPUT_MARKER
from sonobundle.scans.formats import format_by_suffix
from sonobundle.scans.reader import is_scan_file

IMAGE_FOLDERS = frozenset({"images", "image", "imgs", "img"})
_MASK_FOLDERS = frozenset({"masks", "mask"})
# These words could as well name a class or a scan, so they mean a mask only where there is an image to go with it.
_POSSIBLE_MASK_FOLDERS = frozenset({"labels", "label", "annotations", "gt", "ground_truth", "segmentations"})
_FORMAT_FOLDERS = frozenset({"dicom", "dicoms", "dcm", "png", "jpg", "jpeg", "labelme", "json", "outlines"})
_ROLE_FOLDERS = IMAGE_FOLDERS | _MASK_FOLDERS | _POSSIBLE_MASK_FOLDERS | _FORMAT_FOLDERS
_POSSIBLE_MASK = re.compile(r"(.+)[ _.-](?:tumou?r|other|seg|segmentation|gt|label)[ _-]?\d*")
_MASK = re.compile(r"(?:(.+)[ _.-])?masks?(?:[ _-]?\d+)?")
_IMAGE = re.compile(r"(?:(.+)[ _.-])?(?:image|img)")
# Beside its DICOMDIR, a patient's disc has a viewer with icons, and previews for a browser.
_DISC_EXTRAS = re.compile(r"viewer|^ihe_pdi$", re.IGNORECASE)

_Key = tuple[tuple[str, ...], str]


@dataclass
class Layout:
    masks_of: dict[Path, list[Path]] = field(default_factory=dict)  # every scan, in order
    stray_masks: list[Path] = field(default_factory=list)
    documents: list[Path] = field(default_factory=list)  # tables and JSON files


def read_layout(root: Path) -> Layout:
    layout = Layout()
    files = []
    for path in walk(root):
        if path.suffix.lower() in (".json", ".csv", ".xlsx"):
            layout.documents.append(path)
        elif is_scan_file(path):
            files.append(path)
    keys = {path: pairing_key(path, root) for path in files}
    present = set(keys.values())
    mask_folders = _mask_folders({path.parent for path in files}, root)
    scans: dict[_Key, list[Path]] = defaultdict(list)
    masks: dict[Path, list[_Key]] = {}
    for path, (folders, stem) in keys.items():
        certain, possible = _MASK.fullmatch(stem), _POSSIBLE_MASK.fullmatch(stem)
        if path.parent in mask_folders or certain or (possible and (folders, possible[1]) in present):
            masks[path] = [(folders, name) for name in _image_stems(stem)]
        else:
            scans[folders, stem].append(path)
            layout.masks_of[path] = []
    by_stem = defaultdict(list)
    for key in scans:
        by_stem[key[1]].append(key)
    for path, candidates in masks.items():
        # masks/ may be flat where images/ has class folders. A name that is unique then tells the image.
        below = [
            by_stem[stem][0]
            for folders, stem in candidates
            if len(by_stem[stem]) == 1 and by_stem[stem][0][0][: len(folders)] == folders
        ]
        owners = next((scans[key] for key in candidates + below if key in scans), [])
        for owner in owners:
            layout.masks_of[owner].append(path)
        if not owners:
            layout.stray_masks.append(path)
    return layout


def _mask_folders(folders: set[Path], root: Path) -> set[Path]:
    lineages = {folder: (folder.relative_to(root) / "file").parents for folder in folders}
    beside_scans = {one.parent for lineage in lineages.values() for one in lineage if one.name.lower() in IMAGE_FOLDERS}

    def holds_masks(folder: Path) -> bool:
        name = folder.name.lower()
        return name in _MASK_FOLDERS or (name in _POSSIBLE_MASK_FOLDERS and folder.parent in beside_scans)

    return {folder for folder, lineage in lineages.items() if any(map(holds_masks, lineage))}


def _image_stems(mask_stem: str) -> list[str]:
    """What the image of a mask may be called, the likeliest first."""
    stems = [mask_stem, mask_stem.replace("mask", "image"), mask_stem.replace("mask", "img")]
    if prefixed := re.fullmatch(r"mask[ _-]?(.+)", mask_stem):
        stems.append(prefixed[1])
    if suffixed := _MASK.fullmatch(mask_stem) or _POSSIBLE_MASK.fullmatch(mask_stem):
        stems.append(suffixed[1] or "")
    return stems


def pairing_key(path: Path, root: Path) -> _Key:
    """What a scan and its mask have in common: `a/images/7 Image.bmp` and `a/masks/7.png` both give (a, 7)."""
    folders = tuple(part for part in path.parts[len(root.parts) : -1] if part.lower() not in _ROLE_FOLDERS)
    name = Path(path.name.casefold().removesuffix(".gz"))
    stem = name.name if name.suffix[1:].isdecimal() else name.stem  # a DICOM UID has dots but no extension
    stem = stem.removesuffix(".dcm")  # converters add their suffix to the whole name
    named_image = _IMAGE.fullmatch(stem)
    return folders, (named_image[1] or "") if named_image else stem


def name_in(root: Path, path: Path) -> str:
    return path.relative_to(root).as_posix()


def is_dicom(path: Path) -> bool:
    """For a file of a layout, which takes nothing else without a suffix that it knows."""
    return path.suffix.lower() != ".json" and format_by_suffix(path) in ("dicom", None)


def walk(root: Path) -> list[Path]:
    """Every file under `root`, but for clutter and our own output folders."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be listed ({error.strerror}). Check its permissions.")

    seen = {root.resolve()}  # ends loops of links
    found: list[Path] = []
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        kept = []
        if "DICOMDIR" in map(str.upper, names):
            folders[:] = [name for name in folders if not _DISC_EXTRAS.search(name)]
        for name in sorted(folders):
            folder = Path(parent, name)
            if _is_clutter(name) or folder.resolve() in seen or os.path.lexists(folder / OUTPUT_MARKER):
                continue
            seen.add(folder.resolve())
            kept.append(name)
        folders[:] = kept
        found.extend(Path(parent, name) for name in names if not _is_clutter(name))
    return sorted(found)


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")
