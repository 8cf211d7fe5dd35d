"""Listens at once, loads the models meanwhile, and finishes open requests when told to stop."""

import ipaddress
import signal
import socket
import sys
from concurrent.futures import Future
from contextlib import closing

import uvicorn
from fastapi import FastAPI

from clozeguard.errors import BundleError, InputError
from clozeguard.loading import Engine, load
from clozeguard.options import LoadOptions
from clozeguard.progress import report
from clozeguard.server.app import Routes, create_app
from clozeguard.server.config import ServerConfig
from clozeguard.server.connections import TimedProtocol
from clozeguard.server.metrics import Metrics
from clozeguard.server.worker import Worker


def run_server(
    options: LoadOptions, config: ServerConfig, host: str, port: int, may_lack_a_key: bool = False
) -> None:
    if not (config.api_key or may_lack_a_key or _is_loopback(host)):
        raise InputError(
            f"Other machines could reach {host or 'this server'}, so it needs a key. Set "
            "$CLOZEGUARD_API_KEY or --api-key. If something else guards it, pass --no-api-key."
        )
    # A wrong folder is refused before the port is taken.
    options.open()
    metrics = Metrics()
    with listen(host, port) as listener, closing(Worker(config, metrics)) as worker:
        app = create_app(Routes(options.profile, config, worker, metrics))
        server = server_for(app, config)
        # Or each time that a short text waits for the GIL, a costly one would keep it for 5 ms.
        sys.setswitchinterval(0.0005)
        # uvicorn sends the signal again once it has stopped, which would turn exit 0 into a kill.
        signal.signal(signal.SIGTERM, server.handle_exit)

        def announce(loading: Future[Engine]) -> None:
            if loading.exception():
                server.should_exit = True
                return
            engine = loading.result()
            if engine.components.threshold_in_force is None:
                report("Every text will be unchecked until you run 'clozeguard calibrate'.")
            report(f"Ready. {engine.graphs.device.note}")

        address, port = listener.getsockname()[:2]
        report(f"Listening on http://{f'[{address}]' if ':' in address else address}:{port}")
        loading = worker.start(lambda: load(options))
        loading.add_done_callback(announce)
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: _reload(worker, options))
        server.run([listener])
        loading.result()


def _reload(worker: Worker, options: LoadOptions) -> None:
    def load_one_with_verdicts() -> Engine:
        if (engine := load(options)).components.threshold_in_force is None:
            engine.close()
            raise BundleError("The new bundle gives no verdicts. Run 'clozeguard calibrate' on it.")
        return engine

    def announce(loading: Future[Engine]) -> None:
        error = loading.exception()
        report(f"Not reloaded, so the earlier bundle serves on. {error}" if error else "Reloaded.")

    worker.start(load_one_with_verdicts).add_done_callback(announce)


def server_for(app: FastAPI, config: ServerConfig) -> uvicorn.Server:
    # No access log: a query string may hold text.
    settings = uvicorn.Config(
        app,
        http=TimedProtocol,
        ws="none",
        log_level="error",
        access_log=False,
        timeout_keep_alive=config.keep_alive_seconds,
        timeout_graceful_shutdown=config.shutdown_seconds + 1,
    )
    return uvicorn.Server(settings)


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}: {error.strerror}.") from error
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # asyncio sets this only on sockets that it made itself. Without it a reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
