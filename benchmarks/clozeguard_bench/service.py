"""The HTTP service on loopback: `python -m clozeguard_bench.service`."""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import psutil
import typer

from clozeguard import ClozeguardError, Detector
from clozeguard.bundle import Bundle, write_record
from clozeguard.cli import options
from clozeguard.cli.main import run
from clozeguard.progress import with_progress
from clozeguard.readers.records import read_texts
from clozeguard_bench.results import result_header

InputOption = Annotated[Path, typer.Option("--input", "-i")]
OutputOption = Annotated[Path, typer.Option("--output", "-o")]
BundleOption = Annotated[Path, typer.Option()]
CountOption = Annotated[int, typer.Option(min=1)]

_WARM_UP = 5
_MEMORY_SAMPLES = 20
# Of each hundred requests: this many of at most this many words. The rest come from --input.
_LONGER = ((1, 600), (1, 150), (3, 60))


class Server(NamedTuple):
    pid: int
    port: int

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))


def overhead(
    input_file: InputOption, bundle: BundleOption, output: OutputOption, limit: CountOption = 300
) -> None:
    """Time each text in this process and through /predict, in alternating order."""
    texts = _shuffled(input_file)[:limit]
    times: dict[str, list[float]] = {"in_process": [], "http": []}
    with _serving(bundle) as server, server.connect() as connection, Detector.load(bundle) as own:
        arms: list[tuple[str, Callable[[str], object]]] = [
            ("in_process", own.detect),
            ("http", lambda text: _expect_ok(_post(connection, "/predict", text))),
        ]
        for text in [*texts[:_WARM_UP], *texts]:
            arms.reverse()
            for name, call in arms:
                started = time.perf_counter()
                call(text)
                times[name].append((time.perf_counter() - started) * 1000)
    direct, served = (np.array(each[-len(texts) :]) for each in times.values())
    result = {
        "texts": len(texts),
        "median_ms": {"in_process": float(np.median(direct)), "http": float(np.median(served))},
        "added_to_median_ms": float(np.median(served) - np.median(direct)),
        "ratio_of_medians": float(np.median(served) / np.median(direct)),
        "paired_difference_ms": _percentiles((served - direct).tolist()),
    }
    _save(output, bundle, input_file, result)


def overload(
    input_file: InputOption,
    bundle: BundleOption,
    output: OutputOption,
    clients: CountOption = 64,
    seconds: CountOption = 60,
    limit: CountOption = 200,
) -> None:
    """Each client sends its next request as soon as it has a reply, even after a 429."""
    texts = _shuffled(input_file)[:limit]
    with Detector.load(bundle) as own:
        expected = {text: json.loads(json.dumps(own.detect(text).to_dict())) for text in texts}

    def client(seed: int) -> list[tuple[int, bool, float]]:
        chance, replies = random.Random(seed), []
        with server.connect() as connection:
            while (started := time.monotonic()) < ends_at:
                status, body = _post(connection, "/detect", text := chance.choice(texts))
                is_equal = status == 200 and json.loads(body) == expected[text]
                replies.append((status, is_equal, (time.monotonic() - started) * 1000))
        return replies

    with _serving(bundle) as server, ThreadPoolExecutor(clients) as pool:
        ends_at = time.monotonic() + seconds
        running = pool.map(client, range(clients))
        health = list(_health_checks(server, ends_at))
        replies = [reply for each in running for reply in each]
    statuses = Counter(status for status, _, _ in replies)
    result = {
        "clients": clients,
        "seconds": seconds,
        "statuses": statuses,
        "equal_to_in_process": sum(is_equal for _, is_equal, _ in replies),
        "reply_ms": {
            status: _percentiles([ms for each, _, ms in replies if each == status])
            for status in statuses
        },
        "health_statuses": Counter(status for status, _ in health),
        "health_ms": _percentiles([ms for _, ms in health]),
    }
    _save(output, bundle, input_file, result)


def memory(
    input_file: InputOption,
    long: Annotated[Path, typer.Option(help="Long texts, to mix in.")],
    bundle: BundleOption,
    output: OutputOption,
    requests: CountOption = 5000,
    threads: options.ThreadsOption = None,
) -> None:
    """The server's resident memory, over requests of mixed lengths."""
    short, reviews, chance = _shuffled(input_file), _shuffled(long), random.Random(0)
    cuts: list[int | None] = [words for count, words in _LONGER for _ in range(count)]
    cuts += [None] * (100 - len(cuts))
    resident, lengths = {}, []
    with _serving(bundle, threads) as server, server.connect() as connection:
        for done in with_progress(range(1, requests + 1), requests, "Requests"):
            cut = chance.choice(cuts)
            words = (
                chance.choice(reviews).split()[:cut] if cut else short[done % len(short)].split()
            )
            _expect_ok(_post(connection, "/detect", " ".join(words)))
            lengths.append(float(len(words)))
            if done == 1 or done % max(1, requests // _MEMORY_SAMPLES) == 0:
                resident[done] = round(psutil.Process(server.pid).memory_info().rss / 1e6, 1)
    result = {"words": _percentiles(lengths), "resident_mb_after_requests": resident}
    _save(output, bundle, input_file, result)


@contextmanager
def _serving(bundle: Path, threads: int | None = None) -> Iterator[Server]:
    command = [sys.executable, "-m", "clozeguard", "serve", f"--bundle={bundle}", "--port=0"]
    command += ["--auto-truncate", *([f"--threads={threads}"] if threads else [])]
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


def _post(connection: HTTPConnection, route: str, text: str) -> tuple[int, bytes]:
    body = json.dumps({"inputs": text}).encode()
    connection.request("POST", route, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    return reply.status, reply.read()


def _expect_ok(reply: tuple[int, bytes]) -> None:
    if reply[0] != 200:
        raise ClozeguardError(f"The server answered {reply[0]}: {reply[1].decode()}")


def _health_checks(server: Server, ends_at: float) -> Iterator[tuple[int, float]]:
    """On a new connection each time, as an orchestrator's probe is."""
    while (started := time.monotonic()) < ends_at:
        with server.connect() as connection:
            connection.request("GET", "/health")
            yield connection.getresponse().status, (time.monotonic() - started) * 1000
        time.sleep(0.5)


def _shuffled(path: Path) -> list[str]:
    texts = read_texts(path)
    return random.Random(0).sample(texts, len(texts))


def _percentiles(values: list[float]) -> dict[str, float]:
    found = np.percentile(values, [50, 99, 100]).round(2).tolist()
    return dict(zip(("p50", "p99", "max"), found, strict=True))


def _save(output: Path, bundle: Path, input_file: Path, result: dict[str, Any]) -> None:
    write_record(output, {**result_header(Bundle.open(bundle)), "input": input_file.name, **result})


if __name__ == "__main__":
    run(
        {"overhead": overhead, "overload": overload, "memory": memory},
        "python -m clozeguard_bench.service",
    )
