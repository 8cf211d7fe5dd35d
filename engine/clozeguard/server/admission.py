"""Turns requests away before they cost anything, and drops those whose client has gone."""

import asyncio
from dataclasses import dataclass
from secrets import compare_digest

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clozeguard.guard.turns import LONG_TEXT
from clozeguard.server.config import ServerConfig
from clozeguard.server.hosted.dialects import dialect_for
from clozeguard.server.hosted.perspective import DISCOVERY
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import Dialect, RefusalError, error_type
from clozeguard.server.worker import Worker

_OPEN_PATHS = {"/", "/health", "/ping", "/docs", "/openapi.json", DISCOVERY}
# A stalled upload would otherwise hold up a shutdown for ever.
_UPLOAD_SECONDS = 20
# Clients that try again at once would spend the CPU on their own refusals.
_PAUSE_BEFORE_429 = 0.1
# Room for this many of the largest bodies. A small body is always let in.
_BODIES_HELD, _SMALL_BODY = 32, 16_384


@dataclass
class Admission:
    app: ASGIApp
    config: ServerConfig
    worker: Worker
    metrics: Metrics
    _bytes_held: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["method"] == "POST":
                self.metrics.responses.labels(status := message["status"]).inc()
                if status >= 400:
                    self.metrics.tei.failures.labels(error_type(status).lower()).inc()
                if status == 429:
                    await asyncio.sleep(_PAUSE_BEFORE_429)
            await send(message)

        body, dialect = bytearray(), dialect_for(scope["path"])
        try:
            self._admit(scope, dialect)
            if scope["method"] != "POST":
                await self.app(scope, receive, send)
            elif await self._read(receive, body):
                await self._serve(scope, self._checked(body, dialect), receive, counting_send)
        except RefusalError as refusal:
            await dialect.response(refusal)(scope, receive, counting_send)
        finally:
            self._bytes_held -= len(body)

    def _admit(self, scope: Scope, dialect: Dialect) -> None:
        request, key, path = HTTPConnection(scope), self.config.api_key, scope["path"]
        is_open = path in _OPEN_PATHS or (self.config.tei and path == "/metrics")
        needs_key = key and not (is_open and scope["method"] in ("GET", "HEAD"))
        if key and needs_key and not compare_digest(dialect.key_in(request).encode(), key.encode()):
            raise RefusalError(401, dialect.key_advice)
        if scope["method"] == "POST":
            self._check_size(size := int(request.headers.get("content-length", 0)))
            # A larger body may hold texts for either lane, and a small one an empty text.
            self.worker.check_room([0] if 0 < size <= LONG_TEXT else [])

    async def _read(self, receive: Receive, body: bytearray) -> bool:
        """False if the client left."""
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += (chunk := message.get("body", b""))
                    self._bytes_held += len(chunk)
                    # A chunked body declares no length.
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return True
        except TimeoutError:
            slow = f"The body did not arrive within {_UPLOAD_SECONDS} seconds."
            raise RefusalError(408, slow, {"Connection": "close"}) from None
        return False

    def _check_size(self, size: int) -> None:
        if size > (most := self.config.max_body_bytes):
            raise RefusalError(413, f"The body may have at most {most:,} bytes.")
        if size > _SMALL_BODY and self._bytes_held > _BODIES_HELD * most:
            raise RefusalError(429, "Too many large requests are open.", {"Retry-After": "1"})

    def _checked(self, body: bytearray, dialect: Dialect) -> bytes:
        """Parsing and validating take time for each value, so those are counted first."""
        most = 4 * self.config.max_batch + dialect.spare_values
        # The count goes by UTF-8, and the parser would guess at other encodings.
        if b"\0" in body:
            raise RefusalError(422, "The body must be JSON in UTF-8.")
        if count_values(content := bytes(body), most) > most:
            batch = self.config.max_batch
            raise RefusalError(
                422, f"The body is too complex. A batch may have at most {batch} inputs."
            )
        return content

    async def _serve(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        answering = asyncio.ensure_future(self.app(scope, replay, send))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()


def count_values(content: bytes, most: int) -> int:
    """The commas and opening brackets outside strings, or more than `most` if there are more."""
    pieces = content.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * most + 2)
    return sum(map(b"".join(pieces[::2]).count, b",[{"))
