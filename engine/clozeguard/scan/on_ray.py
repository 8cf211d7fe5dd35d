"""Examines texts on Ray, one detector an actor. Only the driver touches the files."""

import logging
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from clozeguard.detection import Detection
from clozeguard.detector import Detector
from clozeguard.errors import ClozeguardError, DeviceError, needs_extra
from clozeguard.guard.case import Input
from clozeguard.options import LoadOptions
from clozeguard.progress import report
from clozeguard.runtime.choice import device_for
from clozeguard.scan.examining import Detect, examiner_for

_BLOCK_ROWS = 32
# For each actor: those that it has been sent, and those whose results wait for an earlier block's.
_BLOCKS_AHEAD = 4
# An actor that dies is started again, but a block that kills three is given up.
_RECOVERY = {"max_restarts": -1, "max_task_retries": 3}

# Even with usage statistics off, Ray asks the clouds' metadata services where it is running.
# Nothing can listen on port 0, so those requests fail on this machine.
_NO_WAY_OUT = {"http_proxy": "http://127.0.0.1:0", "no_proxy": "localhost,127.0.0.1"}
_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on loopback on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    **_NO_WAY_OUT,
}


@dataclass(frozen=True)
class Cluster:
    address: str | None
    """None starts a Ray of its own on this machine."""
    actors: int | None


class ScanActor:
    def __init__(
        self,
        options: LoadOptions,
        identity: dict[str, object],
        deadline_ms: float | None,
        proxies: dict[str, str],
    ) -> None:
        # The user's function must reach its hosts as it does without Ray.
        os.environ.update(proxies)
        # Raised here, an error would reach the user as Ray's traceback.
        self._problem = None
        try:
            if differing := [
                name for name, own in options.identity().items() if own != identity[name]
            ]:
                raise DeviceError(f"Its {differing[0]} differs from the driver's.")
            self._examiner = examiner_for(Detector(options), deadline_ms)
        except ClozeguardError as error:
            self._problem = str(error)

    def examine(self, texts: list[Input]) -> list[Detection] | str:
        """A string is what went wrong."""
        try:
            return self._problem or list(self._examiner(texts))
        except ClozeguardError as error:
            return str(error)


@contextmanager
def ray_examiner(
    options: LoadOptions, deadline_ms: float | None, cluster: Cluster
) -> Iterator[Detect]:
    bundle, threads = options.open(), options.hardware.threads or 1
    # Settled here: an actor that asked Ray for no GPU would still find the first one.
    device = device_for(options.hardware, bundle.manifest.precision)
    hardware = replace(options.hardware, device=device, threads=threads)
    gpus = int(device == "cuda")
    # By its whole path, for a process in another folder.
    options = replace(options, bundle=bundle.folder.resolve(), hardware=hardware)
    proxies = {}
    if options.function and not cluster.address:
        proxies = {
            name: os.environ.get(name, os.environ.get(name.upper(), "")) for name in _NO_WAY_OUT
        }
    with _connected(cluster.address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        # Actors that wait for a place are what makes an autoscaling cluster grow.
        count = cluster.actors if cluster.address else None
        count = count or count_actors(nodes, threads, gpus, cluster.actors)
        report(f"Running on Ray, with {count} {'actor' if count == 1 else 'actors'}.")
        remote = ray.remote(num_cpus=threads, num_gpus=gpus, **_RECOVERY)(ScanActor)
        actors = [
            remote.remote(options, options.identity(), deadline_ms, proxies) for _ in range(count)
        ]
        yield lambda texts: _examine(ray, actors, texts)


def _examine(ray: Any, actors: list[Any], texts: Iterable[Input]) -> Iterator[Detection]:
    """In order. An actor gets its next block when one of its own has been written."""
    remaining, sent = iter(texts), deque[tuple[Any, Any]]()

    def send(actor: Any) -> None:
        if block := list(islice(remaining, _BLOCK_ROWS)):
            sent.append((actor, actor.examine.remote(block)))

    # On a busy cluster some actors may never be placed, so each waits to be ready.
    starting = {actor.examine.remote([]): actor for actor in actors}
    while True:
        wait = None if len(starting) == len(actors) else 0
        for ready in ray.wait(list(starting), timeout=wait)[0] if starting else ():
            actor = starting.pop(ready)
            for _ in range(_BLOCKS_AHEAD):
                send(actor)
        if not sent:
            return
        actor, block = sent.popleft()
        try:
            found = ray.get(block)
        except ray.exceptions.RayError as error:
            found = f"It failed with {type(error).__name__}. The same command resumes the scan."
        if isinstance(found, str):
            raise DeviceError(f"On a Ray worker: {found}")
        send(actor)
        yield from found


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address is None:
        # Ray reads some of these when it is imported.
        os.environ.update(_LOCAL_ENVIRONMENT)
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    with needs_extra("ray"):
        import ray

    own: dict[str, Any] = {} if address else {"include_dashboard": False}
    try:
        ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **own)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise DeviceError(f"Cannot reach Ray at {address or 'this machine'}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def count_actors(nodes: list[dict[str, float]], threads: int, gpus: int, asked: int | None) -> int:
    """Ray would wait for ever for an actor that fits on no node."""
    room = sum(
        int(min(node.get("CPU", 0) // threads, node.get("GPU", 0) if gpus else math.inf))
        for node in nodes
    )
    if not room:
        needs = f"{threads} CPUs and a GPU" if gpus else f"{threads} CPUs"
        raise DeviceError(
            f"An actor needs {needs}, which no node of this Ray has. Lower --threads. "
            "On a cluster that grows on demand, give --ray-actors."
        )
    return min(asked or room, room)
