"""The page of `yolov1 eval --out`: one model, or two side by side."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from yolov1.core.boxes import area
from yolov1.core.words import percent
from yolov1.evaluation.matching import Matches
from yolov1.evaluation.mistakes import KINDS, PUBLISHED, confusion, kinds
from yolov1.evaluation.summary import Evaluation
from yolov1.evaluation.voc import THRESHOLDS, by_threshold, curves
from yolov1.reports.charts import bars, legend, plot, stacked
from yolov1.reports.html import Html, card, cards, column, figures, gallery, join, page, table, tag
from yolov1.reports.samples import outlined

MOST_CURVES, MOST_CONFUSED, MOST_PICTURES = 48, 24, 12
_KIND_COLOURS = (2, 0, 5, 1, 4)


def evaluation_page(data: str, scored: Sequence[Evaluation], changes: Mapping[str, Sequence[str]]) -> str:
    """`changes` are the options in which two runs differ."""
    summaries = [summary for summary, _ in scored]
    first, models = summaries[0], [summary["model"] for summary in summaries]
    key = legend(models) if len(models) > 1 else ""
    sizes = {"small: under 32² px": "coco_ap_small", "medium": "coco_ap_medium", "large: over 96² px": "coco_ap_large"}
    size_rows = [(name, [s[k] for s in summaries], [percent(s[k]) for s in summaries]) for name, k in sizes.items()]
    each = [(f" · {s['model']}" if len(scored) > 1 else "", s, matches) for s, matches in scored]
    few = len(first["classes"]) <= 12
    by_class = card("AP by class", f"All-point AP at IoU {first['iou']:g}, weakest first.", key, _class_bars(summaries))
    by_size = card(
        "AP by object size", "COCO AP, over IoU 0.5 to 0.95.", bars(["size", *["AP"] * len(models)], size_rows, 1)
    )
    errors = card(
        "Why it is wrong",
        "The paper's analysis of each class's N best detections, N being its objects. Its own figures are for VOC2007.",
        _errors(summaries),
    )
    options = table(["option", *models], ([option, *values] for option, values in changes.items()))
    return page(
        " and ".join(models),
        f"Scored on {first['pictures']:,} pictures of {data} ({first['split']} split)",
        cards(
            *(
                card("", "", tag("h3", s["model"], style="margin-top:0") if title else "", _headline(s), wide=not title)
                for title, s, _ in each
            ),
            *([card("How the runs differ", "From their recipes.", options, wide=True)] if changes else []),
            # Few classes leave room under their own card; many need the whole column.
            *((column(by_class, by_size), errors) if few else (by_class, column(errors, by_size))),
            card(
                "Precision and recall",
                "Precision (up) against recall (across), weakest class first.",
                key,
                _curves(scored),
                wide=True,
            ),
            *(_threshold(title, s, matches) for title, s, matches in each),
            *([card("Scores", "Every protocol, by class.", _score_table(first))] if len(scored) == 1 else []),
            *(part for title, s, matches in each for part in _mistakes(title, s["best"]["threshold"], matches)),
        ),
    )


def _headline(summary: dict[str, Any]) -> Html:
    titles = {"map_voc07": "VOC07 11-point mAP", "map_voc12": "VOC12 all-point mAP", "coco_ap": "COCO AP, IoU 0.5:0.95"}
    return figures(
        {title: percent(summary[key]) for key, title in titles.items()}
        | {"best threshold": f"{summary['best']['threshold']:.2f}"}
    )


def _weakest_first(summary: dict[str, Any]) -> list[str]:
    return sorted(summary["classes"], key=lambda name: summary["classes"][name]["ap_voc12"])


def _class_bars(summaries: Sequence[dict[str, Any]]) -> Html:
    rows = []
    for name in _weakest_first(summaries[0]):
        values = [summary["classes"].get(name, {}).get("ap_voc12") for summary in summaries]
        rows.append((name, values, [*map(percent, values), summaries[0]["classes"][name]["objects"]]))
    return bars(["class", *["AP"] * len(summaries), "objects"], rows, 1)


def _score_table(summary: dict[str, Any]) -> Html:
    rows = (
        [name, *(percent(c[key]) for key in ("ap_voc07", "ap_voc12", "coco_ap"))]
        for name, c in summary["classes"].items()
    )
    return tag("div", table(["class", "VOC07", "VOC12", "COCO"], rows), class_="scroll", style="max-height:320px")


def _errors(summaries: Sequence[dict[str, Any]]) -> Html:
    shares = {summary["model"]: summary["errors"] for summary in summaries} | PUBLISHED
    stacks = (join([tag("h3", name), stacked(values, _KIND_COLOURS)]) for name, values in shares.items())
    numbers = table(["%", *KINDS], ([name, *map(percent, values.values())] for name, values in shares.items()))
    return join([*stacks, legend(KINDS, _KIND_COLOURS), numbers])


def _curves(scored: Sequence[Evaluation]) -> Html:
    recalls, tiles = np.linspace(0, 1, 101), []
    by_model = {f"{n}. {summary['model']}": curves(matches) for n, (summary, matches) in enumerate(scored, 1)}
    for name in _weakest_first(scored[0][0])[:MOST_CURVES]:
        series = {model: (recalls, found[name].at(recalls)) for model, found in by_model.items() if name in found}
        tiles.append(tag("figure", tag("h3", name), plot(series, "recall", x_max=1, y_max=1, small=True)))
    return tag("div", *tiles, class_="tiles", style="--least:145px")


def _threshold(title: str, summary: dict[str, Any], matches: Matches) -> Html:
    best, columns = summary["best"], by_threshold(matches)
    used = matches.scores.max(initial=0) >= THRESHOLDS  # past the best score, precision means nothing
    chart = plot(
        {name: (THRESHOLDS[used], values[used]) for name, values in columns.items()}, "threshold", x_max=1, y_max=1
    )
    note = "F1 is best, {f1:.3f}, at {threshold:.2f}: precision {precision:.3f}, recall {recall:.3f}.".format(**best)
    return card(f"Threshold{title}", note, chart)


def _mistakes(title: str, threshold: float, matches: Matches) -> list[Html]:
    key = "Green is labelled, red is detected."
    return [
        card(
            f"Confusion{title}",
            f"Labelled class (down) against detected class (across), at threshold {threshold:.2f}.",
            _confusion(matches, threshold),
            wide=True,
        ),
        card(
            f"Worst false alarms{title}",
            f"The most confident wrong detections. {key} A missing label shows up here.",
            gallery(_false_alarms(matches)),
            wide=True,
        ),
        card(
            f"Worst misses{title}",
            f"The largest objects not found at threshold {threshold:.2f}. {key}",
            gallery(_misses(matches, threshold)),
            wide=True,
        ),
    ]


def _confusion(matches: Matches, threshold: float) -> Html:
    counts, wrong, totals = confusion(matches, threshold), Counter[int](), Counter[int]()
    for (true, found), count in counts.items():
        totals[true] += count
        wrong.update(dict.fromkeys({true, found} - {-1}, count * (true != found)))
    labels = [*sorted(label for label, _ in wrong.most_common(MOST_CONFUSED)), -1]
    names = dict(enumerate(matches.names))

    def cell(true: int, found: int) -> Html:
        share = (counts[true, found] / max(1, totals[true])) ** 0.6
        tint = f"color-mix(in srgb, var(--c{2 if true == found else 4}) {round(60 * share)}%, var(--track))"
        return tag("td", counts[true, found] or "", style=f"background:{tint}")

    header = ["", *(tag("span", names.get(label, "(missed)")) for label in labels)]
    return table(
        header, ([names.get(true, "(background)"), *(cell(true, found) for found in labels)] for true in labels), "heat"
    )


def _false_alarms(matches: Matches) -> Iterator[tuple[Image.Image, str]]:
    worst = np.flatnonzero(matches.counted & ~matches.hit)[:MOST_PICTURES]
    for index, kind in zip(worst, kinds(matches, worst), strict=True):
        sample = matches.samples[matches.pictures[index]]
        near = (matches.objects if kind == 1 else matches.nearest)[index]
        why = {1: f"a duplicate or ill placed, IoU {matches.overlaps[index]:.2f}", 4: "nothing is labelled there"}
        reason = why.get(kind) or f"labelled {matches.names[matches.object_labels[near]]}"
        image = outlined(sample, [] if kind == 4 else [matches.object_boxes[near]], [matches.boxes[index]])
        detected = f"{matches.names[matches.labels[index]]} {matches.scores[index]:.2f}"
        yield image, f"{detected}: {reason} · {sample.path.name}"


def _misses(matches: Matches, threshold: float) -> Iterator[tuple[Image.Image, str]]:
    missed = np.setdiff1d(
        np.flatnonzero(matches.object_counted), matches.objects[matches.hit & (matches.scores >= threshold)]
    )
    pixels = np.array([sample.width * sample.height for sample in matches.samples])[matches.object_pictures[missed]]
    for number in missed[np.argsort(-area(matches.object_boxes[missed]) / pixels)[:MOST_PICTURES]]:
        sample = matches.samples[matches.object_pictures[number]]
        late = np.flatnonzero(matches.hit & (matches.objects == number))
        reason = f"scored only {matches.scores[late[0]]:.2f}" if len(late) else "never found"
        image = outlined(sample, [matches.object_boxes[number]], matches.boxes[late])
        yield image, f"{matches.names[matches.object_labels[number]]}: {reason} · {sample.path.name}"
