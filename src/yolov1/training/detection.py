"""`train`: one run of a detector's training, from top to bottom."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from yolov1.core.catalogue import CHECKPOINTS
from yolov1.core.files import AnyPath
from yolov1.core.recipe import Recipe, without_aliases
from yolov1.core.words import counted
from yolov1.datasets.dataset import Sample, combine
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.splits import training_splits
from yolov1.nn.losses import Loss
from yolov1.nn.model import Model
from yolov1.training.custom_loss import chosen_loss, load_custom_loss
from yolov1.training.data import Labels, TrainingSet
from yolov1.training.defaults import detection_defaults, fitted_to_objects
from yolov1.training.distillation import DetectorTeacher
from yolov1.training.loop import fit
from yolov1.training.objective import DetectionObjective
from yolov1.training.run import Trained, open_run
from yolov1.training.start import drop_path, read_start, starting_model
from yolov1.training.validation import DetectionValidator, with_training_record


def train(
    *data: AnyPath,
    out: AnyPath | None = None,
    resume: bool = False,
    loss: str | Loss | None = None,
    quiet: bool = False,
    started: float | None = None,
    **options: Any,
) -> Trained:
    """Train a detector on one or more datasets. `options` are the fields of `Recipe`.

    `loss` is "modern", "paper", "file.py:name" or a callable. `minutes` count from `started`, a `time.monotonic()`
    that defaults to now.
    """
    loss_name, custom_loss = load_custom_loss(loss)
    for key in ("init", "teacher"):  # so that a run resumes from any folder
        if options.get(key) and options[key] not in list(CHECKPOINTS):
            options[key] = str(Path(options[key]).expanduser().resolve())
    given = Recipe(loss=loss_name, **without_aliases(options))

    with open_run("train", data, given, out, resume, quiet, started) as run:
        recipe, resumed, group, say = run.recipe, run.resumed, run.group, run.reporter.say

        # Build the data. Images that the starting model was trained on are never held out.
        dataset = combine([load_dataset(path) for path in run.data])
        start = None if resumed else read_start(recipe)
        earlier = resumed.spec if resumed else start and start.spec
        seed = recipe.seed if resumed and resumed.split_by_seed else None
        splits = training_splits(dataset, recipe.merge_val, say, earlier, seed)
        run.reporter.warn_of(dataset.problems)
        training_set = _training_set(splits.train, dataset.names)

        # Build the model, and make the choices that the recipe leaves open.
        if resumed:
            model = Model(replace(resumed.spec, names=dataset.names), drop_path=drop_path(resumed.spec))
        elif start:
            recipe = fitted_to_objects(recipe, start.spec, splits.train, group, say)
            model = starting_model(recipe, dataset.names, run.reporter, start)
        teacher = DetectorTeacher(recipe, model.spec, group.device) if recipe.teacher else None
        recipe = detection_defaults(recipe, model, len(splits.train), group, bool(teacher and teacher.teaches_grid))
        objective = DetectionObjective(
            model, recipe, chosen_loss(recipe, custom_loss, model, training_set.labels, group.device), teacher
        )
        model.spec = spec = with_training_record(model.spec, splits, recipe, objective.loss)
        say(
            f"Training {spec.architecture} at {spec.size} px on {group.device.type} for {recipe.length}, "
            f"batch {recipe.batch}: {counted(len(splits.train), 'image')}, "
            f"{counted(int(training_set.labels.counts.sum()), 'box')}, {counted(len(spec.names), 'class')}; "
            f"{counted(len(splits.val) * splits.held_out, 'image')} to validate."
        )

        # Loop. The validator scores the weights along the way, and saves the model.
        run.begin(recipe, spec, training_set.fingerprint(), teacher.digest if teacher else None)
        if not run.state.finished:
            fit(run, objective, training_set, DetectionValidator(run, model, splits))
        return run.result()


def _training_set(samples: list[Sample], names: tuple[str, ...]) -> TrainingSet:
    boxes, classes = zip(*(sample.objects() for sample in samples), strict=True)
    labels = Labels(np.concatenate(boxes), np.concatenate(classes), np.array([len(row) for row in classes]))
    sides = [max(sample.width, sample.height) for sample in samples]
    return TrainingSet([sample.path for sample in samples], labels, names, sides)
