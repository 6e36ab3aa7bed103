"""Decoded images in a device's own memory, from which a batch is gathered with no work on the CPU."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from yolov1.nn.devices import send

SIDE_STEP = 64


class DeviceImages:
    """Square images. One that is smaller than `size` is held at about its own size, and enlarged when it is used."""

    def __init__(self, sides: Sequence[int], size: int, device: torch.device) -> None:
        self._size, self._device = size, device
        self._sides = np.minimum(size, SIDE_STEP * np.ceil(np.divide(sides, SIDE_STEP)).astype(np.int64))
        self._rows = np.zeros(len(sides), np.int64)
        self._by_side: dict[int, Tensor] = {}
        self.nbytes = 3 * int(np.square(self._sides).sum())

    def fill(self, read: Callable[[list[int], int], Iterable[np.ndarray]]) -> None:
        """`read` gives the images with some indices, stretched to a side, in batches."""
        for side in np.unique(self._sides).tolist():
            indices, start = np.flatnonzero(self._sides == side), 0
            self._rows[indices] = np.arange(len(indices))
            self._by_side[side] = torch.empty(len(indices), side, side, 3, dtype=torch.uint8, device=self._device)
            for images in read(indices.tolist(), side):
                self._by_side[side][start : start + len(images)] = self._sent(images)
                start += len(images)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        batch = torch.empty(len(indices), self._size, self._size, 3, dtype=torch.uint8, device=self._device)
        for side in np.unique(self._sides[indices]).tolist():
            places = np.flatnonzero(self._sides[indices] == side)
            images = self._by_side[side].index_select(0, self._sent(self._rows[indices[places]]))
            if side < self._size:
                enlarged = interpolate(images.permute(0, 3, 1, 2).float(), self._size, mode="bilinear")
                images = enlarged.round_().byte().permute(0, 2, 3, 1)
            batch.index_copy_(0, self._sent(places), images)
        return batch

    def _sent(self, array: np.ndarray) -> Tensor:
        return send(torch.from_numpy(array), self._device)
