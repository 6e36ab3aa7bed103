"""The labels of one picture."""

from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.datasets.builder import Builder
from yolov1.datasets.dataset import Sample
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.voc import read_xml
from yolov1.datasets.yolo import names_near, read_rows


def sample_of(picture: Path, labels: Path, model_names: tuple[str, ...]) -> tuple[Sample, tuple[str, ...]]:
    """A picture's sample and class names, from its own label file or from a dataset.

    A YOLO file's numbers are those of a class list near it or, with none, the model's.
    """
    builder = Builder("")
    if labels.suffix.lower() == ".xml":
        rows, size = read_xml(labels, builder)
        builder.add(picture, "train", labels, rows, stated_size=size)
    elif labels.suffix.lower() == ".txt":
        folder = labels.resolve().parent
        names = names_near(folder, []) or names_near(folder.parent, []) or list(model_names)
        builder.add(picture, "train", labels, read_rows(labels, names, builder), fractions=True)
    else:
        dataset = load_dataset(labels)
        for sample in (sample for split in dataset.splits.values() for sample in split):
            if sample.path.name == picture.name and sample.path.samefile(picture):
                return sample, dataset.names
        raise FileError(labels, f"does not hold {picture}")
    if builder.losses:
        raise builder.losses[0]
    return builder.dataset.splits["train"][0], builder.names
