"""A dataset's images, reduced for the galleries of the pages."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from yolov1.core.boxes import to_corner_size
from yolov1.core.detections import Detections
from yolov1.core.errors import FileError
from yolov1.datasets.dataset import Sample
from yolov1.media.drawing import draw
from yolov1.media.images import read_image
from yolov1.reports.html import data_url

SIDE = 720


class Outline(NamedTuple):
    """A box that the page draws over an image, so that its line has the same width at every size."""

    box: list[float]
    """Left, top, width and height, as percentages of the image."""
    style: str
    """Its class in `page.css`."""
    label: str
    colour: str = ""
    """A colour that replaces the style's own."""


class Figure(NamedTuple):
    """What the `figure` macro of `templates/parts.html` shows."""

    url: str
    aspect: float
    outlines: list[Outline]
    name: str
    caption: str


def thumbnail(sample: Sample, side: int = SIDE) -> Image.Image:
    """The image with its longer side at `side` pixels. It is grey if the file cannot be decoded."""
    scale = side / max(sample.width, sample.height)
    size = (max(1, round(sample.width * scale)), max(1, round(sample.height * scale)))
    try:
        return read_image(sample.path, side).image.resize(size, Image.Resampling.BILINEAR)
    except FileError:
        return Image.new("RGB", size, "grey")


def labelled(image: Image.Image, boxes: np.ndarray, labels: np.ndarray, names: tuple[str, ...]) -> Image.Image:
    """An image with its objects drawn on it. The boxes are fractions of the image."""
    return draw(image, Detections(boxes, np.ones(len(labels)), labels, names, 1, 1), scores=False)


def outline(sample: Sample, box: np.ndarray, style: str, label: str = "", colour: str = "") -> Outline:
    """The outline of a box that is given in the sample's pixels."""
    fractions = (box / ([sample.width, sample.height] * 2)).clip(0, 1)
    return Outline((100 * to_corner_size(fractions)).round(2).tolist(), style, label, colour)


def figure(sample: Sample, outlines: list[Outline], caption: str = "") -> Figure:
    image = thumbnail(sample, min(SIDE, max(sample.width, sample.height)))
    return Figure(data_url(image, SIDE, 72), sample.width / sample.height, outlines, sample.path.name, caption)
