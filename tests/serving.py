"""Runs the service for a test, as a process or on a thread."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import httpx2

from clozeguard.loading import load
from clozeguard.options import LoadOptions
from clozeguard.runtime import Function
from clozeguard.runtime.graph import Graph
from clozeguard.server.app import Routes, create_app
from clozeguard.server.config import ServerConfig
from clozeguard.server.lifecycle import listen, server_for
from clozeguard.server.metrics import Metrics
from clozeguard.server.worker import Worker


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


@contextmanager
def serving(bundle, *arguments, **options):
    command = [sys.executable, "-m", "clozeguard", "serve", "--bundle", bundle, "--port", 0]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, [*command, *arguments])), **output, **options) as process:
        try:
            first = process.stdout.readline()
            assert first.startswith("Listening on http://127.0.0.1:"), first
            url = first.split()[-1]
            assert "Ready" in process.stdout.readline()
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield SimpleNamespace(process=process, url=url, client=client)
        finally:
            process.kill()


@contextmanager
def serving_here(load, **settings):
    """`load` gives the models, so a test can hold it up or break it."""
    config, metrics = ServerConfig(**settings), Metrics()
    with listen("127.0.0.1", 0) as listener, closing(Worker(config, metrics)) as worker:
        app = create_app(Routes("guard", config, worker, metrics))
        server = server_for(app, config)
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        worker.start(load)
        thread.start()
        try:
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def ready(bundle, profile="guard", **settings):
    with serving_here(lambda: load(LoadOptions(bundle, profile)), **settings) as client:
        wait_until(lambda: client.get("/health").is_success)
        yield client


@contextmanager
def ready_for(function, bundle, **settings):
    options = LoadOptions(bundle, function=Function(function, timeout_ms=60_000))
    with serving_here(lambda: load(options), **settings) as client:
        wait_until(lambda: client.get("/health").is_success)
        yield client


def detect(client, inputs, **fields):
    return client.post("/detect", json={"inputs": inputs, **fields})


@contextmanager
def held_up(is_held=lambda rows: True):
    """Stops batches inside their graph until the block ends. Yields those that got there."""
    gate, run_batch, arrived = threading.Event(), Graph._run_batch, []

    def wait_and_run(graph, rows, *rest):
        if is_held(rows):
            arrived.append(rows)
            gate.wait()
        return run_batch(graph, rows, *rest)

    with patch.object(Graph, "_run_batch", wait_and_run):
        try:
            yield arrived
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
