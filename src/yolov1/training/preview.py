"""Augmented samples for a dataset's page, made by the code that training uses."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from yolov1.datasets.dataset import Sample
from yolov1.media.images import read_image
from yolov1.nn.assign import Targets
from yolov1.reports.samples import labelled
from yolov1.training.augment import AUGMENTATIONS


def augmented(samples: Sequence[Sample], names: tuple[str, ...], size: int = 448) -> list[Image.Image]:
    images = torch.from_numpy(np.stack([read_image(sample.path, size).stretched(size) for sample in samples]))
    targets = Targets.pad(*zip(*(sample.objects() for sample in samples), strict=True))
    augmentation = AUGMENTATIONS["modern"]
    draws = augmentation.draw(len(samples), torch.Generator().manual_seed(0))
    pixels, moved = augmentation(images, targets, draws, size)
    return [
        labelled(Image.fromarray(image.byte().numpy()), boxes[mask].numpy(), labels[mask].numpy(), names)
        for image, boxes, labels, mask in zip(pixels.permute(0, 2, 3, 1), *moved, strict=True)
    ]
