"""A run's folder: its recipe, its state and its metrics."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TypeVar

import msgspec
from torch import Tensor

from yolov1.core.errors import FileError, require
from yolov1.core.files import RESULTS_MARK, results_folder, write_text
from yolov1.core.recipe import Schedule, Setup
from yolov1.core.spec import ModelSpec, overridden
from yolov1.nn.modelfile import read_tensors, write_tensors

STATE_FORMAT = 1
STATE_KEY = "yolov1.state"
R = TypeVar("R", bound=Schedule)
_MAY_CHANGE = ("device", "rate", "chunk", "compile", "precision", "loss")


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
    format: int = STATE_FORMAT


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.cache = folder, folder / "cache"
        self._state, self._setup = folder / "state.safetensors", folder / "recipe.json"

    @staticmethod
    def create(out: Path | None, verb: str, data: Sequence[Path]) -> "Run":
        """A new run in `out`, which must hold no earlier one, or in the next numbered folder of `runs`."""
        if out and ((out / "recipe.json").exists() or (out / "model.safetensors").exists()):
            raise FileError(out, "holds an earlier run; add --resume to go on with it, or choose another --out")
        if out and (out / RESULTS_MARK).exists() and all(path.name.startswith(".") for path in out.iterdir()):
            return Run(out)  # claimed by a run that was killed before it wrote anything
        return Run(results_folder(out, verb, _default_parent(data)))

    @staticmethod
    def find(out: Path | None, verb: str, data: Sequence[Path]) -> "Run | None":
        """The run to resume: the one in `out`, or the latest."""
        setups = [*(out or _default_parent(data)).glob(f"{verb}*/recipe.json")]
        setups = [out / "recipe.json"] if out and (out / "recipe.json").exists() else setups
        return Run(max(setups, key=lambda path: path.stat().st_mtime_ns).parent) if setups else None

    def read(self) -> tuple[Setup, State | None, dict[str, Tensor]]:
        """The saved state and its tensors, if the run lived to save any."""
        if not self._state.exists():
            return Setup.read(self._setup), None, {}
        tensors, metadata = read_tensors(path := self._state)
        try:
            state = msgspec.json.decode(metadata.get(STATE_KEY, ""), type=State)
        except msgspec.DecodeError as error:
            raise FileError(path, f"is damaged: {error}") from None
        if state.format > STATE_FORMAT:
            formats = f"state format {state.format} and this release reads {STATE_FORMAT}"
            raise FileError(path, f"has {formats}; upgrade yolov1")
        return state.setup, state, tensors

    def begin(self, setup: Setup) -> None:
        for leftover in (*self.folder.glob(".*.partial"), *self.folder.glob(".tmp*")):  # ours, and safetensors'
            leftover.unlink()
        write_text(self._setup, msgspec.json.format(msgspec.json.encode(setup).decode()) + "\n")

    def save(self, state: State, parts: Mapping[str, Mapping[str, Tensor]]) -> None:
        tensors = {f"{part}/{name}": tensor for part, group in parts.items() for name, tensor in group.items()}
        write_tensors(self._state, tensors, {STATE_KEY: msgspec.json.encode(state).decode()})

    def write_metrics(self, history: Sequence[Mapping[str, float]]) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(dict.fromkeys(key for row in history for key in row)), lineterminator="\n")
        table.writeheader()
        table.writerows({key: f"{value:.7g}" for key, value in row.items()} for row in history)
        write_text(self.folder / "metrics.csv", text.getvalue())


def part_of(tensors: Mapping[str, Tensor], part: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{part}/"): tensor for name, tensor in tensors.items() if name.startswith(f"{part}/")}


def resumed_recipe(setup: Setup, given: R, folder: Path) -> R:
    """The run's own recipe. Options given again must agree with it, but for those that leave its plan alone."""
    try:
        stored = msgspec.convert(setup.recipe, type(given))
    except msgspec.ValidationError as error:
        raise FileError(folder, f"has a damaged recipe: {error}") from None
    chosen = {f.name: getattr(given, f.name) for f in fields(given) if getattr(given, f.name) != f.default}
    for name, value in chosen.items():
        old = getattr(stored, name)
        if name == "size":
            same = 0 <= old - value < 64  # it was rounded up to the network's step
        elif name == "loss":
            same = old == value or not {old, value} & {"modern", "paper"}  # one's own loss may have moved
        else:
            same = old == value or name in (*_MAY_CHANGE, "init", "teacher")
        require(same, f"{folder} was started with {name} {old}, and cannot go on with {value}")
    return overridden(stored, **{name: chosen.get(name) for name in _MAY_CHANGE})


def _default_parent(data: Sequence[Path]) -> Path:
    """`runs` in the current folder or, if that lies in a dataset, beside the dataset."""
    here = Path.cwd()
    roots = [path.resolve() if path.is_dir() else path.resolve().parent for path in data]
    around = [root for root in roots if here.is_relative_to(root)]
    return min(around).parent / "runs" if around else Path("runs")
