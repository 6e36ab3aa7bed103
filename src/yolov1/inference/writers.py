"""The files of a results folder."""

import csv
import io
import itertools
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import yaml
from PIL import Image

from yolov1.core.detections import Detections
from yolov1.core.errors import FileError, require
from yolov1.core.files import ResultFormat, numbered, unused, write_text
from yolov1.core.names import class_numbers
from yolov1.inference.formats import CSV_HEADER, coco_results, csv_rows, mot_text, voc_xml, yolo_text
from yolov1.inference.result import Result
from yolov1.media.images import SUFFIXES, DecodedImage
from yolov1.media.sources import VIDEO_SUFFIXES, is_address, redacted

if TYPE_CHECKING:
    from yolov1.datasets.dataset import Dataset

_COCO_END = "\n]\n"
_JPEG_SIDE = 65_500


def output_names(sources: Iterable[str]) -> dict[str, str]:
    """A relative name without an ending for each source. Folders are kept, and no two names differ only in case."""
    sources = list(sources)
    paths = {source: os.path.splitdrive(os.path.abspath(source))[1] for source in sources if not is_address(source)}  # noqa: PTH100
    common = os.path.commonpath([os.path.dirname(path) for path in paths.values()] or ["."])  # noqa: PTH120
    paths |= {address: f"{common}/{_file_name(address)}" for address in map(redacted, filter(is_address, sources))}
    names: dict[str, str] = {}
    taken: set[str] = set()
    forms: dict[str, Iterator[Path]] = {}
    for source, path in paths.items():
        name, ending = os.path.splitext(path[len(common) :].lstrip("/" + os.sep))  # noqa: PTH122
        if name.casefold() in taken:
            others = forms.setdefault(path, numbered(Path(f"{name}-{ending[1:]}.x")))
            name = next(str(form)[:-2] for form in others if str(form)[:-2].casefold() not in taken)
        taken.add(name.casefold())
        names[source] = name
    return names


def _file_name(address: str) -> str:
    """The name of the image or video file that an address ends in, if it is a plain one."""
    match = re.fullmatch(r"[^?]*/(\w[\w.-]{0,100}(\.\w+))(\?.*)?", address)
    return match[1] if match and match[2].lower() in SUFFIXES | VIDEO_SUFFIXES else "stream.live"


class CocoIds:
    """The ids for COCO results: those of the datasets that have the image, or else its stem and the class number."""

    def __init__(self, classes: Sequence[str], datasets: Iterable[Dataset] = ()) -> None:
        self._own: dict[str, int | str] = {name: number for number, name in enumerate(classes)}
        self._known: dict[Path, tuple[int | str, dict[str, int | str]]] = {}
        for dataset in datasets:
            for split, samples in dataset.splits.items():
                theirs = dataset.category_ids.get(split, {})
                ids, numbers = list(theirs.values()), class_numbers(classes, list(theirs))
                ours = {name: ids[number] for name, number in zip(classes, numbers, strict=True) if number >= 0}
                self._known |= {sample.path.resolve(): (sample.id, ours) for sample in samples if sample.id is not None}

    def of(self, source: str, name: str) -> tuple[int | str, dict[str, int | str]]:
        known = self._known.get(Path(source).resolve()) if self._known else None
        return known or (int(name) if name.isdecimal() else name, self._own)


