"""Detect COCO's 80 classes with DETR (Carion et al., 2020), and write the lines that `yolov1 detect --json` writes.

usage: python recipes/detr.py OUT.jsonl IMAGES... [--side 680]

It needs `pip install transformers`, which the package does not. Images that OUT.jsonl already has are skipped, so a
stopped run can go on. `yolov1 eval COCO --detections OUT.jsonl` scores the result.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cyclopts
import numpy as np
import torch
from PIL import Image
from rich.progress import track
from torch import nn
from transformers import DetrForObjectDetection

from yolov1 import Detections
from yolov1.cli.process import prepare_process
from yolov1.core.nms import select
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.core.selection import Selection
from yolov1.media.images import read_image
from yolov1.media.sources import expand
from yolov1.nn.devices import choose_device, has_bfloat16, to_device
from yolov1.nn.model import Normalise

TEACHER = "facebook/detr-resnet-50"
# DETR is trained to need no NMS, but it does give some objects twice.
SELECTION = Selection(threshold=0.05, rule="best", confidence=0, iou=0.7, limit=100)
SHAPE_STEP = 64  # sides are rounded to this, so that many images have one shape and can share a batch


class Input(NamedTuple):
    path: Path
    size: np.ndarray
    """The file's own width and height."""
    pixels: np.ndarray


class Detr(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.side, self.normalise = side, Normalise("imagenet")
        self.detr = DetrForObjectDetection.from_pretrained(TEACHER, use_kernels=False)  # or it would download code
        # Its 91 outputs follow COCO's category ids, of which 11 were never labelled.
        unused = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
        self.outputs = [number for number in range(91) if number not in unused]
        self.names = tuple(self.detr.config.id2label[number] for number in self.outputs)

    def read(self, path: Path) -> Input:
        image = read_image(path, self.side)
        size = np.array([image.width, image.height])
        scaled = SHAPE_STEP * (size * self.side / np.sqrt(size.prod()) / SHAPE_STEP).round().clip(1).astype(int)
        return Input(path, size, np.asarray(image.image.resize(scaled.tolist(), Image.Resampling.BILINEAR)))

    @torch.inference_mode()
    def forward(self, batch: list[Input]) -> Iterator[Detections]:
        device = self.detr.device
        pixels = torch.tensor(np.stack([image.pixels for image in batch]), device=device).permute(0, 3, 1, 2)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            queries = self.detr.model(self.normalise(pixels)).last_hidden_state.float()
        all_scores = self.detr.class_labels_classifier(queries).softmax(-1)[..., self.outputs].cpu().numpy()
        centres, sizes = np.split(self.detr.bbox_predictor(queries).sigmoid().cpu().numpy(), 2, -1)
        all_corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1).clip(0, 1)
        for (path, size, _), corners, scores in zip(batch, all_corners, all_scores, strict=True):
            boxes, scores, labels = select(corners, scores, scores.sum(1), SELECTION)
            yield Detections(boxes * np.tile(size, 2), scores, labels, self.names, *size.tolist(), str(path))


def batches_of_one_shape(images: Iterable[Input], count: int) -> Iterator[list[Input]]:
    waiting = defaultdict(list)
    for image in images:
        waiting[shape := image.pixels.shape].append(image)
        if len(waiting[shape]) == count:
            yield waiting.pop(shape)
    yield from waiting.values()


def main(out: Path, /, *images: Path, side: int = 680, device: str = "auto") -> None:
    """Each image keeps about its shape, and is resized to the area of a square with this `side`."""
    prepare_process()
    teacher = to_device(Detr(side).eval(), chosen := choose_device(device))
    done = {json.loads(line)["source"] for line in out.read_text().splitlines()} if out.exists() else set()
    paths = [path for source in expand(images) if str(path := Path(str(source)).absolute()) not in done]
    inputs = track(ordered_map(teacher.read, paths, usable_cores()), "Detecting", len(paths))
    with out.open("a", buffering=1) as file:
        for batch in batches_of_one_shape(inputs, 32 if chosen.type == "cuda" else 1):
            file.writelines(json.dumps(found.to_dict()) + "\n" for found in teacher(batch))


if __name__ == "__main__":
    cyclopts.run(main)
