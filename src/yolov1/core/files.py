"""Files that are never half written and folders that never replace earlier work."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Literal

from yolov1.core.errors import FileError

AnyPath = str | os.PathLike[str]
ResultFormat = Literal["pictures", "video", "jsonl", "csv", "coco", "mot", "yolo", "voc", "dataset"]
RESULTS_MARK = ".yolov1-results"
MAX_TEXT_BYTES = 256 << 20
_claims: ContextVar[list[tuple[Path, list[Path]]]] = ContextVar("claims")
"""Each results folder that was claimed, and the folders that were made for it, innermost first."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is whole and on the disk."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
        mode = temporary.stat().st_mode  # what the umask allows; safetensors would leave 0600
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(path)
    except OSError as error:
        raise FileError(path, f"cannot be written: {error.strerror or error}") from None
    finally:
        if temporary.exists():
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text in one step."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Read a whole file of at most `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise FileError(path, f"is larger than the limit of {limit >> 20} MB for this kind of file")
        return path.read_bytes()
    except OSError as error:
        raise FileError(path, error) from None


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read Unicode text: UTF-8, or the UTF-16 that Notepad, Excel and PowerShell's `>` write."""
    data = read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise FileError(path, "is not Unicode text; save it as UTF-8") from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The stripped lines that are not blank, each with its number."""
    return [(number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip()]


def numbered(path: Path) -> Iterator[Path]:
    """`a.txt`, `a-2.txt`, `a-3.txt` and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def unused(path: Path) -> Path:
    """The first numbered form of the path that does not exist."""
    return next(candidate for candidate in numbered(path) if not candidate.exists())


def results_folder(out: Path | None, verb: str, default: Path = Path("runs")) -> Path:
    """Claim an empty folder: `out` if it is new or empty, else a new numbered one inside it (or inside `default`).

    The folder is marked, so that `walk` never takes results for inputs.
    """
    parent = out or default
    try:
        made = list(itertools.takewhile(lambda folder: not folder.exists(), (parent, *parent.parents)))
        parent.mkdir(parents=True, exist_ok=True)
        if out is not None and not any(out.iterdir()) and _claim(out / RESULTS_MARK, Path.touch):
            folder = out
        else:
            folder = next(path for path in numbered(parent / verb) if _claim(path, partial(Path.mkdir, parents=True)))
            (folder / RESULTS_MARK).touch()
            made.insert(0, folder)
    except OSError as error:
        raise FileError(parent, f"cannot hold the results: {error.strerror}") from None
    _claims.get([]).append((folder, made))
    return folder


def _claim(path: Path, create: Callable[..., None]) -> bool:
    """Create the path in one step. Of several processes that try at once, only one succeeds."""
    try:
        create(path, exist_ok=False)
    except FileExistsError:
        return False
    return True


@contextmanager
def removing_empty_results() -> Iterator[None]:
    """Afterwards, remove each results folder that was claimed inside the block and was given no file."""
    token = _claims.set([])
    try:
        yield
    finally:
        for folder, made in _claims.get():
            with suppress(OSError):  # such as a parent that has other contents by now
                if all(path.is_dir() or path == folder / RESULTS_MARK for path in folder.rglob("*")):
                    (folder / RESULTS_MARK).unlink()
                    for empty in [*sorted(folder.rglob("*"), reverse=True), *made]:
                        empty.rmdir()
        _claims.reset(token)


def walk(folder: Path, _seen: set[Path] | None = None) -> Iterator[Path]:
    """Every file below a folder, in order, following links once; hidden files and results folders are skipped."""
    seen = set() if _seen is None else _seen
    seen.add(folder.resolve())
    try:
        with os.scandir(folder) as entries:
            folders = {entry.name: entry.is_dir() for entry in entries}
    except OSError as error:
        raise FileError(folder, error) from None
    for name in sorted(folders):
        path = folder / name
        if name.startswith(".") or name == "__MACOSX":
            continue
        if not folders[name]:
            yield path
        elif path.resolve() not in seen and not (path / RESULTS_MARK).exists():
            yield from walk(path, seen)
