"""`yolov1 pretrain`."""

import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov1.cli.process import is_main_process, prepare_process
from yolov1.core.recipe import BaseRecipe


def command(
    *folders: Path,
    out: Path | None = None,
    resume: bool = False,
    recipe: Annotated[BaseRecipe | None, Parameter(name="*", group="Recipe")] = None,
) -> None:
    """Pretrain the paper's convolutions, on class folders or from a teacher.

    Parameters
    ----------
    folders
        FOLDER/CLASS/images, or FOLDER/train and FOLDER/val laid out so. With --teacher, any images.
    out
        The run's folder. Default: runs/pretrain.
    resume
        Go on with the run in --out, or with the latest.
    """
    started = time.monotonic()
    prepare_process()
    from yolov1.training.pretraining import pretrain

    run = pretrain(*folders, out=out, resume=resume, started=started, **vars(recipe or BaseRecipe()))
    scores = ", ".join(f"{name[4:]} {value:.3f}" for name, value in run.metrics.items() if name.startswith("val_"))
    if scores and is_main_process():
        print(f"Saved {run.folder}: validation {scores}\nNext: yolov1 train DATA --init {run.folder}")
