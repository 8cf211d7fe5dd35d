"""Threads that are kept between calls, since starting one costs as much as a cheap classifier."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from clozeguard.deadline import Deadline
from clozeguard.forks import notice_forks

_IDLE_SECONDS = 30

Task = Callable[[], object]


class _Helpers:
    """Daemons, so that a call that hangs does not keep the process alive."""

    def __init__(self) -> None:
        self.after_fork()
        notice_forks(self)

    def after_fork(self) -> None:
        self._idle: list[SimpleQueue[Task]] = []

    def __call__(self, task: Task) -> None:
        try:
            tasks = self._idle.pop()
        except IndexError:
            tasks = SimpleQueue()
            threading.Thread(target=self._serve, args=(tasks,), daemon=True).start()
        tasks.put(task)

    def _serve(self, tasks: SimpleQueue[Task]) -> None:
        while True:
            try:
                tasks.get(timeout=_IDLE_SECONDS)()
                self._idle.append(tasks)
            except Empty:
                # Unless it has just been taken.
                with suppress(ValueError):
                    self._idle.remove(tasks)
                    return


class _Watchdog:
    """One thread for every deadline."""

    def __init__(self) -> None:
        self.after_fork()
        notice_forks(self)

    def after_fork(self) -> None:
        self._changed, self._due, self._wakes_at = (
            threading.Condition(),
            dict[Task, float](),
            math.inf,
        )
        self._is_running = False

    @contextmanager
    def __call__(self, deadline: Deadline, stop: Task) -> Iterator[None]:
        """Call `stop` if the deadline passes within the block."""
        with self._changed:
            if not self._is_running:
                threading.Thread(
                    target=self._watch, name="clozeguard-watchdog", daemon=True
                ).start()
                self._is_running = True
            self._due[stop] = deadline.end
            if deadline.end < self._wakes_at:
                self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._due.pop(stop, None)

    def _watch(self) -> None:
        with self._changed:
            while True:
                now = time.monotonic()
                for stop in [stop for stop, end in self._due.items() if end <= now]:
                    del self._due[stop]
                    stop()
                self._wakes_at = min(self._due.values(), default=math.inf)
                self._changed.wait(self._wakes_at - now if self._due else None)


on_a_thread, stopping_at = _Helpers(), _Watchdog()
