import csv
import json
import math
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from support import FIXTURES, LARGE, ROOT, noise_image, shapes_dataset, shared, write

from yolov1 import Detector, Yolov1Error, load_dataset, load_model, pretrain, train
from yolov1.core.boxes import iou
from yolov1.core.recipe import Recipe, Setup
from yolov1.datasets.splits import unseen
from yolov1.nn import modelfile
from yolov1.nn.losses import modern_loss
from yolov1.training import loop, monitor, validation
from yolov1.training.checkpoint import read_checkpoint
from yolov1.training.optimisers import ModelEma
from yolov1.training.progress import Reporter
from yolov1.training.start import starting_model

QUICK = {"size": 64, "epochs": 4, "batch": 4, "quiet": True}


@pytest.fixture(autouse=True)
def no_export(monkeypatch):
    """Exporting takes longer than these runs do. The `trained` fixture does it once."""
    monkeypatch.setattr(validation, "export_for_detection", lambda *_: None)


def metrics(folder):
    with (Path(folder) / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def assert_same_weights(first, second):
    torch.testing.assert_close(load_model(first).state_dict(), load_model(second).state_dict(), atol=0, rtol=0)


def interrupting(after):
    calls = []

    def loss(prediction, targets):
        calls.append(1)
        if after and len(calls) == 1 + after:  # the first call is a rehearsal
            os.kill(os.getpid(), signal.SIGINT)
        return modern_loss(prediction, targets)

    return loss


def test_eight_images_are_learnt_and_found_at_the_defaults(trained, shapes, cli):
    assert cli("eval", shapes, "--model", trained.folder, "--json").json[0]["map_voc12"] > 0.9
    detector, dataset = Detector(trained), load_dataset(shapes)
    for sample in dataset.splits["train"]:
        found = detector(sample.path)
        assert sorted(found.names) == ["disc", "square"]
        assert (iou(found.boxes, sample.boxes[found.labels]) > 0.6).all()
    assert detector.selection.threshold == trained.metrics["threshold"]
    assert max(detector(sample.path).scores.max() for sample in dataset.splits["train"]) > 0.95
    assert {path.name for path in trained.folder.glob("[!.]*")} == {
        "model.onnx",
        "model.safetensors",
        "recipe.json",
        "metrics.csv",
        "report.html",
        "state.safetensors",
    }


def test_an_earlier_run_is_never_overwritten(trained, shapes, cli):
    assert "earlier run" in cli("train", shapes, "--out", trained.folder).err
    assert "already finished" in cli("train", "--resume", "--out", trained.folder).err


def test_nothing_is_written_into_the_dataset_and_faults_come_first(shapes, cli, monkeypatch):
    data = Path(shutil.copytree(shapes, "data")).resolve()
    write(data / "images/cut.jpg", noise_image("whole.jpg").read_bytes()[:1500])
    for number in range(12):
        noise_image(data / f"images/background{number}.png")
    before = sorted(data.rglob("*"))
    monkeypatch.chdir(data)
    result = cli("train", ".", "--size", 64, "--epochs", 1, "--batch", 2)
    assert result.status == 0 and result.err.index("cut.jpg") < result.err.index("epoch 1")
    assert sorted(data.rglob("*")) == before
    assert all(math.isfinite(float(row["loss"])) for row in metrics(data.parent / "runs/train"))


@pytest.mark.parametrize("optimiser", ["muon", "sgd"])
def test_ctrl_c_then_resume_equals_an_unbroken_run(shapes, optimiser):
    train(shapes, out="whole", loss=interrupting(0), optimiser=optimiser, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        train(shapes, out="broken", loss=interrupting(3), optimiser=optimiser, **QUICK)
    assert read_checkpoint(Path("broken/state.safetensors"))[0].step == 3
    with pytest.raises(Yolov1Error, match="give it again"):
        train(out="broken", resume=True)
    with pytest.raises(Yolov1Error, match="started with epochs 4"):
        train(out="broken", resume=True, epochs=9)
    train(out="broken", resume=True, loss=interrupting(0))
    assert_same_weights("whole", "broken")
    assert [row["rate"] for row in metrics("whole")] == [row["rate"] for row in metrics("broken")]


def test_a_kill_in_the_middle_of_a_save_loses_nothing(shapes):
    script = f"""
import os, signal
from yolov1 import train
from yolov1.core.recipe import Recipe
from yolov1.datasets.splits import unseen
from yolov1.nn import modelfile
from yolov1.training import monitor
save, calls = modelfile.save_file, []
def dying(tensors, path, metadata):
    calls.append("state" in path.name)
    save(tensors, path, metadata)
    if sum(calls) == 4:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
modelfile.save_file, monitor.SAVE_SECONDS, monitor.SAVE_SHARE = dying, 0, 1e9
train({str(shapes)!r}, out="killed", **{QUICK})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert read_checkpoint(Path("killed/state.safetensors"))[0].step == 2
    assert_same_weights(train(out="killed", resume=True), train(shapes, out="whole", **QUICK))
    assert not list(Path("killed").glob(".*.partial"))


@pytest.mark.parametrize(("scores", "share"), [([0.9, 0.899], 0), ([0.9, 0.8, 0.91], 0.5), ([0.9, 0.8, 0.85, 0.9], 1)])
def test_overfitted_weights_are_drawn_back_to_the_best(shapes, monkeypatch, scores, share):
    seen = []

    def validate(self, model, samples):
        seen.append(model.network.out.weight.clone())
        return real(self, model, samples)

    real = validation.DetectionValidator._validate
    monkeypatch.setattr(validation.DetectionValidator, "_validate", validate)
    monkeypatch.setattr(validation, "tolerated_fall", lambda _: 0.005)
    monkeypatch.setattr(validation, "mean_ap", lambda _: {"map_voc12": scores[len(seen) - 1]})
    final = load_model(train(shapes, **QUICK | {"epochs": 2})).network.out.weight
    assert not torch.equal(seen[0], seen[1])
    assert torch.equal(final, seen[1].lerp(seen[0], share))


def test_as_published_saves_the_last_step_whatever_it_scores(shapes, monkeypatch):
    scores, live = iter([0.9, 0.1]), []
    start = train(shapes, preset="fast", out="start", **QUICK | {"epochs": 1})
    monkeypatch.setattr(validation, "mean_ap", lambda _: {"map_voc12": next(scores)})
    monkeypatch.setattr(loop, "ModelEma", lambda model: live.append(model) or ModelEma(model))
    run = train(shapes, init=start, as_published=True, **QUICK | {"epochs": 2})
    assert run.metrics["train_map_voc12"] == 0.1
    torch.testing.assert_close(load_model(run).state_dict(), live[0].state_dict(), atol=1e-7, rtol=0)


def test_a_kill_after_the_weights_were_chosen_does_not_choose_again(shapes, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    scores = iter([0.9, 0.8, 0.91, 0.8, 0.91])
    monkeypatch.setattr(validation, "tolerated_fall", lambda _: 0.005)
    monkeypatch.setattr(validation, "mean_ap", lambda _: {"map_voc12": next(scores)})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(validation, "export_for_detection", killed)
        train(shapes, out="run", **QUICK)
    shutil.copy("run/model.safetensors", "chosen.safetensors")
    assert_same_weights(train(out="run", resume=True), "chosen.safetensors")


@pytest.mark.parametrize(
    ("loss", "advice"), [(lambda p, t: p.grid.sum(), "dict of names"), (lambda p, t: {"x": t.boxes.sum()}, "gradient")]
)
def test_a_slip_in_a_loss_shows_before_a_folder_is_taken(shapes, loss, advice):
    with pytest.raises(Yolov1Error, match=advice):
        train(shapes, out="run", loss=loss, **QUICK)
    assert not Path("run").exists()


def test_options_that_would_have_no_effect_are_refused(shapes):
    with pytest.raises(Yolov1Error, match="give them to PaperLoss"):
        train(shapes, preset="classic", loss=modern_loss, centre_weight=1, **QUICK)
    shutil.copytree(FIXTURES / "checkpoint1", "run")
    for option in ({"size": 640}, {"loss": modern_loss}):
        with pytest.raises(Yolov1Error, match="cannot go on with"):
            train(shapes, out="run", resume=True, **option)


def test_two_runs_are_compared_with_what_differs(shapes, cli, monkeypatch):
    for weight in (0.5, 0.1):
        train(shapes, preset="classic", no_object_weight=weight, out=f"w{weight}", **QUICK | {"epochs": 1})
    result = cli("eval", shapes, "--model", "w0.5", "--model", "w0.1", "--engine", "torch", "--out", "both")
    assert "no_object_weight: 0.5 / 0.1" in result.out and "rate:" not in result.out
    assert "<td>no_object_weight</td><td>0.5</td><td>0.1</td>" in Path("both/report.html").read_text(encoding="utf-8")


def test_a_changed_label_refuses_to_resume(shapes):
    shutil.copytree(shapes, "data")
    with pytest.raises(KeyboardInterrupt):
        train("data", loss=interrupting(1), **QUICK)
    write("data/labels/0.txt", "0 0.5 0.5 0.2 0.2")
    with pytest.raises(Yolov1Error, match="other images or labels"):
        train(resume=True, loss=modern_loss)


def test_a_diverging_loss_stops_with_advice_and_a_good_state(shapes, cli):
    result = cli("train", shapes, "--size", 64, "--epochs", 12, "--rate", 100, "--out", "run")
    assert result.status == 1 and "diverged" in result.err and "--rate lower" in result.err
    assert cli("train", "--resume", "--out", "run", "--rate", 0.001).status == 0


def test_a_full_disk_is_a_clear_error_and_keeps_the_last_state(shapes, monkeypatch):
    save = modelfile.save_file

    def filling(tensors, path, metadata):
        if Path("run/state.safetensors").exists():
            raise modelfile.SafetensorError("I/O error: No space left on device (os error 28)")
        save(tensors, path, metadata)

    with monkeypatch.context() as patch, pytest.raises(Yolov1Error, match=r"cannot be written.*No space"):
        patch.setattr(modelfile, "save_file", filling)
        train(shapes, out="run", **QUICK)
    assert train(out="run", resume=True).metrics["progress"] == 1


def test_a_spreadsheet_that_holds_the_metrics_open_does_not_stop_the_run(shapes, cli, monkeypatch):
    def locked(path, target, replace=Path.replace):
        if target.name == "metrics.csv" and target.exists():
            raise PermissionError(13, "Access is denied")  # as on Windows
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", locked)
    result = cli("train", shapes, "--size", 64, "--epochs", 4)
    assert result.status == 0 and result.err.count("metrics.csv: cannot be written") == 2  # at first, and at the end


def test_minutes_run_the_whole_schedule_on_the_clock(shapes, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(monitor, "time", type("Clock", (), {"monotonic": lambda: 1 + next(ticks)}))
    last = train(shapes, size=64, minutes=1, quiet=True, started=1).metrics
    assert last["progress"] == 1 and 30 < last["seconds"] <= 60 and last["rate"] < 3e-4


def test_compiling_takes_its_time_from_the_budget_and_not_from_the_warm_up(shapes, monkeypatch):
    now = [1]

    def slow_at_first(prediction, targets):
        if prediction.grid.shape[0] == 8:
            now[0] += 120 if now[0] == 1 else 5
        return modern_loss(prediction, targets)

    monkeypatch.setattr(monitor, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    run = train(shapes, size=64, batch=8, minutes=5, compile=True, loss=slow_at_first, quiet=True, started=1)
    first = next(csv.DictReader((run.folder / "metrics.csv").read_text().splitlines()))
    assert float(first["progress"]) < 0.05 and 270 < now[0] <= 300


def test_accumulating_a_batch_changes_nothing(shapes):
    options = {"preset": "fast", "size": 64, "epochs": 1, "batch": 8, "precision": "float32", "quiet": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.nn.Dropout, "forward", lambda _, x: x)
        whole, pieces = (load_model(train(shapes, chunk=chunk, **options)).state_dict() for chunk in (8, 3))
    torch.testing.assert_close(whole, pieces, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"preset": "classic", "loss": f"{ROOT}/examples/custom_loss.py:with_overlap"}, {"no_object", "overlap"}),
        (
            {"preset": "classic", "teacher": "small", "optimiser": "adamw", "centre_weight": 1},
            {"centre", "teacher_features"},
        ),
        ({"init": LARGE, "boxes": 2}, {"box"}),
        (
            {
                "preset": "fast",
                "batch": 1,
                "output": "sigmoid-all",
                "grid": 3,
                "boxes": 1,
                "batch_norm": True,
                "size": 128,
            },
            {"size"},
        ),
    ],
)
def test_other_recipes_run(shapes, options, terms):
    last = train(shapes, **QUICK | {"epochs": 1} | options).metrics
    assert {f"loss_{term}" for term in terms} <= set(last) and math.isfinite(last["loss"])


def test_a_start_that_knows_every_class_learns_more_gently(shapes, trained):
    train(shapes, init=trained, out="again", **QUICK | {"epochs": 1})
    first, again = (Setup.read(Path(run, "recipe.json")).recipe["rate"] for run in (trained, "again"))
    assert again == first / 4


@pytest.mark.parametrize(
    ("options", "fixed"), [({}, True), ({"batch": 32, "chunk": 32}, False), ({"norms": "batch"}, False)]
)
def test_small_batches_leave_a_trained_detectors_statistics_alone(shapes, options, fixed):
    run = train(shapes, **QUICK | {"epochs": 1} | options)
    before, after = (load_model(model).network.reduce[1].running_mean for model in ("small", run))
    assert torch.equal(before, after) == fixed


def test_a_teacher_of_the_same_classes_teaches_its_grid(shapes, trained):
    last = train(shapes, teacher=trained, **QUICK | {"size": 128, "epochs": 1}).metrics
    assert all(last[f"loss_teacher_{term}"] > 0 for term in ("confidence", "box", "class", "features"))


def test_two_ranks_train_one_model(shapes):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29631",
        "-m",
        "yolov1",
    ]
    options = ["train", shapes, "--size=64", "--epochs=10", "--batch=8", "--chunk=2", "--device=cpu"]
    subprocess.run([*command, *options], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert [path.name for path in Path("runs").iterdir()] == ["train"]
    losses = [float(row["loss"]) for row in metrics("runs/train")]
    assert len(losses) == 10 and min(losses[-3:]) < losses[0]
    assert Detector("runs/train").spec.names == ("square", "disc")


@pytest.mark.parametrize(("teacher", "cached"), [(None, False), ("resnet18", False), ("resnet18", True)])
def test_pretraining_learns_and_starts_a_detector(shapes, teacher, cached, monkeypatch):
    from PIL import Image

    from yolov1.nn.backbones import timm_backbone
    from yolov1.training import distillation

    monkeypatch.setattr(distillation, "timm_backbone", lambda name, size, pretrained: timm_backbone(name, size, False))
    for colour in ("red", "blue"):
        Path("pictures", colour).mkdir(parents=True)
        for number in range(10):
            Image.blend(Image.open(noise_image(f"{number}.png")), Image.new("RGB", (100, 80), colour), 0.6).save(
                f"pictures/{colour}/{number}.png"
            )
    run = pretrain("pictures", preset="fast", size=64, epochs=12, teacher=teacher, cache_teacher=cached, quiet=True)
    assert run.metrics["val_similarity" if teacher else "val_top1"] > 0.7
    assert starting_model(Recipe(init=str(run.folder)), ("a",), Reporter(True)).spec.size == 448
    detector = train(shapes, init=run, freeze=99, **QUICK | {"epochs": 1})
    assert torch.equal(
        load_model(detector).network.layers[2][0].weight, modelfile.read_weights(run)[1]["layers.2.0.weight"]
    )


def test_a_model_of_format_2_gives_its_recorded_boxes(shapes):
    recorded = json.loads((FIXTURES / "format2.json").read_text())
    found = Detector(FIXTURES / "format2.safetensors", engine="torch", device="cpu")(shapes / "images/0.png")
    assert found.names == [row["label"] for row in recorded] != []
    assert found.boxes.flatten() == pytest.approx([value for row in recorded for value in row["box"]], abs=0.1)


@pytest.mark.parametrize("name", ["checkpoint1", "checkpoint2"])
def test_a_checkpoint_of_each_format_resumes(name):
    # The images are stored, because a resume needs the same files, and each release of Pillow may encode them anew.
    shapes = shutil.copytree(FIXTURES / "shapes", "shapes")
    shutil.copytree(FIXTURES / name, "run")
    assert read_checkpoint(Path("run/state.safetensors"))[0].step == 3
    last = train(shapes, out="run", resume=True, quiet=True).metrics
    assert last["step"] == 8
    assert last["loss"] == pytest.approx(json.loads((FIXTURES / f"{name}.json").read_text())["loss"], rel=0.02)


def test_a_few_steps_on_real_images_find_held_out_objects():
    source = shared("data/roboflow-yolo-tomato")
    for split, count in (("train", 12), ("valid", 17)):
        for image in sorted((source / split / "images").iterdir())[:count]:
            write(f"data/{split}/images/{image.name}", image.read_bytes())
            write(f"data/{split}/labels/{image.stem}.txt", (source / split / f"labels/{image.stem}.txt").read_bytes())
    write("data/data.yaml", "train: train/images\nval: valid/images\nnames: [tomato]")
    assert train("data", size=320, epochs=8, quiet=True).metrics["val_map_voc12"] > 0.1


def test_a_large_fall_from_the_start_is_never_saved(trained, shapes, cli):
    result = cli("train", shapes, "--init", trained.folder, "--epochs", 2, "--lr", 0.03, "--warmup", 1, "--out", "run")
    assert "Trying the best earlier weights" in result.err
    assert float(metrics("run")[-1]["train_map_voc12"]) >= trained.metrics["train_map_voc12"] - 0.05


def test_scores_on_training_images_are_named_so(shapes, cli):
    result = cli("train", shapes, "--imgsz", 64, "--epochs", 1, "--out", "run")
    assert "training mAP" in result.out and "validation mAP" not in result.out + result.err
    assert "train_map_voc12" in metrics("run")[-1] and not any(key.startswith("val_") for key in metrics("run")[-1])
    assert "will know only square, disc" in result.err and not Path("run/validation.txt").exists()


def test_more_images_and_a_second_run_never_validate_on_what_was_trained_on():
    data, held = shapes_dataset(Path("data"), 40), []
    for run, start in (("first", {}), ("second", {"init": "first", "seed": 1})):
        if start:
            for name in ("images/0.png", "labels/0.txt"):  # another name and order, and the same content
                (data / name).rename(data / name.replace("0", "zero"))
            for number in range(10):
                noise_image(data / f"images/new{number}.png")
        train(data, out=run, **QUICK | {"epochs": 1} | start)
        held.append(set(Path(run, "validation.txt").read_text().splitlines()))
        new = unseen(load_dataset(data).splits["train"], load_model(run).spec)
        assert {str(sample.path.resolve()) for sample in new} == held[-1]
    assert len(held[0]) >= 3 and all(name in held[0] or "new" in name or "zero" in name for name in held[1])


def test_merge_val_trains_on_the_validation_split():
    for split in ("train", "val"):
        for number in range(15):
            noise_image(f"data/{split}/{number}.png")
            write(f"data/{split}/{number}.txt", "0 0.5 0.5 0.4 0.4")
    val = load_dataset("data").splits["val"]
    plain, merged = (
        load_model(train("data", merge_val=merge, **QUICK | {"epochs": 1})).spec for merge in (False, True)
    )
    assert unseen(val, plain) == val and len(unseen(val, merged)) < 8


@pytest.mark.parametrize("no_flip", [False, True])
def test_no_flip_keeps_an_object_on_its_side(no_flip):
    noise_image("data/a.png")
    write("data/a.txt", "0 0.2 0.5 0.1 0.1")
    centres = []

    def loss(prediction, targets):
        centres.extend(targets.boxes[targets.mask][:, 0::2].mean(1).tolist())
        return modern_loss(prediction, targets)

    train("data", loss=loss, augment="paper", no_flip=no_flip, **QUICK | {"epochs": 24})
    assert len(centres) > 10 and (max(centres) < 0.5) == no_flip


def test_a_run_named_like_a_shipped_model_is_not_mistaken_for_it(shapes, cli):
    assert "--model ./small" in cli("train", shapes, "--size", 64, "--epochs", 1, "--out", "small").out
    assert load_model("./small").spec.names == ("square", "disc") and len(load_model().spec.names) == 20
    with pytest.raises(Yolov1Error, match="both a shipped model and a folder"):
        load_model("small")


def test_a_resume_needs_the_same_teacher_wherever_it_is_and_the_folder_to_itself(shapes):
    shutil.copy(FIXTURES / "format1.safetensors", "teacher.safetensors")
    options = {"teacher": "teacher.safetensors", "cache_teacher": True}
    whole = train(shapes, out="whole", loss=interrupting(0), **options, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        train(shapes, out="run", loss=interrupting(2), **options, **QUICK)
    with pytest.raises(Yolov1Error, match="another teacher"):
        train(out="run", resume=True, loss=modern_loss, teacher="classic")
    Path("teacher.safetensors").rename("moved.safetensors")
    with FileLock("run/.lock"), pytest.raises(Yolov1Error, match="another process"):
        train(out="run", resume=True, loss=modern_loss, teacher="moved.safetensors")
    assert_same_weights(whole, train(out="run", resume=True, loss=modern_loss, teacher="moved.safetensors"))
    assert whole.metrics["loss_teacher_features"] > 0


def test_train_leaves_the_callers_process_as_it_was(shapes):
    script = f"""
import ctypes, os, signal, torch, yolov1
def settings():
    handler, state = signal.getsignal(signal.SIGTERM), torch.get_rng_state().tolist()
    return torch.get_num_threads(), torch.backends.cudnn.benchmark, handler, state, os.environ.get("GOMP_SPINCOUNT")
train, before, calls = yolov1.train, settings(), []
ctypes.CDLL.mallopt = lambda *arguments: calls.append(arguments)
train({str(shapes)!r}, **{QUICK | {"epochs": 1}})
assert settings() == before and not calls
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_running_out_of_memory_names_the_option_to_lower(shapes):
    def greedy(prediction, targets):
        if len(prediction.grid) > 2:
            torch.empty(2**60, dtype=torch.uint8)
        return modern_loss(prediction, targets)

    with pytest.raises(Yolov1Error, match=r"^the cpu device ran out of memory; use a --chunk below 4$"):
        train(shapes, loss=greedy, device="cpu", **QUICK)


def test_float16_follows_float32(shapes):
    losses = [
        train(shapes, preset="nano", precision=precision, **QUICK | {"epochs": 2}).metrics["loss"]
        for precision in ("float32", "float16")
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


@pytest.mark.parametrize("words", [[], ["--compile=false"], ["--no-compile"]])
def test_compiling_and_graphs_are_off_unless_asked_for(shapes, cli, words):
    assert cli("train", shapes, "--size", 64, "--epochs", 1, "--out", "run", *words).status == 0
    recipe = Setup.read(Path("run/recipe.json")).recipe
    assert recipe["compile"] is recipe["cuda_graphs"] is False
