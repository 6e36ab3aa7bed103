"""The labels of one image."""

from functools import partial
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.datasets.builder import Builder
from yolov1.datasets.config import ClassList, class_list_near
from yolov1.datasets.dataset import Sample
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.formats import format_of
from yolov1.datasets.inventory import Inventory
from yolov1.datasets.labelme import read_labelme
from yolov1.datasets.labels import Entry
from yolov1.datasets.ledger import Ledger
from yolov1.datasets.voc import read_voc
from yolov1.datasets.yolo import read_yolo


def sample_of(image: Path, labels: Path, model_names: tuple[str, ...]) -> tuple[Sample, tuple[str, ...]]:
    """An image's sample and class names, from its own label file or from a dataset.

    A YOLO file's numbers are those of a class list near it or, if there is none, the model's.
    """
    suffix, kind = labels.suffix.lower(), format_of(labels)
    if suffix == ".txt":
        read = partial(read_yolo, labels, class_list_near(labels.parent, levels=2) or ClassList(None, model_names))
    elif kind == "LabelMe" or (suffix == ".xml" and not kind):
        read = partial(read_labelme if kind else read_voc, labels)
    else:
        dataset = load_dataset(labels)
        for sample in (sample for split in dataset.splits.values() for sample in split):
            if sample.path.name == image.name and sample.path.read_bytes() == image.read_bytes():
                return sample, dataset.names
        raise FileError(labels, f"does not hold {image}")
    builder, found = Builder(Ledger(Inventory(labels.parent))), read()
    builder.add(Entry(image, labels, lambda: found), "train")
    splits = builder.samples()
    if builder.ledger.losses:
        raise builder.ledger.losses[0]
    return splits["train"][0], builder.names
