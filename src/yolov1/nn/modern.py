"""The fully convolutional networks: a backbone under a light head, built from the tables in a model's spec."""

import math
from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn
from torch.nn.functional import interpolate

from yolov1.core.blocks import Blocks
from yolov1.core.spec import ModelSpec
from yolov1.nn.backbones import size_step, timm_backbone
from yolov1.nn.blocks import ConvNorm, MakeActivation, build_blocks
from yolov1.nn.plain import last_layer

ACTIVATIONS: dict[str, MakeActivation] = {
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
    "relu": partial(nn.ReLU, inplace=True),
}


def input_step(spec: ModelSpec) -> int:
    """What the input's side must be a multiple of."""
    return size_step(spec.backbone or "") * math.prod(block.stride for block in spec.coarse)


class Backbone(nn.Module):
    """A backbone from a table of stages. Like timm's, it returns its last map at each of its last `maps` strides."""

    def __init__(self, stages: Sequence[Blocks], activation: MakeActivation, maps: int) -> None:
        super().__init__()
        widths = [3, *(stage[-1].width for stage in stages)]
        self.stages = nn.ModuleList(
            build_blocks(w, stage, activation) for w, stage in zip(widths, stages, strict=False)
        )
        before_stride = [number for number, stage in enumerate(stages[1:]) if stage[0].stride > 1]
        self.returned = [*before_stride, len(stages) - 1][-maps:]
        self.channels = [widths[number + 1] for number in self.returned]

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [x := stage(x) for stage in self.stages]
        return [outputs[number] for number in self.returned]


class ModernNetwork(nn.Module):
    """Normalised images to (N, S, S, 5B + C). S follows the size of the input.

    The `coarse` blocks work on the backbone's last map. If the spec has `fine` blocks, the result is doubled in size
    and added to the backbone's map before the last, and those blocks work on the sum.
    """

    def __init__(self, spec: ModelSpec, pretrained: bool = False, drop_path: float = 0) -> None:
        super().__init__()
        activation, maps = ACTIVATIONS[spec.activation], 2 if spec.fine else 1
        if spec.backbone:
            self.backbone = timm_backbone(spec.backbone, spec.size, pretrained, maps, drop_path)
        else:
            self.backbone = Backbone(spec.stages, activation, maps)
        *earlier, last = self.backbone.channels
        self.coarse = build_blocks(last, spec.coarse, activation)
        if spec.fine:
            self.reduce = ConvNorm(spec.coarse[-1].width, spec.fine[0].width, activation)
            self.lateral = ConvNorm(earlier[0], spec.fine[0].width, activation)
            self.fine = build_blocks(spec.fine[0].width, spec.fine, activation)
        self.out = nn.Conv2d((spec.fine or spec.coarse)[-1].width, spec.depth, 1)

    def maps(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The backbone's last map, the coarse map and the grid. Distillation needs all three."""
        *earlier, last = self.backbone(x)
        x = coarse = self.coarse(last)
        if earlier:
            x = self.fine(interpolate(self.reduce(coarse), earlier[0].shape[2:]) + self.lateral(earlier[0]))
        return last, coarse, last_layer(self.out, x).permute(0, 2, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.maps(x)[-1]
