"""Rounding a convolution's weights to integers so that its outputs change as little as they can.

Rounding each weight to its nearest level costs the int8 network several times as much accuracy as all of its 8-bit
maps do. The method here is that of Frantar et al. (GPTQ, 2023), with a correction of the bias.
"""

from typing import NamedTuple

import numpy as np

# Without VNNI, x86 adds two products of a dense layer in 16 bits. 2 × 255 × 64 fits there, and 2 × 255 × 127 would
# saturate. Depthwise kernels widen their inputs first, but other runtimes need not, so all layers keep to this.
WEIGHT_LEVELS = 64


class Rounded(NamedTuple):
    levels: np.ndarray
    """int8, in the weights' shape."""
    scales: np.ndarray
    """One for each output channel."""
    bias: np.ndarray
    """In floating point. It makes up for the mean error of the levels."""


def round_weights(weight: np.ndarray, bias: np.ndarray, patches: np.ndarray, least_scales: np.ndarray) -> Rounded:
    """Round (outputs, inputs per group, k, k) weights, given (n, inputs, k, k) patches of the layer's real input.

    The weights are rounded one input at a time. Each rounding error is handed on to the weights of the inputs that
    are still to come, as far as those inputs are correlated with this one.
    """
    groups, size = patches.shape[1] // weight.shape[1], weight[0].size
    x = np.ascontiguousarray(patches.reshape(len(patches), groups, size).swapaxes(0, 1))
    mean = x.mean(1, keepdims=True)
    centred = x - mean
    covariance = (centred.mT @ centred).astype(float)
    damping = 0.01 * np.trace(covariance, axis1=1, axis2=2) / size + 1e-9
    shares = np.linalg.cholesky(np.linalg.inv(covariance + damping[:, None, None] * np.eye(size)))

    scales = np.maximum(np.abs(weight).max((1, 2, 3)) / WEIGHT_LEVELS, least_scales).astype(np.float32)
    exact = (weight / scales[:, None, None, None]).reshape(groups, -1, size)
    levels, errors = np.zeros(exact.shape), np.zeros(exact.shape)
    for index in range(size):
        wanted = exact[..., index] - (errors[..., :index] @ shares[:, index, :index, None])[..., 0]
        levels[..., index] = wanted.round().clip(-WEIGHT_LEVELS, WEIGHT_LEVELS)
        errors[..., index] = (wanted - levels[..., index]) / shares[:, index, index, None]
    shift = ((exact - levels) @ mean.mT).flatten() * scales
    return Rounded(levels.reshape(weight.shape).astype(np.int8), scales, bias + shift)
