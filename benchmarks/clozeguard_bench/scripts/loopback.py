"""A server in a process of its own, and its clients."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from clozeguard import ClozeguardError


class Server(NamedTuple):
    pid: int
    port: int

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))


@contextmanager
def serving(
    bundle: Path,
    threads: int | None = None,
    max_queue: int | None = None,
    max_wait_ms: int | None = None,
) -> Iterator[Server]:
    command = [sys.executable, "-m", "clozeguard", "serve", f"--bundle={bundle}", "--port=0"]
    command += ["--auto-truncate", *([f"--threads={threads}"] if threads else [])]
    command += [f"--max-queue={max_queue}"] if max_queue else []
    command += [] if max_wait_ms is None else [f"--max-wait-ms={max_wait_ms}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            said = []
            for line in process.stderr:
                said.append(line.strip())
                if line.startswith("Ready"):
                    break
            else:
                raise ClozeguardError(f"The server did not start. {' '.join(said[-1:])}")
            address = next(line for line in said if line.startswith("Listening"))
            yield Server(process.pid, int(address.rpartition(":")[2]))
        finally:
            process.terminate()


def post(connection: HTTPConnection, route: str, text: str) -> tuple[int, bytes]:
    return post_body(connection, route, json.dumps({"inputs": text}).encode())


def post_body(connection: HTTPConnection, route: str, body: bytes) -> tuple[int, bytes]:
    connection.request("POST", route, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    return reply.status, reply.read()


def expect_ok(reply: tuple[int, bytes]) -> None:
    if reply[0] != 200:
        raise ClozeguardError(f"The server answered {reply[0]}: {reply[1].decode()}")


def health_checks(
    server: Server, goes_on: Callable[[], bool], pause: float
) -> Iterator[tuple[int, float]]:
    """On a new connection each time, as an orchestrator's probe is."""
    while goes_on():
        started = time.monotonic()
        with server.connect() as connection:
            connection.request("GET", "/health")
            yield connection.getresponse().status, (time.monotonic() - started) * 1000
        time.sleep(pause)
