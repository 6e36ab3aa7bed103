"""Exporting a model: build it in a scratch folder, check it, and only then hand it over."""

import shutil
import tempfile
import timeit
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnx

from yolov1.core.errors import FileError, Yolov1Error, optional_imports, require
from yolov1.core.files import AnyPath, replacing, results_folder
from yolov1.core.locate import model_file
from yolov1.core.parallel import usable_cores
from yolov1.core.spec import ModelSpec, overridden
from yolov1.datasets.checks import drop_undecodable
from yolov1.datasets.dataset import Dataset, Sample
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.splits import spread
from yolov1.evaluation.evaluator import detect_samples
from yolov1.evaluation.matching import match
from yolov1.evaluation.summary import mean_ap
from yolov1.export.final_boxes import with_final_boxes
from yolov1.export.onnx import save_onnx, set_spec, to_onnx
from yolov1.export.quantise import CALIBRATION_IMAGES, network_inputs, quantise
from yolov1.export.verify import verify, verify_final_boxes
from yolov1.inference.detector import Detector
from yolov1.inference.engines import Engine, OnnxEngine, OpenVinoEngine, openvino_core
from yolov1.nn.modelfile import load_model

SCORED_IMAGES = 1000


def export_model(
    model: AnyPath,
    *,
    format: Literal["onnx", "openvino"] = "onnx",
    out: AnyPath | None = None,
    nms: bool = False,
    threshold: float | None = None,
    int8: AnyPath | None = None,
    max_loss: float = 1.0,
    say: Callable[[str], object] = print,
) -> Path:
    """Write `model.onnx`, or `model.xml` and `model.bin`, into a new folder, and return the file.

    `int8` is a dataset to calibrate and score on; a result that loses more than `max_loss` points of mAP is refused.
    """
    require(format in ("onnx", "openvino"), "format must be onnx or openvino")
    require(format == "onnx" or not nms, "NMS inside the graph is for the onnx format")
    source = load_model(model)
    spec = overridden(source.spec, selection=overridden(source.spec.selection, threshold=threshold))
    dataset = load_dataset(int8) if int8 else None
    graph = _traced_before(model, source.spec) or to_onnx(source)
    set_spec(graph, spec)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, optional_imports():
        save_onnx(graph, exact := Path(scratch) / "float" / "model.onnx")
        path, engine = _in_format(exact, format)
        say("Matches torch within {:.3f} pixels and {:.6f} of score.".format(*verify(source, engine)))
        if nms:
            verify_final_boxes(graph, source)
        if dataset:
            graph = quantise(
                graph, spec, network_inputs(next(iter(dataset.splits.values())), CALIBRATION_IMAGES, spec.size)
            )
            save_onnx(graph, small := Path(scratch) / "int8" / "model.onnx")
            path, quantised = _in_format(small, format)
            _compare_int8(engine, quantised, dataset, max_loss, say)
        if nms:
            save_onnx(with_final_boxes(graph, spec), path)
        folder = results_folder(None if out is None else Path(out), "export")
        for file in (path.with_suffix(".bin"), path) if format == "openvino" else (path,):
            with replacing(folder / file.name) as temporary:
                shutil.copyfile(file, temporary)
    return folder / path.name


def _traced_before(model: AnyPath, spec: ModelSpec) -> onnx.ModelProto | None:
    """The float graph that a run or a shipped model has beside its tensors. Tracing it again takes seconds."""
    file = model_file(model, ".onnx")
    with suppress(FileError):  # a damaged one is a reason to export
        if file.suffix == ".onnx" and OnnxEngine(file, 1).spec == spec:
            return onnx.load(file)
    return None


def _in_format(path: Path, format: str) -> tuple[Path, Engine]:
    if format == "onnx":
        return path, OnnxEngine(path, usable_cores())
    import openvino

    openvino.save_model(openvino_core().read_model(path), path.with_suffix(".xml"), compress_to_fp16=False)
    return path.with_suffix(".xml"), OpenVinoEngine(path.with_suffix(".xml"), usable_cores(), exact=True)


class _Measured(NamedTuple):
    map_voc12: float
    milliseconds: float
    """The network alone, for one image."""


def _measure(engine: Engine, samples: list[Sample], names: tuple[str, ...]) -> _Measured:
    score = mean_ap(match(samples, names, detect_samples(Detector(engine), samples)))["map_voc12"]
    pixels = np.stack(network_inputs(samples, 1, engine.spec.size))
    return _Measured(score, 1000 * float(np.median(timeit.repeat(lambda: engine.run(pixels), number=1, repeat=30))))


def _compare_int8(
    before: Engine, after: Engine, dataset: Dataset, max_loss: float, say: Callable[[str], object]
) -> None:
    split = next(name for name in ("val", "test", "train") if name in dataset.splits)
    samples = drop_undecodable(spread(dataset.splits[split], SCORED_IMAGES), [])
    old, new = (_measure(engine, samples, dataset.names) for engine in (before, after))
    say(f"All-point mAP on {len(samples)} {split} images, and the network's latency with {before.name}:")
    for name, measured in (("float32", old), ("int8", new)):
        say(f"  {name:8}{100 * measured.map_voc12:5.1f}  {measured.milliseconds:6.1f} ms")
    if not old.map_voc12:
        raise Yolov1Error("the model finds none of this dataset's objects, so int8 cannot be judged on it")
    if (lost := 100 * (old.map_voc12 - new.map_voc12)) > max_loss:
        raise Yolov1Error(f"int8 loses {lost:.1f} points of mAP, more than --max-loss {max_loss:g}, so it was not kept")
    if new.milliseconds > old.milliseconds:
        say("On this processor int8 is only smaller, not faster.")
