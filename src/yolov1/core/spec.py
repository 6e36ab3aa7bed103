"""What a model is: the JSON entry that every model file carries."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, get_args

import msgspec

from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath

FORMAT = 1
METADATA_KEY = "yolov1"
MAX_SIZE = 4096
MAX_CLASSES = 10_000

Architecture = Literal["small", "classic", "large", "paper", "fast", "vgg16", "darknet"]
Input = Literal["imagenet", "unit", "signed", "centred"]
Output = Literal["linear", "sigmoid", "sigmoid-all", "modern", "softmax"]
Activation = Literal["leaky", "linear", "relu", "logistic", "ramp", "tanh"]
EngineName = Literal["auto", "onnx", "openvino", "torch"]
ResultFormat = Literal["pictures", "jsonl", "csv", "coco", "yolo", "voc", "dataset"]
Rule = Literal["all", "best"]
Suppression = Literal["hard", "linear", "gaussian", "fusion", "none"]
T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    """How a grid's boxes become detections."""

    threshold: float = 0.25
    """The lowest score to report."""
    rule: Rule = "all"
    """all: every class of every box. best: only the best class of the boxes that pass `confidence`."""
    confidence: float = 0.1
    """The lowest box confidence under the best rule."""
    nms: Suppression = "hard"
    """Hard NMS, linear or Gaussian Soft-NMS, weighted boxes fusion, or none; always per class."""
    iou: float = 0.5
    """The overlap above which boxes are duplicates. For Gaussian Soft-NMS it is the variance."""
    vote: float = 1.0
    """Boxes that overlap a detection by more than this vote on its corners; 1 turns voting off."""
    limit: int = 1000
    """The most detections in one picture."""

    def __post_init__(self) -> None:
        for name in ("threshold", "confidence", "iou", "vote"):
            require(0 <= getattr(self, name) <= 1, f"{name} must be between 0 and 1, not {getattr(self, name)}")
        require(self.limit >= 1, "limit must be at least 1")
        require(self.rule in get_args(Rule), f"rule must be one of {get_args(Rule)}")
        require(self.nms in get_args(Suppression), f"nms must be one of {get_args(Suppression)}")


@dataclass(frozen=True)
class Layer:
    """One row of a plain network's table. `width` counts filters or outputs; `padding` is both sides together."""

    kind: Literal["conv", "pool", "local", "dense", "dropout", "crop"]
    width: int = 0
    size: int = 1
    stride: int = 1
    padding: int = 0
    activation: Activation = "leaky"
    norm: bool = False
    rate: float = 0.5

    def __post_init__(self) -> None:
        least = 1 if self.kind in ("conv", "local", "dense") else 0
        require(least <= self.width <= 1 << 24, f"a {self.kind} layer cannot be {self.width} wide")
        require(1 <= self.size <= MAX_SIZE and 1 <= self.stride <= MAX_SIZE, "size and stride must be from 1 to 4096")
        require(0 <= self.padding <= 2 * self.size, "padding must be from 0 to the kernel's size")
        require(0 <= self.rate < 1, "a dropout rate must be from 0 to under 1")


@dataclass(frozen=True)
class ModelSpec:
    """Everything but the tensors. docs/models.md describes each field."""

    architecture: Architecture
    names: tuple[str, ...]
    size: int = 448
    grid: int = 7
    boxes: int = 2
    backbone: str | None = None
    layers: tuple[Layer, ...] = ()
    batch_norm: bool = False
    input: Input = "signed"
    output: Output = "linear"
    roots: bool = True
    task: Literal["detect", "pretrain"] = "detect"
    selection: Selection = Selection()
    provenance: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    def __post_init__(self) -> None:
        require(1 <= self.size <= MAX_SIZE, f"size must be at most {MAX_SIZE}")
        require(1 <= self.grid <= min(self.size, 512), "the grid must have from 1 to 512 cells a side")
        require(1 <= self.boxes <= 16, "a cell must have from 1 to 16 boxes")
        require(self.names or self.task == "pretrain", "a detector needs at least one class")
        require(len(self.names) <= MAX_CLASSES, f"a model has at most {MAX_CLASSES} classes")
        # timm would follow a prefix such as "hf-hub:" to the network or to a folder.
        require(re.fullmatch(r"[\w.-]*", self.backbone or ""), "a backbone must be a plain timm model name")

    @property
    def depth(self) -> int:
        """The numbers in one cell: 5B + C."""
        return 5 * self.boxes + len(self.names)

    @property
    def plain(self) -> bool:
        """Whether the network is a table of layers that ends in dense ones, and so has one input size."""
        return self.architecture not in ("small", "classic", "large")

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def from_json(text: str | None, file: AnyPath) -> "ModelSpec":
        """Read and check the entry of the model file `file`."""
        if text is None:
            raise FileError(file, "is not a yolov1 model: it has no yolov1 entry")
        try:
            version = msgspec.json.decode(text, type=_Version).format
            if version > FORMAT:
                raise FileError(file, f"has model format {version} and this release reads {FORMAT}; upgrade yolov1")
            return msgspec.json.decode(text, type=ModelSpec)
        except (msgspec.DecodeError, RecursionError) as error:
            raise FileError(file, f"has a damaged yolov1 entry: {error}") from None


@dataclass
class _Version:
    format: int


def overridden(record: T, **changes: Any) -> T:
    """A copy of a dataclass with those changes that are not None."""
    return replace(record, **{name: value for name, value in changes.items() if value is not None})  # type: ignore[type-var]
