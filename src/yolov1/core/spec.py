"""What a model is: the JSON entry that every model file carries."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from yolov1.core.blocks import CLASSIC_COARSE, LARGE_COARSE, SMALL_COARSE, SMALL_FINE, Blocks
from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath
from yolov1.core.selection import Selection

FORMAT = 2
METADATA_KEY = "yolov1"
MAX_SIZE = 4096
MAX_CLASSES = 10_000
MAX_BLOCKS = 200

Architecture = Literal["nano", "small", "classic", "large", "paper", "fast", "vgg16", "darknet"]
Input = Literal["imagenet", "unit", "signed", "centred", "grey"]
Output = Literal["linear", "sigmoid", "sigmoid-all", "modern", "modern-exp", "softmax"]
Activation = Literal["leaky", "linear", "relu", "logistic", "ramp", "tanh"]
EngineName = Literal["auto", "onnx", "openvino", "torch"]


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
class TrainingRecord:
    """The facts about a model's training that the package acts on."""

    known_classes: int | None = None
    """How many of its classes the detector that it started from knew. None if it did not start from a detector."""
    images: str = ""
    """The digests of the images that it and its starts were trained on, in base64; see `datasets/splits.py`."""
    score: float | None = None
    """Its all-point mAP at its last validation."""
    held_out: bool = True
    """False if that score is on training images."""
    final: bool = False
    """Whether its run had ended and chosen these weights."""

    def __post_init__(self) -> None:
        valid = len(self.images) % 8 == 0 and re.fullmatch("[A-Za-z0-9+/]*", self.images)
        require(valid, "the record of training images is not base64")


@dataclass(frozen=True)
class ModelSpec:
    """Everything but the tensors. docs/models.md describes each field."""

    architecture: Architecture
    """The preset that the model came from. It is only a label, unless the network is one of the paper's."""
    names: tuple[str, ...]
    size: int = 448
    grid: int = 7
    boxes: int = 2
    backbone: str | None = None
    """A timm model's name. Without one, `stages` describes the backbone."""
    stages: tuple[Blocks, ...] = ()
    coarse: Blocks = ()
    fine: Blocks = ()
    activation: Literal["leaky", "relu"] = "leaky"
    layers: tuple[Layer, ...] = ()
    batch_norm: bool = False
    input: Input = "signed"
    output: Output = "linear"
    roots: bool = True
    confidence_gain: float = 1.0
    """The factor on positive confidence logits at detection. Training never applies it."""
    task: Literal["detect", "pretrain"] = "detect"
    selection: Selection = field(default_factory=Selection)
    training: TrainingRecord = field(default=TrainingRecord(), repr=False)
    provenance: dict[str, Any] = field(default_factory=dict)
    """Notes for people to read."""
    format: int = FORMAT

    def __post_init__(self) -> None:
        require(1 <= self.size <= MAX_SIZE, f"size must be at most {MAX_SIZE}")
        require(1 <= self.grid <= min(self.size, 512), "the grid must have from 1 to 512 cells a side")
        require(1 <= self.boxes <= 16, "a cell must have from 1 to 16 boxes")
        require(1 <= self.confidence_gain <= 10, "the confidence gain must be from 1 to 10")
        require(self.names or self.task == "pretrain", "a detector needs at least one class")
        require(len(self.names) <= MAX_CLASSES, f"a model has at most {MAX_CLASSES} classes")
        tables = (*self.stages, self.coarse, self.fine)
        require(all(self.stages) and sum(map(len, tables)) <= MAX_BLOCKS, "a stage is empty, or blocks are too many")
        # timm would follow a prefix such as "hf-hub:" to the network or to a folder.
        require(re.fullmatch(r"[\w.-]*", self.backbone or ""), "a backbone must be a plain timm model name")

    @property
    def depth(self) -> int:
        """The numbers in one cell: 5B + C."""
        return 5 * self.boxes + len(self.names)

    @property
    def plain(self) -> bool:
        """Whether the network is a table of layers that ends in dense ones, and so has one input size."""
        return not self.coarse

    @property
    def logits(self) -> bool:
        """Whether the grid holds logits for confidence and classes, as the modern loss needs."""
        return self.output in ("modern", "modern-exp")

    @property
    def start_knew_all_classes(self) -> bool:
        return self.training.known_classes == len(self.names)

    def migrated(self) -> ModelSpec:
        """The same model in today's format.

        Format 1 implied the head's blocks by the architecture's name, and kept the training record among its notes.
        """
        if self.format == FORMAT:
            return self
        heads = {"small": (SMALL_COARSE, SMALL_FINE), "classic": (CLASSIC_COARSE, ()), "large": (LARGE_COARSE, ())}
        coarse, fine = heads.get(self.architecture, ((), ()))
        record = msgspec.convert(self.provenance | {"score": self.provenance.get("val_map_voc12")}, TrainingRecord)
        return replace(self, coarse=coarse, fine=fine, training=record, format=FORMAT)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def from_json(text: str | None, file: AnyPath) -> ModelSpec:
        """Read and check the entry of the model file `file`."""
        if text is None:
            raise FileError(file, "is not a yolov1 model: it has no yolov1 entry")
        try:
            version = msgspec.json.decode(text, type=_Version).format
            if version > FORMAT:
                raise FileError(file, f"has model format {version} and this release reads {FORMAT}; upgrade yolov1")
            return msgspec.json.decode(text, type=ModelSpec).migrated()
        except (msgspec.DecodeError, RecursionError) as error:
            raise FileError(file, f"has a damaged yolov1 entry: {error}") from None


@dataclass
class _Version:
    format: int


def overridden[T](record: T, **changes: Any) -> T:
    """A copy of a dataclass with those changes that are not None."""
    return replace(record, **{name: value for name, value in changes.items() if value is not None})  # type: ignore[type-var]
