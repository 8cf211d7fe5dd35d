import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from clozeguard.loading import load
from clozeguard.options import LoadOptions
from clozeguard.runtime.graph import Graph
from clozeguard.server import admission
from helpers import ORDINARY, SENTENCES, as_json, clozeguard_process
from serving import has_depth, held_up, ready, serving, serving_here, start_request, wait_until

BODY = {"inputs": SENTENCES[0]}


def test_it_is_healthy_only_after_the_warm_up(guarded):
    with ExitStack() as gate:
        gate.enter_context(held_up())
        with serving_here(lambda: load(LoadOptions(guarded))) as client:
            assert client.get("/health").status_code == 503
            assert client.post("/predict", json=BODY).json()["error_type"] == "Unhealthy"
            gate.close()
            wait_until(lambda: client.get("/health").is_success)


def test_a_full_queue_refuses_while_the_detector_is_still_busy(guarded, guard):
    with ready(guarded, max_queue=3) as client, ThreadPoolExecutor(3) as pool:
        with held_up():
            waiting = [pool.submit(client.post, "/detect", json=BODY) for _ in range(3)]
            wait_until(lambda: has_depth(client, 3))
            refused = client.post("/predict", json=BODY)
            assert (refused.status_code, refused.json()["error_type"]) == (429, "Overloaded")
            assert client.get("/health").is_success
        expected = as_json(guard.detect(BODY["inputs"]))
        assert [each.result().json() for each in waiting] == [expected] * 3
        assert client.post("/predict", json=BODY).is_success


def test_a_deadline_runs_out_in_the_queue_and_the_label_still_comes(guarded):
    with ready(guarded) as client, ThreadPoolExecutor() as pool:
        with held_up():
            first = pool.submit(client.post, "/detect", json=BODY)
            wait_until(lambda: has_depth(client, 1))
            late = pool.submit(client.post, "/detect", json={**BODY, "deadline_ms": 0})
            wait_until(lambda: has_depth(client, 2))
        found = late.result().json()
        assert (found["reason"], found["label"]) == ("deadline", first.result().json()["label"])
        wait_until(lambda: has_depth(client, 0))


def test_predict_gives_the_label_after_the_operators_deadline(guarded, guard):
    with ready(guarded, deadline_ms=0, auto_truncate=True) as client:
        text = " ".join(ORDINARY[:60])
        reply = client.post("/predict", json={"inputs": text})
        assert reply.json()[0]["label"] == guard.detect(text).label
        assert reply.headers["x-clozeguard-reason"] == "deadline"
        assert client.post("/predict", json={"inputs": text, "truncate": False}).status_code == 422


def test_a_failure_is_logged_without_the_text(guarded, caplog):
    with ready(guarded) as client, patch.object(Graph, "run", side_effect=ValueError(BODY)):
        reply = client.post("/predict", json=BODY)
    assert (reply.status_code, reply.json()["error_type"]) == (424, "Backend")
    assert "ValueError" in caplog.text
    assert BODY["inputs"] not in caplog.text


def test_a_stalled_upload_is_ended(guarded, monkeypatch):
    monkeypatch.setattr(admission, "_UPLOAD_SECONDS", 0.05)
    with ready(guarded) as client, start_request(client, json.dumps(BODY)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


@pytest.mark.lengthy
def test_a_key_guards_the_routes_and_evidence_can_be_withheld(guarded, guard):
    environment = {**os.environ, "CLOZEGUARD_API_KEY": "sesame"}
    with serving(guarded, "--withhold-evidence", env=environment) as server:
        client = server.client
        assert client.get("/health").is_success
        assert {client.get(route).status_code for route in ("/info", "/metrics")} == {401}
        for wrong in (b"", b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer s\xe9same"):
            assert client.post("/", json=BODY, headers={"authorization": wrong}).status_code == 401
        client.headers["authorization"] = "Bearer sesame"
        found = client.post("/detect", json=BODY).json()
        assert found["verdict"] == guard.detect(BODY["inputs"]).verdict
        assert not {"score", "threshold", "keywords", "queries", "decided_by"} & found.keys()
        headers = client.post("/predict", json=BODY).headers
        assert ("x-clozeguard-verdict" in headers, "x-clozeguard-score" in headers) == (True, False)
        info = client.get("/info")
        assert (info.json()["threshold"], "sesame" in info.text) == (None, False)


@pytest.mark.lengthy
def test_sigterm_finishes_open_requests_and_no_text_was_logged(guarded):
    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.client.base_url.port)) != 0

    with serving(guarded) as server, start_request(server.client, json.dumps(BODY)) as connection:
        server.client.post("/predict?q=secret", json={"inputs": ["secret", 1]})
        server.client.post("/predict", json={"inputs": "secret"})
        server.process.terminate()
        wait_until(refuses_connections)
        connection.sendall(b"}")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert (server.process.stdout.read(), server.process.wait()) == ("", 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--watch-label", "nothing"], "labels to watch"), (["--api-key", ""], "not empty")],
)
@pytest.mark.lengthy
def test_a_server_that_cannot_start_says_why(guarded, arguments, cause):
    done = clozeguard_process("serve", "--bundle", guarded, "--port", 0, *arguments, timeout=60)
    assert (done.code, "Traceback" in done.err) == (1, False)
    assert cause in done.err.splitlines()[-1]


@pytest.mark.lengthy
def test_a_port_in_use_is_named(guarded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = clozeguard_process("serve", "--bundle", guarded, "--port", taken.getsockname()[1])
    assert (done.code, "already in use" in done.err) == (1, True)


@pytest.mark.lengthy
def test_sighup_swaps_the_bundle_and_drops_no_request(guarded, blocking, tmp_path):
    (link := tmp_path / "live").symlink_to(guarded)

    def swap_in(target):
        link.unlink()
        link.symlink_to(target)
        server.process.send_signal(signal.SIGHUP)
        return server.process.stdout.readline()

    def statuses():
        while not done.is_set():
            yield server.client.post("/detect", json=BODY).status_code

    with serving(link, "--max-wait-ms=0") as server, ThreadPoolExecutor() as pool:
        done = threading.Event()
        answered = pool.submit(set, statuses())
        try:
            assert swap_in(tmp_path / "nothing").startswith("Not reloaded")
            assert swap_in(blocking) == "Reloaded.\n"
            assert server.client.get("/info").json()["block"] == ["spam"]
        finally:
            done.set()
        assert answered.result() == {200}


def test_a_sender_costs_a_clean_text_nothing(blocking):
    with ready(blocking) as client:
        alone, sent = (
            client.post("/detect", json={"inputs": ORDINARY[:20], **more}).json()
            for more in ({}, {"sender": list(range(20))})
        )
    assert [each["verdict"] for each in sent] == [each["verdict"] for each in alone]
    assert "clean" in {each["verdict"] for each in sent}
