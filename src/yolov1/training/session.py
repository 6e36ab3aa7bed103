"""Starting or resuming a run: what `train` and `pretrain` do around their task."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import torch

from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath
from yolov1.core.recipe import Schedule, Setup
from yolov1.core.spec import ModelSpec
from yolov1.training.loop import Loop
from yolov1.training.progress import Reporter
from yolov1.training.run import Run, State, resumed_recipe
from yolov1.training.task import Task
from yolov1.training.world import World, join_world

R = TypeVar("R", bound=Schedule)
MakeTask = Callable[[list[Path], R, ModelSpec | None, World, Reporter], Task]
"""Builds a task from its data and recipe. Given a spec, it is resuming, and the weights will be loaded over."""


@dataclass(frozen=True)
class Trained:
    """A finished run. It can stand wherever a model's path can: `Detector(train(...))`."""

    folder: Path
    metrics: dict[str, float]
    """The last row of metrics.csv."""

    def __fspath__(self) -> str:
        return str(self.folder)


def conduct(
    verb: str,
    make_task: MakeTask[R],
    data: Sequence[AnyPath],
    recipe: R,
    out: AnyPath | None,
    resume: bool,
    quiet: bool,
    started: float | None,
) -> Trained:
    started = started or time.monotonic()
    paths, folder = [Path(path).expanduser() for path in data], None if out is None else Path(out).expanduser()
    with join_world(recipe.device) as world:
        reporter = Reporter(quiet or not world.leads)
        run = world.by_leader(lambda: Run.find(folder, verb, paths)) if resume else None
        setup, state, saved = run.read() if run else (None, None, {})
        if run and setup:
            recipe, paths = resumed_recipe(setup, recipe, run.folder), paths or list(map(Path, setup.data))
        lacking = "there is no run to resume; give its folder with --out" if resume else "name the data to train on"
        require(paths, lacking)
        if resume and not state:
            reporter.say("No state was saved yet, so training starts from the beginning.")

        torch.manual_seed(recipe.seed)
        task = make_task(paths, recipe, state.spec if state else None, world, reporter)
        current = Setup([str(path.resolve()) for path in paths], asdict(task.recipe), _fingerprint(task))
        if run and state and state.setup.fingerprint != current.fingerprint:
            raise FileError(
                run.folder, "was started on other pictures or labels; start a new run, with --init to keep its weights"
            )
        opened = run or world.by_leader(lambda: Run.create(folder, verb, paths))
        state = state or State(current, task.spec)
        if state.finished:
            reporter.say(f"{opened.folder} has already finished.")
        else:
            state.setup = current
            world.by_leader(lambda: opened.begin(current))
            reporter.say(f"{'Resuming' if state.step else 'Writing to'} {opened.folder}")
            loop = Loop(task, opened, state, saved, world, reporter)
            saved.clear()
            loop.fit(started)
        return Trained(opened.folder, state.history[-1])


def _fingerprint(task: Task) -> str:
    digest = hashlib.sha256(repr(task.spec.names).encode())
    for path in task.paths:
        digest.update(repr((path.name, path.stat().st_size)).encode())
    for tensor in (task.labels.boxes, task.labels.classes, task.labels.counts):
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()[:32]
