"""The bundle that is used when none is named."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from clozeguard.bundle.manifest import MANIFEST, Bundle
from clozeguard.bundle.storage import writing
from clozeguard.errors import BundleError, ExportError, InputError
from clozeguard.runtime import Function

DEFAULT_VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DEFAULT_MLM = "FacebookAI/roberta-base"
MULTILINGUAL_MLM = "FacebookAI/xlm-roberta-base"

_STDERR = 2


def open_bundle(folder: str | os.PathLike[str] | None, function: Function | None = None) -> Bundle:
    """Open a bundle. None means the default one, which is built on first need."""
    if folder is None and function:
        raise InputError("A function takes the bundle that 'clozeguard protect' made for it.")
    if folder is None:
        folder = Path(
            os.environ.get("CLOZEGUARD_CACHE") or user_cache_path("clozeguard"), "default"
        )
        if not (folder / MANIFEST).exists():
            _build_default(folder)
    return Bundle.open(folder).with_function(function)


def export_in_subprocess(arguments: Sequence[str]) -> None:
    """Run `clozeguard export`, keeping PyTorch out of this process and its text off stdout."""
    command = [sys.executable, "-P", "-m", "clozeguard", "export", *arguments]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=_STDERR).returncode:
        raise ExportError("The bundle could not be built. The cause is printed above.")


def _build_default(folder: Path) -> None:
    if not all(map(find_spec, ["filelock", "onnx", "torch", "transformers", "wn"])):
        raise BundleError(
            f"There is no default bundle in {folder}, and building it takes the 'export' extra. "
            "Name a bundle, or run pip install '.[export]' in a clone of clozeguard."
        )
    with writing(folder, ".building"):
        # Another process may have built it while this one waited.
        if not (folder / MANIFEST).exists():
            export_in_subprocess(["--output", str(folder)])
