"""Finds the function that the user names on the command line."""

import os
import pkgutil
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

from clozeguard.errors import InputError
from clozeguard.runtime import Function
from clozeguard.runtime.endpoint import Endpoint

_URL = re.compile(r"https?://", re.IGNORECASE)
_DOTTED = re.compile(r"[\w.]+:[\w.]+")


def names_a_function(name: str) -> bool:
    return bool(_URL.match(name) or _DOTTED.fullmatch(name)) and not Path(name).exists()


def function_named(name: str | None) -> Function | None:
    if name is None:
        return None
    if _URL.match(name):
        return Function(Endpoint(name, os.environ.get("CLOZEGUARD_ENDPOINT_KEY")))
    if not _DOTTED.fullmatch(name):
        raise InputError(f"Name the function as package.module:function, or by a URL, not {name}.")
    sys.path.append(str(Path.cwd()))
    try:
        # Our results go to stdout.
        with redirect_stdout(sys.stderr):
            found = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's own code.
        raise InputError(f"Cannot import {name}: {type(error).__name__}: {error}") from error
    return Function(found)
