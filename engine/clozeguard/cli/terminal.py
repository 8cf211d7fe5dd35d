"""Printing for people. Results go to stdout, and all else to stderr."""

import unicodedata
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")

# Controls, format characters such as bidirectional overrides, surrogates and line separators.
_ESCAPED_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def console(stderr: bool = False) -> Console:
    """A console that gives no meaning to brackets or colons in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal or hide in it."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in _ESCAPED_CATEGORIES
        else char
        for char in text
    )


def warn(message: str) -> None:
    console(stderr=True).print(printable(message))


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    """Show a bar on a terminal, and a line for each tenth of the work in a log."""
    stderr = console(stderr=True)
    if stderr.is_terminal:
        yield from track(items, description, total, console=stderr, refresh_per_second=1)
        return
    for done, item in enumerate(items, start=1):
        yield item
        if done * 10 // total > (done - 1) * 10 // total:
            stderr.print(f"{description}: {done} of {total}")
