"""Finds the function that the user names on the command line."""

import os
import pkgutil
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from clozeguard.errors import InputError
from clozeguard.load_options import LoadOptions
from clozeguard.runtime import Function
from clozeguard.runtime.endpoint import Endpoint

_PATIENCE_SECONDS = 60
_URL = re.compile(r"https?://", re.IGNORECASE)
_DOTTED = re.compile(r"[\w.]+:[\w.]+")


def names_a_function(name: str) -> bool:
    return bool(_URL.match(name) or _DOTTED.fullmatch(name)) and not Path(name).exists()


def function_named(name: str | None) -> Function | None:
    """For a long job, which waits out an outage."""
    if name is None:
        return None
    timeout = _setting("CLOZEGUARD_FUNCTION_TIMEOUT_MS", Function.timeout_ms)
    size = _setting("CLOZEGUARD_FUNCTION_BATCH_SIZE", Function.batch_size)
    patience = _setting("CLOZEGUARD_FUNCTION_PATIENCE_S", _PATIENCE_SECONDS)
    if _URL.match(name):
        endpoint = Endpoint(name, os.environ.get("CLOZEGUARD_ENDPOINT_KEY"), 3 * timeout)
        return Function(endpoint, timeout, size, patience=patience, name=endpoint.name)
    return Function(_imported(name), timeout, size, patience=patience, name=name)


def without_patience(load: LoadOptions) -> LoadOptions:
    """For where someone waits for each answer."""
    return replace(load, function=load.function and replace(load.function, patience=0))


def _setting(variable: str, default: float) -> int:
    given = os.environ.get(variable) or str(int(default))
    if not (given.isdecimal() and int(given)):
        raise InputError(f"${variable} must be a whole number from 1 up, not {given!r}.")
    return int(given)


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
