"""What goes on around the training steps: the clock, Ctrl-C, the logs, and when to validate and to save."""

import csv
import io
import math
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from yolov1.core.errors import FileError, Yolov1Error
from yolov1.core.files import write_text
from yolov1.core.words import clock
from yolov1.reports.training import training_page
from yolov1.training.checkpoint import Stateful
from yolov1.training.objective import Objective
from yolov1.training.run import Run

if TYPE_CHECKING:
    from yolov1.training.loop import Validator

ROWS = 100  # of metrics.csv
MILESTONES = 10
SAVE_SECONDS = 15  # between checkpoints, unless saving would then take over SAVE_SHARE of the time
SAVE_SHARE = 0.03


class Monitor:
    """Advances a run's state after each step. As a context manager it saves a checkpoint on entry and on exit."""

    def __init__(
        self,
        run: Run,
        objective: Objective,
        validator: Validator,
        checkpoint: Mapping[str, Stateful],
        steps: int,
        epoch_images: int,
    ) -> None:
        self._run, self._objective, self._validator, self._checkpoint = run, objective, validator, checkpoint
        self._state, self._steps, self._epochs_a_step = run.state, steps, run.recipe.batch / epoch_images
        self._unread: list[Tensor] = []
        self._unlogged: list[list[float]] = []
        self._losses: dict[str, float] = {}
        self._validated_at, self._save_at = run.state.step, 0.0
        self._stopped = self._warned = False
        self.validation_due = self.checkpoint_due = False

    def __enter__(self) -> Self:
        run, state = self._run, self._state
        if run.recipe.minutes and state.budget is None:
            spare = 60 * run.recipe.minutes - (time.monotonic() - run.started) - self._validator.finishing_seconds
            state.budget = run.group.on_main(lambda: max(spare, 15 * run.recipe.minutes))
        self.save_checkpoint()
        self._contexts = ExitStack()
        self._contexts.enter_context(run.reporter.showing_bar())
        self._interrupted = self._contexts.enter_context(_deferred_interrupts())
        self._origin = time.monotonic() - state.seconds
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._contexts:
            if not error:
                self.save_checkpoint()
        if self._state.progress < 1 or error:
            self._publish(running=False)
        if self._state.progress < 1 and not error:
            self._run.reporter.say(
                f"Saved at {self._state.progress:.0%}. Go on with: --resume --out {self._run.folder}"
            )
            raise KeyboardInterrupt

    @property
    def done(self) -> bool:
        return self._stopped or self._state.progress >= 1

    def count_step(self, losses: Mapping[str, Tensor], lr: float) -> None:
        state, group = self._state, self._run.group
        self.validation_due = self.checkpoint_due = False
        self._unread.append(torch.stack(list(losses.values())))
        state.step += 1
        if state.step == 1 and state.budget and self._run.recipe.compile:
            self._start_clock_after_compiling(state.budget)
        if self._steps:
            state.progress = state.step / self._steps
        if group.device.type != "cpu" and len(self._unread) < 10 and state.progress < 1:
            return  # reading a loss would wait for the GPU

        # All processes must agree on the time, and on whether to stop.
        news = torch.tensor([time.monotonic() - self._origin, self._interrupted.is_set()], device=group.device)
        *terms, state.seconds, stop = group.mean(torch.cat([torch.stack(self._unread).mean(0), news])).tolist()
        self._unread.clear()
        if state.budget:
            state.progress = min(1, state.seconds / state.budget)
        self._check(sum(terms))
        self._unlogged.append(terms)
        self._losses = dict(zip(losses, np.mean(self._unlogged, 0).tolist(), strict=True))
        self._log(lr)
        self._stopped, self.checkpoint_due = bool(stop), state.seconds >= self._save_at

    def log_scores(self, scores: dict[str, float]) -> None:
        """Add a validation's scores, if there are any, to the last row of metrics, and show that row."""
        state = self._state
        state.history[-1] |= scores
        self._validated_at = state.step if scores else self._validated_at
        self._run.reporter.milestone(
            state.progress, state.history[-1]["epoch"], self._seconds_left, self._losses | scores
        )
        self._publish(running=state.progress < 1)

    def finish(self, scores: dict[str, float]) -> None:
        self.log_scores(scores)
        self._run.group.on_main(self._run.finish)

    def save_checkpoint(self) -> None:
        def save() -> float:
            began = time.monotonic()
            if not all(tensor.sum().isfinite() for tensor in self._checkpoint["live"].state_dict().values()):
                self._check(math.nan)
            self._run.save(self._checkpoint)
            return self._state.seconds + max(SAVE_SECONDS, (time.monotonic() - began) / SAVE_SHARE)

        self._save_at = self._run.group.on_main(save)

    def _start_clock_after_compiling(self, budget: float) -> None:
        """Take the compiler's time off the budget. Otherwise it would use up the warm-up of the learning rate."""
        spent, self._origin = time.monotonic() - self._origin, time.monotonic()
        self._state.budget = self._run.group.on_main(lambda: max(budget - spent, budget / 4))

    @property
    def _seconds_left(self) -> float:
        state = self._state
        done = state.progress if state.budget else self._objective.work_done(state.progress)
        return state.seconds * (1 - done) / (done or 1)

    def _check(self, loss: float) -> None:
        state = self._state
        if not math.isfinite(loss) or loss > 100 * max(state.first_loss or math.inf, 10):
            raise Yolov1Error(
                f"the loss diverged to {loss:.3g} at step {state.step}. "
                f"The last good checkpoint is kept in {self._run.folder}; "
                f"go on with --resume and a --rate lower than {self._run.recipe.rate:g}"
            )
        state.first_loss = state.first_loss or abs(loss)

    def _log(self, lr: float) -> None:
        """Show a step. Each hundredth of the run adds a row of metrics, and each tenth may ask for a validation."""
        state, reporter = self._state, self._run.reporter
        reporter.update(state.progress, self._seconds_left, self._losses)
        if state.step == 10 and self._seconds_left > 1800:
            reporter.say(
                f"At this pace the run will take another {clock(self._seconds_left)}; --minutes sets its length."
            )
        logged = state.history[-1]["progress"] if state.history else 0
        if state.history and int(state.progress * ROWS) == int(logged * ROWS):
            return
        state.history.append(
            {"step": state.step, "epoch": state.step * self._epochs_a_step, "progress": state.progress}
            | {"seconds": state.seconds, "rate": lr, "loss": sum(self._losses.values())}
            | {f"loss_{name}": value for name, value in self._losses.items()}
        )
        self._unlogged.clear()
        if int(state.progress * MILESTONES) == int(logged * MILESTONES) or state.progress >= 1:
            self._publish(running=True)
        elif (state.step - self._validated_at) * self._run.recipe.batch >= 12 * self._validator.images:
            self.validation_due = True  # so validation takes about 5% of the time
        else:
            self.log_scores({})

    def _publish(self, running: bool) -> None:
        """Write report.html and metrics.csv."""
        state, folder = self._state, self._run.folder
        if not self._run.group.is_main or not state.history:
            return
        page = training_page(folder.name, state.setup.recipe, state.history, self._validator.gallery, running)
        text = io.StringIO()
        table = csv.DictWriter(text, list({key: 0 for row in state.history for key in row}), lineterminator="\n")
        table.writeheader()
        table.writerows({key: f"{value:.7g}" for key, value in row.items()} for row in state.history)
        try:
            write_text(folder / "report.html", page)
            write_text(folder / "metrics.csv", text.getvalue())
        except FileError as error:  # on Windows, a file that a spreadsheet has open cannot be replaced
            if not (running and self._warned):
                self._run.reporter.say(f"warning: {error}")
            self._warned = True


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
