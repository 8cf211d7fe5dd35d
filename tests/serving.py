"""Runs the service for a test, as a process or on a thread."""

import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx2
import uvicorn

from clozeguard.bundle import Bundle
from clozeguard.server.app import Routes, create_app
from clozeguard.server.config import ServerConfig
from clozeguard.server.lifecycle import listen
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
def serving_here(bundle, load, **settings):
    """`load` gives the detector, so a test can hold it up or break it."""
    config, metrics = ServerConfig(**settings), Metrics()
    with listen("127.0.0.1", 0) as listener, closing(Worker(config.max_queue, metrics)) as worker:
        app = create_app(Routes(Bundle.open(bundle), "guard", config, worker, metrics))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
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
