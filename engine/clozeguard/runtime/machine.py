"""Facts about the CPU that decide how fast the graphs run."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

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
