"""The rule of every layout: each file of a dataset is either used, or reported with its reason.

Readers only say which files they used, and why they left others out. Whatever they never mention is reported when
the ledger is closed, so a reader cannot lose a file by overlooking it.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.words import listed
from yolov1.datasets.inventory import Inventory

Place = int | str | None
"""A line number, or words that point to a part of a file."""
_DOCUMENTS = re.compile(r"(readme(\..*)?|licen[cs]e|requirements|labelmap)\.txt|(notes|dataset_meta)\.json", re.I)
_MOST_SINGLE_REPORTS = 10


class Ledger:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.losses: list[FileError] = []
        """The problems that cost a box or a file, as opposed to those that were repaired."""
        self._problems: dict[str, FileError] = {}
        self._used: set[str] = set()
        self._explained: dict[str, tuple[Path, FileError]] = {}
        self._skipped: dict[tuple[Path, str], dict[Path, Path | None]] = defaultdict(dict)

    @property
    def problems(self) -> list[FileError]:
        return list(self._problems.values())

    def use(self, *files: Path | None) -> None:
        self._used.update(map(self.inventory.key, filter(None, files)))

    def report(self, file: Path | str, cause: str, place: Place = None, repaired: bool = False) -> FileError:
        problem = FileError(file, f"{place}: {cause}") if isinstance(place, str) else FileError(file, cause, place)
        if self._problems.setdefault(str(problem), problem) is problem and not repaired:
            self.losses.append(problem)
        return self._problems[str(problem)]

    def leave_out(self, problem: FileError, *files: Path | None) -> None:
        """Report a problem as the reason that these files are not used."""
        problem = self.report(problem.file, problem.cause, problem.line)
        for file in filter(None, files):
            self._explained.setdefault(self.inventory.key(file), (file, problem))

    def skip(self, file: Path, reason: str, labels: Path | None = None) -> None:
        """Leave out a file and its labels. Many files of one folder that share a reason become one problem."""
        self._skipped[file.parent, reason][file] = labels

    def close(self, reason_for: Callable[[Path], str] | None) -> dict[Path, FileError]:
        """Report the skipped files, and then all that nobody mentioned. Return every unused file with its problem.

        Without `reason_for`, the user chose a part of the dataset, and the rest is no problem.
        """
        self._report_skipped()
        if reason_for:
            for problem in self.inventory.unread.values():
                self.leave_out(problem)
            texts = [file for file in self.inventory.texts if not _DOCUMENTS.fullmatch(file.name)]
            for file in (*texts, *self.inventory.images):
                if not self._is_settled(file):
                    self.skip(file, reason_for(file))
            self._report_skipped()
        return dict(explained for key, explained in self._explained.items() if key not in self._used)

    def _is_settled(self, file: Path) -> bool:
        return (key := self.inventory.key(file)) in self._used or key in self._explained

    def _report_skipped(self) -> None:
        for (folder, reason), skipped in self._skipped.items():
            files = {file: labels for file, labels in skipped.items() if not self._is_settled(file)}
            if len(files) > _MOST_SINGLE_REPORTS:
                names = listed([file.name for file in files], 3)
                problem = FileError(folder, f"{len(files):,} files ({names}) are left out. For each, {reason}")
                self.leave_out(problem, *files, *files.values())
            else:
                for file, labels in files.items():
                    self.leave_out(FileError(file, f"is left out, because {reason}"), file, labels)
        self._skipped.clear()
