"""`yolov1 eval`."""

import json as jsonlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov1.cli.options import DetectorOptions
from yolov1.cli.terminal import note, print_table, with_progress
from yolov1.core.errors import FileError, first_few, require
from yolov1.core.files import results_folder, write_text
from yolov1.core.words import counted

if TYPE_CHECKING:
    from yolov1.core.detections import Detections
    from yolov1.datasets.dataset import Dataset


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
        small (the default), classic, large, a run's folder or a model file. Give two to compare them.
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
    from yolov1.core.names import class_numbers
    from yolov1.datasets.discovery import load_dataset
    from yolov1.evaluation.matching import match
    from yolov1.evaluation.summary import summarise

    require(0 < iou <= 1, "--iou must be above 0 and at most 1")
    contenders: list[str | Path] = [*(model or []), *(detections or [])] or ["small"]
    require(len(contenders) <= 2, "give at most two models or files of detections")
    dataset = load_dataset(data)
    name = _choose_split(data, dataset, split)
    for warning in first_few(dataset.problems):
        note(warning)
    if name == "train" and not split:
        note("warning: the dataset has no test or validation split, so all its pictures are scored")

    scored = []
    for contender in contenders:
        found = (
            _from_file(contender, dataset, name)
            if isinstance(contender, Path)
            else _from_model(contender, dataset, name, options or DetectorOptions())
        )
        known = set(class_numbers(found[0].classes, dataset.names).tolist())
        if unknown := [label for number, label in enumerate(dataset.names) if number not in known]:
            require(
                len(unknown) < len(dataset.names) or not known,
                f"{contender} has none of the dataset's classes: {', '.join(unknown[:20])}",
            )
            note(f"warning: {contender} does not have {', '.join(unknown[:20])}; their objects count as missed")
        matches = match(dataset.splits[name], dataset.names, found, iou)
        summary = {"model": str(contender), "split": name, "iou": iou} | summarise(matches)
        scored.append((summary, matches))
        if json:
            print(jsonlib.dumps(summary))
        else:
            _print(summary)
    if out:
        from yolov1.reports.evaluation import evaluation_page

        folder = results_folder(out, "eval")
        for position, (summary, _) in enumerate(scored):
            write_text(folder / f"scores{'-2' * position}.json", jsonlib.dumps(summary, indent=2))
        write_text(folder / "report.html", evaluation_page(data.resolve().name, scored))
        note(f"Saved {folder / 'report.html'}")


def _choose_split(data: Path, dataset: "Dataset", asked: str | None) -> str:
    from yolov1.datasets.paths import split_named

    if asked == "trainval":
        dataset.splits["trainval"] = dataset.splits.get("train", []) + dataset.splits.get("val", [])
    labelled = [name for name, samples in dataset.splits.items() if any(len(sample.boxes) for sample in samples)]
    name = labelled[-1] if asked is None else asked if asked in labelled else split_named(asked) or asked
    require(name in labelled, f"{data} has no labelled {asked} split; it has {', '.join(labelled)}")
    return name


def _from_model(model: str, dataset: "Dataset", split: str, options: DetectorOptions) -> list["Detections"]:
    from yolov1.core.spec import overridden
    from yolov1.evaluation.summary import for_scoring

    detector, samples = options.detector(model), dataset.splits[split]
    detector.selection = overridden(
        for_scoring(detector.selection, samples), threshold=options.threshold, limit=options.limit
    )
    found: list[Detections] = []
    readable = []
    outcomes = detector.map(lambda result: result, [sample.path for sample in samples])
    for outcome, sample in zip(with_progress(outcomes, "Detecting", len(samples)), samples, strict=True):
        if isinstance(outcome, FileError):
            note(f"warning: {outcome}; it is left out")
        else:
            found.append(outcome)
            readable.append(sample)
    require(readable, f"no picture of the {split} split can be read")
    dataset.splits[split] = readable
    return found


def _from_file(path: Path, dataset: "Dataset", split: str) -> list["Detections"]:
    from yolov1.evaluation.files import read_detections

    found, strangers = read_detections(path, dataset, split)
    if strangers:
        note(f"warning: {path} has {counted(strangers, 'picture')} from outside the {split} split; those are left out")
    return found


def _print(summary: dict[str, Any]) -> None:
    from yolov1.evaluation.mistakes import KINDS, PUBLISHED

    def percents(*values: float | None) -> list[str]:
        return ["-" if value is None else f"{100 * value:.1f}" for value in values]

    print(f"{summary['model']} on the {summary['split']} split, {counted(summary['pictures'], 'picture')}\n")
    at, classes = f"IoU {summary['iou']:g}", summary["classes"]
    rows = [[name, c["objects"], *percents(c["ap_voc07"], c["ap_voc12"], c["coco_ap"])] for name, c in classes.items()]
    rows.append(
        [
            "mean",
            sum(c["objects"] for c in classes.values()),
            *percents(summary["map_voc07"], summary["map_voc12"], summary["coco_ap"]),
        ]
    )
    print_table(
        ["class", "objects", f"VOC07 11-point\nAP, {at}", f"VOC12 all-point\nAP, {at}", "COCO AP\nIoU 0.5:0.95"],
        rows,
        True,
    )
    print()
    errors = {"this model": summary["errors"], **PUBLISHED}
    print_table(["top detections, %", *KINDS], [[name, *percents(*shares.values())] for name, shares in errors.items()])
    best = summary["best"]
    print(
        "\nBest threshold {threshold:.2f}: F1 {f1:.3f}, precision {precision:.3f}, recall {recall:.3f}\n".format(**best)
    )
