"""How much of a model's mAP `--tile` keeps when 16 images are pasted into one.

python benchmarks/tiling.py DATASET
"""

import tempfile
import time
from itertools import batched
from pathlib import Path

import cyclopts
import numpy as np
from PIL import Image

from yolov1 import Detector, load_dataset
from yolov1.datasets.dataset import Sample
from yolov1.evaluation.matching import match
from yolov1.evaluation.summary import mean_ap
from yolov1.media.images import read_image

GOAL = 0.9
CELL = (500, 400)


def mosaic(samples: list[Sample], path: Path) -> Sample:
    """Sixteen images, each stretched to fill its place, with no gaps."""
    canvas, boxes = Image.new("RGB", (4 * CELL[0], 4 * CELL[1])), []
    for number, sample in enumerate(samples):
        corner = (number % 4 * CELL[0], number // 4 * CELL[1])
        canvas.paste(read_image(sample.path).image.resize(CELL), corner)
        boxes.append(sample.boxes / ((sample.width, sample.height) * 2) * (CELL * 2) + corner * 2)
    canvas.save(path, quality=95)
    joined = {
        name: np.concatenate([getattr(s, name) for s in samples]) for name in ("labels", "difficult", "crowd", "areas")
    }
    return Sample(path, *canvas.size, np.concatenate(boxes), **joined)


def main(data: Path, /, *, mosaics: int = 40, start: int = 1) -> None:
    """Take every second image of the last split, from position `start`."""
    dataset = load_dataset(data)
    singles = list(dataset.splits.values())[-1][start::2][: 16 * mosaics]
    with tempfile.TemporaryDirectory() as folder:
        pasted = [mosaic(group, Path(folder, f"{n}.jpg")) for n, group in enumerate(batched(singles, 16))]
        scores = []
        for title, samples, tile in (
            ("single images", singles, False),
            ("mosaics", pasted, False),
            ("mosaics, tiled", pasted, True),
        ):
            detector, began = Detector(tile=tile).for_map(threshold=0.005, limit=1600), time.perf_counter()
            scores.append(
                mean_ap(match(samples, dataset.names, detector([sample.path for sample in samples])))["map_voc07"]
            )
            each = 1000 * (time.perf_counter() - began) / len(samples)
            print(f"{title}: 11-point mAP {100 * scores[-1]:.1f} ({scores[-1] / scores[0]:.0%}), {each:.0f} ms each")
    print(f"Goal: {GOAL:.0%}")


if __name__ == "__main__":
    cyclopts.run(main)
