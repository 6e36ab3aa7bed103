"""A dataset in a .zip file, which is unpacked once into the user's cache."""

import hashlib
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from yolov1.core.errors import FileError
from yolov1.core.locate import cache_folder

MAX_UNPACKED_BYTES = 100 << 30
MAX_MEMBERS = 2_000_000
MAX_RATIO = 100
"""Images hardly compress. An archive that grows more than this, to over 1 GB, is not a dataset."""


def unpacked(path: Path) -> Path:
    """The folder with the archive's files. Its name follows from their contents, so it is the same in every run."""
    try:
        with _open(path) as archive:
            members = _members(path, archive)
            contents = repr(sorted((name, member.file_size, member.CRC) for name, member in members.items()))
            folder = cache_folder() / "datasets" / hashlib.sha256(contents.encode()).hexdigest()[:20]
            missing = {name: member for name, member in members.items() if _size(folder, name) != member.file_size}
            if missing:
                _extract(path, archive, missing, folder)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError) as error:
        raise FileError(path, f"is not a zip file, or is damaged: {error}") from None
    except NotImplementedError as error:
        raise FileError(path, f"cannot be unpacked ({error}); unpack it yourself and give the folder") from None
    return folder


def _open(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS and Linux write UTF-8 names without saying so
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def _members(path: Path, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The files by their safe relative paths. Nothing is written if any member is refused."""
    members: dict[str, zipfile.ZipInfo] = {}
    if len(archive.infolist()) > MAX_MEMBERS:
        raise FileError(path, f"holds more than the limit of {MAX_MEMBERS:,} files")
    for member in archive.infolist():
        written = member.filename.replace("\\", "/")
        parts = [part for part in written.split("/") if part not in ("", ".")]
        has_drive = ":" in written and any(PureWindowsPath(part).drive for part in parts)
        if parts and (written.startswith("/") or ".." in parts or has_drive):
            raise FileError(path, f"holds {member.filename[:200]}, which would be unpacked outside its folder")
        if member.flag_bits & 1:
            raise FileError(path, "needs a password; unpack it yourself and give the folder")
        if parts and not written.endswith("/") and members.setdefault("/".join(parts), member).CRC != member.CRC:
            raise FileError(path, f"holds two different files called {member.filename[:200]}")
    if not members:
        raise FileError(path, "is empty")
    size = sum(member.file_size for member in members.values())  # zipfile never reads past a member's stated size
    if size > min(MAX_UNPACKED_BYTES, max(1 << 30, MAX_RATIO * path.stat().st_size)):
        limit = f"{MAX_UNPACKED_BYTES >> 30} GB, or {MAX_RATIO} times its own size"
        raise FileError(path, f"would unpack to {size / (1 << 30):,.1f} GB, and the limit is {limit}")
    return members


def _size(folder: Path, name: str) -> int | None:
    try:
        return os.stat(f"{folder}/{name}").st_size  # noqa: PTH116 (several times quicker than building a Path)
    except OSError:
        return None


def _extract(path: Path, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path) -> None:
    """Each file gets its name only when it is whole, so an interrupted or concurrent unpacking does no harm.

    Links become plain files, so no later member can be written through one.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        size, free = sum(member.file_size for member in members.values()), shutil.disk_usage(folder).free
        if size > free:
            raise OSError(f"it needs {size / (1 << 30):,.1f} GB, and {free / (1 << 30):,.1f} GB are free")
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial") as scratch:
            partial = Path(scratch, "file")
            for name, member in members.items():
                with archive.open(member) as source, partial.open("wb") as target:
                    shutil.copyfileobj(source, target)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                partial.replace(folder / name)
    except OSError as error:
        hint = "XDG_CACHE_HOME chooses another place"
        raise FileError(path, f"cannot be unpacked into {folder.parent}: {error.strerror or error}; {hint}") from None
