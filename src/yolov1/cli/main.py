"""The `yolov1` command. A verb's module is imported only when it runs, and imports heavy libraries only inside it."""

import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from yolov1.core.errors import Yolov1Error, optional_imports

VERBS = {
    "detect": ("detect", "Find objects in pictures, videos and streams."),
    "eval": ("evaluate", "Score a model or a file of detections on a dataset."),
    "check": ("check", "Count a dataset's classes and boxes, and list its problems."),
    "train": ("train", "Train a detector on your own labelled pictures."),
    "explain": ("explain", "Show how a model sees one picture, on a page to explore."),
    "export": ("export", "Write a model as ONNX or OpenVINO files, and check them."),
    "pretrain": ("pretrain", "Pretrain the paper's convolutions, on class folders or from a teacher."),
    "import-darknet": ("import_darknet", "Turn Darknet's .cfg and .weights files into a model."),
}


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    app = App(
        name="yolov1",
        help="YOLOv1 object detection: one pass over a picture gives a grid of boxes.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
        suppress_keyboard_interrupt=False,
    )
    for position, (verb, (module, summary)) in enumerate(VERBS.items()):
        app.command(f"yolov1.cli.{module}:command", name=verb, help=summary, sort_key=position)
    try:
        with optional_imports():
            return app(arguments)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Yolov1Error, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a console may lack a name's script
    # Importing torch makes a million lasting objects. Searching them for cycles, then and at exit, takes a second.
    gc.set_threshold(10_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
