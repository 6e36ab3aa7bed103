"""What the names of folders and files mean in a dataset."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from yolov1.datasets.dataset import SPLITS
from yolov1.media.images import SUFFIXES

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
LABEL_FOLDERS = ("labels", "annotations")
_SPLIT_WORDS = {
    "train": r"train[\W_]?val|train|training",
    "val": r"val|valid|validate|validation|minival|dev|eval|evaluation",
    "test": r"test|tests|testing|h[eo]ld[\W_]?out",
}
_ENDING = r"(?:[\W_]?(?:set|data|dataset|images|imgs))?"
_SPLIT = re.compile(
    f"(?<![a-z])(?:{'|'.join(f'(?P<{split}>{words})' for split, words in _SPLIT_WORDS.items())}){_ENDING}(?![a-z])"
)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


@lru_cache(1024)
def _splits_mentioned(name: str) -> frozenset[str | None]:
    return frozenset(match.lastgroup for match in _SPLIT.finditer(name.lower()))


def most_held_out(splits: Iterable[str | None]) -> str | None:
    """Test before val before train. Where names disagree, this choice never trains on held-out images."""
    return max(filter(None, splits), key=SPLITS.index, default=None)


def split_named(name: str) -> str | None:
    """The split that a name such as `valid`, `train2017`, `test_set` or `instances_val` stands for."""
    return most_held_out(_splits_mentioned(name))


def is_split_name(name: str) -> bool:
    """Whether a name is a split's and says nothing else, as `Train` and `val2017` are, and `train_log` is not."""
    return bool(_SPLIT.fullmatch(name.lower().rstrip("0123456789_- ")))


@lru_cache(1024)
def split_in(names: tuple[str, ...]) -> str | None:
    """The split that the names along a path stand for. `test/train` is test, but `train_test_split/train` is train."""
    *outer, inner = [splits for splits in map(_splits_mentioned, names) if splits] or [frozenset()]
    return most_held_out(inner.union(*(splits for splits in outer if len(splits) == 1)))


def own_split(root: Path) -> str | None:
    """The split of a folder that is one split of a larger dataset, which a training folder beside it shows."""
    root = root.resolve()
    root = root.parent if root.name.lower() in IMAGE_FOLDERS else root
    if not (split := split_named(root.name)):
        return None
    beside = (path.name for path in root.parent.glob("[tT][rR]*") if os.path.isdir(path))  # noqa: PTH112
    return split if any(is_split_name(name) and split_named(name) == "train" for name in beside) else None


def split_of(folder: Path, root: Path) -> str:
    """The split of the images in a folder below the root. It is train if no name says otherwise."""
    return split_in(folder.relative_to(root).parts) or own_split(root) or "train"


def is_dataset_folder(name: str) -> bool:
    """Whether a folder's name is one that datasets use for their images, labels or splits."""
    return name.lower() in IMAGE_FOLDERS or name.lower().startswith(("label", "annotation")) or bool(split_named(name))
