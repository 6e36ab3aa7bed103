"""Which images to train on and which to validate on, and which ones a model has already seen."""

import base64
import hashlib
import random
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import NamedTuple

from yolov1.core.errors import FileError, Yolov1Error
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.core.spec import ModelSpec
from yolov1.core.words import counted
from yolov1.datasets.checks import drop_undecodable
from yolov1.datasets.dataset import Dataset, Sample

TOO_FEW_TO_SPLIT = 20
HELD_OUT_SHARE, LEAST_HELD_OUT, MOST_HELD_OUT = 0.15, 3, 500
DIGEST_BYTES = 6


class Splits(NamedTuple):
    train: list[Sample]
    val: list[Sample]
    held_out: bool
    """False if the model is or was trained on the images of `val`, so that their score is a training score."""
    digests: set[bytes]
    """Of the training images."""


def spread[T](items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def content_digests(samples: Iterable[Sample]) -> dict[Sample, bytes]:
    """The start of the SHA-256 of each image's file."""

    def digest(sample: Sample) -> tuple[Sample, bytes]:
        try:
            with sample.path.open("rb") as file:
                return sample, hashlib.file_digest(file, "sha256").digest()[:DIGEST_BYTES]
        except OSError as error:
            raise FileError(sample.path, error) from None

    batches = ordered_map(lambda batch: list(map(digest, batch)), batched(samples, 64), usable_cores())
    return dict(pair for batch in batches for pair in batch)


def seen_digests(spec: ModelSpec | None) -> set[bytes]:
    record = spec.training.images if spec else ""
    data = base64.b64decode(record)
    return {data[start : start + DIGEST_BYTES] for start in range(0, len(data), DIGEST_BYTES)}


def trained_on(spec: ModelSpec, digests: set[bytes]) -> str:
    """A model's record of its training images, once these are added to it."""
    return base64.b64encode(b"".join(sorted(seen_digests(spec) | digests))).decode()


def unseen(samples: Sequence[Sample], spec: ModelSpec) -> list[Sample]:
    """The samples whose images a model does not record having been trained on."""
    if not (seen := seen_digests(spec)):
        return list(samples)
    return [sample for sample, digest in content_digests(samples).items() if digest not in seen]


def hold_out_by_seed[T](items: Sequence[T], seed: int, most: int = MOST_HELD_OUT) -> tuple[list[T], list[T]]:
    """A seeded 85% and 15%, each in its order."""
    held = set(random.Random(seed).sample(range(len(items)), min(most, round(HELD_OUT_SHARE * len(items)))))
    return [item for i, item in enumerate(items) if i not in held], [item for i, item in enumerate(items) if i in held]


def held_out_digests(candidates: set[bytes]) -> set[bytes]:
    """The digests in the lowest 15% of their range, so that an image keeps its side when others are added."""
    count = sum(int.from_bytes(digest) < HELD_OUT_SHARE * 256**DIGEST_BYTES for digest in candidates)
    return set(sorted(candidates)[: min(max(count, LEAST_HELD_OUT), MOST_HELD_OUT)])


def training_splits(
    dataset: Dataset,
    merge_val: bool,
    say: Callable[[str], object],
    start: ModelSpec | None = None,
    seed: int | None = None,
) -> Splits:
    """Training and validation images. No test image is in either, nor is any copy of one.

    Images that the `start` model was trained on are not used for validation, if there are others.
    With a `seed`, it chooses the images to hold out, instead of their content.
    """
    train, val, test = (dataset.splits.get(name, []) for name in ("train", "val", "test"))
    train, val = (train + val, []) if merge_val else (train, val)
    digests, seen, total = content_digests(train + val + test), seen_digests(start), len(train) + len(val)

    def without(samples: list[Sample], excluded: Iterable[bytes]) -> list[Sample]:
        excluded = set(excluded)
        return [sample for sample in samples if digests[sample] not in excluded]

    def splits(train: list[Sample], val: list[Sample], held_out: bool) -> Splits:
        return Splits(train, val, held_out, {digests[sample] for sample in train})

    train, val = without(train, (digests[s] for s in val + test)), without(val, (digests[s] for s in test))
    if copies := total - len(train) - len(val):
        say(f"Leaving out {counted(copies, 'image')} that are copies of validation or test images.")
    if not _has_objects(train):
        present = ", ".join(dataset.splits)
        raise Yolov1Error(f"there are no objects to train on in a train split; the splits are {present}")

    val = drop_undecodable(val, dataset.problems)
    if any(len(sample.boxes) for sample in val):
        if not _has_objects(fresh := without(val, seen)) and len(fresh) < len(val):
            say("The starting model was trained on the validation images, so the scores are training scores.")
            return splits(train, val, False)
        if len(fresh) < len(val):
            say(f"Not validating on {counted(len(val) - len(fresh), 'image')} that the starting model was trained on.")
        return splits(train, fresh, True)

    if len(train) >= TOO_FEW_TO_SPLIT:
        if seed is None:
            kept = without(train, held_out_digests({digests[sample] for sample in train} - seen))
        else:
            kept = hold_out_by_seed(train, seed)[0]
        val = drop_undecodable(without(train, (digests[sample] for sample in kept)), dataset.problems)
        if _has_objects(kept) and _has_objects(val):
            say(f"There is no validation split, so {counted(len(val), 'image')} are held out; see validation.txt.")
            return splits(kept, val, True)
    say("There is no validation split and too few new images to hold any out, so the scores are training scores.")
    if not (train := drop_undecodable(train, dataset.problems)):
        raise dataset.problems[-1]
    return splits(train, spread(train, MOST_HELD_OUT), False)


def _has_objects(samples: Iterable[Sample]) -> bool:
    return any(not sample.difficult.all() for sample in samples)
