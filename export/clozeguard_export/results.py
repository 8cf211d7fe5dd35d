"""The parts that result files share."""

import platform
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import msgspec

from clozeguard.bundle import Bundle
from clozeguard.errors import InputError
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
    sources = bundle.manifest.sources
    models = {
        role: {"name": own.public_name, "revision": own.revision} for role, own in sources.items()
    }
    return {**run_header(), "models": models}


def check_result_file(path: Path, field: str = "machine") -> None:
    """A result may replace only an earlier one, which has this field."""
    if not path.exists():
        return
    with suppress(OSError, msgspec.DecodeError):
        if {"format_version", field} <= msgspec.json.decode(path.read_bytes(), type=dict).keys():
            return
    raise InputError(f"{path} exists, and is no earlier result of this kind. Name another output.")
