"""Networks that are one layer after another, built from a table."""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, unfold

from yolov1.core.errors import require
from yolov1.core.spec import Activation, Layer, ModelSpec
from yolov1.nn.paper import table


class Map(NamedTuple):
    """The shape of a square feature map."""

    channels: int
    side: int

    def after(self, layer: Layer) -> Map:
        if layer.kind == "dropout":
            return self
        if layer.kind == "dense":
            return Map(layer.width, 1)
        require(self.side + layer.padding >= layer.size, f"the input is too small for its {layer.kind} layers")
        side = layer.size if layer.kind == "crop" else (self.side + layer.padding - layer.size) // layer.stride + 1
        return Map(layer.width or self.channels, side)

    @property
    def values(self) -> int:
        return self.channels * self.side**2


class Unshared(nn.Module):
    """A convolution with its own weights at every position: Darknet's `local` layer."""

    def __init__(self, before: Map, layer: Layer) -> None:
        super().__init__()
        self.layer, side = layer, before.after(layer).side
        inputs = before.channels * layer.size**2
        self.weight = nn.Parameter(torch.randn(side**2, layer.width, inputs) * math.sqrt(2 / inputs))
        self.bias = nn.Parameter(torch.zeros(layer.width, side, side))

    def forward(self, x: Tensor) -> Tensor:
        patches = unfold(x, self.layer.size, padding=self.layer.padding // 2, stride=self.layer.stride)
        return (self.weight @ patches.permute(2, 1, 0)).permute(2, 1, 0).unflatten(2, self.bias.shape[1:]) + self.bias


class Dense(nn.Linear):
    """A fully connected layer on a map flattened channel first. Its output is a 1×1 map."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))[..., None, None]


class Ramp(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 1.1 * leaky_relu(x, 1 / 11)  # max(x, 0) + 0.1 x


ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "leaky": lambda: nn.LeakyReLU(0.1),
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "ramp": Ramp,
}


def build(layer: Layer, before: Map) -> nn.Module:
    """One row as a module. Rows with weights are Sequential(weights, batch norm or nothing, activation)."""
    after = before.after(layer)
    if layer.kind == "dropout":
        return nn.Dropout(layer.rate)
    if layer.kind == "crop":
        return nn.ZeroPad2d(_margins(layer.size - before.side, -((before.side - layer.size) // 2)))
    if layer.kind == "pool":
        pool = nn.MaxPool2d(layer.size, layer.stride)
        if layer.padding < 2 and (after.side - 1) * layer.stride + layer.size <= before.side:
            return pool  # no window reaches the padding
        return nn.Sequential(nn.ConstantPad2d(_margins(layer.padding, layer.padding // 2), -1e30), pool)

    weights: Unshared | nn.Conv2d | Dense
    if layer.kind == "local":
        weights = Unshared(before, layer)
    else:
        if layer.kind == "conv":
            weights = nn.Conv2d(
                before.channels, layer.width, layer.size, layer.stride, layer.padding // 2, bias=not layer.norm
            )
        else:
            weights = Dense(before.values, layer.width, bias=not layer.norm)
        # He's initialisation keeps the signal's size through 24 layers with no batch norm.
        nn.init.kaiming_uniform_(weights.weight, 1 if layer.activation == "linear" else 0.1)
        if weights.bias is not None:
            nn.init.zeros_(weights.bias)
    return nn.Sequential(
        weights, nn.BatchNorm2d(layer.width) if layer.norm else nn.Identity(), ACTIVATIONS[layer.activation]()
    )


def _margins(total: int, first: int) -> tuple[int, int, int, int]:
    return first, total - first, first, total - first


def stack(layers: Sequence[Layer], size: int) -> tuple[nn.Sequential, Map]:
    """A table as a module, and the map that it ends in."""
    modules, shape = nn.Sequential(), Map(3, size)
    for layer in layers:
        modules.append(build(layer, shape))
        shape = shape.after(layer)
    return modules, shape


def last_layer(out: nn.Module, x: Tensor) -> Tensor:
    """Apply the output layer in float32 under mixed precision: 16 bits are too few for a box."""
    if x.device.type not in ("cpu", "cuda") or not torch.is_autocast_enabled(x.device.type):
        return out(x)
    with torch.autocast(x.device.type, enabled=False):
        return out(x.float())


class PlainNetwork(nn.Module):
    """Normalised images to (N, S, S, 5B + C)."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.shape = (spec.grid, spec.grid, spec.depth)
        self.layers, last = stack(table(spec), spec.size)
        self.spatial = sum(1 for _ in takewhile(lambda layer: layer.kind != "dense", table(spec)))
        self.out = Dense(last.values, math.prod(self.shape))

    def maps(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The last map before the dense layers, twice, and the grid: what `ModernNetwork.maps` gives."""
        features = self.layers[: self.spatial](x)
        return features, features, last_layer(self.out, self.layers[self.spatial :](features)).reshape(-1, *self.shape)

    def forward(self, x: Tensor) -> Tensor:
        return self.maps(x)[-1]
