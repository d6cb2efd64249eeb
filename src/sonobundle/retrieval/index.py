"""Searching an index."""

import logging
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sonobundle.bundles.catalog import METADATA, open_bundle
from sonobundle.data.case import Case
from sonobundle.data.digests import pixel_digest
from sonobundle.data.masks import read_mask
from sonobundle.data.problems import some_of
from sonobundle.errors import InputError
from sonobundle.parallel import WORKERS
from sonobundle.retrieval.encoders import OnnxEncoders
from sonobundle.retrieval.retriever import Retrieved, Retriever
from sonobundle.retrieval.store import MODEL, SIDES, Hit, Store, as_hit
from sonobundle.scans.reader import read
from sonobundle.scans.scan import Scan
from sonobundle.transforms.text import split_clauses

MOST_HITS, _LONGEST_QUERY = 1000, 10_000

Image = str | Path | Scan | np.ndarray

logger = logging.getLogger("sonobundle")


class Index:
    """An index in memory, with its model. Get one from `sonobundle.open_index`."""

    def __init__(self, root: str | Path) -> None:
        self.store = Store(Path(root))
        if not (self.store.root / MODEL / METADATA).is_file():
            raise InputError(f"{root}: its copy of the model is missing. Repeat the `index` command.")
        bundle = open_bundle(self.store.root / MODEL)
        self.model = Retriever(bundle, OnnxEncoders(bundle, threads=WORKERS))

    def __len__(self) -> int:
        return len(self.store)

    def search(
        self,
        text: str | None = None,
        image: Image | None = None,
        top: int = 10,
        mask: str | Path | np.ndarray | None = None,
        find: str | None = None,
        any_anatomy: bool = False,
        page: str | Path | None = None,
    ) -> list[Hit]:
        """Find the cases that fit a text or a scan.

        Args:
            text: a report or a few words, in the language that the model was trained on.
            image: a file, a scan, or pixels as `Scan.from_array` takes them.
            top: how many hits, at most.
            mask: the nodule in `image`, as a file or an array. Without one the model looks for it.
            find: compare with the cases' `images` or `reports`. By default, with the kind that the query is not.
            any_anatomy: also search when the DICOM header names another organ.
            page: a folder, into which to write the hits with their pictures as `search.html`.

        Returns:
            Best first, each hit's `score`, `image`, `report`, `label`, `patient` and `path`.
        """
        if (text is None) == (image is None):
            raise InputError("Give either a text or an image to search by.")
        if mask is not None and (image is None or not self.model.takes_masks):
            raise InputError("--mask goes with --image, and a model that was trained with masks. Leave it out.")
        if not 1 <= top <= MOST_HITS:
            raise InputError(f"--top {top}: give 1 to {MOST_HITS}.")
        if find not in (None, *SIDES):
            raise InputError(f"--find {find}: choose {' or '.join(SIDES)}.")
        query: str | Retrieved
        if image is None:
            query, embedding, side, among = str(text), self._embed_text(str(text)), "reports", find or "images"
        else:
            query = self._examine(image, mask, any_anatomy)
            embedding, side, among = query.embedding, "images", find or "reports"
            if among == "images" and mask is None:  # An indexed scan has its mask's help, and so finds itself first.
                indexed = self.store.image_embedding(pixel_digest(query.scan))
                embedding = embedding if indexed is None else indexed
        found = self.store.nearest(embedding, side, among, top)
        if not found:
            raise InputError(f"{self.store.root}: holds no reports that its model can read. Use --find images.")
        if page is not None:
            from sonobundle.retrieval.page import write_hits

            write_hits(Path(page), self.model.bundle, query, among, found)
        return [as_hit(*each) for each in found]

    def _embed_text(self, text: str) -> np.ndarray:
        if len(text) > _LONGEST_QUERY:
            raise InputError(
                f"The query has {len(text):,} characters, and the limit is {_LONGEST_QUERY:,}. Shorten it."
            )
        words = dict.fromkeys(chain.from_iterable(split_clauses(text)))
        if not words:
            raise InputError("The query is empty. Give some words, such as a finding from a report.")
        unknown = [word for word in words if not self.model.vocabulary.knows(word)]
        if len(unknown) == len(words):
            raise InputError(
                f"The model knows none of the query's words ({some_of(unknown)}). Use the language and the terms of "
                "the reports that it was trained on."
            )
        if unknown:
            logger.warning("Warning: left out of the query, as unknown to the model: %s.", some_of(unknown))
        return self.model.embed_text(text).embedding

    def _examine(self, image: Image, mask: str | Path | np.ndarray | None, any_anatomy: bool) -> Retrieved:
        if isinstance(image, np.ndarray):
            image = Scan.from_array(image)
        scan = image if isinstance(image, Scan) else read(image)
        name = str(scan.path or "array")
        if isinstance(mask, str | Path):
            mask = read_mask(Case(Path(name), name, masks=(Path(mask),)), scan)
        result = self.model.predict(scan, mask=mask, any_anatomy=any_anatomy)
        assert isinstance(result, Retrieved)
        if result.status != "ok":
            raise InputError(f"{name}: {result.message.replace('predict', 'search')}")
        return result


def open_index(index: str | Path) -> Index:
    """Load an index, to search it many times."""
    return Index(index)


def search(index: str | Path, text: str | None = None, image: Image | None = None, **options: Any) -> list[Hit]:
    """Load an index and search it once. See `Index.search`."""
    return Index(index).search(text, image, **options)
