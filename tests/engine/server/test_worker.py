"""Continuous batching, and what is refused or dropped under load."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import ANY, call, patch

import pytest

from clozeguard import Detector
from clozeguard.guard import lanes
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.server import admission, connections
from helpers import ORDINARY, SENTENCES, WINDOW, as_json, recorded_batches
from serving import detect, has_depth, held_up, ready, start_request, wait_until

LONG = " ".join(ORDINARY[:60])


@pytest.mark.parametrize("profile", ["guard", "gradmlmd"])
@pytest.mark.lengthy
def test_waiting_requests_share_batches_and_get_their_own_results(guarded, profile):
    texts, alone = [*ORDINARY[:15], LONG], Detector.load(guarded, profile)
    with (
        ready(guarded, profile, max_wait_ms=0) as client,
        ThreadPoolExecutor(16) as pool,
        recorded_batches() as together,
    ):
        with held_up():
            replies = [pool.submit(detect, client, text) for text in texts]
            wait_until(lambda: has_depth(client, 16))
        found = [reply.result().json() for reply in replies]
    with recorded_batches() as apart:
        assert found == [as_json(alone.detect(text)) for text in texts]
    assert len(together) < len(apart) / 2
    assert all(len(rows) * len(rows[0]) <= CpuDevice.limits.tokens for rows in together)


def test_a_short_text_passes_long_ones_that_fill_their_queue(guarded):
    with ready(guarded, max_queue=2) as client, ThreadPoolExecutor() as pool:
        with held_up(lambda rows: len(rows[0]) == WINDOW) as arrived:
            long = pool.submit(detect, client, [LONG, LONG[5:]])
            wait_until(lambda: arrived)
            assert detect(client, [LONG] * 2).status_code == 429
            assert detect(client, SENTENCES[0]).json()["reason"] is None
        assert long.result().is_success


def test_it_refuses_by_the_expected_wait_and_says_when_to_come_back(guarded, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(lanes, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    with ready(guarded, max_wait_ms=10_000) as client, ThreadPoolExecutor() as pool:
        with held_up() as arrived:
            first = pool.submit(detect, client, SENTENCES[0])
            wait_until(lambda: arrived)
            now[0] = 6.5
        assert first.result().is_success
        with held_up() as arrived:
            # Each is as long as the one that took 6.5 seconds.
            pool.submit(detect, client, SENTENCES[0])
            wait_until(lambda: has_depth(client, 1))
            pool.submit(detect, client, [SENTENCES[0]] * 2)
            wait_until(lambda: has_depth(client, 3))
            refused = detect(client, [SENTENCES[0]] * 2)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "20")


def test_work_for_a_client_that_has_gone_is_dropped(guarded):
    body = json.dumps({"inputs": ORDINARY[:8]})
    with ready(guarded, "mlmd") as client, recorded_batches() as sent:
        with held_up() as arrived, start_request(client, body) as connection:
            connection.sendall(b"}")
            wait_until(lambda: arrived)
            connection.close()
            # The server takes its events in order.
            assert all(client.get("/health").is_success for _ in range(3))
        wait_until(lambda: has_depth(client, 0))
    assert sent == arrived


@pytest.mark.parametrize("before", [b"", b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"])
@pytest.mark.lengthy
def test_half_a_header_ends_the_connection(guarded, monkeypatch, before):
    monkeypatch.setattr(connections, "_HEADER_SECONDS", 0.3)
    with ready(guarded) as client:
        address = (client.base_url.host, client.base_url.port)
        with (
            socket.create_connection(address, 30) as connection,
            connection.makefile("rb") as reply,
        ):
            connection.sendall(before)
            while before and reply.readline() != b"\r\n":
                pass
            connection.sendall(b"POST /predict HT")
            assert reply.read() == (b'{"status":"ready"}' if before else b"")


def test_open_uploads_cannot_fill_the_memory_or_keep_small_requests_out(guarded, monkeypatch):
    monkeypatch.setattr(admission, "_BODIES_HELD", 0.5)
    large = "a " * 40_000
    upload, check = json.dumps({"inputs": large[:45_000]}), admission.Admission._check_size
    with (
        patch.object(admission.Admission, "_check_size", autospec=True, side_effect=check) as sizes,
        ready(guarded, max_body_bytes=100_000) as client,
    ):
        with start_request(client, upload):
            # Whichever comes second is refused, so the upload must be in first.
            wait_until(lambda: call(ANY, len(upload) - 1) in sizes.mock_calls)
            assert detect(client, large[:20_000]).status_code == 429
            assert detect(client, SENTENCES[0]).is_success
        wait_until(lambda: detect(client, large[:20_000]).is_success)
