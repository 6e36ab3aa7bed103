import errno
import os
from pathlib import Path

import pytest
from support import write

from yolov1.core.errors import FileError
from yolov1.core.files import read_text, replacing, results_folder, walk
from yolov1.core.parallel import ordered_map, usable_cores


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing():
    path = write("kept.txt", "old")
    with pytest.raises(FileError, match=r"kept\.txt.*No space"), replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [file.read_text() for file in Path().iterdir()] == ["old"]


def test_results_folders_are_fresh_and_never_walked():
    write("photos/a.jpg", "")
    folders = [results_folder(Path("photos"), "detect") for _ in range(2)]
    assert folders == [Path("photos/detect"), Path("photos/detect-2")]
    write(folders[0] / "a.jpg", "")
    Path("photos/loop").symlink_to(".")
    assert list(walk(Path("photos"))) == [Path("photos/a.jpg")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_text_reads_alike(encoding):
    assert read_text(write("names.txt", "café\r\n猫".encode(encoding))) == "café\r\n猫"


def test_text_in_a_code_page_or_too_long_is_refused_by_name():
    with pytest.raises(FileError, match=r"ansi\.txt.*UTF-8"):
        read_text(write("ansi.txt", "café".encode("cp1252")))
    with pytest.raises(FileError, match="limit"):
        read_text(write("long.txt", "x" * 11), limit=10)


@pytest.mark.parametrize(("quota", "limited"), [("100000 100000", True), ("max 100000", False)])
def test_cores_follow_a_container_quota(quota, limited):
    assert usable_cores(write("cpu.max", quota).parent) == (1 if limited else usable_cores(Path("absent")))


def test_ordered_map_reads_only_a_little_ahead():
    items = iter(range(1000))
    results = ordered_map(lambda n: n * n, items, 2)
    assert [next(results) for _ in range(4)] == [0, 1, 4, 9]
    assert next(items) < 12
