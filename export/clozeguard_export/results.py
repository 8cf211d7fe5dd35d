"""The parts that result files share."""

import platform
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Any

from clozeguard.bundle import Bundle
from clozeguard.runtime.machine import describe_machine

RESULT_FORMAT_VERSION = 1

_RUNTIMES = {"onnxruntime", "onnxruntime-gpu", "torch"}
_PACKAGES = {"clozeguard", "numpy", "tokenizers", "transformers", *_RUNTIMES}


def run_header() -> dict[str, Any]:
    """The fields that every result file starts with."""
    installed = {package.name: package.version for package in distributions()}
    return {
        "format_version": RESULT_FORMAT_VERSION,
        "machine": asdict(describe_machine()),
        "versions": {
            "python": platform.python_version(),
            **{name: installed[name] for name in sorted(_PACKAGES.intersection(installed))},
        },
    }


def result_header(bundle: Bundle) -> dict[str, Any]:
    """With the bundle's models."""
    sources = {"victim": bundle.manifest.victim.source, "mlm": bundle.manifest.mlm.source}
    models = {role: {"name": own.name, "revision": own.revision} for role, own in sources.items()}
    return {**run_header(), "models": models}
