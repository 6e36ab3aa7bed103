"""What the loop trains. Detection and pretraining are its two kinds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from yolov1.core.recipe import Schedule
from yolov1.core.spec import ModelSpec
from yolov1.nn.assign import Targets
from yolov1.reports.html import Html
from yolov1.training.augment import Augmentation
from yolov1.training.feed import Labels

INTERIM_PICTURES = 250  # the most that a validation before the last looks at


class Task(nn.Module, ABC):
    """A model, its pictures and its objective. The module's own parameters are all that is trained or saved."""

    recipe: Schedule
    """With every choice made."""
    spec: ModelSpec
    model: nn.Module
    paths: Sequence[Path]
    held_out: Sequence[object]
    labels: Labels
    augmentation: Augmentation
    graphable: bool = True
    """False if the objective may wait for the device, as a user's own loss may."""
    finishing_seconds: float = 1
    """A guess at what `finish` takes beyond validation."""

    @abstractmethod
    def forward(self, pixels: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The loss terms of augmented pictures."""

    @abstractmethod
    def validate(self, model: nn.Module, folder: Path, last: bool) -> dict[str, float]:
        """Score the averaged model, and save it in the run's folder. Only the last call need use every picture."""

    def predictions(self) -> Html | None:
        """A gallery from the last validation, for the run's page."""
        return None

    def finish(self, folder: Path) -> None:
        """Write what only a finished run has."""

    def size_at(self, progress: float) -> int:
        return self.spec.size

    def rate_scales(self) -> dict[nn.Parameter, float]:
        """Factors on the learning rate, where they are not 1."""
        return {}
