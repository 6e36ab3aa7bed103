"""The trained models that have a name. A new one needs an entry here and its files, and no other change."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Checkpoint:
    """Its file, `weights/NAME.onnx` or `.safetensors`, holds its architecture, its classes and its thresholds.

    A float model needs only one of the two. An int8 graph has the float tensors beside it, for fine-tuning.
    """

    in_wheel: bool = True
    """If not, the file is in the repository's `weights` folder."""
    bfloat16: bool = True
    """Whether its accuracy was measured to hold in bfloat16."""


CHECKPOINTS = {
    "nano": Checkpoint(bfloat16=False),  # the fastest: small, rebuilt for int8
    "small": Checkpoint(),  # fast and accurate, with a 28×28 grid
    "classic": Checkpoint(),  # the paper's 7×7 grid and loss on a MobileNet
    "large": Checkpoint(in_wheel=False),  # the most accurate, on a vision transformer
}


class ShippedName(str):
    """A name that the package chose, not the user. It means the shipped model even beside a folder of that name."""


DEFAULT_MODEL = ShippedName("small")
