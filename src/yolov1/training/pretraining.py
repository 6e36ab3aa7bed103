"""The paper's first stage: the trunk as a classifier at 224 pixels, or as the student of a timm model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath, walk
from yolov1.core.parallel import chunks, ordered_map, usable_cores
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import Schedule
from yolov1.core.spec import ModelSpec, overridden
from yolov1.datasets.paths import is_picture, split_of
from yolov1.datasets.splits import hold_out, spread
from yolov1.media.pictures import read_picture
from yolov1.nn.assign import Targets
from yolov1.nn.backbones import expected_input, size_step, timm_backbone
from yolov1.nn.model import Normalise
from yolov1.nn.modelfile import save_weights
from yolov1.nn.paper import table
from yolov1.nn.plain import stack
from yolov1.training.augment import chosen_augmentation
from yolov1.training.distil import FeatureMatch, resized
from yolov1.training.feed import Labels
from yolov1.training.plan import plan_pretraining
from yolov1.training.progress import Reporter
from yolov1.training.session import Trained, conduct
from yolov1.training.task import INTERIM_PICTURES, Task
from yolov1.training.world import World


def pretrain(
    *folders: AnyPath,
    out: AnyPath | None = None,
    resume: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **options: Any,
) -> Trained:
    """Pretrain the trunk of `paper`, `fast` or `vgg16`, for `train(init=...)`. `options` are `Schedule`'s fields."""
    return conduct("pretrain", PretrainingTask, folders, Schedule(**options), out, resume, quiet, started)


class TimmTeacher:
    """A timm model's last feature map. It is no Module, so that it stays out of the optimiser and the saved state."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self._size = size_step(name) * math.ceil(size / size_step(name))
        model = nn.Sequential(Normalise(expected_input(name)), timm_backbone(name, self._size, pretrained=True))
        self._model = model.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        return self._model(resized(pixels, self._size))[0]


class Trunk(nn.Module):
    """The convolutions under average pooling and one dense layer, or under a projection to a teacher's map."""

    def __init__(self, spec: ModelSpec, lesson: Tensor | None) -> None:
        super().__init__()
        self.normalise = Normalise(spec.input)
        self.layers, last = stack(table(spec, trunk_only=True), spec.size)
        if lesson is None:
            self.top: nn.Module = nn.Linear(last.channels, len(spec.names))
        else:
            self.top = FeatureMatch(torch.empty(1, last.channels, last.side, last.side), lesson)

    def forward(self, pixels: Tensor, lesson: Tensor | None = None) -> Tensor:
        """Class logits, or the distance from the teacher's map."""
        features = self.layers(self.normalise(pixels))
        return self.top(features.mean((2, 3))).float() if lesson is None else self.top(features, lesson)


