"""From what a user names (files, folders, globs, lists, addresses) to single images and videos."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import RESULTS_MARK, read_lines, walk
from yolov1.core.words import shortened
from yolov1.media.images import SUFFIXES, Source, read_header

VIDEO_SUFFIXES = frozenset([
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".asf", ".flv",
    ".3gp", ".ogv", ".mxf", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg",
])  # fmt: skip
"""Files with these endings are videos without a test, so that a damaged one is reported and not skipped."""
# A folder's files with these endings are never shown to FFmpeg, which would follow a playlist to its segments.
_NEVER_VIDEO = frozenset([".txt", ".xml", ".json", ".jsonl", ".csv", ".yaml", ".yml", ".md", ".m3u", ".m3u8", ".mpd"])


def is_address(source: object) -> bool:
    """Whether a source is a URL or a camera (`camera:0`, `/dev/video0`)."""
    return isinstance(source, str) and re.match(r"(?i)[a-z][a-z0-9]+://|camera:|/dev/video\d", source) is not None


def is_video(source: object) -> bool:
    """Whether a source goes to FFmpeg. Every address does at first, though it may turn out to be an image's."""
    if not isinstance(source, str | os.PathLike):
        return False
    suffix = os.path.splitext(source)[1].lower()  # noqa: PTH122
    return is_address(source) or suffix in VIDEO_SUFFIXES or (suffix not in SUFFIXES and _plays(os.fspath(source)))


def _plays(path: str) -> bool:
    """Whether FFmpeg finds a video in a file that is not an image."""
    if not os.path.isfile(path):  # noqa: PTH113
        return False
    with suppress(FileError):
        read_header(Path(path))
        return False
    with suppress(FileError, ModuleNotFoundError):
        from yolov1.media.video import Video

        with Video(path) as video:
            return not video.info.still and not isinstance(next(iter(video)), FileError)
    return False


def redacted(address: str) -> str:
    """An address without its user, its password, or the value of any parameter that may be a secret."""
    address = re.sub(r"(?i)((?:pass|pwd|token|key|secret|auth|sig|credential)[\w-]*=)[^&;]*", r"\1***", address)
    return re.sub(r"(?s)://.*@", "://***@", address)


def expand(sources: Iterable[Source]) -> Iterator[Source | FileError]:
    """Each image and video, in order. A name that gives none yields its error, so that the rest can continue."""
    for source in sources:
        if not isinstance(source, str | os.PathLike) or is_address(source):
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
    elif str(path).isdecimal() and len(str(path)) <= 2 and not path.exists():
        raise FileError(path, f"there is no such file; for a camera, write camera:{path}")
    elif path.exists() or not (pattern := re.search(r"[*?\[]", str(path))):
        return [str(path)]
    else:
        depth = len(Path(str(path)[: pattern.start()] + "x").parts) - 1
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        # A wildcard does not lead into a results folder, but naming the folder does.
        found = (
            match
            for match in matches
            if not any(len(folder.parts) > depth and (folder / RESULTS_MARK).exists() for folder in match.parents)
        )
    files = list(_images_and_videos(found))
    if not files:
        raise FileError(path, "has no images or videos")
    return files


def _images_and_videos(files: Iterable[Path]) -> Iterator[str]:
    """An unknown ending is given up after three of its files were not videos, as a folder may hold thousands."""
    misses: dict[str, int] = dict.fromkeys(_NEVER_VIDEO, 3)
    for file in files:
        suffix = file.suffix.lower()
        if suffix in SUFFIXES or (misses.get(suffix, 0) < 3 and is_video(file)):
            yield str(file)
        elif suffix not in _NEVER_VIDEO and file.is_file():
            misses[suffix] = misses.get(suffix, 0) + 1


def _listed(path: Path) -> Iterator[str | FileError]:
    """The entries of a list. They are relative to the list's folder or, if not found there, to the current folder."""
    lines = read_lines(path)
    if not lines:
        yield FileError(path, "is an empty list")
    for number, line in lines:
        entry = line.strip('"').replace("\\", "/")
        found = entry if is_address(entry) else next(filter(os.path.exists, (str(path.parent / entry), entry)), None)
        yield found or FileError(path, f"names {shortened(entry)}, which does not exist", number)
