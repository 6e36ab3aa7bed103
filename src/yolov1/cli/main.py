"""The `yolov1` command. A verb's module is imported only when it runs, and imports heavy libraries only inside it."""

import gc
import os
import signal
import sys
import time
from collections.abc import Sequence

from cyclopts import App, Parameter

from yolov1.core.errors import Yolov1Error, optional_imports
from yolov1.core.files import removing_empty_results

VERBS = {
    "detect": ("detect", "Find, track and count objects in images, videos and streams."),
    "eval": ("evaluate", "Score a model or a file of detections on a dataset."),
    "check": ("check", "Count a dataset's classes and boxes, and list its problems."),
    "train": ("train", "Train a detector on your own labelled images."),
    "explain": ("explain", "Show how a model sees one image, on a page to explore."),
    "summary": ("summary", "List a network's layers, with their shapes, parameters and multiply-adds."),
    "export": ("export", "Write a model as ONNX or OpenVINO files, and check them."),
    "pretrain": ("pretrain", "Pretrain the paper's convolutions, on class folders or from a teacher."),
    "import-darknet": ("import_darknet", "Turn Darknet's .cfg and .weights files into a model."),
}


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    app = App(
        name="yolov1",
        help="YOLOv1 object detection: one pass over an image gives a grid of boxes.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
        suppress_keyboard_interrupt=False,
    )
    for position, (verb, (module, summary)) in enumerate(VERBS.items()):
        app.command(f"yolov1.cli.{module}:command", name=verb, help=summary, sort_key=position)
    try:
        with optional_imports(), removing_empty_results():
            return app(arguments)
    except KeyboardInterrupt as stop:
        print("Stopped.", file=sys.stderr)
        return 128 + getattr(stop, "signal_number", signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Yolov1Error, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1


class _Stop(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def _stop_cleanly_on_signals() -> None:
    """Make SIGTERM and a closed terminal act as Ctrl-C, so that every output file is finished."""
    first = None

    def stop(number: int, _: object) -> None:
        nonlocal first
        # `timeout` sends its signal twice, and so do people. An early repeat would interrupt the finishing.
        if first is None or time.monotonic() - first > 2:
            first = time.monotonic()
            raise _Stop(number)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as nohup sets it
            signal.signal(getattr(signal, name), stop)


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`; the next file to be opened would take its descriptor
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    _stop_cleanly_on_signals()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a console may lack a name's script
    # Importing torch makes a million lasting objects. Searching them for cycles, then and at exit, takes a second.
    gc.set_threshold(10_000)
    status = run(sys.argv[1:])
    if "triton" not in sys.modules:  # it would report its frozen objects as leaks
        gc.freeze()
    sys.exit(status)
