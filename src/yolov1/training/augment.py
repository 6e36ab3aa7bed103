"""Augmentation of a whole batch: one resampling and one change of colour, the same on the CPU and the GPU.

All randomness comes in as `draws`, so a step can be repeated exactly, and nothing here waits for the device.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from yolov1.core.recipe import BaseRecipe
from yolov1.nn.assign import Targets
from yolov1.nn.boxes import area
from yolov1.nn.devices import memory_format
from yolov1.nn.model import GREY

DRAWS = 14
_MOSAIC, _ZOOM, _STRETCH, _SHIFT, _FLIP, _SATURATION, _EXPOSURE, _CONTRAST = 0, 1, slice(2, 4), slice(4, 6), 6, 7, 8, 9
_TINT, _HUE = slice(10, 13), 13


@dataclass(frozen=True)
class Augmentation:
    mosaic: float = 0
    """The share of samples that are cut from a 2×2 mosaic of the batch's images."""
    zoom: float = 1
    """The largest factor, in or out."""
    stretch: float = 0
    """Width and height each change by up to this share."""
    shift: float = 0
    flip: float = 0
    colour: float = 1
    """The largest factor on saturation and on exposure."""
    hue: float = 0
    """The largest turn of the hue circle. With any, colours change in HSV; without, tint and contrast vary too."""

    def draw(self, count: int, generator: torch.Generator, mosaics: bool = True) -> Tensor:
        """(count, DRAWS) on the CPU: 1 or 0 for mosaic and flip, and all else uniform in -1..1."""
        draws = torch.rand(count, DRAWS, generator=generator) * 2 - 1
        draws[:, _MOSAIC] = draws[:, _MOSAIC] < 2 * self.mosaic * mosaics - 1
        draws[:, _FLIP] = draws[:, _FLIP] < 2 * self.flip - 1
        return draws

    def __call__(self, images: Tensor, targets: Targets, draws: Tensor, size: int) -> tuple[Tensor, Targets]:
        """(N, s, s, 3) uint8 images to (N, 3, size, size) in 0..255, with their boxes moved to match."""
        corner, extent, mosaic = self._windows(draws)
        pixels = _resample(images, corner, extent, 1 + mosaic, size, GREY)
        if self.colour > 1:
            pixels = (_recolour_hsv if self.hue else _recolour)(pixels, draws, self)
        moved = _move(targets, corner, extent, mosaic, tiles=4 if self.mosaic else 1)
        return pixels.contiguous(memory_format=memory_format(pixels.device)), moved

    def warp(self, maps: Tensor, draws: Tensor) -> Tensor:
        """(N, s, s, C) feature maps to (N, C, s, s), moved as the same draws move their images."""
        corner, extent, mosaic = self._windows(draws)
        return _resample(maps, corner, extent, 1 + mosaic, maps.shape[1], 0)

    def _windows(self, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each sample is a window on a canvas of 2×2 images, each 1 wide. Without a mosaic it sees only the first."""
        mosaic = draws[:, _MOSAIC, None]
        extent = self.zoom ** draws[:, _ZOOM, None] * (1 + self.stretch * draws[:, _STRETCH]) * (1 + 0.2 * mosaic)
        centre = 0.5 + 0.5 * mosaic + draws[:, _SHIFT] * (self.shift + (0.5 - self.shift) * mosaic)
        extent = torch.stack([extent[:, 0] * (1 - 2 * draws[:, _FLIP]), extent[:, 1]], 1)
        return centre - extent / 2, extent, mosaic


AUGMENTATIONS = {
    "modern": Augmentation(mosaic=0.5, zoom=1.5, stretch=0.15, shift=0.15, flip=0.5, colour=1.5),
    "paper": Augmentation(stretch=0.2, shift=0.2, flip=0.5, colour=1.5, hue=0.1),
    "none": Augmentation(),
}


def chosen_augmentation(recipe: BaseRecipe) -> Augmentation:
    augmentation = AUGMENTATIONS[recipe.augment or "none"]
    return replace(augmentation, flip=0) if recipe.no_flip else augmentation


def _resample(images: Tensor, corner: Tensor, extent: Tensor, tiles: Tensor, size: int, fill: float) -> Tensor:
    """Sample each window. The batch is read as one tall image, in which tile k of sample n is image n + k."""
    count, side = images.shape[:2]
    steps = (torch.arange(size, device=images.device) + 0.5) / size
    where = corner[..., None] + extent[..., None] * steps  # (N, 2, size): x by column, y by row
    inside = ((where >= 0) & (where < tiles[..., None])).float()
    tile = where.floor().clamp(0, 1)
    within = (where - tile).clamp(0.5 / side, 1 - 0.5 / side)

    first = torch.arange(count, device=images.device)[:, None, None] + 2 * tile[:, 1, :, None]
    left, right = ((2 * ((first + k) % count + within[:, 1, :, None]) / count - 1) for k in (0, 1))
    y = torch.where(tile[:, 0, None, :] > 0, right, left)
    grid = torch.stack([(2 * within[:, 0, None, :] - 1).expand_as(y), y], -1)
    tall = images.flatten(0, 1).permute(2, 0, 1) - torch.full((1, 1, 1), float(fill), device=images.device)
    sampled = grid_sample(tall.expand(count, -1, -1, -1), grid, align_corners=False)
    return sampled.mul_((inside[:, 1, :, None] * inside[:, 0, None, :])[:, None]).add_(fill)


def _move(targets: Targets, corner: Tensor, extent: Tensor, mosaic: Tensor, tiles: int) -> Targets:
    """The boxes of every tile in the window's frame. A box stays if a fifth of it shows."""
    parts = []
    for tile in range(tiles):
        boxes, labels, mask = (tensor.roll(-tile, 0) for tensor in targets)
        x = (boxes[..., 0::2] + tile % 2 - corner[:, None, :1]) / extent[:, None, :1]
        y = (boxes[..., 1::2] + tile // 2 - corner[:, None, 1:]) / extent[:, None, 1:]
        moved = torch.stack([x.amin(-1), y[..., 0], x.amax(-1), y[..., 1]], -1)
        shown = moved.clamp(0, 1)
        mask = mask & (area(shown) > 0.2 * area(moved))
        parts.append((shown, labels, mask & (mosaic > 0) if tile else mask))
    return Targets(*(torch.cat(column, 1) for column in zip(*parts, strict=True)))


def _recolour(pixels: Tensor, draws: Tensor, how: Augmentation) -> Tensor:
    """Saturation, exposure, tint and contrast as one matrix for each sample."""
    saturation, exposure = (how.colour ** draws[:, index, None, None] for index in (_SATURATION, _EXPOSURE))
    contrast, tint = 1 + 0.15 * draws[:, _CONTRAST, None, None], 1 + 0.05 * draws[:, _TINT, None]
    matrix = (saturation * torch.eye(3, device=pixels.device) + (1 - saturation) / 3) * tint * exposure * contrast
    return torch.baddbmm(GREY * (1 - contrast), matrix, pixels.flatten(2)).clamp_(0, 255).view_as(pixels)


def _recolour_hsv(pixels: Tensor, draws: Tensor, how: Augmentation) -> Tensor:
    """The paper's: scale S and V, and turn H."""
    red, green, blue = pixels.split(1, 1)
    value = pixels.amax(1, keepdim=True)
    spread = (value - pixels.amin(1, keepdim=True)).clamp(min=1e-4)
    sixths = torch.where(
        value == red,
        (green - blue) / spread,
        torch.where(value == green, 2 + (blue - red) / spread, 4 + (red - green) / spread),
    )
    draws = draws[..., None, None, None]
    sixths = sixths + 6 * how.hue * draws[:, _HUE]
    saturation = (spread / value.clamp(min=1e-4) * how.colour ** draws[:, _SATURATION]).clamp(max=1)
    value = (value * how.colour ** draws[:, _EXPOSURE]).clamp(0, 255)
    phase = (sixths + torch.arange(5, 0, -2, device=pixels.device)[:, None, None]) % 6
    return value * (1 - saturation * torch.minimum(phase, 4 - phase).clamp(0, 1))
