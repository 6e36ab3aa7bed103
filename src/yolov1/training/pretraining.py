"""The paper's first stage: the trunk as a classifier at 224 pixels, or as the student of a timm model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from markupsafe import Markup
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath, walk
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import BaseRecipe, without_aliases
from yolov1.core.spec import ModelSpec, overridden
from yolov1.datasets.paths import is_image, split_of
from yolov1.datasets.splits import hold_out_by_seed, spread
from yolov1.media.images import read_image
from yolov1.nn.assign import Targets
from yolov1.nn.model import Normalise
from yolov1.nn.modelfile import save_weights
from yolov1.nn.paper import table
from yolov1.nn.plain import stack
from yolov1.training.augment import chosen_augmentation
from yolov1.training.data import Labels, TrainingSet
from yolov1.training.defaults import pretraining_defaults
from yolov1.training.distillation import FeatureMatch, TimmTeacher
from yolov1.training.loop import fit
from yolov1.training.objective import Objective
from yolov1.training.run import Run, Trained, open_run
from yolov1.training.validation import INTERIM_IMAGES


def pretrain(
    *folders: AnyPath,
    out: AnyPath | None = None,
    resume: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **options: Any,
) -> Trained:
    """Pretrain the trunk of `paper`, `fast` or `vgg16`, for `train(init=...)`. `options` are `BaseRecipe`'s fields."""
    with open_run("pretrain", folders, BaseRecipe(**without_aliases(options)), out, resume, quiet, started) as run:
        recipe, device, say = run.recipe, run.group.device, run.reporter.say
        preset = PRESETS[recipe.preset or "paper"]
        require(preset.plain, f"{preset.architecture} starts pretrained already; pretrain is for paper, fast and vgg16")

        # Build the data. Each image is one object that fills it.
        train, val = _labelled_images(run.data, labelled=not recipe.teacher)
        if not val:
            train, val = hold_out_by_seed(train, recipe.seed, most=200 if recipe.teacher else 5000)
            say(f"There is no val folder, so {len(val)} images are held out, chosen by seed {recipe.seed}.")
        names = () if recipe.teacher else tuple(sorted({name for _, name in train}))
        lacking = "pretraining needs a folder for each class, or --teacher for unlabelled images"
        require(recipe.teacher or len(names) > 1, lacking)
        require(val, "there are too few images to pretrain on")
        numbers = {name: number for number, name in enumerate(names)}
        classes = np.array([numbers.get(name, 0) for _, name in train])
        labels = Labels(np.tile([0.0, 0, 1, 1], (len(train), 1)), classes, np.ones_like(classes))
        training_set = TrainingSet([path for path, _ in train], labels, names)

        # Build the model, and make the choices that the recipe leaves open.
        spec = replace(preset, names=names, size=224, task="pretrain")
        spec = overridden(spec, size=recipe.size, batch_norm=recipe.batch_norm, input=recipe.input)
        teacher = TimmTeacher(recipe.teacher, recipe.teacher_size or spec.size, device) if recipe.teacher else None
        model = Trunk(
            spec, teacher.features(torch.zeros(1, 3, spec.size, spec.size, device=device)) if teacher else None
        )
        recipe = pretraining_defaults(recipe, spec, model, len(train), run.group)
        source = f"taught by {recipe.teacher}" if teacher else f"{len(names)} classes"
        say(
            f"Pretraining {spec.architecture} at {spec.size} px on {device.type} for {recipe.length}: "
            f"{len(train):,} images, {source}."
        )

        # Loop. The validator scores the weights along the way, and saves the model.
        spec = replace(spec, provenance={"images": len(train), "teacher": recipe.teacher})
        run.begin(recipe, spec, training_set.fingerprint(), teacher.digest if teacher else None)
        if not run.state.finished:
            validator = TrunkValidator(run, spec, teacher, [(path, numbers.get(name, -1)) for path, name in val])
            fit(run, TrunkObjective(model, recipe, teacher), training_set, validator)
        return run.result()


class Trunk(nn.Module):
    """The convolutions under average pooling and one dense layer, or under a projection to a teacher's map."""

    def __init__(self, spec: ModelSpec, teacher_map: Tensor | None) -> None:
        super().__init__()
        self.normalise = Normalise(spec.input)
        self.layers, last = stack(table(spec, trunk_only=True), spec.size)
        if teacher_map is None:
            self.top: nn.Module = nn.Linear(last.channels, len(spec.names))
        else:
            self.top = FeatureMatch(torch.empty(1, last.channels, last.side, last.side), teacher_map)

    def forward(self, pixels: Tensor, teacher_map: Tensor | None = None) -> Tensor:
        """Class logits, or the distance from the teacher's map."""
        features = self.layers(self.normalise(pixels))
        return self.top(features.mean((2, 3))).float() if teacher_map is None else self.top(features, teacher_map)


