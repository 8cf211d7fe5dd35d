"""No client, function or fault of our own holds up the rest, or hides from /health."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import TimeoutExpired
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from clozeguard.guard import lanes
from clozeguard.guard.turns import Share, whose_turn
from clozeguard.text import readings
from helpers import ORDINARY
from serving import detect, has_depth, ready, ready_for, serving, wait_until
from toy_filter import PLAIN, predict, traffic


def test_a_short_text_passes_a_full_batch_whose_search_never_ends(function_bundle):
    gate, search = threading.Event(), readings.cheapest_readings

    def slowly(written, *rest):
        return search(written, *rest) if "qq" not in written or gate.wait() else None

    with (
        ready_for(predict, function_bundle) as client,
        patch.object(readings, "cheapest_readings", slowly),
        ThreadPoolExecutor() as pool,
    ):
        costly = pool.submit(detect, client, [f"{text} zqq1x" for text in traffic(64)[1::2]])
        try:
            wait_until(lambda: has_depth(client, 32))
            assert detect(client, "hello there").json()["reason"] is None
            assert not costly.done()
        finally:
            gate.set()
        assert costly.result().is_success


def test_a_short_text_passes_one_that_hangs_the_function(function_bundle):
    gate, calls = threading.Event(), []

    def function(texts):
        calls.extend(texts)
        return predict(texts) if "hang" not in texts or gate.wait() else None

    with ready_for(function, function_bundle) as client, ThreadPoolExecutor() as pool:
        hanging = pool.submit(detect, client, "hang")
        try:
            wait_until(lambda: "hang" in calls)
            assert detect(client, "hello there").json()["reason"] is None
            assert not hanging.done()
        finally:
            gate.set()


def test_a_request_past_its_share_waits_for_one_that_is_not():
    costly, new = Share(seconds=100), Share()
    case = SimpleNamespace(holds_cache=False)
    jobs = [SimpleNamespace(case=case, share=share) for share in (*[costly] * 5, new)]
    assert whose_turn(jobs) == jobs[5:]
    assert whose_turn(jobs[:5]) == jobs[:5]


def test_health_follows_the_function_and_predict_calls_it_once(function_bundle):
    state = SimpleNamespace(is_up=True, calls=[])

    def function(texts):
        state.calls += texts
        return predict(texts) if state.is_up and "poison" not in texts else 1 / 0

    with ready_for(function, function_bundle) as client:
        assert client.post("/predict", json={"inputs": "poison"}).status_code == 424
        assert (state.calls.count("poison"), client.get("/health").status_code) == (1, 200)
        state.is_up = False
        assert detect(client, PLAIN).json()["reason"] == "model_error"
        assert client.get("/health").status_code == 503
        state.is_up = True
        assert client.get("/health").status_code == 200


def test_dropped_texts_leave_the_estimate_of_the_wait_alone(guarded):
    used, add = set(), lanes.Lane.add

    def note(lane, jobs):
        used.update([lane] if jobs else [])
        add(lane, jobs)

    with ready(guarded) as client, patch.object(lanes.Lane, "add", note):
        detect(client, ORDINARY[:8])
        [lane] = used
        before = lane._seconds_spent, lane._weight_done
        assert detect(client, ORDINARY[:30], deadline_ms=0).json()[0]["reason"] == "deadline"
        wait_until(lambda: has_depth(client, 0))
        assert (lane._seconds_spent, lane._weight_done) == before > (0, 0)


def test_a_lane_that_dies_fails_its_requests_and_the_health_check(guarded):
    with ready(guarded) as client, patch.object(lanes, "next_batch", side_effect=KeyError):
        assert detect(client, ORDINARY[0]).status_code == 424
        assert [client.get("/health").status_code, detect(client, "a").status_code] == [503, 503]


def test_health_answers_head_without_a_key_and_predict_takes_a_deadline(guarded):
    with ready(guarded, api_key="sesame") as client:
        assert client.head("/health").status_code == 200
        body, key = {"inputs": ORDINARY[3], "deadline_ms": 0}, {"authorization": "Bearer sesame"}
        reply = client.post("/predict", json=body, headers=key)
        assert (reply.status_code, reply.headers["x-clozeguard-reason"]) == (200, "deadline")


@pytest.mark.lengthy
def test_a_client_that_never_reads_cannot_hold_up_the_exit(guarded):
    with serving(guarded, "--shutdown-seconds=1") as server, socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect((server.client.base_url.host, server.client.base_url.port))
        connection.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: test\r\n\r\n" * 1500)
        # Meanwhile the server fills the connection's buffers.
        with pytest.raises(TimeoutExpired):
            server.process.wait(2)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.process.stdout.read()
