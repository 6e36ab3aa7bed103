"""The layers of the convolutional networks, as data. A model file holds its own copy of these tables."""

from dataclasses import dataclass
from typing import Literal

from yolov1.core.errors import require

MAX_CHANNELS = 4096


@dataclass(frozen=True)
class Block:
    """One row of a network's table. `nn/blocks.py` builds it."""

    kind: Literal["conv", "linear", "inverted", "local", "global"]
    width: int
    """The number of output channels."""
    size: int = 1
    """The kernel's side, in a conv or an inverted residual block."""
    stride: int = 1
    expanded: int = 0
    """The number of channels inside an inverted residual block."""
    squeezed: int = 0
    """The number of channels inside its squeeze-and-excite gate, or 0 for no gate."""

    def __post_init__(self) -> None:
        require(1 <= self.width <= MAX_CHANNELS, f"a block cannot be {self.width} channels wide")
        least = 1 if self.kind == "inverted" else 0
        require(least <= self.expanded <= MAX_CHANNELS and 0 <= self.squeezed <= MAX_CHANNELS, "a block is too wide")
        require(self.size in (1, 3, 5, 7) and self.stride in (1, 2), "a block has an unknown kernel size or stride")


Blocks = tuple[Block, ...]

_LOCAL, _GLOBAL = Block("local", 192), Block("global", 192)
SMALL_COARSE: Blocks = (Block("conv", 192), _LOCAL, _GLOBAL, _LOCAL)
SMALL_FINE: Blocks = (Block("local", 128), Block("local", 128))
CLASSIC_COARSE: Blocks = (Block("conv", 192), _LOCAL, Block("conv", 192, 3, 2), _LOCAL, _GLOBAL, _LOCAL)
LARGE_COARSE: Blocks = (Block("conv", 256), Block("local", 256))

# MobileNetV3-Large, changed for int8. Two dense convolutions replace its layers at half the input's size, only the
# last two stages keep their gates, and depthwise layers have a multiple of 16 channels, without which ONNX Runtime
# takes twice as long over them.
INT8_BACKBONE: tuple[Blocks, ...] = (
    (Block("conv", 32, 3, 2), Block("conv", 64, 3, 2), Block("linear", 24)),
    (Block("inverted", 24, 3, 1, 80),),
    (Block("inverted", 40, 5, 2, 80), *[Block("inverted", 40, 5, 1, 128)] * 2),
    (Block("inverted", 80, 3, 2, 240), Block("inverted", 80, 3, 1, 208), *[Block("inverted", 80, 3, 1, 192)] * 2),
    (Block("inverted", 112, 3, 1, 480, 120), Block("inverted", 112, 3, 1, 672, 168)),
    (Block("inverted", 160, 5, 2, 672, 168), *[Block("inverted", 160, 5, 1, 960, 240)] * 2),
    (Block("conv", 960),),
)
