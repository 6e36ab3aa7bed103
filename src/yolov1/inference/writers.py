"""The files of a results folder."""

import csv
import json
import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import yaml

from yolov1.core.detections import Detections
from yolov1.core.files import numbered, write_text
from yolov1.core.spec import ResultFormat
from yolov1.datasets.dataset import Dataset
from yolov1.inference.formats import CSV_HEADER, coco_results, csv_rows, voc_xml, yolo_text
from yolov1.inference.result import Result
from yolov1.media.pictures import Picture
from yolov1.media.sources import is_live, redacted


def output_names(sources: Iterable[str]) -> dict[str, str]:
    """A relative name without ending for each file. Folders are kept, and no two names differ only in case."""
    sources = list(sources)
    streams = dict.fromkeys(map(redacted, filter(is_live, sources)))
    paths = {source: os.path.splitdrive(os.path.abspath(source))[1] for source in sources if not is_live(source)}  # noqa: PTH100
    common = os.path.commonpath([os.path.dirname(path) for path in paths.values()] or ["."])  # noqa: PTH120
    names, taken = {}, set()
    for source, path in (paths | dict.fromkeys(streams, f"{common}/stream.live")).items():
        name, ending = os.path.splitext(path[len(common) :].lstrip("/" + os.sep))  # noqa: PTH122
        if name.casefold() in taken:
            forms = (str(form)[:-2] for form in numbered(Path(f"{name}-{ending[1:]}.x")))
            name = next(form for form in forms if form.casefold() not in taken)
        taken.add(name.casefold())
        names[source] = name
    return names


class CocoIds:
    """The ids for COCO results: those of the datasets that have the picture, else its stem and its class's number."""

    def __init__(self, classes: Sequence[str], datasets: Iterable[Dataset] = ()) -> None:
        self._own: dict[str, int | str] = {name: number for number, name in enumerate(classes)}
        self._known = {
            sample.path.resolve(): (sample.id, dataset.category_ids[split])
            for dataset in datasets
            for split, samples in dataset.splits.items()
            for sample in samples
            if sample.id is not None
        }

    def of(self, source: str, name: str) -> tuple[int | str, dict[str, int | str]]:
        known = self._known.get(Path(source).resolve()) if self._known else None
        return known or (int(name) if name.isdecimal() else name, self._own)


class ResultWriter(ExitStack):
    """Writes into an empty folder. Use it in a `with` block, which leaves the files whole even after an error."""

    def __init__(
        self,
        folder: Path,
        formats: Collection[ResultFormat],
        classes: Sequence[str],
        names: dict[str, str],
        ids: CocoIds,
    ) -> None:
        super().__init__()
        self.folder, self._formats, self._names, self._ids = folder, formats, names, ids
        self._written: dict[str, object] = {}
        if "jsonl" in formats:
            self._lines = self._open("detections.jsonl")
        if "csv" in formats:
            self._table = csv.writer(self._open("detections.csv"))
            self._table.writerow(CSV_HEADER)
        if "coco" in formats:
            self._coco, self._separator = self._open("coco.json"), "\n"
            self._coco.write("[")
            self.callback(self._coco.write, "\n]\n")
        if "yolo" in formats or "dataset" in formats:
            write_text(folder / "classes.txt", "".join(f"{name}\n" for name in classes))
        if "dataset" in formats:
            config = {"train": "images", "names": list(classes)}
            text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
            write_text(folder / "data.yaml", f"# Model-labelled by `yolov1 detect`.\n{text}")

    def _open(self, name: str) -> TextIO:
        return self.enter_context((self.folder / name).open("x", encoding="utf-8", errors="replace", newline=""))

    def path(self, kind: str, source: str, ending: str) -> Path:
        path = self.folder / kind / (self._names[source] + ending)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_files(self, found: Result) -> Result:
        """Write a picture's or a frame's own files. Threads may call this at once."""
        source, still = found.source, found.frame is None
        if still and self._written.setdefault(source, turn := object()) is not turn:  # it was named twice
            return found
        number = "" if still else f".frames/{found.frame:06}"
        if "pictures" in self._formats and still:
            found.write(self.path("pictures", source, ".jpg"), "JPEG")
        if "yolo" in self._formats or "dataset" in self._formats:
            self.path("labels", source, f"{number}.txt").write_text(yolo_text(found), encoding="utf-8")
        if "dataset" in self._formats and isinstance(found.picture, Picture):
            found.picture.image.save(self.path("images", source, f"{number}.jpg"), quality=95)
        elif "dataset" in self._formats:
            shutil.copyfile(source, self.path("images", source, Path(source).suffix))
        if "voc" in self._formats:
            self.path("Annotations", source, f"{number}.xml").write_text(voc_xml(found), encoding="utf-8")
        return found

    def write_rows(self, found: Detections) -> None:
        """Add a picture or a frame to the files that all share."""
        if "jsonl" in self._formats:
            self._lines.write(json.dumps(found.to_dict()) + "\n")
        if "csv" in self._formats:
            self._table.writerows(csv_rows(found))
        if "coco" in self._formats:
            name = self._names[found.source] + ("" if found.frame is None else f"#{found.frame}")
            for result in coco_results(found, *self._ids.of(found.source, name)):
                self._coco.write(self._separator + json.dumps(result))
                self._separator = ",\n"
