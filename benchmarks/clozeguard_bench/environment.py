"""What a result was measured on."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from clozeguard.bundle import Bundle

RESULT_FORMAT_VERSION = 1

_PACKAGES = {"clozeguard", "numpy", "onnxruntime", "tokenizers", "torch", "transformers"}
# These decide how fast an int8 product can be.
_CPU_FEATURES = {"amx_int8", "asimddp", "avx2", "avx512_vnni", "avx512f", "avx_vnni", "i8mm"}


def result_header(bundle: Bundle) -> dict[str, Any]:
    """The fields that every result file starts with."""
    cpuinfo = Path("/proc/cpuinfo")
    cpu = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", cpu)
    sources = {"victim": bundle.manifest.victim.source, "mlm": bundle.manifest.mlm.source}
    installed = {package.name: package.version for package in distributions()}
    return {
        "format_version": RESULT_FORMAT_VERSION,
        "machine": {
            "cpu": model[1] if model else platform.machine(),
            "cores": os.cpu_count(),
            "features": sorted(_CPU_FEATURES.intersection(cpu.split())),
        },
        "versions": {
            "python": platform.python_version(),
            **{name: installed[name] for name in sorted(_PACKAGES.intersection(installed))},
        },
        "models": {
            role: {"name": source.name, "revision": source.revision}
            for role, source in sources.items()
        },
    }
