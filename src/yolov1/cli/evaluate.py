"""`yolov1 eval`."""

import json as jsonlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from yolov1.cli.options import DetectorOptions
from yolov1.cli.terminal import note, print_table, warn, with_progress
from yolov1.core.errors import require
from yolov1.core.files import results_folder, write_text
from yolov1.core.recipe import differences
from yolov1.core.words import counted, percent


def command(
    data: Path,
    /,
    *,
    model: list[str] | None = None,
    detections: list[Path] | None = None,
    split: str | None = None,
    iou: float = 0.5,
    out: Path | None = None,
    json: bool = False,
    options: DetectorOptions | None = None,
) -> None:
    """Score a model or a file of detections on a dataset.

    Parameters
    ----------
    data
        A VOC, YOLO, COCO or Darknet dataset: its folder or its main file.
    model
        small (the default), classic, large, a run's folder or a model file. Give --model twice to compare two.
    detections
        Score this file instead: JSON Lines from detect, or COCO results.
    split
        train, val, test or trainval. Default: test, or else val, or else train.
    iou
        The overlap that VOC's scores require.
    out
        Write a report page and the scores into this folder.
    json
        Print the scores as JSON, a line for each model.
    """
    from yolov1.scoring import Exam

    files, options = detections or [], options or DetectorOptions()
    models = model or ([] if files else ["small"])
    require(len(models) + len(files) <= 2, "give at most two models or files of detections")
    detectors = [options.detector(name) for name in models]
    exam = Exam(data, split, iou, warn)
    scored = [
        exam.of_model(name, detector, options.threshold, options.limit, with_progress)
        for name, detector in zip(models, detectors, strict=True)
    ]
    scored += map(exam.of_file, files)
    summaries, changes = [evaluation.summary for evaluation in scored], differences(models)
    if json:
        print(*map(jsonlib.dumps, summaries), sep="\n")
    else:
        _print(summaries, changes)
    if out:
        from yolov1.reports.evaluation import evaluation_page

        folder = results_folder(out, "eval")
        for name, summary in zip(("scores.json", "scores-2.json"), summaries, strict=False):
            write_text(folder / name, jsonlib.dumps(summary, indent=2))
        write_text(folder / "report.html", evaluation_page(data.resolve().name, scored, changes))
        note(f"Saved {folder / 'report.html'}")


def _print(summaries: Sequence[dict[str, Any]], changes: dict[str, list[str]]) -> None:
    """With two summaries, each cell holds both."""
    from yolov1.evaluation.mistakes import KINDS, PUBLISHED

    def cells(records: Sequence[dict[str, Any]], keys: Iterable[str]) -> list[str]:
        return [" / ".join(f"{percent(record.get(key)):>5}" for record in records) for key in keys]

    first, names = summaries[0], [summary["model"] for summary in summaries]
    print(f"{' / '.join(names)} on the {first['split']} split, {counted(first['pictures'], 'picture')}")
    for option, values in changes.items():
        print(f"  {option}: {' / '.join(values)}")
    objects = {name: scores["objects"] for name, scores in first["classes"].items()}
    rows = [
        [name, count, *cells([s["classes"].get(name, {}) for s in summaries], ("ap_voc07", "ap_voc12", "coco_ap"))]
        for name, count in objects.items()
    ]
    means = ["mean", sum(objects.values()), *cells(summaries, ("map_voc07", "map_voc12", "coco_ap"))]
    at = f"IoU {first['iou']:g}"
    print()
    print_table(
        ["class", "objects", f"VOC07 11-point\nAP, {at}", f"VOC12 all-point\nAP, {at}", "COCO AP\nIoU 0.5:0.95"],
        rows,
        means,
    )
    print()
    errors = [*((summary["model"], summary["errors"]) for summary in summaries), *PUBLISHED.items()]
    print_table(["top detections, %", *KINDS], [[name, *cells([shares], KINDS)] for name, shares in errors])
    print()
    for name, summary in zip(names, summaries, strict=True):
        best = "threshold {threshold:.2f}: F1 {f1:.3f}, precision {precision:.3f}, recall {recall:.3f}"
        print(f"{name} is best at", best.format(**summary["best"]))
