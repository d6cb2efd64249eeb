"""Cases from a folder, as publishers and annotation tools lay them out."""

from pathlib import Path

from sonobundle.data.case import Case
from sonobundle.data.exports import find_originals, merge_exports
from sonobundle.data.folder_annotations import add_annotations
from sonobundle.data.folder_names import describe
from sonobundle.data.layout import name_in, pairing_key, read_layout
from sonobundle.data.problems import Listing, Problem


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
    problems += describe(cases, {path: case.image for path, case in cases.items() if path not in apart}, root)
    problems += describe(cases, {path: originals[path].path for path in sorted(apart)}, root)
    problems += merge_exports(cases, originals)
    return Listing(list(cases.values()), problems)
