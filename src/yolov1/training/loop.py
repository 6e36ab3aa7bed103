"""The training loop, for detection and pretraining alike."""

import copy
import math
import shutil
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from yolov1.core.errors import FileError, Yolov1Error
from yolov1.core.files import write_text
from yolov1.core.parallel import ordered_map
from yolov1.core.words import clock
from yolov1.reports.training import training_page
from yolov1.training import cpu
from yolov1.training.feed import PictureCache, batches
from yolov1.training.optimisers import Average, Optimiser, rate_factor
from yolov1.training.progress import Reporter
from yolov1.training.run import Run, State, part_of
from yolov1.training.step import Step
from yolov1.training.task import INTERIM_PICTURES, Task
from yolov1.training.world import World

ROWS = 100  # of metrics.csv
VALIDATIONS = 10
SAVE_SECONDS = 15  # between saves, unless saving would then take over SAVE_SHARE of the time
SAVE_SHARE = 0.03
LAST_MOSAIC = 0.88


class Loop:
    def __init__(
        self, task: Task, run: Run, state: State, saved: Mapping[str, Tensor], world: World, reporter: Reporter
    ) -> None:
        self.task, self.run, self.state, self.world, self.reporter = task, run, state, world, reporter
        task.to(world.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.mean = copy.deepcopy(task.model).eval().requires_grad_(False)
        self.optimiser = Optimiser(task, task.recipe, task.rate_scales())
        if saved:
            try:
                task.load_state_dict(part_of(saved, "live"))
                self.mean.load_state_dict(part_of(saved, "average"))
                self.optimiser.load_state_dict(part_of(saved, "optimiser"))
            except (RuntimeError, KeyError, ValueError) as error:
                raise FileError(run.folder, f"has a state that does not fit its recipe: {str(error)[:200]}") from None
        if world.device.type == "cpu":
            cpu.keep_freed_memory()
            cpu.speed_up(task)
        self.average, self.step = Average(task.model, self.mean), Step(task, self.optimiser, world)
        self._save_due = self._epochs_a_step = 0.0
        self._unlogged: list[list[float]] = []
        self._scores: dict[str, float] = {}
        self._warned = False

    def fit(self, started: float) -> None:
        """Train from the state to the schedule's end. `minutes` count from `started`, a `time.monotonic()`."""
        state, recipe = self.state, self.task.recipe
        pictures = PictureCache(self.run.cache, self.task.paths, self.task.spec.size, self.world, self.reporter.say)
        self.reporter.warn_of(pictures.problems)
        if not len(pictures.usable):
            raise pictures.problems[0]
        if recipe.minutes and state.budget is None:
            spare = 60 * recipe.minutes - (time.monotonic() - started) - self.task.finishing_seconds
            state.budget = self.world.by_leader(lambda: max(spare, 15 * (recipe.minutes or 0)))
        with self.reporter.showing_bar(), _deferred_interrupts() as interrupted:
            self._save()
            self._train(pictures, interrupted)
            self._save()
        if state.progress < 1:
            self.world.by_leader(lambda: self._publish(running=False))
            self.reporter.say(f"Saved at {state.progress:.0%}. Go on with: --resume --out {self.run.folder}")
            raise KeyboardInterrupt
        self.world.by_leader(self._finish)

    def _train(self, pictures: PictureCache, interrupted: threading.Event) -> None:
        task, state, world, recipe = self.task, self.state, self.world, self.task.recipe
        assert recipe.batch and recipe.rate
        self._epochs_a_step = recipe.batch / len(pictures.usable)
        steps = math.ceil((recipe.epochs or 0) * len(pictures.usable) / recipe.batch)
        order = batches(pictures.usable, recipe.batch, recipe.seed, state.step, world)
        steady = self.step.graphed or bool(recipe.compile)
        feed = ordered_map(lambda chosen: (pictures[chosen], task.labels.targets(chosen, steady)), order, workers=1)
        origin, pending = time.monotonic() - state.seconds, []

        while state.progress < 1:
            seed = int(np.random.SeedSequence([recipe.seed, state.step, world.rank]).generate_state(1)[0])
            generator = torch.manual_seed(seed) if world.device.type != "cuda" else torch.Generator().manual_seed(seed)
            batch, targets = next(feed)
            draws = task.augmentation.draw(len(batch), generator, mosaics=state.progress < LAST_MOSAIC)
            rate = recipe.rate * rate_factor(recipe.optimiser, state.step + 1, state.progress)
            self.optimiser.set_rate(rate)
            pending.append(self.step(batch, targets, draws, task.size_at(state.progress)).clone())
            state.step += 1
            self.average.update(min(1, state.progress / (0.03 * state.step)) or 1)  # over about 3% of all steps
            if steps:
                state.progress = state.step / steps
            if world.device.type != "cpu" and len(pending) < 10 and state.progress < 1:
                continue  # reading the loss waits for the GPU

            news = torch.tensor([time.monotonic() - origin, interrupted.is_set()], device=world.device)
            *terms, state.seconds, stop = world.mean(torch.cat([torch.stack(pending).mean(0), news])).tolist()
            pending.clear()
            if state.budget:
                state.progress = min(1, state.seconds / state.budget)
            self._check(sum(terms))
            self._record(terms, rate)
            if stop:
                return
            if state.seconds >= self._save_due:
                self._save()

    def _check(self, loss: float) -> None:
        state = self.state
        if not math.isfinite(loss) or loss > 100 * max(state.first_loss or math.inf, 10):
            raise Yolov1Error(
                f"the loss diverged to {loss:.3g} at step {state.step}. "
                f"The last good state is kept in {self.run.folder}; "
                f"go on with --resume and a --rate lower than {self.task.recipe.rate:g}"
            )
        state.first_loss = state.first_loss or abs(loss)

    def _record(self, terms: list[float], rate: float) -> None:
        """Show a step; now and then add a row of metrics and validate."""
        state = self.state
        left = state.seconds * (1 - state.progress) / state.progress
        self._unlogged.append(terms)
        means = dict(zip(self.step.names, np.mean(self._unlogged, 0).tolist(), strict=True))
        self.reporter.update(state.progress, left, means | self._scores)
        logged = state.history[-1]["progress"] if state.history else 0
        if state.step == 10 and left > 1800:
            self.reporter.say(f"At this pace the run will take another {clock(left)}; --minutes sets its length.")
        if state.history and int(state.progress * ROWS) == int(logged * ROWS):
            return
        state.history.append(
            {"step": state.step, "epoch": state.step * self._epochs_a_step, "progress": state.progress}
            | {"seconds": state.seconds, "rate": rate, "loss": sum(means.values())}
            | {f"loss_{name}": value for name, value in means.items()}
        )
        self._unlogged.clear()
        if int(state.progress * VALIDATIONS) > int(logged * VALIDATIONS) and state.progress < 1:
            self.world.by_leader(lambda: self._milestone(means, left))
        elif self.world.leads:
            self._publish()

    def _milestone(self, means: dict[str, float], left: float) -> None:
        state, scores = self.state, {}
        validated = [row["step"] for row in state.history if any(key.startswith("val_") for key in row)]
        worth = 20 * min(len(self.task.held_out), INTERIM_PICTURES)  # samples, so that it takes about 5% of the time
        if not validated or (state.step - validated[-1]) * (self.task.recipe.batch or 0) >= worth:
            scores = self._scores = self.task.validate(self.mean, self.run.folder, last=False)
        state.history[-1] |= scores
        self.reporter.milestone(state.progress, state.history[-1]["epoch"], left, means | scores)
        self._publish()

    def _publish(self, running: bool = True) -> None:
        state, folder = self.state, self.run.folder
        page = training_page(folder.name, state.setup.recipe, state.history, self.task.predictions(), running)
        try:
            write_text(folder / "report.html", page)
            self.run.write_metrics(state.history)
        except FileError as error:  # on Windows, a file that a spreadsheet has open cannot be replaced
            if not (running and self._warned):
                self.reporter.say(f"warning: {error}")
            self._warned = True

    def _save(self) -> None:
        def write() -> float:
            began = time.monotonic()
            live = self.task.state_dict()
            if not all(tensor.sum().isfinite() for tensor in live.values()):
                self._check(math.nan)
            parts = {"live": live, "average": self.mean.state_dict(), "optimiser": self.optimiser.state_dict()}
            self.run.save(self.state, parts)
            return self.state.seconds + max(SAVE_SECONDS, (time.monotonic() - began) / SAVE_SHARE)

        self._save_due = self.world.by_leader(write)

    def _finish(self) -> None:
        last = self.state.history[-1]
        scores = self.task.validate(self.mean, self.run.folder, last=True)
        last |= scores
        self.reporter.milestone(1, last["epoch"], 0, scores)
        self.task.finish(self.run.folder)
        self.state.finished = True
        self._publish(running=False)
        self.run.save(self.state, {})  # a finished run needs no weights but its model's
        shutil.rmtree(self.run.cache, ignore_errors=True)


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Let Ctrl-C, or a scheduler's SIGTERM, end the step and save. A second one stops at once."""
    event = threading.Event()

    def handle(*_: object) -> None:
        if event.is_set():
            raise KeyboardInterrupt
        event.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield event
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
