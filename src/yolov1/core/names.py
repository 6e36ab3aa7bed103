"""When two names are the same: those of classes, and those of files."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np


def clean_name(name: object) -> str:
    """A class name without stray spaces or control characters, and with accents composed as most systems type them."""
    return unicodedata.normalize("NFC", " ".join(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", str(name)).split()))


def folded(name: str) -> str:
    """A name as Windows and macOS compare files: whatever its case, and however its accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def class_numbers(classes: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Each class's position in `names`, or -1. Case is ignored unless it tells two names apart."""
    position = {folded(name): number for number, name in enumerate(names)} | {n: i for i, n in enumerate(names)}
    return np.array([position.get(name, position.get(folded(name), -1)) for name in classes], int)
