"""The published networks, row by row as in Figure 3 of the paper.

Each is a trunk, which is pretrained as a classifier, and a head, which is added for detection. A leaky ReLU follows
every layer. The last dense layer, of S·S·(5B + C) outputs, is added by `PlainNetwork`.
"""

from dataclasses import replace

from yolov1.core.spec import Activation, Layer, ModelSpec


def conv(size: int, filters: int, stride: int = 1, activation: Activation = "leaky") -> Layer:
    return Layer("conv", filters, size, stride, 2 * (size // 2), activation)


def dense(outputs: int, activation: Activation = "leaky") -> Layer:
    return Layer("dense", outputs, activation=activation)


pool = Layer("pool", size=2, stride=2)
dropout = Layer("dropout", rate=0.5)

# fmt: off
PAPER_TRUNK = [                                                             # the feature map's side, from 448
    conv(7, 64, stride=2), pool,                                            # 112
    conv(3, 192), pool,                                                     # 56
    conv(1, 128), conv(3, 256), conv(1, 256), conv(3, 512), pool,           # 28
    *4 * [conv(1, 256), conv(3, 512)], conv(1, 512), conv(3, 1024), pool,   # 14
    *2 * [conv(1, 512), conv(3, 1024)],                                     # 14
]
PAPER_HEAD = [
    conv(3, 1024), conv(3, 1024, stride=2), conv(3, 1024), conv(3, 1024),   # 7
    dense(4096), dropout,
]

FAST_TRUNK = [
    conv(3, 16), pool, conv(3, 32), pool, conv(3, 64), pool,                # 56
    conv(3, 128), pool, conv(3, 256), pool, conv(3, 512), pool,             # 7
    conv(3, 1024),
]
FAST_HEAD = [
    conv(3, 1024), conv(3, 1024),                                           # 7
    dense(256, "linear"), dense(4096), dropout,
]

VGG16_TRUNK = [
    *2 * [conv(3, 64, activation="relu")], pool,                            # 224
    *2 * [conv(3, 128, activation="relu")], pool,                           # 112
    *3 * [conv(3, 256, activation="relu")], pool,                           # 56
    *3 * [conv(3, 512, activation="relu")], pool,                           # 28
    *3 * [conv(3, 512, activation="relu")], pool,                           # 14
]
# fmt: on

TABLES = {"paper": (PAPER_TRUNK, PAPER_HEAD), "fast": (FAST_TRUNK, FAST_HEAD), "vgg16": (VGG16_TRUNK, PAPER_HEAD)}


def table(spec: ModelSpec, trunk_only: bool = False) -> list[Layer]:
    """A model's hidden layers: a published table, or the one imported from Darknet."""
    if spec.architecture == "darknet":
        return list(spec.layers)
    trunk, head = TABLES[spec.architecture]
    layers = trunk if trunk_only else trunk + head
    return [replace(layer, norm=spec.batch_norm and layer.kind == "conv") for layer in layers]
