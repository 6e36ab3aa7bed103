"""The errors that a user can act on. The command prints them as one line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike

from yolov1.core.words import shortened

EXTRAS = {
    "torch": "train",
    "timm": "train",
    "safetensors": "train",
    "onnx": "train",
    "onnxscript": "train",
    "av": "video",
    "lap": "video",
    "openvino": "openvino",
    "pillow_heif": "heic",
}


class Yolov1Error(Exception):
    """A fault in the input or the environment, as opposed to a bug."""

    def __str__(self) -> str:
        return shortened(super().__str__(), 2000)


class OptionError(Yolov1Error, ValueError):
    """A setting outside its range."""


class FileError(Yolov1Error):
    """A file that cannot be used, with the cause and, for text, the line."""

    def __init__(self, file: str | PathLike[str], cause: object, line: int | None = None) -> None:
        super().__init__(file, cause, line)
        self.file, self.line = str(file), line
        self.cause = " ".join(str(getattr(cause, "strerror", None) or cause).split())

    def __str__(self) -> str:
        return f"{shortened(self.file)}{f':{self.line}' if self.line else ''}: {shortened(self.cause, 1000)}"


def require(condition: object, message: str) -> None:
    """Raise an OptionError unless the condition holds."""
    if not condition:
        raise OptionError(message)


@contextmanager
def optional_imports() -> Iterator[None]:
    """Turn the absence of an extra's package into its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        command = f'pip install ".[{extra}]"'  # Windows' cmd knows only double quotes
        raise Yolov1Error(f"this needs the {extra} extra; in the yolov1 folder run: {command}") from None


def first_few(problems: Sequence[FileError], most: int = 5) -> list[str]:
    """A dataset's problems, where there is no room for all."""
    rest = [f"and {len(problems) - most:,} more; `yolov1 check` lists them all"] if len(problems) > most else []
    return [*map(str, problems[:most]), *rest]
