"""A device and the graphs on it, which are freed together and in order."""

import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from clozeguard.runtime.batching import RowLayout
from clozeguard.runtime.device import Device
from clozeguard.runtime.graph import Graph


class GraphSet:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._graphs: dict[Path, Graph] = {}
        self._owned = ExitStack()
        # Last to go: a session uses the device's stream until it is destroyed.
        self._owned.callback(device.close)
        # Pinned and GPU memory are not Python's, so a forgotten set must free them itself.
        self._finalizer = weakref.finalize(self, self._owned.close)
        self._finalizer.atexit = False

    def open(
        self,
        path: Path,
        layout: RowLayout,
        batch_share: float = 1,
        constants: Mapping[str, int] | None = None,
    ) -> Graph:
        """A file that is already open is shared."""
        if path not in self._graphs:
            graph = Graph(self.device, layout, batch_share, constants or {})
            self._owned.callback(graph.close)
            graph.load(path)
            self._graphs[path] = graph
        return self._graphs[path]

    def close(self) -> None:
        self._finalizer()
