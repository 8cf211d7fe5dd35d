"""What a result was measured on."""

import platform
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Any

from clozeguard.bundle import Bundle
from clozeguard.runtime.machine import describe_machine

RESULT_FORMAT_VERSION = 1

_PACKAGES = {
    "clozeguard",
    "numpy",
    "onnxruntime",
    "onnxruntime-gpu",
    "tokenizers",
    "torch",
    "transformers",
}


def result_header(bundle: Bundle) -> dict[str, Any]:
    """The fields that every result file starts with."""
    sources = {"victim": bundle.manifest.victim.source, "mlm": bundle.manifest.mlm.source}
    installed = {package.name: package.version for package in distributions()}
    return {
        "format_version": RESULT_FORMAT_VERSION,
        "machine": asdict(describe_machine()),
        "versions": {
            "python": platform.python_version(),
            **{name: installed[name] for name in sorted(_PACKAGES.intersection(installed))},
        },
        "models": {
            role: {"name": source.name, "revision": source.revision}
            for role, source in sources.items()
        },
    }
