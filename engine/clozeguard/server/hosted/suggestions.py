"""Scores that clients suggest. They wait as rows of feedback, and nothing here makes them live."""

import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from clozeguard.bundle.private import FORMAT_VERSION, SUGGESTED, make_private_folder
from clozeguard.errors import BundleError
from clozeguard.server.refusals import RefusalError
from clozeguard.text.unicode import SURROGATE
from clozeguard.text.words import MOST_CHARACTERS

logger = logging.getLogger("clozeguard")

# So that a client cannot fill the disk.
_MOST_BYTES = 100_000_000


def keep_suggestion(
    bundle: Path, text: str, values: Mapping[str, float | None], decisive: Collection[str]
) -> None:
    """A low score allows a post only for a `decisive` attribute, which has a blocked label."""
    if len(text) > MOST_CHARACTERS:
        raise RefusalError(422, f"A suggestion may have at most {MOST_CHARACTERS:,} characters.")
    given = {name: value for name, value in values.items() if value is not None}
    is_abuse = any(value >= 0.5 for value in given.values())
    should = "block" if is_abuse else "allow" if given.keys() & decisive else ""
    row = {"text": SURROGATE.sub("\ufffd", text), "should": should, "suggested": given}
    line = msgspec.json.encode(row | {"format_version": FORMAT_VERSION}) + b"\n"
    try:
        _append(make_private_folder(bundle) / SUGGESTED, line)
    except (BundleError, OSError) as error:
        logger.error("A suggested score could not be kept: %s", error)
        raise RefusalError(503, "The suggestion could not be kept. See the server's log.") from None


def _append(path: Path, line: bytes) -> None:
    """Whole, or not at all."""
    with path.open("ab", buffering=0) as file:
        if (size := file.tell()) > _MOST_BYTES:
            raise OSError(f"{path} is full. Give it to 'clozeguard feedback', and then delete it.")
        if file.write(line) < len(line):
            os.truncate(path, size)
            raise OSError(f"There is no room for {path}.")
