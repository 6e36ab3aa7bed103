"""Small drawn pictures for galleries."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from yolov1.core.detections import Detections
from yolov1.core.errors import FileError
from yolov1.datasets.dataset import Sample
from yolov1.media.drawing import draw
from yolov1.media.pictures import read_picture

SIDE = 480
TRUTH, DETECTION = "#22d37f", "#ff4d5e"


def thumbnail(sample: Sample) -> Image.Image:
    """The picture at SIDE pixels; grey if it cannot be decoded."""
    scale = SIDE / max(sample.width, sample.height)
    size = (max(1, round(sample.width * scale)), max(1, round(sample.height * scale)))
    try:
        return read_picture(sample.path, SIDE).image.resize(size, Image.Resampling.BILINEAR)
    except FileError:
        return Image.new("RGB", size, "grey")


def labelled(image: Image.Image, boxes: np.ndarray, labels: np.ndarray, names: tuple[str, ...]) -> Image.Image:
    """An image with its objects, which are given as fractions of it."""
    return draw(image, Detections(boxes, np.ones(len(labels)), labels, names, 1, 1), scores=False)


def outlined(
    sample: Sample, truths: Sequence[np.ndarray] | np.ndarray, detections: Sequence[np.ndarray] | np.ndarray
) -> Image.Image:
    """A picture with labelled boxes in green and detected ones in red."""
    image = thumbnail(sample)
    pen, scale = ImageDraw.Draw(image), image.width / sample.width
    for boxes, colour in ((truths, TRUTH), (detections, DETECTION)):
        for box in boxes:
            pen.rectangle((box * scale).tolist(), outline=colour, width=4)
    return image
