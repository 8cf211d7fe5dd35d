"""The cores that this process may use. onnxruntime counts the host's, even in a container."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def allowed_cores(root: Path = Path("/")) -> int | None:
    """None where neither a CPU quota nor an affinity mask leaves fewer than the host has."""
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
