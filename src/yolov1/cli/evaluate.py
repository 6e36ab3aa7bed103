"""`yolov1 eval`."""

import json as jsonlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from yolov1.cli.options import DetectorOptions
from yolov1.cli.terminal import note, print_table, warn, with_progress
from yolov1.core.catalogue import DEFAULT_MODEL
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
        A shipped model's name (by default small), a run's folder or a model file.
        Give --model twice to compare two.
    detections
        Score this file instead of a model: JSON Lines from detect, or COCO results.
    split
        train, val, test or trainval. Default: test, or else val, or else train. Images that the model was trained on
        are left out.
    iou
        The IoU that a correct detection needs in VOC's scores.
    out
        Write a report page and the scores into this folder.
    json
        Print the scores as JSON, a line for each model.
    """
    from yolov1.evaluation.evaluator import Evaluator

    files, options = detections or [], options or DetectorOptions()
    models = model or ([] if files else [DEFAULT_MODEL])
    require(len(models) + len(files) <= 2, "give at most two models or files of detections")
    detectors = [(name, options.detector(name)) for name in models]
    scored = Evaluator(data, split, iou, warn).run(
        detectors, files, threshold=options.threshold, limit=options.limit, progress=with_progress
    )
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
    from yolov1.evaluation.error_analysis import KINDS, PUBLISHED
    from yolov1.evaluation.wording import CAUSE_NAMES, held_out_notes, postprocessing_notes, title_of

    def cells(records: Sequence[dict[str, Any]], keys: Iterable[str]) -> list[str]:
        return [" / ".join(f"{percent(record.get(key)):>5}" for record in records) for key in keys]

    first, names = summaries[0], [title_of(summary) for summary in summaries]
    print(f"{' / '.join(names)} on the {first['split']} split, {counted(first['pictures'], 'image')}")
    for sentence in held_out_notes(summaries) + postprocessing_notes(summaries):
        print(sentence)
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
    print("Error analysis of each class's best detections, in percent of its objects:")
    print_table(["", *KINDS], [[name, *cells([shares], KINDS)] for name, shares in errors])
    print()
    for name, summary in zip(names, summaries, strict=True):
        best = "threshold {threshold:.2f}: F1 {f1:.3f}, precision {precision:.3f}, recall {recall:.3f}"
        print(f"{name} is best at", best.format(**summary["best"]))
        if causes := [f"{count:,} {CAUSE_NAMES[cause]}" for cause, count in summary["misses"].items() if count]:
            print(f"  It then misses {counted(sum(summary['misses'].values()), 'object')}: {', '.join(causes)}.")
