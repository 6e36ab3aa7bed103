"""`yolov1 train`."""

import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov1.core.recipe import Recipe


def command(
    *data: Path,
    out: Path | None = None,
    resume: bool = False,
    recipe: Annotated[
        Recipe | None, Parameter(name="*", group="Recipe (what is not given follows the data and the device)")
    ] = None,
) -> None:
    """Train a detector on your own labelled pictures.

    Parameters
    ----------
    data
        VOC, YOLO, COCO or Darknet datasets: folders or main files. Classes combine by name.
    out
        The run's folder. Default: runs/train.
    resume
        Go on with the run in --out, or with the latest.
    """
    started = time.monotonic()
    from yolov1.training.detection import train

    run = train(*data, out=out, resume=resume, started=started, **vars(recipe or Recipe()))
    if "val_map_voc12" in run.metrics:  # under torchrun, only the leader has it
        print(f"Saved {run.folder}: validation mAP {run.metrics['val_map_voc12']:.3f} (all-point, IoU 0.5)")
        print(f"Try it: yolov1 detect PICTURE --model {run.folder}")
