"""One scan of a data set, with all that is known about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

SPLITS = ("train", "val", "test")
NORMAL_LABELS = frozenset({"normal", "正常"})


@dataclass(frozen=True)
class Outline:
    """A region drawn in Labelme or VIA, in (x, y) pixels."""

    shape: Literal["polygon", "bitmap"]
    points: tuple[tuple[float, float], ...]  # a polygon's corners, or the top left corner of a bitmap
    name: str = ""
    png: bytes = field(default=b"", repr=False)
    drawn_on: tuple[int, int] | None = None  # (rows, columns) of the picture, where the annotation says


@dataclass(frozen=True)
class Case:
    image: Path
    name: str  # as the user knows it
    origin: str = ""  # "data.csv row 12", or the name
    masks: tuple[Path, ...] = ()
    outlines: tuple[Outline, ...] = ()
    label: str | None = None
    patient: str | None = None
    split: str | None = None
    fold: int | None = None
    spacing_mm: tuple[float, float] | None = None
    exam: str | None = None
    zone: str | None = None
    report: str | None = None
    elastogram: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not self.origin:
            object.__setattr__(self, "origin", self.name)

    def annotated_as(self, other: "Case") -> "Case":
        """This scan, with what was drawn and noted on the other too."""
        return replace(
            self,
            masks=tuple(dict.fromkeys(self.masks + other.masks)),
            outlines=self.outlines + other.outlines,
            label=other.label or self.label,
            patient=other.patient or self.patient,
            split=other.split or self.split,
            columns={**self.columns, **other.columns},
        )

    @property
    def bitmaps(self) -> bytes:
        """What a digest of the outlines needs besides their `repr`."""
        return b"".join(outline.png for outline in self.outlines)

    @property
    def normal(self) -> bool:
        return self.label in NORMAL_LABELS

    @property
    def outlined(self) -> bool:
        """Whether it is known where the lesions are, if there are any."""
        return bool(self.masks or self.outlines) or self.normal
