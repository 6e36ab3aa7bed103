"""`yolov1 train`."""

import shlex
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov1.cli.process import is_main_process, prepare_process
from yolov1.core.catalogue import CHECKPOINTS
from yolov1.core.recipe import Recipe


def command(
    *data: Path,
    out: Path | None = None,
    resume: bool = False,
    recipe: Annotated[
        Recipe | None, Parameter(name="*", group="Recipe (what is not given follows the data and the device)")
    ] = None,
) -> None:
    """Train a detector on your own labelled images.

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
    prepare_process()
    from yolov1.training.detection import train

    run = train(*data, out=out, resume=resume, started=started, **vars(recipe or Recipe()))
    if not is_main_process():
        return
    if "val_map_voc12" in run.metrics:
        score = f"validation mAP {run.metrics['val_map_voc12']:.1%} (all-point, IoU 0.5)"
    else:
        score = f"training mAP {run.metrics['train_map_voc12']:.1%} (all-point, IoU 0.5; new images will score lower)"
    model = f"./{run.folder}" if str(run.folder) in CHECKPOINTS else run.folder.as_posix()
    print(f"Saved {run.folder}: {score}")
    print(f"Try it: yolov1 detect IMAGE --model {shlex.quote(model)}")
