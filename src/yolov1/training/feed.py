"""What a step is fed: pictures decoded once into a memory-mapped file, and their labels."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from yolov1.core.errors import FileError
from yolov1.core.files import replacing, write_text
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.media.pictures import read_picture
from yolov1.nn.assign import Targets
from yolov1.training.world import World


class PictureCache:
    """Pictures stretched to one size. The file's name is a digest of every picture's path, length and times."""

    def __init__(
        self, folder: Path, paths: Sequence[Path], size: int, world: World, say: Callable[[str], object]
    ) -> None:
        digest = hashlib.sha256(str(size).encode())
        for path in paths:
            status = path.stat()
            digest.update(repr((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
        self._file = folder / f"{digest.hexdigest()[:32]}.pictures"
        self._shape, self._device = (len(paths), size, size, 3), world.device
        for builds in (world.leads, world.local_rank == 0):  # machines that do not share the folder build their own
            if builds and not self._file.exists():
                if len(paths) >= 1000:  # a wait that will be noticed
                    say(f"Decoding {len(paths):,} pictures into {math.prod(self._shape) / 1e9:.1f} GB of cache.")
                self._build(paths)
            world.wait()
        faults = json.loads(self._file.with_suffix(".json").read_bytes())
        self.problems = [FileError(paths[index], cause) for index, cause in faults]
        self.usable = np.setdiff1d(np.arange(len(paths)), [index for index, _ in faults]).astype(int)
        self._resident: Tensor | None = None
        if world.device.type == "cuda" and self._file.stat().st_size < 0.4 * torch.cuda.mem_get_info()[0]:
            resident = torch.empty(self._shape, dtype=torch.uint8, device=world.device)
            for start in range(0, len(paths), 256):
                resident[start : start + 256] = self[np.arange(start, min(start + 256, len(paths)))]
            self._resident = resident

    def _build(self, paths: Sequence[Path]) -> None:
        def read(path: Path) -> np.ndarray | FileError:
            try:
                return read_picture(path, self._shape[1]).stretched(self._shape[1])
            except FileError as error:
                return error

        folder, needed = self._file.parent, math.prod(self._shape)
        shutil.rmtree(folder, ignore_errors=True)  # what is there is stale or half written
        faults = []
        with replacing(self._file) as temporary, temporary.open("wb") as file:
            if shutil.disk_usage(folder).free < needed:
                raise FileError(folder, f"the disk has no room for {needed / 1e9:.2f} GB of decoded pictures")
            for index, pixels in enumerate(ordered_map(read, paths, usable_cores())):
                if isinstance(pixels, FileError):
                    faults.append((index, pixels.cause))
                file.write(bytes(needed // len(paths)) if isinstance(pixels, FileError) else pixels.data)
            write_text(self._file.with_suffix(".json"), json.dumps(faults))

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        """(n, size, size, 3) uint8, on the device. The file is mapped afresh, so that its pages do not pile up."""
        if self._resident is not None:
            return self._resident[torch.from_numpy(indices).to(self._device, non_blocking=True)]
        return torch.from_numpy(np.memmap(self._file, np.uint8, "r", shape=self._shape)[indices]).to(self._device)


class Labels:
    """All pictures' objects in flat arrays: boxes as fractions, classes, and how many each picture has."""

    def __init__(self, boxes: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> None:
        self.boxes = torch.tensor(np.append(boxes, np.zeros((1, 4)), 0), dtype=torch.float32)  # the last row pads
        self.classes, self.counts = torch.tensor(np.append(classes, 0)).long(), torch.tensor(counts)
        self._starts = self.counts.cumsum(0) - self.counts

    def targets(self, indices: np.ndarray, steady: bool) -> Targets:
        """Padded to the fullest picture of these or, if the shape must be `steady`, of the dataset."""
        counts = self.counts[indices]
        slots = torch.arange(max(1, int((self.counts if steady else counts).max())))
        mask = slots < counts[:, None]
        rows = torch.where(mask, self._starts[indices, None] + slots, -1)
        return Targets(self.boxes[rows], self.classes[rows], mask)


def batches(usable: np.ndarray, batch: int, seed: int, first_step: int, world: World) -> Iterator[np.ndarray]:
    """This process's pictures for each step: a fresh shuffle every epoch, fixed by the seed alone."""

    @lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(usable)

    for step in count(first_step):
        positions = range(step * batch + world.rank, (step + 1) * batch, world.size)
        yield np.array([order(position // len(usable))[position % len(usable)] for position in positions])
