"""Facts about the CPU that decide how fast the graphs run."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

# These decide how fast an int8 product can be.
_FEATURES = {"amx_int8", "asimddp", "avx2", "avx512_vnni", "avx512f", "avx_vnni", "i8mm"}


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int | None
    features: list[str]
    """Empty where the system has no /proc/cpuinfo."""


def describe_machine() -> Machine:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    features = sorted(_FEATURES.intersection(text.split()))
    return Machine(model[1] if model else platform.machine(), os.cpu_count(), features)


def allowed_cores(root: Path = Path("/")) -> int | None:
    """Those that a quota or affinity leaves, if fewer than the host's, which onnxruntime counts."""
    host = os.cpu_count() or 1
    pinned = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else host
    # Rounded down: a thread past the quota has the whole group throttled.
    cores = max(1, int(min(pinned, *_quotas(root), host)))
    return cores if cores < host else None


def _quotas(root: Path) -> Iterator[float]:
    """In cores, from this process's control group and each one above it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            # A container sees only some of the folders.
            with suppress(OSError):
                fields = " ".join((mount / folder / name).read_text() for name in files)
                quota, period = fields.split()
                if quota not in ("max", "-1"):
                    yield int(quota) / int(period)