class PretrainingTask(Task):
    held_out: list[tuple[Path, str]]

    def __init__(
        self, folders: list[Path], recipe: Schedule, resumed: ModelSpec | None, world: World, reporter: Reporter
    ) -> None:
        super().__init__()
        self.say = reporter.say
        preset, self.device = PRESETS[recipe.preset or "paper"], world.device
        require(preset.plain, f"{preset.architecture} starts pretrained already; pretrain is for paper, fast and vgg16")
        pairs, self.held_out = _pictures(folders, labelled=not recipe.teacher)
        if not self.held_out:
            pairs, self.held_out = hold_out(pairs, recipe.seed, most=200 if recipe.teacher else 5000)
            reporter.say(f"No val folder: holding out {len(self.held_out)} pictures, chosen by seed {recipe.seed}.")
        names = () if recipe.teacher else tuple(sorted({name for _, name in pairs}))
        require(
            recipe.teacher or len(names) > 1,
            "pretraining needs a folder for each class, or --teacher for unlabelled pictures",
        )
        require(self.held_out, "there are too few pictures to pretrain on")
        spec = replace(preset, names=names, size=224, task="pretrain")
        self.spec = spec = overridden(spec, size=recipe.size, batch_norm=recipe.batch_norm, input=recipe.input)
        self.recipe = recipe = plan_pretraining(recipe, spec, len(pairs), world)

        self.numbers = {name: number for number, name in enumerate(names)}
        self.paths, classes = [path for path, _ in pairs], np.array([self.numbers.get(name, 0) for _, name in pairs])
        self.labels = Labels(np.tile([0.0, 0, 1, 1], (len(pairs), 1)), classes, np.ones_like(classes))
        self.augmentation = replace(chosen_augmentation(recipe), mosaic=0)
        self.teacher = TimmTeacher(recipe.teacher, spec.size, world.device) if recipe.teacher else None
        self.model = Trunk(spec, self._lesson(torch.zeros(1, 3, spec.size, spec.size, device=world.device)))
        self.finishing_seconds = 2 + len(self.held_out) * (0.003 if world.device.type == "cuda" else 0.04)
        source = f"taught by {recipe.teacher}" if recipe.teacher else f"{len(names)} classes"
        reporter.say(
            f"Pretraining {spec.architecture} at {spec.size} px on {world.device.type} for {recipe.length}: "
            f"{len(pairs):,} pictures, {source}."
        )

    def _lesson(self, pixels: Tensor) -> Tensor | None:
        return self.teacher(pixels) if self.teacher else None

    def forward(self, pixels: Tensor, targets: Targets) -> dict[str, Tensor]:
        output = self.model(pixels, self._lesson(pixels))
        return {"teacher_features": output} if self.teacher else {"class": cross_entropy(output, targets.labels[:, 0])}

    @torch.no_grad()
    def validate(self, model: nn.Module, folder: Path, last: bool) -> dict[str, float]:
        def read(pair: tuple[Path, str]) -> tuple[np.ndarray, int] | None:
            try:
                return read_picture(pair[0], self.spec.size).stretched(self.spec.size), self.numbers.get(pair[1], -1)
            except FileError as error:
                self.say(f"warning: {error}")
                return None

        pairs, rows = self.held_out if last else spread(self.held_out, INTERIM_PICTURES), []
        for batch in chunks(filter(None, ordered_map(read, pairs, usable_cores())), 32):
            pictures, classes = (torch.tensor(np.array(part), device=self.device) for part in zip(*batch, strict=True))
            pixels = pictures.permute(0, 3, 1, 2).float()
            output = model(pixels, self._lesson(pixels))
            if self.teacher:
                rows.append((1 - output).expand(len(batch), 1))
            else:
                right = output.topk(min(5, output.shape[1])).indices == classes[:, None]
                rows.append(torch.stack([right[:, 0], right.any(1)], 1).float())
        names = ["val_similarity"] if self.teacher else ["val_top1", "val_top5"]
        scores = dict(zip(names, torch.cat(rows).mean(0).tolist(), strict=True)) if rows else {}
        provenance = {"pictures": len(self.paths), "teacher": self.recipe.teacher} | scores
        save_weights(folder / "model.safetensors", replace(self.spec, provenance=provenance), model.state_dict())
        return scores


def _pictures(folders: Sequence[Path], labelled: bool) -> tuple[list[tuple[Path, str]], list[tuple[Path, str]]]:
    """Training and validation pictures with their classes, from FOLDER/[train|val]/CLASS/. Never test pictures."""
    splits: dict[str, list[tuple[Path, str]]] = {"train": [], "val": [], "test": []}
    for root in folders:
        # With no folders inside it, `train` is itself a class.
        divided = not labelled or any(path.is_dir() for path in (root / "train").glob("*"))
        places: dict[Path, tuple[str, str]] = {}
        for path in filter(is_picture, walk(root)):
            if path.parent not in places:
                parts = path.parent.relative_to(root).parts
                split = split_of(root.joinpath(*parts[: 1 if labelled else None]), root) if divided else "train"
                if labelled and split != "test" and len(parts) <= divided:
                    raise FileError(path, "is in no class's folder; for unlabelled pictures, add --teacher")
                places[path.parent] = split, parts[divided] if labelled and split != "test" else ""
            splits[places[path.parent][0]].append((path, places[path.parent][1]))
    if not splits["train"]:
        raise FileError(folders[0], "has no pictures to train on")
    return splits["train"], splits["val"] if labelled else splits["val"][:200]
