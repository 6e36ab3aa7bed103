"""What a run tells the person who is watching, on standard error."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from yolov1.core.errors import FileError, first_few
from yolov1.core.words import clock


class Reporter:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        columns = (BarColumn(16), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
        self._bar = Progress(
            *columns, console=self._console, transient=True, auto_refresh=False, disable=not self._console.is_terminal
        )
        self._task = self._bar.add_task("", total=1)

    def say(self, message: object) -> None:
        self._console.print(str(message), soft_wrap=True)

    def warn_of(self, problems: list[FileError]) -> None:
        for line in first_few(problems):
            self.say(f"warning: {line}")

    @contextmanager
    def showing_bar(self) -> Iterator[None]:
        with self._bar:
            yield

    def update(self, progress: float, seconds_left: float, values: Mapping[str, float]) -> None:
        description = f"{clock(seconds_left)} left  {_listed(values)}"
        self._bar.update(self._task, completed=progress, description=description, refresh=True)

    def milestone(self, progress: float, epoch: float, seconds_left: float, values: Mapping[str, float]) -> None:
        left = f"  {clock(seconds_left)} left" if 0 < progress < 1 else ""
        self.say(f"{progress:4.0%}  epoch {round(epoch, 1):<5g} {_listed(values)}{left}")


def _listed(values: Mapping[str, float]) -> str:
    """Loss terms and the main scores, to fit a line. metrics.csv has the rest."""
    scores = {"val_map_voc12": "validation mAP", "train_map_voc12": "training mAP"}
    return "  ".join(
        f"{scores[name]} {value:.1%}" if name in scores else f"{name} {value:.3f}"
        for name, value in values.items()
        if not name.endswith(("map_voc07", "threshold"))
    )
