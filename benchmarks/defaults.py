"""What a model draws at its default settings: F1 on VOC, and false alarms on images that hold none of its classes.

python benchmarks/defaults.py VOC2007 COCO [--model small] [--even] [--sweep]
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cyclopts
import numpy as np

from yolov1 import Detections, Detector, load_dataset
from yolov1.cli.options import DetectorOptions
from yolov1.core.catalogue import DEFAULT_MODEL
from yolov1.core.names import class_numbers
from yolov1.datasets.dataset import Dataset, Sample
from yolov1.evaluation.matching import match


def without_known_classes(coco: Dataset, classes: Sequence[str]) -> list[Sample]:
    known = class_numbers(coco.names, classes) >= 0
    return [sample for sample in coco.splits["val"] if not known[sample.labels].any()]


def row(samples: list[Sample], names: tuple[str, ...], found: list[Detections], alarms: list[Detections]) -> str:
    matches = match(samples, names, found)
    hits, kept = (np.bincount(matches.labels[which], minlength=len(names)) for which in (matches.hit, matches.counted))
    objects = matches.objects_per_class
    mean_f1 = np.mean((2 * hits / np.maximum(kept + objects, 1))[objects > 0])
    overall = 2 * hits.sum() / (kept.sum() + objects.sum()), hits.sum() / max(1, kept.sum()), hits.sum() / objects.sum()
    shares = " | ".join(f"{100 * share:.1f}" for share in (mean_f1, *overall))
    return f"{shares} | {sum(map(len, alarms))} | {sum(map(bool, alarms))}"


def above(results: Iterable[Detections], threshold: float) -> list[Detections]:
    return [found[found.scores >= threshold] for found in results]


def main(
    voc: Path,
    coco: Path,
    /,
    *,
    model: str = DEFAULT_MODEL,
    even: bool = False,
    sweep: bool = False,
    options: DetectorOptions | None = None,
) -> None:
    """Print a row for the model's own threshold.

    Parameters
    ----------
    voc
        A dataset with a test split.
    coco
        COCO, with val2017 as its validation split.
    even
        Use only the even positions of the test split, on which choices may be made.
    sweep
        Add rows for the thresholds around the model's own.
    """
    detector: Detector = (options or DetectorOptions()).detector(model)
    dataset, own = load_dataset(voc), detector.selection.threshold
    samples = sorted(dataset.splits["test"], key=lambda sample: sample.path.name)[:: 2 if even else 1]
    empty = without_known_classes(load_dataset(coco), detector.spec.names)
    thresholds = [t for step in (range(-7, 8) if sweep else [0]) if 0 < (t := round(own + 0.02 * step, 4)) < 1]
    # NMS runs from the best score down, so a higher threshold gives the first detections of a lower one.
    found, alarms = (detector([s.path for s in part], threshold=min(thresholds)) for part in (samples, empty))
    print(f"{model}, {detector.engine.name}: {len(samples)} VOC images, {len(empty)} COCO images with no known class")
    print(detector.selection)
    print("\n| threshold | F1, mean of classes | F1 | precision | recall | false alarms | images with one |")
    print("|---" * 7 + "|")
    for threshold in thresholds:
        print(f"| {threshold} | {row(samples, dataset.names, above(found, threshold), above(alarms, threshold))} |")


if __name__ == "__main__":
    cyclopts.run(main)
