"""A forked child has none of its parent's other threads, but all the locks that those held."""

import os
import threading
from typing import Protocol
from weakref import WeakSet


class _Forked(Protocol):
    def after_fork(self) -> None: ...


_NOTICING: WeakSet[_Forked] = WeakSet()


def notice_forks(owner: _Forked) -> None:
    """Have its `after_fork` called in each child."""
    _NOTICING.add(owner)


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


def _tell_each() -> None:
    for owner in list(_NOTICING):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tell_each)
