"""An attribute that is worked out when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class lazy(Generic[_Value]):
    """As `cached_property`, whose lock in Python 3.11 makes each thread wait for all the others."""

    def __init__(self, work: Callable[[Any], _Value]) -> None:
        self._work = work

    def __get__(self, owner: Any, _: object = None) -> _Value:
        value = vars(owner)[self._work.__name__] = self._work(owner)
        return value
