"""The page of `yolov1 check --out`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from yolov1.core.words import percent
from yolov1.datasets.checks import centres_per_cell, lost_share
from yolov1.datasets.dataset import Dataset, Sample
from yolov1.datasets.splits import spread
from yolov1.reports.charts import bars, legend, plot
from yolov1.reports.html import Html, card, cards, figures, gallery, join, page, table, tag
from yolov1.reports.samples import labelled, thumbnail

MOST_PROBLEMS, MOST_DOTS = 500, 1500


def dataset_page(
    title: str, dataset: Dataset, findings: dict[str, Any], augmented: Sequence[Image.Image] | None
) -> str:
    """`augmented` is None where the train extra is not installed."""
    splits, samples = findings["splits"], [sample for split in dataset.splits.values() for sample in split]
    sizes = np.concatenate([(s.boxes[:, 2:] - s.boxes[:, :2]) / (s.width, s.height) for s in samples])
    totals = {
        "pictures": len(samples),
        "boxes": len(sizes),
        "classes": len(dataset.names),
        "problems": len(dataset.problems),
    }
    counts = {name: [split["classes"][name] for split in splits.values()] for name in dataset.names}
    balance = [(name, counts[name], counts[name]) for name in sorted(counts, key=lambda name: -sum(counts[name]))]
    shapes = sizes[spread(range(len(sizes)), MOST_DOTS)]
    plain = [
        (labelled(thumbnail(s), s.boxes / ([s.width, s.height] * 2), s.labels, dataset.names), s.path.name)
        for s in spread(samples, 8)
    ]
    problems = [[problem["file"], problem["message"]] for problem in findings["problems"][:MOST_PROBLEMS]]
    return page(
        title,
        f"{dataset.layout} layout: " + ", ".join(f"{split['pictures']:,} {name}" for name, split in splits.items()),
        cards(
            card("", "", figures({name: f"{number:,}" for name, number in totals.items()}), wide=True),
            card(
                "Class balance", "Boxes of each class in each split.", legend(splits), bars(["class", *splits], balance)
            ),
            card(
                "Box shapes",
                "Each dot is a box: its height (up) and width, as fractions of its picture.",
                plot({"boxes": (shapes[:, 0], shapes[:, 1])}, "width", dots=True),
            ),
            card(
                "Box sizes",
                "The side of a square of the same area, at a 448-pixel input. With many under 16, raise --size.",
                _sizes(sizes),
            ),
            card(
                "Crowded cells",
                "A cell holds one object, so of several centres in one cell only the smallest is learnt.",
                _crowding(samples),
            ),
            card(
                "Labelled samples",
                "The boxes as they were read. They should sit on their objects.",
                gallery(plain),
                wide=True,
            ),
            card(
                "Augmented samples",
                "What default training sees." if augmented else "Install the train extra to see what training sees.",
                gallery((image, "") for image in augmented) if augmented else "",
                wide=True,
            ),
            card(
                "Problems",
                f"The first {MOST_PROBLEMS}." if len(problems) == MOST_PROBLEMS else "" if problems else "None found.",
                table([], problems, "rows prose"),
                wide=True,
            ),
        ),
    )


def _sizes(sizes: np.ndarray) -> Html:
    names = ["under 8 px", "8 to 16", "16 to 32", "32 to 64", "64 to 128", "128 to 256", "over 256"]
    counts = np.histogram(448 * np.sqrt(sizes.prod(1)), [0, 8, 16, 32, 64, 128, 256, 449])[0].tolist()
    return bars(["side", "boxes"], [(name, [count], [f"{count:,}"]) for name, count in zip(names, counts, strict=True)])


def _crowding(samples: Sequence[Sample]) -> Html:
    parts = []
    for side, presets in ((7, "classic, paper"), (28, "small, large")):
        centres = centres_per_cell(samples, side)
        cells = np.bincount(centres.clip(max=3), minlength=4)[1:].tolist()
        lost = percent(lost_share(centres))
        rows = [
            (name, [count], [f"{count:,}"]) for name, count in zip(("one", "two", "three or more"), cells, strict=True)
        ]
        parts += [
            tag("h3", f"{side}×{side} ({presets}): {lost}% of boxes lose their cell"),
            bars(["centres in a cell", "cells"], rows),
        ]
    return join(parts)
