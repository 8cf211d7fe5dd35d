"""The calls that a detector has under way, which closing it waits for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from clozeguard.errors import DeviceError
from clozeguard.forks import notice_forks


class Calls:
    def __init__(self) -> None:
        self._is_closed = False
        self.after_fork()
        notice_forks(self)

    def after_fork(self) -> None:
        self._changed = threading.Condition()
        self._threads: list[int] = []

    @contextmanager
    def under_way(self) -> Iterator[None]:
        with self._changed:
            if self._is_closed:
                raise DeviceError("The detector is closed.")
            (threads := self._threads).append(thread := threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                threads.remove(thread)
                self._changed.notify_all()

    def close(self) -> None:
        """A signal handler may have interrupted this thread's own call, so that is not awaited."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: set(self._threads) <= {threading.get_ident()})
