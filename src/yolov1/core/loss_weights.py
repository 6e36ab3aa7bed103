"""The weights of the paper's loss. They stand apart from `nn/losses.py` so that `--help` need not import torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LossWeights:
    centre: float = 5.0  # λ_coord
    size: float = 5.0  # λ_coord
    object: float = 1.0
    no_object: float = 0.5  # λ_noobj
    classes: float = 1.0
