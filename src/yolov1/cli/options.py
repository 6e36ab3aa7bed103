"""The options that several verbs share."""

from dataclasses import dataclass, field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from yolov1.core.selection import OPTION_NAMES, Selection
from yolov1.core.spec import EngineName

if TYPE_CHECKING:
    from yolov1.inference.detector import Detector


def _as_option(name: str, kind: Any, help: str) -> tuple[str, Any, Any]:
    """A field of Selection as an option whose default, None, leaves the model's own value."""
    flags = [f"--{option.replace('_', '-')}" for option in OPTION_NAMES[name]]
    return OPTION_NAMES[name][0], Annotated[kind | None, Parameter(name=flags, help=help)], field(default=None)


_Postprocessing: Any = make_dataclass(
    "_Postprocessing",
    [_as_option(one.name, one.type, one.metadata["help"]) for one in fields(Selection)],
    frozen=True,
    kw_only=True,
)


@Parameter(name="*", group="Postprocessing and engine (each model has its own defaults)")
@dataclass(frozen=True, kw_only=True)
class DetectorOptions(_Postprocessing):
    """The keyword arguments of `Detector`."""

    classes: list[str] | None = None
    """Keep only these classes, by name or by number: --classes cat,dog."""
    size: Annotated[int | None, Parameter(alias="--imgsz")] = None
    """The side of the network's input, in pixels. A size other than the model's own needs the train extra."""
    tile: bool = False
    """Also look at overlapping tiles, to find small objects in large images."""
    tile_size: int | None = None
    """The side of a tile, in pixels. Default: 1.25 times the network's input."""
    engine: EngineName = "auto"
    """The library that runs the network."""
    device: str = "auto"
    """cpu, cuda, cuda:1 or mps."""
    threads: int | None = None
    """Default: the cores that this process may use."""

    def detector(self, model: str) -> Detector:
        from yolov1.inference.detector import Detector

        options: dict[str, Any] = vars(self) | {"tile": self.tile if self.tile_size is None else self.tile_size}
        del options["tile_size"]
        return Detector(model, **options)
