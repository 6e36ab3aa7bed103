"""timm models as sources of feature maps."""

import re
from typing import Any

import timm
from torch import Tensor, nn

from yolov1.core.errors import OptionError
from yolov1.core.spec import Input


def _config(name: str) -> Any:
    try:
        if timm.is_model(name):
            return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:  # an unknown tag
        pass
    raise OptionError(f"timm has no model named {name!r}")


def expected_input(name: str) -> Input:
    """The input convention that a timm model was trained with."""
    conventions: dict[float, Input] = {0.0: "unit", 0.5: "signed"}
    return conventions.get(_config(name).mean[0], "imagenet")


def has_fixed_size(name: str | None) -> bool:
    """Whether a timm model is built for one input size, as transformers are."""
    return bool(name and _config(name).fixed_input_size)


def size_step(name: str) -> int:
    """What a timm model's input size must be a multiple of."""
    patch = re.search(r"patch(\d\d)", name)
    return int(patch[1]) if patch else 32


class TransformerMaps(nn.Module):
    """A transformer's last maps. Unlike timm's `features_only`, it reads the tokens after the final norm."""

    def __init__(self, model: Any, indices: tuple[int, ...]) -> None:
        super().__init__()
        self.model, self.indices = model, model.prune_intermediate_layers(indices, prune_norm=False)
        self.channels = [model.feature_info[index]["num_chs"] for index in self.indices]

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.model.forward_intermediates(x, indices=self.indices, norm=True, intermediates_only=True)


def timm_backbone(name: str, size: int, pretrained: bool, maps: int = 1, drop_path: float = 0) -> Any:
    """A module that returns a timm model's last `maps` feature maps, channels first. `channels` lists their widths."""
    last = tuple(range(-maps, 0))
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    transformer = has_fixed_size(name)
    try:
        if transformer:
            return TransformerMaps(timm.create_model(name, pretrained, img_size=size, **options), last)
        model: Any = timm.create_model(name, pretrained, features_only=True, out_indices=last, **options)
    except Exception as error:  # timm and the model hub raise many kinds
        raise OptionError(f"the backbone {name} cannot be loaded: {error}") from None
    model.channels = model.feature_info.channels()
    return model
