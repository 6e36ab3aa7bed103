"""`yolov1 check`."""

import json as jsonlib
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov1.cli.terminal import note, print_table
from yolov1.core.files import results_folder, write_text
from yolov1.core.words import counted

if TYPE_CHECKING:
    from yolov1.datasets.dataset import Dataset


def command(data: Path, /, *, out: Path | None = None, json: bool = False) -> None:
    """Count a dataset's classes and boxes, and list its problems.

    Parameters
    ----------
    data
        A YOLO, Darknet, VOC, COCO, LabelMe, CVAT or CSV dataset: its folder, its .zip file or its main file.
    out
        Write a report page into this folder.
    json
        Print the findings as JSON.
    """
    from yolov1.datasets.checks import check
    from yolov1.datasets.discovery import load_dataset

    dataset = load_dataset(data)
    findings = check(dataset)
    if json:
        print(jsonlib.dumps(findings))
    else:
        _print(findings)
        left_out = f"; {counted(len(dataset.left_out), 'file')} left out" if dataset.left_out else ""
        print(f"\n{counted(len(dataset.problems), 'problem')}{left_out}", *dataset.problems, sep="\n  ")
    if out:
        folder = results_folder(out, "check")
        write_text(folder / "check.json", jsonlib.dumps(findings, indent=2))
        write_text(folder / "report.html", _page(data, dataset, findings))
        note(f"Saved {folder / 'report.html'}")


def _page(data: Path, dataset: Dataset, findings: dict[str, Any]) -> str:
    from yolov1.datasets.splits import spread
    from yolov1.reports.dataset import dataset_page

    previews = None
    if find_spec("torch"):
        from yolov1.training.preview import augmented

        previews = augmented(spread(next(iter(dataset.splits.values())), 8), dataset.names)
    return dataset_page(data.resolve().name, dataset, findings, previews)


def _print(findings: dict[str, Any]) -> None:
    splits = findings["splits"]
    print(f"{findings['layout']} layout, {counted(len(findings['classes']), 'class')}\n")
    totals = [
        [key.replace("pictures", "images"), *(f"{split[key]:,}" for split in splits.values())]
        for key in ("pictures", "backgrounds", "boxes", "difficult")
    ]
    classes = [
        [f"  {name}", *(f"{split['classes'][name]:,}" for split in splits.values())] for name in findings["classes"]
    ]
    print_table(["", *splits], totals[:3] + classes + totals[3:])
    print("\nBoxes that a model cannot learn, because their centre is in the same grid cell as another box's:")
    by_grid: dict[tuple[int, float], list[str]] = {}
    for preset, lost in findings["lost_to_grid"].items():
        by_grid.setdefault((lost["grid"], lost["share"]), []).append(preset)
    for (side, share), presets in by_grid.items():
        print(f"  {share:6.1%} on {side}x{side} ({', '.join(presets)})")
