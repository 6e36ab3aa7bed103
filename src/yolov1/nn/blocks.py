"""The blocks that the convolutional networks are made of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, hardtanh

from yolov1.core.blocks import Block

MakeActivation = Callable[[], nn.Module]


class ConvNorm(nn.Sequential):
    """A convolution and its batch norm, and then the activation if there is one."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: MakeActivation | None = None,
        size: int = 1,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), *([activation()] if activation else []))


class Gate(nn.Module):
    """Squeeze-and-excite (Hu et al., 2018): scales each channel by a factor from 0 to 1 that the whole map decides."""

    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Conv2d(width, squeezed, 1), nn.Conv2d(squeezed, width, 1)
        self.pool: Callable[[Tensor], Tensor] = partial(torch.mean, dim=(2, 3), keepdim=True)

    def forward(self, x: Tensor) -> Tensor:
        # A hard sigmoid, with its slope and offset moved into the weights, so that int8 needs no operator for it.
        weight, bias = self.excite.weight / 6, cast(Tensor, self.excite.bias) / 6 + 0.5
        return x * hardtanh(conv2d(self.squeeze(self.pool(x)).relu(), weight, bias), 0.0, 1.0)


class InvertedResidual(nn.Module):
    """MobileNet's block (Sandler et al., 2018): expand the channels, filter each one, and project them back."""

    def __init__(self, inputs: int, block: Block, activation: MakeActivation) -> None:
        super().__init__()
        self.expand = ConvNorm(inputs, block.expanded, activation)
        self.depthwise = ConvNorm(block.expanded, block.expanded, activation, block.size, block.stride, block.expanded)
        self.gate = Gate(block.expanded, block.squeezed) if block.squeezed else nn.Identity()
        self.project = ConvNorm(block.expanded, block.width)
        self.residual = block.stride == 1 and inputs == block.width

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(self.gate(self.depthwise(self.expand(x))))
        return x + y if self.residual else y


class Local(nn.Module):
    """Mixes each cell with its 5×5 neighbourhood."""

    def __init__(self, width: int, activation: MakeActivation) -> None:
        super().__init__()
        self.depthwise = ConvNorm(width, width, activation, 5, groups=width)
        self.expand = ConvNorm(width, 2 * width, activation)
        self.project = ConvNorm(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.project(self.expand(self.depthwise(x)))


class Global(nn.Module):
    """Self-attention. It gives each cell the view of the whole image that the paper's dense layer gave."""

    HEAD = 32

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = ConvNorm(width, 3 * width)
        self.project = ConvNorm(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).flatten(2).unflatten(1, (3, -1, self.HEAD)).unbind(1)
        attention = ((query * self.HEAD**-0.5).mT @ key).softmax(-1)
        return x + self.project((value @ attention.mT).reshape(x.shape))


def build_blocks(inputs: int, blocks: Sequence[Block], activation: MakeActivation) -> nn.Sequential:
    """The rows of a table, one after another, for a map of `inputs` channels."""
    modules = nn.Sequential()
    for block in blocks:
        match block.kind:
            case "conv":
                modules.append(ConvNorm(inputs, block.width, activation, block.size, block.stride))
            case "linear":
                modules.append(ConvNorm(inputs, block.width))
            case "inverted":
                modules.append(InvertedResidual(inputs, block, activation))
            case "local":
                modules.append(Local(block.width, activation))
            case "global":
                modules.append(Global(block.width))
        inputs = block.width
    return modules
