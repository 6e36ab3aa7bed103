"""A run's checkpoint: `state.safetensors`, which holds its weights, its optimiser's state and its progress."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import msgspec
from torch import Tensor

from yolov1.core.errors import FileError
from yolov1.core.recipe import Setup
from yolov1.core.spec import ModelSpec
from yolov1.nn.modelfile import read_tensors, write_tensors

STATE_FORMAT = 2
STATE_KEY = "yolov1.state"


@dataclass
class State:
    """How far a run has come. Each step's randomness follows from the seed and the step, so none is stored."""

    setup: Setup
    spec: ModelSpec
    step: int = 0
    progress: float = 0
    seconds: float = 0
    budget: float | None = None
    """Under `minutes`: the seconds that the steps may take."""
    first_loss: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    finished: bool = False
    teacher_digest: str | None = None
    """Identifies the teacher's weights, wherever its file has moved to."""
    split_by_seed: bool = False
    """True for a run that began in format 1, which held images out by its seed instead of by their content."""
    format: int = STATE_FORMAT


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Tensor]: ...
    def load_state_dict(self, tensors: Mapping[str, Tensor], /) -> Any: ...


def save_checkpoint(path: Path, state: State, parts: Mapping[str, Stateful]) -> None:
    tensors = {f"{part}/{name}": t for part, holder in parts.items() for name, t in holder.state_dict().items()}
    write_tensors(path, tensors, {STATE_KEY: msgspec.json.encode(state).decode()})


def read_checkpoint(path: Path) -> tuple[State, dict[str, Tensor]]:
    tensors, metadata = read_tensors(path)
    try:
        state = msgspec.json.decode(metadata.get(STATE_KEY, ""), type=State)
    except msgspec.DecodeError as error:
        raise FileError(path, f"is damaged: {error}") from None
    if state.format > STATE_FORMAT:
        raise FileError(path, f"has state format {state.format} and this release reads {STATE_FORMAT}; upgrade yolov1")
    if state.format == 1:
        state.setup.recipe["warmup"], state.split_by_seed = 1, True
    state.spec, state.format = state.spec.migrated(), STATE_FORMAT
    return state, tensors


def restore(path: Path, tensors: Mapping[str, Tensor], parts: Mapping[str, Stateful]) -> None:
    """Load the tensors of the checkpoint at `path` into the parts that they were saved from."""
    try:
        for part, holder in parts.items():
            prefix = f"{part}/"
            holder.load_state_dict({name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)})
    except (RuntimeError, KeyError, ValueError) as error:
        raise FileError(path, f"does not fit the run's recipe: {str(error)[:200]}") from None
