"""Ends connections that uvicorn would wait on for ever, as for the rest of a header."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

_HEADER_SECONDS = 10


class TimedProtocol(H11Protocol):
    _timer: asyncio.TimerHandle | None = None
    _last_request: object = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_a_request()

    def data_received(self, data: bytes) -> None:
        # Between requests there is uvicorn's own timer, but any byte stops that.
        if self.cycle and self.cycle.response_complete and self.cycle is not self._last_request:
            self._await_a_request()
        super().data_received(data)

    def shutdown(self) -> None:
        # Just before uvicorn would cancel its request, and log a traceback.
        seconds = (self.config.timeout_graceful_shutdown or 1) - 1
        self.loop.call_later(seconds, self.transport.abort)
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def _await_a_request(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._last_request = self.cycle
        self._timer = self.loop.call_later(_HEADER_SECONDS, self._end_if_idle)

    def _end_if_idle(self) -> None:
        if self.cycle is self._last_request:
            self.transport.abort()
