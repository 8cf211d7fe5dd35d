"""A forked child has none of its parent's other threads, but all the locks that those held."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

_THREADS = Path("/proc/self/task")
_GLANCE_SECONDS = 0.001
PATIENCE_SECONDS = 10
"""For which a fork waits. A signal handler may fork amid the very work that is awaited."""


class _Forked(Protocol):
    def after_fork(self) -> None: ...


class _Pausable(Protocol):
    def paused(self) -> AbstractContextManager[None]: ...


_NOTICING: WeakSet[_Forked] = WeakSet()
_PAUSING: WeakSet[_Pausable] = WeakSet()


def notice_forks(owner: _Forked) -> None:
    """Have its `after_fork` called in each child."""
    _NOTICING.add(owner)


def pause_for_forks(owner: _Pausable) -> None:
    """Have each fork happen inside its `paused`."""
    _PAUSING.add(owner)


@contextmanager
def threads_started() -> Iterator[set[str]]:
    """Those that a library starts within the block, where the system lists them."""
    started, before = set[str](), _native_threads()
    yield started
    started.update(_native_threads() - before)


def wait_until_asleep(threads: set[str]) -> None:
    """It looks twice, since one may sleep on a lock that another is just letting go of."""
    end, quiet = time.monotonic() + PATIENCE_SECONDS, 0
    while threads and quiet < 2 and time.monotonic() < end:
        quiet = quiet + 1 if all(map(_is_asleep, threads)) else 0
        time.sleep(_GLANCE_SECONDS)


def _native_threads() -> set[str]:
    listed = {path.name for path in _THREADS.glob("*")}
    return listed - {str(each.native_id) for each in threading.enumerate()}


def _is_asleep(thread: str) -> bool:
    """A child has none of its parent's."""
    with suppress(OSError):
        return (_THREADS / thread / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"S"
    return True


class ForkSafeLock:
    def __init__(self) -> None:
        self.after_fork()
        notice_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


_ONE_FORK_AT_A_TIME, _PAUSES = threading.Lock(), ExitStack()


def _pause_each() -> None:
    _PAUSES.enter_context(_ONE_FORK_AT_A_TIME)
    for owner in list(_PAUSING):
        _PAUSES.enter_context(owner.paused())


def _resume_each() -> None:
    _PAUSES.pop_all().close()


def _tell_each() -> None:
    for owner in list(_NOTICING):
        owner.after_fork()
    _resume_each()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_each, after_in_parent=_resume_each, after_in_child=_tell_each)
