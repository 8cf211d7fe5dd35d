"""Calls someone else's classifier in batches, and outlives whatever that does.

After a call fails, it asks about a harmless text. If that fails too, the classifier is down, and no
text is to blame.
"""

import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from clozeguard.deadline import Deadline, DeadlineExceededError
from clozeguard.errors import (
    BusyError,
    DeviceError,
    InputError,
    ModelError,
    OutageError,
    UnavailableError,
)
from clozeguard.runtime.threads import on_a_thread

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Predict = Callable[[list[str]], Any]
Parse = Callable[[Any, int], list[Any]]
"""From its answer for so many texts, to a row for each."""

HARMLESS_TEXT = "Thank you, and see you tomorrow."
MOST_HANGING_CALLS = 1024
"""Python cannot stop a thread, so each keeps its own."""

# Of the same texts in a long job, while it answers others.
_TRIES, _TRIES_THAT_TIME_OUT = 4, 2
# In seconds.
_FIRST_PAUSE, _LONGEST_PAUSE, _WHILE_BUSY = 0.2, 4.0, 4.0
_IS_ASYNC = (
    "The classifier is async, so it needs an event loop. Call 'await detector.adetect(text)', "
    "or give a plain function, such as lambda texts: asyncio.run(predict(texts))."
)


@dataclass(frozen=True)
class Function:
    """From a list of texts to a row of probabilities for each."""

    predict: Predict
    timeout_ms: float = 10_000
    batch_size: int = 32
    max_queries: int = 256
    """Rows for one text."""
    patience: float = 0
    """The seconds for which a long job waits out an outage, before it stops."""
    name: str | None = None
    """As it was given on the command line."""

    def __post_init__(self) -> None:
        if not callable(self.predict):
            raise InputError(f"Expected a function, not a {type(self.predict).__name__}.")
        if not (isinstance(self.timeout_ms, int | float) and 0 < self.timeout_ms < math.inf):
            raise InputError(f"timeout_ms must be above 0, not {self.timeout_ms!r}.")
        for name in ("batch_size", "max_queries"):
            if not (isinstance(value := getattr(self, name), int) and value >= 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")


class _NoAnswerError(ModelError):
    pass


@dataclass(eq=False)
class _Call:
    texts: list[str]
    loop: "AbstractEventLoop | None"
    """On which its answer can be awaited."""
    awaiting: Future[Any] | None = None
    is_done: threading.Event = field(default_factory=threading.Event)
    rows: list[Any] = field(default_factory=list)
    error: BaseException | None = None


class Caller:
    """Any number of threads may share it."""

    def __init__(self, function: Function, parse: Parse) -> None:
        self._function, self._parse, self._timeout = function, parse, function.timeout_ms / 1000
        self._hanging: set[_Call] = set()
        self._rests_until, self._outage = 0.0, UnavailableError("")
        self._has_answered = self._is_closed = False
        self._loop: AbstractEventLoop | None = None
        self._loops_thread = 0

    def await_on(self, loop: "AbstractEventLoop") -> None:
        self._loop, self._loops_thread = loop, threading.get_ident()

    def run(self, texts: Sequence[str], deadline: Deadline) -> list[Any]:
        size = self._function.batch_size
        batches = (list(texts[at : at + size]) for at in range(0, len(texts), size))
        return [row for batch in batches for row in self._call_patiently(batch, deadline)]

    def is_up(self, deadline: Deadline) -> bool:
        """It is asked only if the last call got no answer."""
        if not self._has_answered:
            with suppress(ModelError, InputError, DeadlineExceededError):
                self._check_up(deadline)
        return self._has_answered

    def close(self) -> None:
        self._is_closed = True

    def _call_patiently(self, texts: list[str], deadline: Deadline) -> list[Any]:
        """A long job waits out an outage, and tries a failing text again. No other call does."""
        patience, started, faults, pause = (
            self._function.patience,
            time.monotonic(),
            0,
            _FIRST_PAUSE,
        )
        while True:
            try:
                return self._call_and_blame(texts, deadline)
            except UnavailableError as error:
                until = max(time.monotonic() + pause, self._rests_until)
                if until - started < max(patience, _WHILE_BUSY * isinstance(error, BusyError)):
                    deadline.wait(until - time.monotonic())
                    pause = min(2 * pause, _LONGEST_PAUSE)
                    continue
                if not patience:
                    raise
                raise OutageError(
                    f"{error} It did not recover. Once it answers again, run the same command: "
                    "a scan, 'protect' or 'attack' goes on from here."
                ) from error.__cause__
            except ModelError as error:
                tries = _TRIES_THAT_TIME_OUT if type(error) is _NoAnswerError else _TRIES
                if not patience or (faults := faults + 1) >= tries:
                    raise

    def _call_and_blame(self, texts: list[str], deadline: Deadline) -> list[Any]:
        try:
            return self._call(texts, deadline)
        except UnavailableError:
            raise
        except ModelError:
            self._check_up(deadline)
            raise

    def _check_up(self, deadline: Deadline) -> None:
        try:
            self._call([HARMLESS_TEXT], deadline)
        except UnavailableError:
            raise
        except ModelError as error:
            # One that hangs is left alone for a while, or each text would wait for it in turn.
            self._rest(
                UnavailableError(str(error)), self._timeout * isinstance(error, _NoAnswerError)
            )
            raise UnavailableError(str(error)) from error.__cause__

    def _rest(self, cause: UnavailableError, seconds: float) -> None:
        self._outage, self._rests_until = cause, time.monotonic() + seconds

    def _call(self, texts: list[str], deadline: Deadline) -> list[Any]:
        if self._is_closed:
            raise DeviceError("The detector is closed.")
        deadline.check()
        if time.monotonic() < self._rests_until:
            raise type(self._outage)(str(self._outage))
        if len(self._hanging) >= MOST_HANGING_CALLS:
            raise UnavailableError(f"The classifier has left {MOST_HANGING_CALLS} calls hanging.")
        # The loop's own thread cannot wait for it.
        is_free = (
            self._loop and self._loop.is_running() and self._loops_thread != threading.get_ident()
        )
        call = _Call(texts, self._loop if is_free else None)
        on_a_thread(partial(copy_context().run, self._answer, call))
        try:
            if not deadline.wait(self._timeout, call.is_done):
                raise _NoAnswerError(
                    f"The classifier gave no answer within {self._timeout:g} seconds."
                )
        except (_NoAnswerError, DeadlineExceededError):
            self._give_up(call)
            raise
        if isinstance(call.error, UnavailableError):
            self._rest(call.error, call.error.retry_after)
        if call.error:
            raise call.error
        return call.rows

    def _give_up(self, call: _Call) -> None:
        self._has_answered = False
        self._hanging.add(call)
        if call.awaiting:
            call.awaiting.cancel()
        if call.is_done.is_set():
            self._hanging.discard(call)

    def _answer(self, call: _Call) -> None:
        try:
            call.rows = self._parse(self._predict(call), len(call.texts))
        except BaseException as error:
            call.error = error
        self._has_answered = call.error is None
        call.is_done.set()
        self._hanging.discard(call)

    def _predict(self, call: _Call) -> Any:
        try:
            answer = self._function.predict(list(call.texts))
            if call.loop and isinstance(answer, Awaitable):
                # Here, since it takes longer to import than a program with no loop should pay.
                import asyncio

                call.awaiting = asyncio.run_coroutine_threadsafe(
                    asyncio.wait_for(answer, None), call.loop
                )
                answer = call.awaiting.result()
            answer = list(answer) if isinstance(answer, Iterator) else answer
        except ModelError:
            raise
        except BaseException as error:
            # Without its message, which may quote the text.
            raise ModelError(f"The classifier raised {type(error).__name__}.") from error
        if isinstance(answer, Awaitable | AsyncIterator):
            if isinstance(answer, Coroutine):
                answer.close()
            raise InputError(_IS_ASYNC)
        return answer
