"""Which pictures to train on, and which to validate on."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from yolov1.core.errors import Yolov1Error
from yolov1.datasets.checks import drop_undecodable, duplicates
from yolov1.datasets.dataset import Dataset, Sample

T = TypeVar("T")
TOO_FEW_TO_SPLIT = 20


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def hold_out(items: Sequence[T], seed: int, most: int = 500) -> tuple[list[T], list[T]]:
    """A seeded 85% and 15%, each in its order."""
    held = set(random.Random(seed).sample(range(len(items)), min(most, round(0.15 * len(items)))))
    return [item for i, item in enumerate(items) if i not in held], [item for i, item in enumerate(items) if i in held]


def training_splits(
    dataset: Dataset, seed: int, merge_val: bool, say: Callable[[str], None]
) -> tuple[list[Sample], list[Sample]]:
    """Training and validation pictures. No test picture is in either, nor any copy of one."""
    splits = {name: dataset.splits.get(name, []) for name in ("train", "val", "test")}
    if merge_val:
        splits |= {"train": splits["train"] + splits["val"], "val": []}
    copies = set()
    for group in duplicates(splits):
        copies |= {sample for split, sample in group if split != group[-1][0]}
    if copies:
        say(f"Leaving out {len(copies)} pictures that are copies of validation or test pictures.")
    train, val = ([sample for sample in splits[name] if sample not in copies] for name in ("train", "val"))
    if not any(len(sample.objects()[1]) for sample in train):
        present = ", ".join(dataset.splits)
        raise Yolov1Error(f"there are no objects to train on in a train split; the splits are {present}")

    val = drop_undecodable(val, dataset.problems)
    if any(len(sample.boxes) for sample in val):
        return train, val
    if len(train) >= TOO_FEW_TO_SPLIT:
        kept, val = hold_out(train, seed)
        val = drop_undecodable(val, dataset.problems)
        if all(any(len(sample.objects()[1]) for sample in part) for part in (kept, val)):
            say(f"No validation split: holding out {len(val)} pictures, chosen by seed {seed}.")
            seen = {sample for group in duplicates({"train": kept, "val": val}) for _, sample in group}
            unseen = [sample for sample in val if sample not in seen]
            if any(len(sample.boxes) for sample in unseen):
                return kept, unseen
            say("They are all copies of training pictures, so the scores will be too good.")
            return kept, val
    say("No validation split, and too few labelled pictures to hold any out: scores are on the training pictures.")
    train = drop_undecodable(train, dataset.problems)
    if not train:
        raise dataset.problems[-1]
    return train, train
