import os

import pytest
from support import write

from yolov1.core.parallel import threads_for_one_image, usable_cores


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/system.slice/a.service", {"system.slice/a.service/cpu.max": "250000 100000"}, 3),
        ("0::/pods/one", {"pods/one/cpu.max": "max 100000", "pods/cpu.max": "200000 100000"}, 2),
        ("0::/a", {"b/cpu.max": "100000 100000"}, 16),
        ("4:cpu,cpuacct:/job\n3:memory:/", {"cpu/job/cpu.cfs_quota_us": "400", "cpu/job/cpu.cfs_period_us": "100"}, 4),
    ],
)
def test_the_quota_of_a_nested_cgroup_counts(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    for name, text in files.items():
        write(tmp_path / "cgroup" / name, text)
    assert usable_cores(tmp_path / "cgroup", write("membership", membership)) == cores


def test_one_image_does_not_get_every_core_of_a_large_machine():
    assert [threads_for_one_image(cores) for cores in (1, 2, 4, 8, 12, 16, 128)] == [1, 2, 4, 4, 6, 8, 8]
