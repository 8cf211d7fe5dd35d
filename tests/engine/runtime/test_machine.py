import os

import pytest

from clozeguard import Detector
from clozeguard.runtime import session
from clozeguard.runtime.machine import allowed_cores

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("group", "files", "pinned", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 64, 2),
        ("0::/", {"cpu.max": "250000 100000\n"}, 64, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 64, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64, None),
        ("0::/", {"cpu.max": "800000 100000\n"}, 4, 4),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 64, 3),
        ("4:cpu,cpuacct:/docker/abc", {"cpu/cpu.cfs_quota_us": "400000\n", **V1}, 64, 4),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n", **V1}, 64, None),
        ("4:memory:/", {}, 64, None),
    ],
)
def test_the_tightest_limit_wins(tmp_path, monkeypatch, group, files, pinned, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(pinned), raising=False)
    tree = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in {**tree, "proc/self/cgroup": group}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert allowed_cores(tmp_path) == cores


@pytest.mark.parametrize(("asked", "used"), [(None, 3), (1, 1)])
def test_sessions_follow_it_unless_told_otherwise(tiny, monkeypatch, asked, used):
    monkeypatch.setattr(session, "allowed_cores", lambda: 3)
    with Detector.load(tiny, device="cpu", threads=asked) as detector:
        options = detector._components.masked_model.graph._session.get_session_options()
    assert options.intra_op_num_threads == used
