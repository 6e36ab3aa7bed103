"""The page of `yolov1 check --out`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from yolov1.datasets.checks import centres_per_cell, lost_share
from yolov1.datasets.dataset import Dataset, Sample
from yolov1.datasets.splits import spread
from yolov1.media.drawing import class_colour
from yolov1.reports.charts import plot
from yolov1.reports.html import gallery, render
from yolov1.reports.samples import Figure, figure, outline

MAX_DOTS, GALLERY_IMAGES = 1500, 8
MAX_PROBLEM_KINDS, MAX_PROBLEMS_OF_A_KIND = 50, 100
_SIZES = {"under 8 px": 0, "8 to 16": 8, "16 to 32": 16, "32 to 64": 32, "64 to 128": 64, "128 to 256": 128}
_SIZES["over 256"] = 256
_VARIABLE = re.compile(r"^.*(?:\d|[/\\]|\.\w).*?(?=[,;:]?$)")  # a number or a file's name


def dataset_page(
    title: str, dataset: Dataset, findings: dict[str, Any], augmented: Sequence[Image.Image] | None
) -> str:
    """`findings` are those of `check`. `augmented` is None if the train extra is not installed."""
    samples = [sample for split in dataset.splits.values() for sample in split]
    sizes = np.concatenate([(s.boxes[:, 2:] - s.boxes[:, :2]) / (s.width, s.height) for s in samples])
    shapes = sizes[spread(range(len(sizes)), MAX_DOTS)]
    size_counts = np.histogram(448 * np.sqrt(sizes.prod(1)), [*_SIZES.values(), np.inf])[0].tolist()
    counts = {name: [split["classes"][name] for split in findings["splits"].values()] for name in dataset.names}

    def figures(chosen: list[Sample]) -> list[Figure]:
        return [_with_labels(sample, dataset.names) for sample in spread(chosen, GALLERY_IMAGES)]

    return render(
        "dataset.html",
        title=title,
        layout=dataset.layout,
        splits=findings["splits"],
        balance=sorted(counts.items(), key=lambda item: -sum(item[1])),
        shapes=plot({"boxes": (shapes[:, 0], shapes[:, 1])}, "width"),
        sizes=dict(zip(_SIZES, size_counts, strict=True)),
        crowding=_crowding(samples, findings["lost_to_grid"]),
        labelled=figures([sample for sample in samples if len(sample.boxes)]),
        backgrounds=figures([sample for sample in samples if not len(sample.boxes)]),
        difficult=figures([sample for sample in samples if sample.difficult.any()]),
        augmented=augmented and gallery((image, "") for image in augmented),
        left_out=len(findings["left_out"]),
        problem_count=len(findings["problems"]),
        problems=problems_by_kind(findings["problems"]),
        max_kinds=MAX_PROBLEM_KINDS,
        max_of_a_kind=MAX_PROBLEMS_OF_A_KIND,
    )


def problems_by_kind(problems: Sequence[dict[str, Any]]) -> list[tuple[str, list[dict[str, Any]]]]:
    """Groups of problems, each with the words that its messages share. The rarest kinds come first.

    A message's names and numbers are mostly in its middle, so its first and last words tell its kind.
    """
    groups = defaultdict(list)
    for problem in problems:
        words = [_VARIABLE.sub("…", word) for word in re.sub(r"^line \d+: ", "", problem["message"]).split()]
        groups[(*words[:1], *words[-3:])].append((words, problem))
    kinds = []
    for members in sorted(groups.values(), key=len):
        shared = set.intersection(*(set(words) for words, _ in members))
        title = " ".join(word if word in shared else "…" for word in members[0][0])
        kinds.append((title, [problem for _, problem in members]))
    return kinds


def _with_labels(sample: Sample, names: Sequence[str]) -> Figure:
    outlines = [
        outline(sample, box, "ignored", f"{names[label]} (difficult)")
        if difficult
        else outline(sample, box, "truth", names[label], f"rgb{class_colour(label)}")
        for box, label, difficult in zip(sample.boxes, sample.labels.tolist(), sample.difficult, strict=True)
    ]
    return figure(sample, outlines, ", ".join(dict.fromkeys(one.label for one in outlines)))


def _crowding(samples: Sequence[Sample], lost_to_grid: dict[str, Any]) -> list[dict[str, Any]]:
    """For each size of grid: the models that have it, and how many cells hold one, two or more centres."""
    grids = []
    for side in sorted({lost["grid"] for lost in lost_to_grid.values()}):
        centres = centres_per_cell(samples, side)
        cells = np.bincount(centres.clip(max=3), minlength=4)[1:].tolist()
        grids.append(
            {
                "side": side,
                "models": [name for name, lost in lost_to_grid.items() if lost["grid"] == side],
                "lost": lost_share(centres),
                "cells": dict(zip(("one", "two", "three or more"), cells, strict=True)),
            }
        )
    return grids
