"""A network's layers as a table. ONNX files carry this table, so that it can be shown without torch."""

from dataclasses import dataclass

LAYERS_KEY = "yolov1.layers"


@dataclass
class LayerSummary:
    """One row: a layer, with the batch norm and the activation that follow it."""

    name: str
    """The module's path in the network."""
    kind: str
    output: tuple[int, ...]
    """The shape for one image, with the channels last."""
    parameters: int = 0
    multiply_adds: int = 0
    """Those of convolutions and matrix products, for one image."""
    kernel: int | None = None
    stride: int | None = None

    def cells(self) -> list[str]:
        """The row under COLUMNS."""
        return [
            self.kind,
            f"{self.kernel}×{self.kernel}" if self.kernel else "",
            str(self.stride or ""),
            "×".join(map(str, self.output)),
            *(f"{count:,}" if count else "" for count in (self.parameters, self.multiply_adds)),
        ]


COLUMNS = ("layer", "kernel", "stride", "output", "parameters", "multiply-adds")


def totals(layers: list[LayerSummary]) -> LayerSummary:
    """The whole network as one row."""
    parameters = sum(layer.parameters for layer in layers)
    return LayerSummary("", "total", layers[-1].output, parameters, sum(layer.multiply_adds for layer in layers))