class ResultWriter(ExitStack):
    """Writes into an empty folder, or nowhere. Use it in a `with` block.

    Each frame's rows reach the operating system in one write, so the files parse even if the process is killed.
    """

    def __init__(
        self,
        folder: Path | None,
        formats: Collection[ResultFormat],
        classes: Sequence[str],
        names: dict[str, str],
        ids: CocoIds,
    ) -> None:
        super().__init__()
        self._folder, self._formats, self._classes, self._names, self._ids = folder, formats, classes, names, ids
        self._files: dict[str, BinaryIO] = {}
        self._mot: tuple[str, int, BinaryIO] | None = None
        self._mot_stack, self._begun = self.enter_context(ExitStack()), False
        self._seen: dict[str, Iterator[int]] = {}
        self._counts: dict[object, dict[str, Any]] = {}

    def path(self, kind: str, source: str, ending: str) -> Path:
        """Where a source's file of this kind goes. Its folder is made."""
        assert self._folder
        path = self._folder / kind / (self._names[source] + ending)
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def writes_files(self, still: bool) -> bool:
        """Whether each image (`still`), or else each frame, gets files of its own."""
        return not {"yolo", "voc", "dataset", *(["pictures"] if still else [])}.isdisjoint(self._formats)

    def write_files(self, found: Result, drawn: Image.Image | None = None) -> None:
        """Write an image's or a frame's own files. Threads may call this at once."""
        source, still, formats = found.source, found.frame is None, self._formats
        number = "" if still else f".frames/{found.frame:06}"
        if still and (repeat := next(self._seen.setdefault(source, itertools.count(1)))) > 1:
            if not is_address(source):
                return  # the file was named twice
            number = f" ({repeat})"  # an address may give another image each time
        if "pictures" in formats and still:
            with self._new_file("pictures", source, f"{number}.jpg") as path:
                require(max(found.width, found.height) <= _JPEG_SIDE, f"a JPEG's side is at most {_JPEG_SIDE:,} pixels")
                drawn.save(path, quality=90) if drawn else found.write(path, "JPEG")
        if "dataset" in formats and isinstance(found.original, DecodedImage):
            with self._new_file("images", source, f"{number}.jpg") as path:
                found.original.image.save(path, quality=95)
        elif "dataset" in formats:
            with self._new_file("images", source, Path(source).suffix) as path:
                shutil.copyfile(source, path)
        if "yolo" in formats or "dataset" in formats:
            with self._new_file("labels", source, f"{number}.txt") as path:
                path.write_text(yolo_text(found), encoding="utf-8")
        if "voc" in formats:
            with self._new_file("Annotations", source, f"{number}.xml") as path:
                path.write_text(voc_xml(found), encoding="utf-8")

    def write_rows(self, found: Detections, clip: str, number: int) -> None:
        """Add an image or a frame to the files that all share. It is frame `number` of the video or folder `clip`."""
        if self._folder is None:
            return
        if not self._begun:
            self._begin(self._folder, tracked=found.track_id is not None)
        if "jsonl" in self._formats:
            _append(self._files["jsonl"], json.dumps(found.to_dict()) + "\n")
        if "csv" in self._formats:
            _append(self._files["csv"], _csv_text(csv_rows(found)))
        if "coco" in self._formats and len(found):
            self._add_coco(found)
        if "mot" in self._formats:
            _append(self._mot_file(self._folder, clip, number), mot_text(found, number))

    def write_counts(self, key: object, counts: dict[str, Any]) -> None:
        """Set one clip's entry in counts.json."""
        if self._folder and self._counts.get(key) != counts:
            self._counts[key] = counts
            write_text(self._folder / "counts.json", json.dumps(list(self._counts.values()), indent=2) + "\n")

    @contextmanager
    def _new_file(self, kind: str, source: str, ending: str) -> Iterator[Path]:
        """A path to write to. A file that is not finished is removed."""
        path = self.path(kind, source, ending)
        with _writing(path), ExitStack() as unfinished:
            unfinished.callback(path.unlink, missing_ok=True)
            yield path
            unfinished.pop_all()

    def _begin(self, folder: Path, tracked: bool) -> None:
        """The shared files begin with the first result, so a command that has none leaves nothing behind."""
        self._begun = True
        heads = {
            "jsonl": ("detections.jsonl", ""),
            "csv": ("detections.csv", _csv_text([CSV_HEADER + ("track_id",) * tracked])),
            "coco": ("coco.json", "[" + _COCO_END),
        }
        for kind, (name, head) in heads.items():
            if kind in self._formats:
                self._files[kind] = self.enter_context(_created(folder / name))
                _append(self._files[kind], head)
        if "yolo" in self._formats or "dataset" in self._formats:
            write_text(folder / "classes.txt", "".join(f"{name}\n" for name in self._classes))
        if "dataset" in self._formats:
            config = {"train": "images", "names": list(self._classes)}
            text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
            write_text(folder / "data.yaml", f"# Model-labelled by `yolov1 detect`.\n{text}")

    def _add_coco(self, found: Detections) -> None:
        """New results replace the list's end and bring a new one, so the file is always valid JSON."""
        name = self._names[found.source] + ("" if found.frame is None else f"#{found.frame}")
        text = ",\n".join(map(json.dumps, coco_results(found, *self._ids.of(found.source, name))))
        if text:
            file = self._files["coco"]
            empty = file.seek(-len(_COCO_END), os.SEEK_END) == 1
            _append(file, ("\n" if empty else ",\n") + text + _COCO_END)

    def _mot_file(self, folder: Path, clip: str, number: int) -> BinaryIO:
        """The current clip's file. MOTChallenge keeps a sequence in NAME/img1, and its results in NAME.txt."""
        if self._mot is None or self._mot[0] != clip or number <= self._mot[1]:
            self._mot_stack.close()
            images = Path(clip).absolute()
            name = self._names.get(clip) or (images.parent if images.name == "img1" else images).name or "images"
            file = self._mot_stack.enter_context(_created(unused(folder / "mot" / f"{name}.txt")))
        else:
            file = self._mot[2]
        self._mot = (clip, number, file)
        return file


@contextmanager
def _writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise FileError(path, f"cannot be written: {getattr(error, 'strerror', None) or error}") from None


def _created(path: Path) -> BinaryIO:
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("xb", buffering=0)


def _append(file: BinaryIO, text: str) -> None:
    data = text.encode(errors="replace")
    with _writing(file.name):
        while data:
            data = data[file.write(data) :]


def _csv_text(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()
