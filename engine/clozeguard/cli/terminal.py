"""Printing for people. Results go to stdout, and all else to stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from rich.console import Console
from rich.progress import Progress

from clozeguard import progress
from clozeguard.escapes import printable


def console(stderr: bool = False) -> Console:
    """A console that gives no meaning to brackets or colons in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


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
        handler.end_bar()
        library.removeHandler(handler)


class _Stderr(logging.Handler):
    """Counts are a bar on a terminal, and lines in a log."""

    _bar: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if not (hasattr(record, "is_count") and sys.stderr.isatty()):
            # A traceback keeps its lines.
            message = record.getMessage()
            for line in message.split("\n") if record.levelno >= logging.ERROR else [message]:
                warn(line)
            return
        description, done, total = cast(tuple[str, int, int], record.args)
        if done == 1 or self._bar is None:
            self.end_bar()
            self._bar = Progress(console=console(stderr=True), refresh_per_second=1)
            self._bar.add_task(description, total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)
        if done == total:
            self.end_bar()

    def end_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
