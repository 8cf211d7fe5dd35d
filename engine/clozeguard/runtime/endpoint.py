"""A classifier behind a `/predict` route, as text-embeddings-inference and clozeguard serve it."""

import json
import os
import time
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from clozeguard.errors import BusyError, InputError, ModelError

if TYPE_CHECKING:
    from urllib3 import PoolManager

_BUSY, _PASSING, _TOO_LARGE = 429, (408, 429, 502, 503, 504), (413, 422)
# In seconds. A server must not silence us for a day.
_LONGEST_RETRY_AFTER = 300
_MOST_REPLY_BYTES, _KEPT_CONNECTIONS = 10_000_000, 32
_HEADERS = {"Content-Type": "application/json", "User-Agent": "clozeguard"}
# A smaller batch that is refused had too many texts, rather than too many bytes.
_SMALL_BATCH_CHARACTERS = 50_000


class _TooLargeError(ModelError):
    pass


class _OverloadedError(BusyError):
    """Busy, with no word on when to come back."""


@dataclass(frozen=True)
class Endpoint:
    """A function for `Detector.wrap`. A URL with no path gets `/predict`."""

    url: str
    api_key: str | None = field(default=None, repr=False)
    timeout_ms: float = 30_000
    _batch_limits: list[int] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable or parts.username:
            raise InputError("Give an http or https URL with a host, and no name or password.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The endpoint's API key must be one line of ASCII.")

    @property
    def name(self) -> str:
        """Without the query, which may hold a secret."""
        return urlsplit(self.url)._replace(query="", fragment="").geturl()

    @property
    def _key(self) -> str:
        """One that was read from a file ends in a newline."""
        return (self.api_key or "").strip()

    def __call__(self, texts: list[str], raw_scores: bool = False) -> Any:
        return self._in_batches(texts, min(self._batch_limits, default=len(texts)), raw_scores)

    def _in_batches(self, texts: list[str], size: int, raw_scores: bool) -> Any:
        if len(texts) > size:
            batches = (texts[at : at + size] for at in range(0, len(texts), size))
            return [row for each in batches for row in self._in_batches(each, size, raw_scores)]
        try:
            return self._post(texts, raw_scores)
        except (_TooLargeError, _OverloadedError) as error:
            # text-embeddings-inference is always busy for a batch that is larger than its queue.
            if len(texts) < 2:
                raise
            rows = self._in_batches(texts, half := (len(texts) + 1) // 2, raw_scores)
            if type(error) is _TooLargeError and sum(map(len, texts)) < _SMALL_BATCH_CHARACTERS:
                self._batch_limits.append(half)
            return rows

    def _post(self, texts: list[str], raw_scores: bool) -> Any:
        # Importing it opens a socket, which a program that calls no endpoint should never see.
        from urllib3.exceptions import HTTPError, ReadTimeoutError

        parts, headers = urlsplit(self.url), dict(_HEADERS)
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        # An empty input would fail its whole batch.
        fields = {"inputs": [[text or " "] for text in texts], "truncate": True}
        body = json.dumps(fields | ({"raw_scores": True} if raw_scores else {}), ensure_ascii=False)
        url = parts._replace(path=parts.path or "/predict").geturl()
        try:
            reply = _connections(_proxy_for(url), os.getpid()).request(
                "POST",
                url,
                body=body.encode(errors="backslashreplace"),
                headers=headers,
                timeout=self.timeout_ms / 1000,
                # With these goes any redirect, which would take the key to another host.
                retries=False,
                preload_content=False,
            )
            with reply:
                content = reply.read(_MOST_REPLY_BYTES)
        except ReadTimeoutError:
            raise ModelError(f"{self.name} gave no answer in time.") from None
        except HTTPError as error:
            cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
            raise BusyError(f"Cannot reach {self.name}: {cause}.") from None
        if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self._refusal(reply.status, reply.headers.get("Retry-After"))
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise ModelError(f"{self.name} did not answer in JSON.") from None

    def _refusal(self, status: int, retry_after: str | None) -> ModelError:
        message = f"{self.name} answered with HTTP {status}."
        if status == _BUSY and retry_after is None:
            return _OverloadedError(message)
        if status in _PASSING:
            return BusyError(message, min(_seconds(retry_after or ""), _LONGEST_RETRY_AFTER))
        return (_TooLargeError if status in _TOO_LARGE else ModelError)(message)


def _seconds(retry_after: str) -> float:
    """It is a count of seconds, or a date."""
    from email.utils import mktime_tz, parsedate_tz

    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date else 0


def _proxy_for(url: str) -> str | None:
    # Like the others here, it takes a while to import, and few programs call an endpoint.
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    return None if proxy is None or proxy_bypass(parts.netloc) else proxy


@cache
def _connections(proxy: str | None, process: int) -> "PoolManager":
    """For each process, since a forked child must not share its parent's sockets."""
    from urllib3 import PoolManager, ProxyManager, make_headers
    from urllib3.util import parse_url

    if proxy is None:
        return PoolManager(maxsize=_KEPT_CONNECTIONS)
    address = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return ProxyManager(address.url, proxy_headers=headers, maxsize=_KEPT_CONNECTIONS)
