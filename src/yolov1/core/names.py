"""When two names are the same: those of classes, and those of files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

_COCO_NAMES = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}
"""The six classes that PASCAL VOC and COCO name differently."""


def clean_name(name: object) -> str:
    """A class name without stray spaces or control characters, and with accents composed as most systems type them."""
    return unicodedata.normalize("NFC", " ".join(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", str(name)).split()))


def folded(name: str) -> str:
    """A name as Windows and macOS compare files: whatever its case, and however its accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def class_numbers(classes: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Each class's position in `names`, or -1.

    An exact match is preferred to one that differs in case. VOC's and COCO's names for one class also match, unless
    either list has both.
    """
    distinct = _collisions([map(folded, classes), map(folded, names)], _coco_name)
    position = {_coco_name(name): number for number, name in enumerate(names) if _coco_name(name) not in distinct}
    position |= {folded(name): number for number, name in enumerate(names)}
    position |= {name: number for number, name in enumerate(names)}
    found = (position.get(name, position.get(folded(name))) for name in classes)
    synonyms = (-1 if _coco_name(name) in distinct else position.get(_coco_name(name), -1) for name in classes)
    return np.array([other if own is None else own for own, other in zip(found, synonyms, strict=True)], int)


def first_spellings(lists: Sequence[Sequence[str]]) -> dict[str, str]:
    """Map each name in several class lists to the first name that stands for the same class.

    Names match as in `class_numbers`. Two names that one list has side by side stay two classes.
    """
    synonyms, cases = _collisions(lists, _coco_name), _collisions(lists, folded)
    first: dict[str, str] = {}
    spellings = {}
    for name in (name for names in lists for name in names):
        key = _coco_name(name) if _coco_name(name) not in synonyms else name if folded(name) in cases else folded(name)
        spellings[name] = first.setdefault(key, name)
    return spellings


def _coco_name(name: str) -> str:
    return _COCO_NAMES.get(folded(name), folded(name))


def _collisions(lists: Iterable[Iterable[str]], key: Callable[[str], str]) -> set[str]:
    """The keys that two different names of one list share."""
    return {shared for names in lists for shared, count in Counter(map(key, set(names))).items() if count > 1}
