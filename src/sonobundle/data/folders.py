"""Cases from a folder, as publishers and annotation tools lay them out."""

from pathlib import Path

from sonobundle.data.case import Case
from sonobundle.data.exports import merge_exports
from sonobundle.data.folder_annotations import add_annotations
from sonobundle.data.folder_names import describe
from sonobundle.data.layout import name_in, read_layout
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
    problems += merge_exports(cases, root)
    described = describe(cases, root)
    return Listing(described.cases, problems + described.problems)
