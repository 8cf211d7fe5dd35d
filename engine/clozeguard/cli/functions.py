"""Finds the function that the user names on the command line."""

import os
import pkgutil
import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clozeguard.errors import InputError
from clozeguard.options import LoadOptions
from clozeguard.runtime import Function
from clozeguard.runtime.endpoint import Endpoint

_URL = re.compile(r"https?://", re.IGNORECASE)
_DOTTED = re.compile(r"[\w.]+:[\w.]+")


def names_a_function(name: str) -> bool:
    return bool(_URL.match(name) or _DOTTED.fullmatch(name)) and not Path(name).exists()


@dataclass(frozen=True)
class Functions:
    """How any that is named will be called."""

    timeout_ms: int = int(Function.timeout_ms)
    batch_size: int = Function.batch_size
    patience: int = 60
    """In seconds."""

    def named(self, name: str) -> Function:
        if _URL.match(name):
            key = os.environ.get("CLOZEGUARD_ENDPOINT_KEY")
            predict = endpoint = Endpoint(name, key, 3 * self.timeout_ms)
            name = endpoint.name
        else:
            predict = _imported(name)
        return Function(
            predict, self.timeout_ms, self.batch_size, patience=self.patience, name=name
        )


def without_patience(load: LoadOptions) -> LoadOptions:
    """For where someone waits for each answer."""
    return replace(load, function=load.function and replace(load.function, patience=0))


def _imported(name: str) -> Any:
    if not _DOTTED.fullmatch(name):
        raise InputError(f"Name the function as package.module:function, or by a URL, not {name}.")
    sys.path.append(str(Path.cwd()))
    try:
        # Our results go to stdout.
        with redirect_stdout(sys.stderr):
            return pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's own code.
        raise InputError(f"Cannot import {name}: {type(error).__name__}: {error}") from error
