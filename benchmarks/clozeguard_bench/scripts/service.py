"""The HTTP service on loopback."""

import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, cycle, takewhile
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
from typer import Option

from clozeguard import Detector
from clozeguard.cli import options
from clozeguard.models import MAX_CHARACTERS
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard_bench.scripts import BundleOption, CountOption, InputOption, OutputOption, save
from clozeguard_bench.scripts.loopback import expect_ok, health_checks, post, post_body, serving

_WARM_UP, _BYSTANDERS_PAUSE = 5, 0.2
_MEMORY_SAMPLES, _LONG_WORDS = 20, 600
# Of each hundred requests: this many of at most this many words. The rest come from --input.
_LONGER = ((1, 600), (1, 150), (3, 60))
_BODIES: dict[str, Callable[[str], object]] = {
    "/detect": lambda text: {"inputs": text},
    "/v1/moderations": lambda text: {"input": text},
    "/v1alpha1/comments:analyze": lambda text: {
        "comment": {"text": text},
        "requestedAttributes": {"TOXICITY": {}},
    },
    "/beta/litellm_basic_guardrail_api": lambda text: {"texts": [text], "input_type": "request"},
}


def service_overhead(
    input_file: InputOption, bundle: BundleOption, output: OutputOption, limit: CountOption = 300
) -> None:
    """Time each text in this process and through /predict, in alternating order."""
    texts = _shuffled(input_file)[:limit]
    times: dict[str, list[float]] = {"in_process": [], "http": []}
    with serving(bundle) as server, server.connect() as connection, Detector.load(bundle) as own:
        arms: list[tuple[str, Callable[[str], object]]] = [
            ("in_process", own.detect),
            ("http", lambda text: expect_ok(post(connection, "/predict", text))),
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
    save(output, bundle, {"input": input_file.name, **result})


def service_routes(
    input_file: InputOption,
    bundle: BundleOption,
    output: OutputOption,
    clients: CountOption = 4,
    limit: CountOption = 320,
    rounds: CountOption = 8,
) -> None:
    """The throughput of each hosted service's route, over that of /detect on the same texts."""
    texts, seconds = _shuffled(input_file)[:limit], dict.fromkeys(_BODIES, 0.0)
    statuses = {route: Counter[int]() for route in _BODIES}

    def client(route: str, own: Iterable[str]) -> list[int]:
        with server.connect() as connection:
            bodies = (json.dumps(_BODIES[route](text)).encode() for text in own)
            return [post_body(connection, route, body)[0] for body in bodies]

    with serving(bundle, max_wait_ms=0) as server, ThreadPoolExecutor(clients) as pool:
        for turn in with_progress(range(rounds), rounds, "Timing"):
            # Each route is first as often, since the first meets each odd word anew.
            first = turn % len(routes := list(_BODIES))
            for route in routes[first:] + routes[:first]:
                started, shared = time.perf_counter(), iter(texts[turn::rounds])
                statuses[route].update(
                    chain(*pool.map(client, [route] * clients, [shared] * clients))
                )
                seconds[route] += time.perf_counter() - started
    routes_figures = {
        route: {"throughput": seconds["/detect"] / own, "statuses": statuses[route]}
        for route, own in seconds.items()
    }
    result = {"texts": len(texts), "clients": clients, "routes": routes_figures}
    save(output, bundle, {"input": input_file.name, **result})


def service_sharing(
    input_file: InputOption,
    long: Annotated[Path, Option(help="Long texts. Each is made to fill the window.")],
    bundle: BundleOption,
    output: OutputOption,
    clients: CountOption = 16,
    limit: CountOption = 640,
    rounds: CountOption = 4,
) -> None:
    """The same texts from one client, from many, and from one beside a stream of long texts."""
    texts, reviews = _shuffled(input_file)[:limit], " ".join(_shuffled(long)).split()
    seconds = {"one": 0.0, "many": 0.0}
    latencies: dict[str, list[float]] = {"alone": [], "beside_long": [], "long": []}

    def client(own: Iterable[str]) -> list[float]:
        times = []
        with server.connect() as connection:
            for text in own:
                started = time.perf_counter()
                expect_ok(post(connection, "/detect", text))
                times.append((time.perf_counter() - started) * 1000)
        return times

    streamed = (
        " ".join(reviews[at : at + _LONG_WORDS]) for at in range(0, len(reviews), _LONG_WORDS)
    )
    # No text may be refused, or the arms would do different work.
    with serving(bundle, max_wait_ms=0) as server, ThreadPoolExecutor(clients + 1) as pool:
        for own in (texts[start::rounds] for start in range(rounds)):
            started = time.perf_counter()
            latencies["alone"] += client(own)
            halfway, shared = time.perf_counter(), iter(own)
            list(pool.map(client, [shared] * clients))
            seconds["one"] += halfway - started
            seconds["many"] += time.perf_counter() - halfway
            short = pool.submit(client, own)
            latencies["long"] += client(takewhile(lambda _: not short.done(), streamed))  # noqa: B023
            latencies["beside_long"] += short.result()
    result = {
        "texts": len(texts),
        "clients": clients,
        "texts_a_second": {name: len(texts) / own for name, own in seconds.items()},
        "throughput_ratio": seconds["one"] / seconds["many"],
        "latency_ms": {name: _percentiles(own) for name, own in latencies.items() if own},
        "latency_ratio": float(np.median(latencies["beside_long"]) / np.median(latencies["alone"])),
    }
    save(output, bundle, {"input": input_file.name, **result})


def service_worst(input_file: InputOption, bundle: BundleOption, output: OutputOption) -> None:
    """How long the costliest requests that we know of take, and others' requests meanwhile."""
    requests = {}

    def timed(route: str, inputs: object) -> tuple[int, float]:
        body = json.dumps({"inputs": inputs}, separators=(",", ":"), ensure_ascii=False).encode()
        with server.connect() as connection:
            started = time.perf_counter()
            return post_body(connection, route, body)[0], time.perf_counter() - started

    def bystander(reply: Future[tuple[int, float]]) -> list[tuple[int, float]]:
        waits = []
        for text in takewhile(lambda _: not reply.done(), cycle(texts)):
            waits.append(timed("/detect", text))
            time.sleep(_BYSTANDERS_PAUSE)
        return waits

    with serving(bundle) as server, ThreadPoolExecutor(2) as pool:
        texts = _shuffled(input_file)
        median = float(np.median([timed("/detect", text)[1] for text in texts[:50]]))
        for name, request in _costly_requests(" ".join(texts)).items():
            reply = pool.submit(timed, *request)
            beside = pool.submit(bystander, reply)
            health = [ms for _, ms in health_checks(server, lambda: not reply.done(), 0.05)]  # noqa: B023
            (status, seconds), waits = reply.result(), beside.result()
            requests[name] = {
                "status": status,
                "seconds": seconds,
                "slowest_health_ms": max(health, default=0),
                "bystanders": Counter(own for own, _ in waits),
                "slowest_bystander_seconds": max((own for _, own in waits), default=0),
            }
    save(output, bundle, {"input": input_file.name, "median_seconds": median, "requests": requests})


def _costly_requests(prose: str) -> dict[str, tuple[str, object]]:
    chance = random.Random(0)
    noise = "".join(chance.choices("abcdefghiklmnoprstuy1035*$@!.  ", k=MAX_CHARACTERS))
    return {
        "a pair of 40,000 signs": ("/predict", ["!" * 40_000] * 2),
        "nine pairs of 100,000 signs": ("/predict", [["!" * MAX_CHARACTERS] * 2] * 9),
        "900,000 numbers": ("/predict", [1] * 900_000),
        "600,000 lists": ("/detect", [[]] * 600_000),
        "19 texts of 100,000 signs": ("/detect", ["!" * MAX_CHARACTERS] * 19),
        "6 texts of 100,000 ligatures": ("/detect", ["\ufdfa" * MAX_CHARACTERS] * 6),
        "32 texts of 400 spaced characters": (
            "/detect",
            [" ".join(chance.choices("st*", k=200)) for _ in range(32)],
        ),
        "32 texts of 10,000 spaced characters": (
            "/detect",
            [" ".join(chance.choices("st*", k=5000)) for _ in range(32)],
        ),
        "one text of prose": ("/detect", prose[:10_000]),
        "one text of noise": ("/detect", noise[:10_000]),
        "one text of spaced letters": ("/detect", " ".join(prose.replace(" ", ""))[:10_000]),
        "one text of long noisy words": (
            "/detect",
            " ".join(noise.replace(" ", "")[at : at + 120] for at in range(0, 9_000, 120)),
        ),
    }


def service_overload(
    input_file: InputOption,
    bundle: BundleOption,
    output: OutputOption,
    clients: CountOption = 64,
    seconds: CountOption = 60,
    limit: CountOption = 200,
    max_queue: Annotated[int | None, Option(min=1, help="By default the server's.")] = None,
) -> None:
    """Each client sends its next request as soon as it has a reply, even after a 429."""
    texts = _shuffled(input_file)[:limit]

    def untimed(reply: str | bytes) -> object:
        return json.loads(reply) | {"elapsed_ms": None}

    with Detector.load(bundle) as own:
        expected = {text: untimed(json.dumps(own.detect(text).to_dict())) for text in texts}

    def client(seed: int) -> list[tuple[int, bool, float]]:
        chance, replies = random.Random(seed), []
        with server.connect() as connection:
            while (started := time.monotonic()) < ends_at:
                status, body = post(connection, "/detect", text := chance.choice(texts))
                is_equal = status == 200 and untimed(body) == expected[text]
                replies.append((status, is_equal, (time.monotonic() - started) * 1000))
        return replies

    with serving(bundle, max_queue=max_queue) as server, ThreadPoolExecutor(clients) as pool:
        ends_at = time.monotonic() + seconds
        running = pool.map(client, range(clients))
        health = list(health_checks(server, lambda: time.monotonic() < ends_at, 0.5))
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
    save(output, bundle, {"input": input_file.name, **result})


def service_memory(
    input_file: InputOption,
    long: Annotated[Path, Option(help="Long texts, to mix in.")],
    bundle: BundleOption,
    output: OutputOption,
    requests: CountOption = 5000,
    threads: options.ThreadsOption = None,
    clients: CountOption = 1,
) -> None:
    """The server's resident memory, over requests of mixed lengths."""
    short, reviews, chance = _shuffled(input_file), _shuffled(long), random.Random(0)
    cuts: list[int | None] = [words for count, words in _LONGER for _ in range(count)]
    cuts += [None] * (100 - len(cuts))
    texts = [
        " ".join(chance.choice(reviews).split()[:cut]) if cut else short[number % len(short)]
        for number, cut in enumerate(chance.choices(cuts, k=requests))
    ]
    resident, mapped, statuses = {}, {}, Counter[int]()

    def send(text: str) -> int:
        with server.connect() as connection:
            return post(connection, "/detect", text)[0]

    with serving(bundle, threads) as server, ThreadPoolExecutor(clients) as pool:
        for done, status in enumerate(
            with_progress(pool.map(send, texts), requests, "Requests"), 1
        ):
            statuses[status] += 1
            if done == 1 or done % max(1, requests // _MEMORY_SAMPLES) == 0:
                used = psutil.Process(server.pid).memory_info()
                resident[done] = round(used.rss / 1e6, 1)
                mapped[done] = round(getattr(used, "shared", 0) / 1e6, 1)
    result = {
        "clients": clients,
        "statuses": statuses,
        "words": _percentiles([len(text.split()) for text in texts]),
        "resident_mb_after_requests": resident,
        "of_which_mapped_files": mapped,
    }
    save(output, bundle, {"input": input_file.name, **result})


def _shuffled(path: Path) -> list[str]:
    texts = read_texts(path)
    return random.Random(0).sample(texts, len(texts))


def _percentiles(values: list[float]) -> dict[str, float]:
    found = np.percentile(values, [50, 99, 100]).round(2).tolist()
    return dict(zip(("p50", "p99", "max"), found, strict=True))
