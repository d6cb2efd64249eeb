"""Cases from a folder, as publishers and annotation tools lay them out."""

from pathlib import Path

from sonobundle.data.case import Case
from sonobundle.data.exports import find_originals, merge_exports
from sonobundle.data.folder_annotations import add_annotations
from sonobundle.data.folder_names import describe
from sonobundle.data.layout import name_in, pairing_key, read_layout
from sonobundle.data.problems import Listing, Problem


def scans_in(root: Path) -> list[Case]:
    """Without annotations. Where there are some, the pictures that were exported to draw them on are left out."""
    layout = read_layout(root)
    cases = {path: Case(path.absolute(), name_in(root, path)) for path in layout.masks_of}
    originals = find_originals(cases, root) if any(path.suffix.lower() == ".json" for path in layout.documents) else {}
    return [case for path, case in cases.items() if not (path in originals and originals[path].unaltered)]


def read_folder(root: Path) -> Listing:
    layout = read_layout(root)
    cases = {
        path: Case(path.absolute(), name_in(root, path), masks=tuple(mask.absolute() for mask in masks))
        for path, masks in layout.masks_of.items()
    }
    stray = "is a mask without an image. Name it <image>_mask.png, or remove it."
    problems = [Problem("stray_mask", name_in(root, mask), stray) for mask in layout.stray_masks]
    problems += add_annotations(cases, layout.documents, root)
    originals = find_originals(cases, root)
    # Exports in folders of their own are described apart, lest `originals` and `drawn` be taken for classes.
    apart = {
        path for path, (dicom, _) in originals.items() if pairing_key(path, root)[0] != pairing_key(dicom, root)[0]
    }
    headers = {path: originals[path].path if path in originals else case.image for path, case in cases.items()}
    problems += describe(cases, {path: header for path, header in headers.items() if path not in apart}, root)
    problems += describe(cases, {path: headers[path] for path in sorted(apart)}, root)
    problems += merge_exports(cases, originals)
    return Listing(list(cases.values()), problems)
