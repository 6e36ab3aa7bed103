"""The page of `yolov1 eval --out`: one model, or two side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yolov1.evaluation.error_analysis import PUBLISHED, confusion
from yolov1.evaluation.matching import Matches
from yolov1.evaluation.summary import Evaluation
from yolov1.evaluation.voc import THRESHOLDS, by_threshold, curves
from yolov1.evaluation.wording import held_out_notes, postprocessing_notes, title_of
from yolov1.reports.charts import Chart, plot
from yolov1.reports.class_errors import SIZES, ClassErrors
from yolov1.reports.html import render

MAX_SECTIONS, MAX_CONFUSED, FALSE_POSITIVES = 100, 24, 8
IMAGE_BYTES = 7_000_000  # Once the images take this much, the stronger classes get none.


def evaluation_page(data: str, scored: Sequence[Evaluation], changes: Mapping[str, Sequence[str]]) -> str:
    """`changes` are the options in which two runs differ."""
    summaries = [summary for summary, _ in scored]
    classes = summaries[0]["classes"]
    weakest_first = sorted(classes, key=lambda name: classes[name]["ap_voc12"])
    errors = [ClassErrors(matches, summary["best"]["threshold"]) for summary, matches in scored]
    models: list[dict[str, Any]] = [
        {
            "title": title_of(summary),
            "summary": summary,
            "threshold_chart": _threshold_chart(matches),
            "confusion": _confusion(matches, summary["best"]["threshold"]),
            "false_positives": [own.false_positive_figure(index) for index in own.wrong[:FALSE_POSITIVES].tolist()],
        }
        for (summary, matches), own in zip(scored, errors, strict=True)
    ]
    spent = sum(len(figure.url) for model in models for figure in model["false_positives"])
    return render(
        "evaluation.html",
        title=" and ".join(map(title_of, summaries)),
        data=data,
        models=models,
        held_out_notes=held_out_notes(summaries),
        postprocessing_notes=postprocessing_notes(summaries),
        changes=changes,
        published=PUBLISHED,
        weakest_first=weakest_first,
        aps={name: [summary["classes"][name]["ap_voc12"] for summary in summaries] for name in classes},
        sizes=SIZES,
        sections=_class_sections(weakest_first[:MAX_SECTIONS], scored, errors, IMAGE_BYTES - spent),
    )


def _class_sections(
    names: Sequence[str], scored: Sequence[Evaluation], errors: Sequence[ClassErrors], image_bytes: int
) -> dict[str, list[dict[str, Any]]]:
    """For each class, what the page shows of each model."""
    labels = {name: label for label, name in enumerate(scored[0].matches.names)}
    all_curves, recalls = [curves(matches) for _, matches in scored], np.linspace(0, 1, 101)
    sections: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for rank, name in enumerate(names):
        images = (8 if rank < 3 else 4) if image_bytes > 0 else 0
        for own, by_class in zip(errors, all_curves, strict=True):
            worst = own.worst_images(labels[name])
            figures = [own.class_figure(labels[name], image) for image in worst[: images // len(scored)]]
            image_bytes -= sum(len(figure.url) + 120 * len(figure.outlines) for figure in figures)
            curve = plot({"precision": (recalls, by_class[name].at(recalls))}, "recall", x_max=1, y_max=1, small=True)
            sections[name].append(own.counts(labels[name]) | {"curve": curve, "figures": figures, "images": len(worst)})
    return sections


def _threshold_chart(matches: Matches) -> Chart:
    used = matches.scores.max(initial=0) >= THRESHOLDS  # Above the best score, precision has no meaning.
    series = {name: (THRESHOLDS[used], values[used]) for name, values in by_threshold(matches).items()}
    return plot(series, "score threshold", x_max=1, y_max=1)


def _confusion(matches: Matches, threshold: float) -> dict[str, Any]:
    """The confusion matrix of the classes with the most errors. Each cell has its count and its share of the row."""
    counts, wrong, totals = confusion(matches, threshold), Counter[int](), Counter[int]()
    for (true, found), count in counts.items():
        totals[true] += count
        wrong.update(dict.fromkeys({true, found} - {-1}, count * (true != found)))
    labels = [*sorted(label for label, _ in wrong.most_common(MAX_CONFUSED)), -1]
    return {
        "names": [matches.names[label] for label in labels[:-1]],
        "classes": len(wrong),
        "rows": [
            [(counts[true, found], counts[true, found] / max(1, totals[true])) for found in labels] for true in labels
        ],
    }