class TrunkObjective(Objective):
    def __init__(self, model: Trunk, recipe: BaseRecipe, teacher: TimmTeacher | None) -> None:
        super().__init__()
        self.model, self.teacher, self.size = model, teacher, recipe.size or 224
        self.augmentation = replace(chosen_augmentation(recipe), mosaic=0)

    def forward(self, pixels: Tensor, targets: Targets, teacher_maps: Tensor | None) -> dict[str, Tensor]:
        if self.teacher:
            wanted = self.teacher.features(pixels) if teacher_maps is None else teacher_maps
            return {"teacher_features": self.model(pixels, wanted)}
        return {"class": cross_entropy(self.model(pixels), targets.labels[:, 0])}

    def size_at(self, progress: float) -> int:
        return self.size


class TrunkValidator:
    """Measures accuracy, or similarity to the teacher, and saves the latest weights."""

    gallery: Markup | None = None

    def __init__(self, run: Run, spec: ModelSpec, teacher: TimmTeacher | None, val: list[tuple[Path, int]]) -> None:
        self._run, self._spec, self._teacher, self._val = run, spec, teacher, val
        self.images = min(len(val), INTERIM_IMAGES)
        self.finishing_seconds = 2 + len(val) * (0.003 if run.group.device.type == "cuda" else 0.04)

    def validate_start(self, model: nn.Module) -> None:
        """Random weights are not worth scoring."""

    def validate(self, model: nn.Module) -> dict[str, float]:
        return self._score_and_save(model, spread(self._val, INTERIM_IMAGES))

    def finish(self, model: nn.Module) -> dict[str, float]:
        return self._score_and_save(model, self._val)

    def _read(self, pair: tuple[Path, int]) -> tuple[np.ndarray, int] | None:
        try:
            return read_image(pair[0], self._spec.size).stretched(self._spec.size), pair[1]
        except FileError as error:
            self._run.reporter.say(f"warning: {error}")
            return None

    @torch.no_grad()
    def _score_and_save(self, model: nn.Module, pairs: list[tuple[Path, int]]) -> dict[str, float]:
        rows, device = [], self._run.group.device
        for batch in batched(filter(None, ordered_map(self._read, pairs, usable_cores())), 32):
            images, classes = (torch.tensor(np.array(part), device=device) for part in zip(*batch, strict=True))
            pixels = images.permute(0, 3, 1, 2).float()
            if self._teacher:
                rows.append((1 - model(pixels, self._teacher.features(pixels))).expand(len(batch), 1))
            else:
                right = model(pixels).topk(min(5, len(self._spec.names))).indices == classes[:, None]
                rows.append(torch.stack([right[:, 0], right.any(1)], 1).float())
        names = ["val_similarity"] if self._teacher else ["val_top1", "val_top5"]
        scores = dict(zip(names, torch.cat(rows).mean(0).tolist(), strict=True)) if rows else {}
        spec = replace(self._spec, provenance=self._spec.provenance | scores)
        save_weights(self._run.model_file, spec, model.state_dict())
        return scores


def _labelled_images(folders: Sequence[Path], labelled: bool) -> tuple[list[tuple[Path, str]], list[tuple[Path, str]]]:
    """Training and validation images with their classes, from FOLDER/[train|val]/CLASS/. Never test images."""
    splits: dict[str, list[tuple[Path, str]]] = {"train": [], "val": [], "test": []}
    for root in folders:
        # With no folders inside it, `train` is itself a class.
        divided = not labelled or any(path.is_dir() for path in (root / "train").glob("*"))
        places: dict[Path, tuple[str, str]] = {}
        for path in filter(is_image, walk(root)):
            if path.parent not in places:
                parts = path.parent.relative_to(root).parts
                split = split_of(root.joinpath(*parts[: 1 if labelled else None]), root) if divided else "train"
                if labelled and split != "test" and len(parts) <= divided:
                    raise FileError(path, "is in no class's folder; for unlabelled images, add --teacher")
                places[path.parent] = split, parts[divided] if labelled and split != "test" else ""
            splits[places[path.parent][0]].append((path, places[path.parent][1]))
    if not splits["train"]:
        raise FileError(folders[0], "has no images to train on")
    return splits["train"], splits["val"] if labelled else splits["val"][:200]
