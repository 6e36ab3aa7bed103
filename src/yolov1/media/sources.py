"""From what a user names (files, folders, globs, lists, streams) to single pictures and videos."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import RESULTS_MARK, read_lines, walk
from yolov1.media.pictures import SUFFIXES, Source

VIDEO_SUFFIXES = frozenset(
    [".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv", ".3gp", ".ogv"]
)


def is_live(source: object) -> bool:
    """Whether a source is a stream's address or a camera (`camera:0`, `/dev/video0`)."""
    return isinstance(source, str) and re.match(r"(?i)[a-z][a-z0-9]+://|camera:|/dev/video\d", source) is not None


def is_video(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return is_live(source) or os.path.splitext(source)[1].lower() in VIDEO_SUFFIXES  # noqa: PTH122


def redacted(address: str) -> str:
    """A stream's address without its user, its password, or the value of any parameter that may be a secret."""
    address = re.sub(r"(?i)((?:pass|pwd|token|key|secret|auth|sig|credential)[\w-]*=)[^&;]*", r"\1***", address)
    return re.sub(r"(?s)://.*@", "://***@", address)


def expand(sources: Iterable[Source]) -> Iterator[Source | FileError]:
    """Each picture and video, in order. A name that gives none yields its error, so that the rest can go on."""
    for source in sources:
        if not isinstance(source, str | os.PathLike) or is_live(source):
            yield source
            continue
        try:
            yield from _files(Path(source).expanduser())
        except FileError as error:
            yield error
        except OSError as error:
            yield FileError(source, error)


def _files(path: Path) -> Iterable[str | FileError]:
    if path.is_dir():
        found: Iterable[Path] = walk(path)
    elif path.suffix.lower() == ".txt" and path.exists():
        return _listed(path)
    elif path.exists() or not (pattern := re.search(r"[*?\[]", str(path))):
        return [str(path)]
    else:
        depth = len(Path(str(path)[: pattern.start()] + "x").parts) - 1
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        # A wildcard does not lead into a results folder; naming the folder does.
        found = (
            match
            for match in matches
            if not any(len(folder.parts) > depth and (folder / RESULTS_MARK).exists() for folder in match.parents)
        )
    files = [str(file) for file in found if file.suffix.lower() in SUFFIXES or is_video(file)]
    if not files:
        raise FileError(path, "has no pictures or videos")
    return files


def _listed(path: Path) -> Iterator[str | FileError]:
    """The entries of a list: relative to the list's folder or, failing that, to the current one."""
    lines = read_lines(path)
    if not lines:
        yield FileError(path, "is an empty list")
    for number, line in lines:
        entry = line.strip('"').replace("\\", "/")
        found = entry if is_live(entry) else next(filter(os.path.exists, (str(path.parent / entry), entry)), None)
        yield found or FileError(path, f"names {entry[:200]}, which does not exist", number)
