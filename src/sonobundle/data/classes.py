"""Which classes a data set has, and which of two is the positive one."""

import re
from collections.abc import Sequence

from sonobundle.data.case import Case
from sonobundle.data.cells import fold_text
from sonobundle.errors import InputError

_NEGATIVE = {"benign", "normal", "healthy", "negative", "neg", "control", "reactive", "no", "false", "良性", "正常"}
_POSITIVE = {"abnormal", "diseased", "positive", "pos", "yes", "异常"}
_CANCER = re.compile("malign|metasta|cancer|carcinom|lymphom|sarcom|恶性|癌")
_MOST_CLASSES = 100


def order_classes(cases: Sequence[Case], positive: object = None) -> list[str]:
    """The labels in alphabetical order, but of two, `positive` or the one that reads as disease comes last."""
    classes = sorted({case.label for case in cases if case.label})
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"There are {len(classes)} labels, and the limit is {_MOST_CLASSES}. Check the label column.")
    if positive is None:
        return sorted(classes, key=_reads_as_disease) if len(classes) == 2 else classes
    chosen = fold_text(str(positive))
    if len(classes) != 2 or chosen not in classes:
        raise InputError(
            f"positive_class={positive}: it must be one of two classes, and there are {', '.join(classes)}."
        )
    return sorted(classes, key=chosen.__eq__)


def is_a_guess(classes: Sequence[str]) -> bool:
    """Whether the names of two classes leave open which is the disease."""
    return len(set(map(_reads_as_disease, classes))) == 1


def _reads_as_disease(label: str) -> int:
    negated = label.startswith(("non", "not ", "no ", "no_", "非")) or label.endswith("free")
    return -1 if negated or label in _NEGATIVE else int(label in _POSITIVE or bool(_CANCER.search(label)))
