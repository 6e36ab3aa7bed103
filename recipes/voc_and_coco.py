"""Lay out the int8 network's training data as one VOC dataset, with links to the images.

usage: python recipes/voc_and_coco.py OUT --test VOC2007_TEST TRAINING_DATASETS...

VOC's datasets give their train and val splits, and COCO's gives its train split. Only VOC's 20 classes are kept, so
COCO's other objects teach the model what is background. Difficult objects are trained on, as COCO labels those too.
Every tenth test image is for validation; all of these are at even positions of the sorted list.
"""

import argparse
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from yolov1 import load_dataset
from yolov1.core.names import class_numbers
from yolov1.core.presets import VOC_NAMES
from yolov1.datasets.dataset import Sample


def write_sample(out: Path, sample: Sample, names: tuple[str, ...], marks_difficult: bool) -> str:
    numbers, root = class_numbers(names, VOC_NAMES), Element("annotation")
    for box, label, difficult, crowd in zip(sample.boxes, sample.labels, sample.difficult, sample.crowd, strict=True):
        if numbers[label] >= 0 and not crowd:
            entry = SubElement(root, "object")
            SubElement(entry, "name").text = VOC_NAMES[numbers[label]]
            SubElement(entry, "difficult").text = str(int(difficult and marks_difficult))
            corners = SubElement(entry, "bndbox")
            for name, value in zip(("xmin", "ymin", "xmax", "ymax"), box + (1, 1, 0, 0), strict=True):  # noqa: RUF005
                SubElement(corners, name).text = f"{value:.2f}"  # VOC counts pixels from 1
    (out / "Annotations" / f"{sample.path.stem}.xml").write_bytes(tostring(root))
    (out / "JPEGImages" / sample.path.name).symlink_to(sample.path.resolve())
    return sample.path.stem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--test", type=Path, required=True)
    options = parser.parse_args()
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (options.out / folder).mkdir(parents=True)

    train = []
    for dataset in map(load_dataset, options.datasets):
        is_voc = set(dataset.names) == set(VOC_NAMES)
        samples = dataset.splits["train"] + (dataset.splits.get("val", []) if is_voc else [])
        # Some copies of VOC2012 hold images named 2007_*, and some of those are VOC2007's test images.
        samples = [sample for sample in samples if not sample.path.name.startswith("2007_")]
        train += [write_sample(options.out, sample, dataset.names, False) for sample in samples]
    test = load_dataset(options.test)
    tenth = sorted(test.splits["test"], key=lambda sample: sample.path.name)[::10]
    val = [write_sample(options.out, sample, test.names, True) for sample in tenth]
    for split, stems in (("train", train), ("val", val)):
        (options.out / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(sorted(stems)) + "\n")
        print(f"{split}: {len(stems):,} images")


if __name__ == "__main__":
    main()
