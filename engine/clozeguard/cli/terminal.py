"""Printing for people. Results go to stdout, and all else to stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO, cast

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from clozeguard import progress
from clozeguard.text.escapes import printable


def console(stderr: bool = False, file: TextIO | None = None) -> Console:
    """A console that gives no meaning to brackets or colons in what it prints."""
    return Console(
        stderr=stderr, file=file, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def say(message: str) -> None:
    console().print(printable(message))


def table(title: str, first: str, *others: str) -> Table:
    made = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title))
    made.pad_edge, made.show_edge, made.collapse_padding = False, False, True
    made.add_column(first, no_wrap=True)
    for column in others:
        made.add_column(column, justify="right", overflow="fold")
    return made


def warn(message: str) -> None:
    console(stderr=True).print(printable(message))


@contextmanager
def showing_logs() -> Iterator[None]:
    """Print the library's progress and warnings."""
    library, handler = logging.getLogger("clozeguard"), _Stderr()
    library.addHandler(handler)
    progress.logger.setLevel(logging.DEBUG if sys.stderr.isatty() else logging.INFO)
    try:
        yield
    finally:
        handler.bar_shown.close()
        library.removeHandler(handler)


class _Stderr(logging.Handler):
    """Counts are a bar on a terminal, and lines in a log."""

    bar_shown = ExitStack()

    def emit(self, record: logging.LogRecord) -> None:
        if not (hasattr(record, "is_first") and sys.stderr.isatty()):
            for line in record.getMessage().split("\n"):
                warn(line)
            return
        description, done, total = cast(tuple[str, int, int], record.args)
        if vars(record)["is_first"]:
            self.bar_shown.close()
            self._bar = Progress(console=console(stderr=True), refresh_per_second=1)
            self._task = self.bar_shown.enter_context(self._bar).add_task(description, total=total)
        self._bar.update(self._task, completed=done)
        if done == total:
            self.bar_shown.close()
