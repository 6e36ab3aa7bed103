"""`yolov1 pretrain`."""

import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov1.core.recipe import Schedule


def command(
    *folders: Path,
    out: Path | None = None,
    resume: bool = False,
    schedule: Annotated[Schedule | None, Parameter(name="*", group="Recipe")] = None,
) -> None:
    """Pretrain the paper's convolutions, on class folders or from a teacher.

    Parameters
    ----------
    folders
        FOLDER/CLASS/pictures, or FOLDER/train and FOLDER/val laid out so. With --teacher, any pictures.
    out
        The run's folder. Default: runs/pretrain.
    resume
        Go on with the run in --out, or with the latest.
    """
    started = time.monotonic()
    from yolov1.training.pretraining import pretrain

    run = pretrain(*folders, out=out, resume=resume, started=started, **vars(schedule or Schedule()))
    if scores := ", ".join(f"{name[4:]} {value:.3f}" for name, value in run.metrics.items() if name.startswith("val_")):
        print(f"Saved {run.folder}: validation {scores}\nNext: yolov1 train DATA --init {run.folder}")
