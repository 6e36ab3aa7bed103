"""Training images, decoded once and kept on the device or in one file."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from yolov1.core.errors import FileError
from yolov1.core.files import replacing, write_text
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.media.images import read_image
from yolov1.training.device_images import DeviceImages
from yolov1.training.distributed import ProcessGroup

MAX_CACHE_BYTES = 16 * 10**9
MANY_IMAGES = 1000  # decoding these is a wait that will be noticed


class ImageCache:
    """Images stretched to one size. They are kept on the device if they fit in `device_bytes`, and else in a file.

    The file's name is a digest of every image's path, length and times. Images that would take over MAX_CACHE_BYTES,
    or over half of the free disk, are decoded each time instead. `sides` are the images' longer sides, if known.
    """

    def __init__(
        self,
        folder: Path,
        paths: Sequence[Path],
        size: int,
        group: ProcessGroup,
        say: Callable[[str], object],
        device_bytes: float = 0,
        sides: Sequence[int] | None = None,
    ) -> None:
        digest = hashlib.sha256(str(size).encode())
        for path in paths:
            status = path.stat()
            digest.update(repr((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
        self.file = folder / f"{digest.hexdigest()[:32]}.images"
        self.shape, self._paths = (len(paths), size, size, 3), paths
        self._faults: list[tuple[int, str]] = []
        self._held = DeviceImages(sides or [size] * len(paths), size, group.device)
        self.on_device = self._held.nbytes <= device_bytes
        if self.on_device:
            if len(paths) >= MANY_IMAGES:
                say(f"Decoding {len(paths):,} images into {self._held.nbytes / 1e9:.1f} GB of the device's memory.")
            self._held.fill(self._read_many)
        else:
            build_once(self.file, group, lambda: self._write(say))
            self._faults = json.loads(self.file.with_suffix(".json").read_bytes())
            self._stored = self.file.stat().st_size > 0
        self.problems = [FileError(paths[index], cause) for index, cause in sorted(self._faults)]
        self.usable = np.setdiff1d(np.arange(len(paths)), [index for index, _ in self._faults]).astype(int)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        """(n, size, size, 3) uint8."""
        if self.on_device:
            return self._held[indices]
        if not self._stored:
            images = ordered_map(lambda index: self._read(index, self.shape[1]), indices, usable_cores())
            return torch.from_numpy(np.stack(list(images)))
        return read_rows(np.memmap(self.file, np.uint8, "r", shape=self.shape), indices)

    def _read(self, index: int, side: int) -> np.ndarray:
        return read_image(self._paths[index], side).stretched(side)

    def _read_many(self, indices: Iterable[int], side: int) -> Iterator[np.ndarray]:
        """Images in order, a few at a time. One that cannot be read is black, and is noted as a fault."""

        def read(few: Sequence[int]) -> np.ndarray:
            images = np.zeros((len(few), side, side, 3), np.uint8)
            for image, index in zip(images, few, strict=True):
                try:
                    image[:] = self._read(index, side)
                except FileError as error:
                    self._faults.append((index, error.cause))
            return images

        return ordered_map(read, batched(indices, 8), usable_cores())

    def _write(self, say: Callable[[str], object]) -> None:
        folder, total, needed = self.file.parent, len(self._paths), math.prod(self.shape)
        shutil.rmtree(folder, ignore_errors=True)  # what is there is stale or half written
        with replacing(self.file) as temporary, temporary.open("wb") as file:
            stores = needed <= min(MAX_CACHE_BYTES, shutil.disk_usage(folder).free // 2)
            if not stores:
                say(f"Checking {total:,} images. A cache would take {needed / 1e9:.1f} GB, so none is kept.")
            elif total >= MANY_IMAGES:
                say(f"Decoding {total:,} images into {needed / 1e9:.1f} GB of cache.")
            for images in self._read_many(range(total), self.shape[1]):
                if stores:
                    file.write(images.data)
            write_text(self.file.with_suffix(".json"), json.dumps(self._faults))


def read_rows(array: np.memmap, indices: np.ndarray) -> Tensor:
    """`array[indices]`, read from its file. Indexing the map would stall the training thread while the disk works."""
    rows = np.empty((len(indices), *array.shape[1:]), array.dtype)
    with Path(array.filename or "").open("rb") as file:
        for row, index in zip(rows, indices.tolist(), strict=True):
            file.seek(array.offset + index * row.nbytes)
            file.readinto(row.data)
    return torch.from_numpy(rows)


def build_once(file: Path, group: ProcessGroup, build: Callable[[], object]) -> None:
    """Build a cache's file in the main process, and then on each machine that does not share its folder."""
    for builds in (group.is_main, group.local_rank == 0):
        if builds and not file.exists():
            build()
        group.barrier()
