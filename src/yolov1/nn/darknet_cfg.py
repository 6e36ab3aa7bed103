"""Darknet's .cfg files, read into tables of layers. The defaults are Darknet's own."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast, get_args

from yolov1.core.errors import FileError, OptionError, require
from yolov1.core.files import read_lines
from yolov1.core.spec import MAX_SIZE, Activation, Input, Layer
from yolov1.nn.plain import Map

MAX_SECTIONS = 500
_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "max": "maxpool",
    "conn": "connected",
    "avg": "avgpool",
    "soft": "softmax",
}
# Options that change the arithmetic, with the only value that YOLOv1's networks use.
_FIXED = {
    "groups": 1,
    "dilation": 1,
    "binary": 0,
    "xnor": 0,
    "flipped": 0,
    "antialiasing": 0,
    "coords": 4,
    "channels": 3,
}


@dataclass
class Section:
    kind: str
    line: int
    options: dict[str, str] = field(default_factory=dict)

    def number(self, key: str, default: int) -> int:
        text = self.options.get(key, str(default))
        require(
            text.isascii() and text.isdigit() and len(text) < 10, f"{key} must be a whole number, not {text[:20]!r}"
        )
        return int(text)


class Detection(NamedTuple):
    side: int
    boxes: int
    classes: int
    roots: bool
    softmax: bool


@dataclass
class Config:
    size: int
    input: Input = "unit"
    layers: list[Layer] = field(default_factory=list)
    inputs: list[Map] = field(default_factory=list)
    """The map that each layer takes."""
    detection: Detection | None = None
    """None for a classifier."""


def read_cfg(path: Path) -> Config:
    sections = _sections(path)
    if not sections or sections[0].kind != "net":
        raise FileError(path, "is not a Darknet .cfg: it must begin with [net]")
    config, shape = Config(0), Map(3, 0)
    for section in sections:
        try:
            for key, value in _FIXED.items():
                require(section.number(key, value) == value, f"{key}={section.options.get(key)} is not part of YOLOv1")
            require(config.detection is None, "nothing may follow [detection]")
            if section is sections[0]:
                config.size = _side(section, "")
                shape = Map(3, config.size)
            elif section.kind == "detection":
                require(
                    not {"avgpool", "softmax", "cost"} & {s.kind for s in sections}, "it follows a classifier's layers"
                )
                side, boxes, classes = section.number("side", 7), section.number("num", 1), section.number("classes", 1)
                wanted = side**2 * (5 * boxes + classes)
                require(shape.values == wanted, f"it needs {wanted} values, and the layer before gives {shape.values}")
                config.detection = Detection(
                    side, boxes, classes, bool(section.number("sqrt", 0)), bool(section.number("softmax", 0))
                )
            elif layer := _layer(section, shape, config):
                config.layers.append(layer)
                config.inputs.append(shape)
                shape = shape.after(layer)
        except ValueError as error:
            raise FileError(path, f"[{section.kind[:30]}]: {error}", section.line) from None
    return config


def _sections(path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, text in read_lines(path):
        line = "".join(text.partition("#")[0].split())
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(_ALIASES.get(line[1:-1], line[1:-1]), number))
        elif equals and sections and not line.startswith(";"):
            sections[-1].options.setdefault(key, value)  # Darknet takes the first
        elif line and not line.startswith(";"):
            raise FileError(path, "expected a [section] or key=value", number)
        if len(sections) > MAX_SECTIONS:
            raise FileError(path, f"has more than the limit of {MAX_SECTIONS} sections")
    return sections


def _side(section: Section, prefix: str) -> int:
    side = section.number(f"{prefix}width", 0)
    require(
        0 < side == section.number(f"{prefix}height", 0) <= MAX_SIZE,
        f"width and height must be equal, from 1 to {MAX_SIZE}",
    )
    return side


def _layer(section: Section, before: Map, config: Config) -> Layer | None:
    number, activation = section.number, cast(Activation, section.options.get("activation", "logistic"))
    require(
        activation in get_args(Activation),
        f"the activation {activation[:20]} is not one of {', '.join(get_args(Activation))}",
    )
    stride, norm = number("stride", 1), bool(number("batch_normalize", 0))
    match section.kind:
        case "convolutional":
            size = number("size", 1)
            padding = size // 2 if number("pad", 0) else number("padding", 0)
            return Layer("conv", number("filters", 1), size, stride, 2 * padding, activation, norm)
        case "local":
            # Here `pad` is a number of pixels, not a switch. But Darknet sizes the layer as if it were a switch, so if
            # the two sizes differ, Darknet reads its patches from the wrong places.
            size, padding = number("size", 1), number("pad", 0)
            layer = Layer("local", number("filters", 1), size, stride, 2 * padding, activation)
            require(
                not padding or before.after(layer).side == (before.side - 1) // stride + 1,
                f"with size={size} and pad={padding}, Darknet's patches do not fit the layer's outputs",
            )
            return layer
        case "connected":
            return Layer("dense", number("output", 1), activation=activation, norm=norm)
        case "maxpool":
            size = number("size", stride)
            return Layer("pool", size=size, stride=stride, padding=number("padding", max(0, size - 1)))
        case "dropout":
            return Layer("dropout", rate=float(section.options.get("probability", 0.5)))
        case "crop":
            require(not config.layers, "it must come before all other layers")
            config.input = "unit" if number("noadjust", 0) else "signed"
            side = _side(section, "crop_")
            return Layer("crop", size=side) if side != before.side else None
        case "avgpool":  # only its shape matters, since a classifier's last layers are never built
            return Layer("pool", size=before.side)
        case "softmax" | "cost":
            return None
    raise OptionError("this section is not part of YOLOv1; files for YOLOv2 and later cannot be imported")
