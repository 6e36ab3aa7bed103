"""Finding the images that lists and annotation files name, when the paths in them are partial or out of date."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from yolov1.core.names import folded
from yolov1.datasets.inventory import Inventory
from yolov1.datasets.paths import IMAGE_FOLDERS, LABEL_FOLDERS, is_dataset_folder, is_image_name, split_in, split_named

Found = dict[str, Path | None]


class Subset(NamedTuple):
    """The image names of one list or annotation file. They are paths from the folder `base`, or end like such paths."""

    names: Sequence[str]
    base: Path
    title: tuple[str, ...]
    """The names of its folders and its file, which may tell its split."""
    is_list: bool = False
    """A list names only images below its base, but may take them from any folder there."""


class ImageFinder:
    """A missing image is never replaced by one of the same name from another subset's folder."""

    def __init__(self, inventory: Inventory, images: Iterable[Path]) -> None:
        self._inventory, self._images = inventory, list(images)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """The images under their folded names and stems."""
        index = defaultdict(list)
        for image in self._images:
            index[name := folded(image.name)].append(image)
            index[name.rpartition(".")[0]].append(image)
        return index

    @cached_property
    def _by_folder_and_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for image in self._images:
            index[name := folded("/".join(image.parts[-2:]))].append(image)
            index[name.rpartition(".")[0]].append(image)
        return index

    def _namesakes(self, path: str) -> Sequence[Path]:
        """The folder narrows the search where names repeat, as the frames of many videos do."""
        *folders, name = folded(path).rsplit("/", 2)
        return (folders and self._by_folder_and_name.get(f"{folders[-1]}/{name}")) or self._by_name.get(name, ())

    def knows(self, name: str) -> bool:
        return folded(_slashed(name).rpartition("/")[2]) in self._by_name

    def find_all(self, subsets: Sequence[Subset]) -> list[Found]:
        """For each subset, the image that each name stands for, or None if it is missing or ambiguous."""
        results = []
        for subset in subsets:
            # If any of its images is in a folder that is named after the subset, all must be.
            found = {} if subset.is_list else self._find(subset, partial(self._is_named_after, subset))
            if not any(found.values()):
                found = self._find(subset, partial(self._is_unclaimed, subset, subsets))
            results.append(found)
        for index, subset in enumerate(subsets):
            # A subset that has no folder of its own was drawn from another's, as COCO's minival is from val2014.
            if not any(results[index].values()) and not self._has_folder(subset):
                taken = {image for found in results for image in found.values()}
                results[index] = self._find(subset, lambda _: True, taken)
        return results

    def _has_folder(self, subset: Subset) -> bool:
        folders = tuple(f"_{name}" for name in self._inventory.folder_names - set(LABEL_FOLDERS))
        return any(f"_{folded(name)}".endswith(folders) for name in subset.title)

    def _is_named_after(self, subset: Subset, folder: Path) -> bool:
        names = self._inventory.names_below(folder.parts)
        if split := split_in(names):
            return split == split_in(subset.title) and _split_words(subset.title).endswith(_split_words(names))
        return any(
            f"_{name}".endswith(f"_{part}") for name in subset.title for part in names if not is_dataset_folder(part)
        )

    def _is_unclaimed(self, subset: Subset, subsets: Sequence[Subset], folder: Path) -> bool:
        """Whether a folder belongs neither to another split, nor to another annotation file."""
        split, own = split_in(subset.title), split_in(self._inventory.names_below(folder.parts))
        if split and own and split != own:
            return False
        return subset.is_list or not any(self._is_named_after(other, folder) for other in subsets)

    def _find(self, subset: Subset, may_look_in: Callable[[Path], bool], taken: Container[Path | None] = ()) -> Found:
        inventory, base = self._inventory, subset.base
        paths = {name: _slashed(name) for name in subset.names}
        beside = inventory.listing(base)
        near = {name for name, path in paths.items() if is_image_name(path) and ("/" in path or beside.spelling(path))}
        found = {name: inventory.find(base / path) if name in near else None for name, path in paths.items()}
        confined = subset.is_list or any(found.values())
        is_allowed = cache(lambda parts: may_look_in(Path(*parts)))
        claims = defaultdict(list)
        for name in [name for name, image in found.items() if not image]:
            namesakes = self._namesakes(paths[name])
            images = [image for image in namesakes if is_allowed(image.parts[:-1]) and not (taken and image in taken)]
            fit, best = self._best_fits(
                paths[name], [i for i in images if not confined or inventory.is_inside(i, base)]
            )
            if image := self._choose(paths[name], best, subset):
                claims[image].append((fit, name))
        exact = set(found.values()) if claims else set()
        for (
            image,
            rivals,
        ) in claims.items():  # where several names lead to one image, it goes to the best fit or to none
            rivals.sort(reverse=True)
            if image not in exact and (len(rivals) == 1 or rivals[0][0] > rivals[1][0]):
                found[rivals[0][1]] = image
        return found

    def _best_fits(self, path: str, images: list[Path]) -> tuple[int, list[Path]]:
        """The most folders that any of the images shares with the end of a path, and the images that do."""
        *folders, _ = folded(path).split("/")
        if not folders:
            return 0, images
        shared = {}
        for image in images:
            actual = [folded(part) for part in image.parts[:-1]]
            count = sum(takewhile(bool, map(str.__eq__, reversed(folders), reversed(actual), strict=False)))
            other = folders[-count - 1] if count < len(folders) else ""
            is_elsewhere = other and other in self._inventory.folder_names and other not in actual
            splits = {split_named(other), self._split(image)} - {None}
            if not is_elsewhere and (len(splits) < 2 or split_in(tuple(actual[len(actual) - count :]))):
                shared[image] = count
        most = max(shared.values(), default=0)
        return most, [image for image, count in shared.items() if count == most]

    def _choose(self, path: str, images: list[Path], subset: Subset) -> Path | None:
        if len(images) > 1:
            for prefers in (
                lambda image: self._split(image) == split_in(subset.title),
                lambda image: any(f"_{subset.title[-1]}".endswith(f"_{part}") for part in image.parts[:-1]),
                lambda image: path.rpartition("/")[2] in (image.name, image.stem),
                lambda image: image.parent.name.lower() in IMAGE_FOLDERS,
            ):
                images = list(filter(prefers, images)) or images
        return images[0] if len(images) == 1 else None

    def _split(self, image: Path) -> str | None:
        return split_in(self._inventory.names_below(image.parts[:-1]))


def _slashed(name: str) -> str:
    return name.strip().replace("\\", "/")


def _split_words(names: Iterable[str]) -> str:
    """The names that tell a split, joined so that `instances_val2017` ends like the folder `val2017`."""
    return "".join(f"_{folded(name)}" for name in names if split_named(name))
