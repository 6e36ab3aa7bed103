"""Lay out the partly model-labelled images of the 80-class model as a YOLO dataset, with links to the images.

usage: python recipes/eighty_classes.py OUT COCO DETECTIONS.jsonl VOC_DATASETS...

VOC's images keep their labels, and the teacher adds the 60 classes that VOC lacks. Every other image in
DETECTIONS.jsonl (see detr.py) is labelled by the teacher alone. COCO gives the class names, and the validation images
that must be kept out.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import cyclopts
import numpy as np
import yaml

from yolov1 import Detections, load_dataset
from yolov1.core.boxes import iou
from yolov1.core.names import class_numbers
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.datasets.dataset import Sample
from yolov1.inference.formats import yolo_text
from yolov1.media.images import read_image

SAME_OBJECT_IOU = 0.7
SAME_PHOTO_CORRELATION = 0.97


def ground_truth(sample: Sample, own_names: Sequence[str], names: tuple[str, ...]) -> Detections:
    """Difficult objects are kept, as COCO labels those too."""
    labels, where = class_numbers(own_names, names)[sample.labels], (sample.width, sample.height, str(sample.path))
    return Detections(sample.boxes, np.ones(len(labels)), labels, names, *where)[~sample.crowd]


def read_teacher(file: Path, names: tuple[str, ...], threshold: float) -> dict[Path, Detections]:
    found = {}
    for line in map(json.loads, file.read_text().splitlines()):
        boxes, scores, labels = ([one[key] for one in line["detections"]] for key in ("box", "score", "label"))
        arrays = np.reshape(boxes, (-1, 4)), np.array(scores), np.array([names.index(name) for name in labels], int)
        detections = Detections(*arrays, names, line["width"], line["height"], line["source"])
        found[Path(line["source"]).resolve()] = detections[detections.scores >= threshold]
    return found


def completed(own: Detections, teacher: Detections, labelled_classes: np.ndarray) -> Detections:
    """The teacher's objects are added, unless their class was labelled or they rename a labelled object."""
    renames = iou(teacher.boxes[:, None], own.boxes).max(1, initial=0) > SAME_OBJECT_IOU
    added = teacher[~np.isin(teacher.labels, labelled_classes) & ~renames]
    arrays = (np.concatenate([getattr(part, key) for part in (own, added)]) for key in ("boxes", "scores", "labels"))
    return Detections(*arrays, own.classes, own.width, own.height, own.source)


def thumbnails(paths: Sequence[str]) -> np.ndarray:
    """A row for each image. The product of two rows is the correlation of their 16×16 thumbnails."""

    def row(path: str) -> np.ndarray:
        grey = read_image(path, 64).stretched(16).mean(2).flatten()
        return (grey - grey.mean()) / (16 * grey.std() + 1e-6)

    return np.array(list(ordered_map(row, paths, usable_cores())), np.float32)


def write_dataset(out: Path, images: Sequence[Detections], names: tuple[str, ...]) -> None:
    for folder in ("images", "labels"):
        (out / folder / "train").mkdir(parents=True)
    for number, image in enumerate(images):
        source = Path(image.source).resolve()
        (out / "images" / "train" / f"{number:06}{source.suffix}").symlink_to(source)
        (out / "labels" / "train" / f"{number:06}.txt").write_text(yolo_text(image))
    config = yaml.safe_dump({"train": "images/train", "names": list(names)}, sort_keys=False)
    (out / "data.yaml").write_text(f"# Partly model-labelled; see recipes/eighty_classes.py.\n{config}")
    print(f"{len(images):,} images, {sum(map(len, images)):,} boxes")


def main(out: Path, coco: Path, detections: Path, /, *voc: Path, threshold: float = 0.9) -> None:
    """The teacher's detections count as labels from a score of `threshold`."""
    dataset = load_dataset(coco)
    names, teacher, images = dataset.names, read_teacher(detections, dataset.names, threshold), []
    for other in map(load_dataset, voc):
        labelled_classes = class_numbers(other.names, names)
        for split, samples in other.splits.items():
            for sample in samples:
                found = teacher.pop(sample.path.resolve(), None)
                if found is not None and split != "test":
                    images.append(completed(ground_truth(sample, other.names, names), found, labelled_classes))
    # Some copies of VOC2012 hold images named 2007_*, and some of those are VOC2007's test images.
    images = [image for image in (*images, *teacher.values()) if not Path(image.source).name.startswith("2007_")]

    # COCO's photos come from Flickr, as those of many other datasets do.
    val = thumbnails([str(sample.path) for sample in dataset.splits["val"]])
    copies = (thumbnails([image.source for image in images]) @ val.T).max(1) > SAME_PHOTO_CORRELATION
    print(f"{copies.sum()} images look like validation images, and are left out.")
    write_dataset(out, [image for image, is_copy in zip(images, copies, strict=True) if not is_copy], names)


if __name__ == "__main__":
    cyclopts.run(main)
