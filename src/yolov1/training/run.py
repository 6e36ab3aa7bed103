"""A training run's folder: starting a new one, or finding one and checking that it can be resumed."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import msgspec
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from yolov1.core.errors import FileError, Yolov1Error, require
from yolov1.core.files import RESULTS_MARK, AnyPath, results_folder, write_text
from yolov1.core.recipe import BaseRecipe, Setup
from yolov1.core.spec import ModelSpec, overridden
from yolov1.training.checkpoint import State, Stateful, read_checkpoint, restore, save_checkpoint
from yolov1.training.distributed import ProcessGroup, process_group
from yolov1.training.progress import Reporter

_MAY_CHANGE = ("device", "rate", "clip", "chunk", "compile", "cuda_graphs", "precision", "loss", "teacher")


@dataclass(frozen=True)
class Trained:
    """A finished run. It can stand wherever a model's path can: `Detector(train(...))`."""

    folder: Path
    metrics: dict[str, float]
    """The last row of metrics.csv."""

    def __fspath__(self) -> str:
        return str(self.folder)


class Run[R: BaseRecipe]:
    """What one call of `train` or `pretrain` works with. `open_run` makes it, and `begin` gives it its folder."""

    folder: Path
    state: State
    recipe: R
    """As given or, when resuming, as stored. From `begin` on, every choice in it is made."""
    group: ProcessGroup
    reporter: Reporter

    def __init__(self, verb: str, data: Sequence[AnyPath], out: AnyPath | None, recipe: R, started: float) -> None:
        self.data, self.recipe, self.started = [Path(path).expanduser() for path in data], recipe, started
        self.resumed: State | None = None
        self.resources = ExitStack()
        self._verb, self._out, self._found = verb, None if out is None else Path(out).expanduser(), False
        self._tensors: dict[str, Tensor] = {}

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def model_file(self) -> Path:
        return self.folder / "model.safetensors"

    def find(self) -> None:
        """Take over the run in `out`, or the latest one, if there is any."""
        out = self._out
        setups = [*(out or _default_parent(self.data)).glob(f"{self._verb}*/recipe.json")]
        setups = [out / "recipe.json"] if out and (out / "recipe.json").exists() else setups
        if not setups:
            return
        self.folder, self._found = max(setups, key=lambda path: path.stat().st_mtime_ns).parent, True
        self.group.on_main(self._lock)
        if (checkpoint := self.folder / "state.safetensors").exists():
            self.resumed, self._tensors = read_checkpoint(checkpoint)
        setup = self.resumed.setup if self.resumed else Setup.read(self.folder / "recipe.json")
        self.recipe, self.data = self._resumed_recipe(setup), self.data or list(map(Path, setup.data))

    def begin(self, recipe: R, spec: ModelSpec, fingerprint: str, teacher_digest: str | None = None) -> None:
        """Claim a folder and record the run in it. A resumed run must have the data and the teacher that it had."""
        setup = Setup([str(path.resolve()) for path in self.data], asdict(recipe), fingerprint)
        self.recipe, self.state = recipe, self.resumed or State(setup, spec, teacher_digest=teacher_digest)
        if self.state.setup.fingerprint != fingerprint:
            advice = "start a new run, with --init to keep its weights"
            raise FileError(self.folder, f"was started on other images or labels; {advice}")
        if self.state.teacher_digest not in (None, teacher_digest):
            raise FileError(self.folder, f"was started with another teacher, and cannot go on with {recipe.teacher}")
        if not self._found:
            self.folder = self.group.on_main(self._new_folder)
        if self.state.finished:
            self.reporter.say(f"{self.folder} has already finished.")
            return
        self.state.setup = setup
        self.group.on_main(self._write_setup)
        verb = "Resuming" if self.state.step else "Writing to"
        self.reporter.say(f"{verb} {self.folder}; report.html in that folder shows the progress.")

    def restore(self, parts: Mapping[str, Stateful]) -> None:
        """Load the checkpoint's tensors, if this run is resumed."""
        if self._tensors:
            restore(self.folder / "state.safetensors", self._tensors, parts)
            self._tensors = {}

    def save(self, parts: Mapping[str, Stateful]) -> None:
        save_checkpoint(self.folder / "state.safetensors", self.state, parts)

    def finish(self) -> None:
        """Mark the run as finished. It then needs no weights but its model's, and no cache."""
        self.state.finished = True
        self.save({})
        shutil.rmtree(self.cache, ignore_errors=True)

    def result(self) -> Trained:
        return Trained(self.folder, self.state.history[-1])

    def _new_folder(self) -> Path:
        """`out`, which must hold no earlier run, or the next numbered folder in `runs`."""
        out = self._out
        if out and ((out / "recipe.json").exists() or (out / "model.safetensors").exists()):
            raise FileError(out, "holds an earlier run; add --resume to go on with it, or choose another --out")
        # A run that was killed before it wrote anything has left only hidden files.
        abandoned = out and (out / RESULTS_MARK).exists() and all(path.name.startswith(".") for path in out.iterdir())
        self.folder = out if out and abandoned else results_folder(out, self._verb, _default_parent(self.data))
        self._lock()
        return self.folder

    def _lock(self) -> None:
        try:
            self.resources.enter_context(FileLock(self.folder / ".lock", blocking=False))
        except Timeout:
            raise FileError(self.folder, "is being trained by another process; stop that one first") from None

    def _write_setup(self) -> None:
        for leftover in (*self.folder.glob(".*.partial"), *self.folder.glob(".tmp*")):  # ours, and safetensors'
            leftover.unlink()
        text = msgspec.json.format(msgspec.json.encode(self.state.setup).decode())
        write_text(self.folder / "recipe.json", text + "\n")

    def _resumed_recipe(self, setup: Setup) -> R:
        """The run's own recipe. Options that are given again must agree with it, unless they leave its plan alone."""
        given = self.recipe
        try:
            stored = msgspec.convert(setup.recipe, type(given))
        except msgspec.ValidationError as error:
            raise FileError(self.folder, f"has a damaged recipe: {error}") from None
        chosen = {f.name: getattr(given, f.name) for f in fields(given) if getattr(given, f.name) != f.default}
        for name, value in chosen.items():
            old = getattr(stored, name)
            if name == "size":
                allowed = 0 <= old - value < 64  # it was rounded up to the network's step
            elif name == "loss":
                allowed = not {old, value} & {"modern", "paper"}  # the file of one's own loss may have moved
            elif name == "teacher":
                allowed = bool(self.resumed and self.resumed.teacher_digest)  # `begin` compares its weights
            else:
                allowed = name in _MAY_CHANGE
            started = f"{self.folder} was started with {name} {old}"
            require(old == value or allowed, f"{started}, and cannot go on with {value}")
        return overridden(stored, **{name: chosen.get(name) for name in _MAY_CHANGE})


