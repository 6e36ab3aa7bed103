"""The `small`, `classic` and `large` networks: a timm backbone under a light convolutional head."""

from torch import Tensor, nn
from torch.nn.functional import interpolate

from yolov1.core.spec import ModelSpec
from yolov1.nn.backbones import size_step, timm_backbone
from yolov1.nn.plain import last_layer


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> nn.Sequential:
    """Convolution, batch norm, leaky ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True))


def linear(inputs: int, outputs: int) -> nn.Sequential:
    """1×1 convolution and batch norm."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))


class Local(nn.Module):
    """Mixes each cell with its 5×5 neighbourhood."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = conv(width, width, 5, groups=width)
        self.expand = conv(width, 2 * width)
        self.project = linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.project(self.expand(self.depthwise(x)))


class Global(nn.Module):
    """Self-attention: gives each cell the whole-picture view that the paper's dense layer gave."""

    HEAD = 32

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = linear(width, 3 * width)
        self.project = linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).flatten(2).unflatten(1, (3, -1, self.HEAD)).unbind(1)
        attention = ((query * self.HEAD**-0.5).mT @ key).softmax(-1)
        return x + self.project((value @ attention.mT).reshape(x.shape))


def input_step(spec: ModelSpec) -> int:
    """What the input's side must be a multiple of. The head of `classic` halves the backbone's map once more."""
    return size_step(spec.backbone or "") * (2 if spec.architecture == "classic" else 1)


class ModernNetwork(nn.Module):
    """Normalised pictures to (N, S, S, 5B + C). S follows the size of the input."""

    def __init__(self, spec: ModelSpec, pretrained: bool = False, drop_path: float = 0) -> None:
        super().__init__()
        self.refines = spec.architecture == "small"
        self.backbone = timm_backbone(spec.backbone or "", spec.size, pretrained, 1 + self.refines, drop_path)
        *earlier, last = self.backbone.feature_info.channels()
        if spec.architecture == "small":
            self.coarse = nn.Sequential(conv(last, 192), Local(192), Global(192), Local(192))
            self.reduce, self.lateral = conv(192, 128), conv(earlier[0], 128)
            self.fine = nn.Sequential(Local(128), Local(128))
        elif spec.architecture == "classic":
            self.coarse = nn.Sequential(
                conv(last, 192), Local(192), conv(192, 192, 3, 2), Local(192), Global(192), Local(192)
            )
        else:
            self.coarse = nn.Sequential(conv(last, 256), Local(256))
        self.out = nn.Conv2d({"small": 128, "classic": 192}.get(spec.architecture, 256), spec.depth, 1)

    def maps(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The backbone's last map, the coarse map and the grid. Distillation needs all three."""
        *earlier, last = self.backbone(x)
        x = coarse = self.coarse(last)
        if self.refines:
            x = self.fine(interpolate(self.reduce(coarse), earlier[0].shape[2:]) + self.lateral(earlier[0]))
        return last, coarse, last_layer(self.out, x).permute(0, 2, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.maps(x)[-1]
