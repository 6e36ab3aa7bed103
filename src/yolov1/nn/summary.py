"""The layers of any torch module, found by hooks during one forward pass."""

import re
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from yolov1.core.layers import LayerSummary
from yolov1.nn.blocks import Gate
from yolov1.nn.plain import Unshared

_KINDS: dict[type[nn.Module], str] = {
    nn.Linear: "dense",
    Unshared: "local",
    Gate: "excitation",
    nn.MaxPool2d: "max pool",
    nn.AvgPool2d: "average pool",
    nn.AdaptiveAvgPool2d: "average pool",
    nn.BatchNorm2d: "BN",
    nn.LeakyReLU: "leaky",
    nn.ReLU: "ReLU",
    nn.SiLU: "SiLU",
    nn.GELU: "GELU",
}


def summarise_layers(network: nn.Module, size: int) -> list[LayerSummary]:
    """The layers in the order in which they run, for a network that takes (1, 3, size, size).

    The first row is the input. The last is the output, which must have its channels last, as a grid does.
    """
    rows = [LayerSummary("", "input", (size, size, 3))]
    counter, attributed, counted = FlopCounterMode(display=False), 0, set[nn.Parameter]()
    pending = [0]  # For each module that is running: the multiply-adds that it has done outside its children.

    def tally() -> None:
        nonlocal attributed
        total = counter.get_total_flops() // 2
        pending[-1] += total - attributed
        attributed = total

    def before(*_: object) -> None:
        tally()
        pending.append(0)

    def after(name: str, module: nn.Module, _: object, output: object) -> None:
        tally()
        own = set(module.parameters()) - counted  # This includes those of a child that it uses without calling it.
        counted.update(own)
        shape = _shape(output, module is network) if isinstance(output, Tensor) else rows[-1].output
        _add(rows, module, LayerSummary(name, _kind(module), shape, sum(p.numel() for p in own), pending.pop()))

    modes = {module: module.training for module in network.modules()}
    hooks = [module.register_forward_pre_hook(before) for module in modes]
    hooks += [module.register_forward_hook(partial(after, name)) for name, module in network.named_modules()]
    try:
        # The counter does not know every fused attention kernel, so attention runs as plain matrix products.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter:
            output = network.eval()(next(network.parameters()).new_zeros(1, 3, size, size))
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
    return [*rows, LayerSummary("", "output grid", tuple(output.shape[1:]))]


def _add(rows: list[LayerSummary], module: nn.Module, row: LayerSummary) -> None:
    """Add a module's row, or join it to the row before if it is a batch norm or an activation."""
    is_leaf, has_cost = not any(module.children()), bool(row.parameters or row.multiply_adds)
    changes_nothing = isinstance(module, nn.Identity) or (isinstance(module, nn.Dropout) and not module.p)
    if changes_nothing or not (is_leaf or has_cost):
        return
    row.kernel, row.stride = (_side(getattr(module, name, None)) for name in ("kernel_size", "stride"))
    if isinstance(module, Unshared):
        row.kernel, row.stride = module.layer.size, module.layer.stride
    elif row.multiply_adds and not (is_leaf or row.parameters):
        row.kind = "matrix products"  # as in attention
    last = rows[-1]
    is_activation = not (has_cost or row.kernel or isinstance(module, nn.Dropout))
    if row.output != last.output or not (is_activation or isinstance(module, nn.BatchNorm2d)):
        rows.append(row)
    elif is_activation:
        last.kind += f", {row.kind}"
    else:  # timm runs the activation inside its batch norm, so that hook has come first.
        layer, *later = last.kind.split(", ")
        last.kind = ", ".join([layer, row.kind, *later])
        last.parameters += row.parameters


def _kind(module: nn.Module) -> str:
    if isinstance(module, nn.Conv2d):
        return "conv" if module.groups == 1 else "depthwise" if module.groups == module.in_channels else "group conv"
    if isinstance(module, nn.Dropout):
        return f"dropout {module.p:g}"
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(module).__name__.removesuffix("2d")).lower()
    return next((kind for base, kind in _KINDS.items() if isinstance(module, base)), words)


def _shape(output: Tensor, channels_last: bool) -> tuple[int, ...]:
    if output.ndim != 4 or channels_last:
        return tuple(output.shape[1:])
    _, channels, height, width = output.shape
    return (channels,) if height == width == 1 else (height, width, channels)


def _side(value: object) -> int | None:
    first = value[0] if isinstance(value, tuple) else value
    return first if isinstance(first, int) else None