@contextmanager
def open_run[R: BaseRecipe](
    verb: str, data: Sequence[AnyPath], recipe: R, out: AnyPath | None, resume: bool, quiet: bool, started: float | None
) -> Iterator[Run[R]]:
    run = Run(verb, data, out, recipe, started or time.monotonic())
    with process_group(recipe.device) as run.group, run.resources:
        run.reporter = Reporter(quiet or not run.group.is_main)
        if resume:
            run.find()
        lacking = "there is no run to resume; give its folder with --out" if resume else "name the data to train on"
        require(run.data, lacking)
        if resume and not run.resumed:
            run.reporter.say("No checkpoint was saved yet, so training starts from the beginning.")
        torch.manual_seed(run.recipe.seed)
        try:
            yield run
        except RuntimeError as error:  # only CUDA has a class of its own for this
            if not any(words in str(error) for words in ("out of memory", "can't allocate memory")):
                raise
            advice = f"a --chunk below {run.recipe.chunk}" if (run.recipe.chunk or 1) > 1 else "a smaller --size"
            raise Yolov1Error(f"the {run.group.device.type} device ran out of memory; use {advice}") from None


def _default_parent(data: Sequence[Path]) -> Path:
    """`runs` in the current folder or, if that lies in a dataset, beside the dataset."""
    here = Path.cwd()
    roots = [
        path.resolve() if path.is_dir() else path.resolve().parent for path in data if path.suffix.lower() != ".zip"
    ]
    around = [root for root in roots if here.is_relative_to(root)]
    return min(around).parent / "runs" if around else Path("runs")
