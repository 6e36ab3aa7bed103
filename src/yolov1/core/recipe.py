"""How a model is trained. The options of `yolov1 train` and `yolov1 pretrain` are these fields.

A field that is None follows the preset, the dataset and the device; the run's recipe.json records what was chosen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from yolov1.core.errors import FileError, require
from yolov1.core.files import read_text
from yolov1.core.loss_weights import LossWeights
from yolov1.core.spec import MAX_SIZE, Input, Output
from yolov1.core.words import counted

Preset = Literal["nano", "small", "classic", "large", "paper", "fast", "vgg16"]
PAPER_WEIGHTS = LossWeights()
ALIASES = {"lr": "rate", "imgsz": "size"}


@dataclass(frozen=True, kw_only=True)
class BaseRecipe:
    """What detection and pretraining share."""

    preset: Preset | None = None
    """The network. Default: small for train, paper for pretrain."""
    epochs: int | None = None
    """Passes over the images. Default: by the dataset's size and the device."""
    minutes: float | None = None
    """Fit the whole run into this time instead."""
    size: Annotated[int | None, Parameter(alias="--imgsz")] = None
    """The input's side in pixels. Default: the model's own, or more if the objects are small."""
    teacher: str | None = None
    """Distil from this model too: a yolov1 model for train, a timm model for pretrain."""
    teacher_size: int | None = None
    """The teacher's input size. Default: its own for train, and the student's for pretrain."""
    cache_teacher: bool = False
    """Run the teacher once for each image, and store its features. Its boxes and classes are then not used."""
    seed: int = 0
    batch: int | None = None
    """Images in one step, over all devices."""
    chunk: int | None = None
    """Images on a device at once; a larger batch uses gradient accumulation. Lower it if memory runs out."""
    rate: Annotated[float | None, Parameter(alias="--lr")] = None
    """The peak learning rate."""
    warmup: int = 10
    """The least number of steps over which the learning rate rises. sgd has the paper's warm-up instead."""
    optimiser: Literal["muon", "adamw", "sgd"] | None = None
    """sgd brings the paper's schedule with it."""
    weight_decay: float | None = None
    clip: float | None = None
    """The largest gradient norm; 0 for no limit."""
    as_published: bool = False
    """Train paper, fast or vgg16 with none of the departures from the paper that docs/paper.md lists."""
    augment: Literal["modern", "paper", "none"] | None = None
    no_flip: bool = False
    """Never mirror images: for text, arrows, left and right hands."""
    batch_norm: bool | None = None
    """Add batch norm to paper, fast or vgg16."""
    input: Input | None = None
    """unit: 0..1. signed: -1..1. centred: less ImageNet's mean. imagenet: also over its deviation."""
    device: str = "auto"
    """cpu, cuda or mps. auto is a CUDA card if one works, and otherwise the CPU."""
    precision: Literal["bfloat16", "float16", "float32"] | None = None
    """Default: bfloat16 where the device has it, and float16 on older CUDA cards."""
    compile: Annotated[bool | None, Parameter(negative="--no-compile")] = None
    """Use torch.compile, which needs a C++ compiler, and Triton on CUDA."""
    cuda_graphs: Annotated[bool | None, Parameter(negative="--no-cuda-graphs")] = None
    """Record each training step as one CUDA graph."""

    def __post_init__(self) -> None:
        require(self.epochs is None or self.minutes is None, "give epochs or minutes, not both")
        for name in ("epochs", "minutes", "batch", "chunk", "rate", "warmup"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"{name} must be above 0")
        require(self.size is None or 64 <= self.size <= MAX_SIZE, f"size must be from 64 to {MAX_SIZE}")
        require(self.teacher or not (self.teacher_size or self.cache_teacher), "those options need a teacher")
        for name in ("seed", "clip", "weight_decay"):
            require((getattr(self, name) or 0) >= 0, f"{name} cannot be negative")

    @property
    def length(self) -> str:
        return counted(self.minutes, "minute") if self.minutes else counted(self.epochs or 0, "epoch")


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    """A detector's training."""

    init: str | None = None
    """Start from this model or pretrained file. Default: the preset's shipped weights, if it has any."""
    backbone: str | None = None
    """Start from this timm model's published weights, which are downloaded, and a new head."""
    freeze: int | None = None
    """How many of the backbone's early stages stay fixed."""
    norms: Literal["fixed", "batch"] | None = None
    """Batch norms' statistics. Default: fixed when a trained detector goes on in small batches."""
    early_size: float | None = None
    """The input's side at the start, as a share of its final side."""
    merge_val: bool = False
    """Train on the validation split too, but for a small part that is held out."""
    grid: int | None = None
    """S, for paper, fast and vgg16. The other presets' grids follow the size."""
    boxes: int | None = None
    """B, the boxes in a cell."""
    output: Output | None = None
    """The last layer's activations; see docs/paper.md."""
    loss: str | None = None
    """modern, paper, or your own as file.py:name."""
    centre_weight: float = PAPER_WEIGHTS.centre
    """The paper's loss: the weight of x and y."""
    size_weight: float = PAPER_WEIGHTS.size
    """The paper's loss: the weight of the roots of w and h."""
    object_weight: float = PAPER_WEIGHTS.object
    """The paper's loss: the weight of responsible boxes' confidence."""
    no_object_weight: float = PAPER_WEIGHTS.no_object
    """The paper's loss: the weight of all other boxes' confidence."""
    class_weight: float = PAPER_WEIGHTS.classes
    """The paper's loss: the weight of the class probabilities."""
    object_target: Literal["iou", "one"] = "iou"
    """The paper's loss: what a responsible box's confidence should be."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not (self.init and self.backbone), "give init or backbone, not both")
        require(self.early_size is None or 0.25 <= self.early_size <= 1, "early size must be from 0.25 to 1")
        require(all(0 <= weight < math.inf for weight in self.loss_weights), "loss weights cannot be negative")

    @property
    def loss_weights(self) -> tuple[float, float, float, float, float]:
        return self.centre_weight, self.size_weight, self.object_weight, self.no_object_weight, self.class_weight


def without_aliases(options: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments under the names of a recipe's fields."""
    for alias, name in ALIASES.items():
        require(alias not in options or name not in options, f"give {name} or {alias}, not both")
    return {ALIASES.get(name, name): value for name, value in options.items()}


@dataclass
class Setup:
    """recipe.json: what a run trains on, and how."""

    data: list[str]
    recipe: dict[str, Any]
    fingerprint: str
    """A digest of the images' names and lengths, and of the labels."""

    @staticmethod
    def read(path: Path) -> Setup:
        try:
            return msgspec.json.decode(read_text(path), type=Setup)
        except msgspec.DecodeError as error:
            raise FileError(path, f"is damaged: {error}") from None


def differences(models: Sequence[str]) -> dict[str, list[str]]:
    """If the models are two runs' folders, the options in which they differ, each with both values."""
    files = [Path(model, "recipe.json") for model in models]
    if len(files) != 2 or not all(map(Path.is_file, files)):
        return {}
    first, second = ({"data": ", ".join(s.data), **s.recipe} for s in map(Setup.read, files))
    return {name: [str(value), str(second.get(name))] for name, value in first.items() if value != second.get(name)}
