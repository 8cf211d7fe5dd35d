"""Turns requests away before their bodies cost anything."""

import asyncio
from dataclasses import dataclass
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clozeguard.server.config import ServerConfig
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import RefusalError
from clozeguard.server.worker import Worker

_OPEN_PATHS = {"/health", "/docs", "/openapi.json"}
# A stalled upload would otherwise hold up a shutdown for ever.
_UPLOAD_SECONDS = 20


@dataclass(frozen=True)
class Admission:
    app: ASGIApp
    config: ServerConfig
    worker: Worker
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["method"] == "POST":
                self.metrics.responses.labels(message["status"]).inc()
            await send(message)

        try:
            self._admit(scope)
        except RefusalError as refusal:
            await refusal.response()(scope, receive, counting_send)
        else:
            await self.app(scope, self._limited(receive), counting_send)

    def _admit(self, scope: Scope) -> None:
        headers, key = Headers(scope=scope), self.config.api_key
        if key and scope["path"] not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.encode(), key.encode()):
                raise RefusalError(401, "Send the API key as 'Authorization: Bearer KEY'.")
        if scope["method"] == "POST":
            if int(headers.get("content-length", 0)) > self.config.max_body_bytes:
                raise RefusalError(413, self._too_large)
            self.worker.check_room()

    def _limited(self, receive: Receive) -> Receive:
        """A chunked body declares no length. FastAPI lets only HTTPException out of a read."""
        room = self.config.max_body_bytes
        ends_at = asyncio.get_running_loop().time() + _UPLOAD_SECONDS

        async def limited() -> Message:
            nonlocal room
            try:
                async with asyncio.timeout_at(ends_at):
                    message = await receive()
            except TimeoutError:
                slow = f"The body did not arrive within {_UPLOAD_SECONDS} seconds."
                raise HTTPException(408, slow, {"Connection": "close"}) from None
            room -= len(message.get("body", b""))
            if room < 0:
                raise HTTPException(413, self._too_large)
            return message

        return limited

    @property
    def _too_large(self) -> str:
        return f"The body may have at most {self.config.max_body_bytes:,} bytes."
