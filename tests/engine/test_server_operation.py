import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from clozeguard import Detector
from clozeguard.server import admission
from helpers import ORDINARY, SENTENCES, as_json, clozeguard_process
from serving import serving, serving_here, wait_until

BODY = {"inputs": SENTENCES[0]}


@contextmanager
def ready(bundle, **settings):
    detector = Detector.load(bundle, device="cpu")
    with serving_here(bundle, lambda: detector, **settings) as client:
        wait_until(lambda: client.get("/health").is_success)
        yield client, detector


@contextmanager
def held_up(detector):
    gate, detect_many = threading.Event(), detector.detect_many
    detector.detect_many = lambda *given, **named: gate.wait() and detect_many(*given, **named)
    try:
        yield
    finally:
        gate.set()


def has_depth(client, depth):
    return f"clozeguard_queue_depth {depth}.0" in client.get("/metrics").text


def start_request(client, body):
    """Sends all but the last byte."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port))
    head = "POST /detect HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body[:-1]}".encode())
    return connection


def test_it_is_healthy_only_after_the_warm_up(guarded):
    detector = Detector.load(guarded, device="cpu")
    loaded = threading.Event()
    with serving_here(guarded, lambda: loaded.wait() and detector) as client:
        with held_up(detector):
            loaded.set()
            assert client.get("/health").status_code == 503
            assert client.post("/predict", json=BODY).json()["error_type"] == "Unhealthy"
        wait_until(lambda: client.get("/health").is_success)


def test_a_full_queue_refuses_while_the_detector_is_still_busy(guarded, guard):
    with ready(guarded, max_queue=3) as (client, detector), ThreadPoolExecutor(3) as pool:
        with held_up(detector):
            waiting = [pool.submit(client.post, "/detect", json=BODY) for _ in range(3)]
            wait_until(lambda: has_depth(client, 3))
            refused = client.post("/predict", json=BODY)
            assert (refused.status_code, refused.json()["error_type"]) == (429, "Overloaded")
            assert client.get("/health").is_success
        expected = as_json(guard.detect(BODY["inputs"]))
        assert [each.result().json() for each in waiting] == [expected] * 3
        assert client.post("/predict", json=BODY).is_success


def test_a_deadline_runs_out_in_the_queue(guarded):
    with ready(guarded) as (client, detector), ThreadPoolExecutor() as pool:
        with held_up(detector):
            pool.submit(client.post, "/detect", json=BODY)
            wait_until(lambda: has_depth(client, 1))
            late = client.post("/detect", json={**BODY, "deadline_ms": 20}).json()
            assert (late["verdict"], late["reason"]) == ("unchecked", "deadline")
        wait_until(lambda: has_depth(client, 0))


def test_predict_gives_the_label_after_the_operators_deadline(guarded, guard):
    with ready(guarded, deadline_ms=0, auto_truncate=True) as (client, _):
        text = " ".join(ORDINARY[:60])
        reply = client.post("/predict", json={"inputs": text})
        assert reply.json()[0]["label"] == guard.detect(text).label
        assert reply.headers["x-clozeguard-reason"] == "deadline"
        assert client.post("/predict", json={"inputs": text, "truncate": False}).status_code == 422


def test_a_failure_is_logged_without_the_text(guarded, caplog):
    with ready(guarded) as (client, detector):
        detector.detect_many = lambda texts, *_, **__: int(texts[0])
        reply = client.post("/detect", json=BODY)
    assert (reply.status_code, reply.json()["error_type"]) == (424, "Backend")
    assert "ValueError" in caplog.text
    assert BODY["inputs"] not in caplog.text


def test_a_stalled_upload_is_ended(guarded, monkeypatch):
    monkeypatch.setattr(admission, "_UPLOAD_SECONDS", 0.05)
    with ready(guarded) as (client, _), start_request(client, json.dumps(BODY)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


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
def test_a_server_that_cannot_start_says_why(guarded, arguments, cause):
    done = clozeguard_process("serve", "--bundle", guarded, "--port", 0, *arguments, timeout=60)
    assert (done.code, "Traceback" in done.err) == (1, False)
    assert cause in done.err.splitlines()[-1]


def test_a_port_in_use_is_named(guarded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = clozeguard_process("serve", "--bundle", guarded, "--port", taken.getsockname()[1])
    assert (done.code, "already in use" in done.err) == (1, True)
