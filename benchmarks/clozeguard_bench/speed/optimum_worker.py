"""Drives the Optimum peer, which cannot share an environment with transformers 5."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clozeguard import ExportError, InputError, Queries
from clozeguard.bundle import Bundle
from clozeguard.bundle.private import located
from clozeguard_bench.speed.arms import Call
from clozeguard_bench.speed.process import resident_bytes

_STDERR = 2


class OptimumWorker:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self._peak = 0
        started = time.perf_counter()
        self._reply()
        self.start_up_seconds = time.perf_counter() - started

    def call(self, text: str) -> Call:
        print(json.dumps(text), file=self._process.stdin, flush=True)
        reply = self._reply()
        self._peak = reply["peak"]
        queries = Queries(reply["victim_queries"], reply["mlm_queries"])
        return Call(reply["seconds"], reply["score"], queries)

    def peak_memory_bytes(self) -> int:
        return resident_bytes(self._peak)

    def _reply(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise InputError("The Optimum peer stopped. The cause is printed above.")
        return json.loads(line)


@contextmanager
def running_optimum(
    environment: Path, bundle: Path, threads: int | None
) -> Iterator[OptimumWorker]:
    manifest, programs = located(Bundle.open(bundle)), environment.absolute() / "bin"
    tasks = {
        "text-classification": manifest.victim.source,
        "fill-mask": manifest.require_mlm().source,
    }
    with TemporaryDirectory() as scratch:
        for task, source in tasks.items():
            export = [f"{programs}/optimum-cli", "export", "onnx", "-m", source.name, "--task"]
            # The task also names the folder.
            if subprocess.run([*export, task, task], cwd=scratch, stdout=_STDERR).returncode:
                raise ExportError(f"Optimum cannot export {source.name}. Its cause is above.")
        shutil.copytree(Path(__file__).parents[1], Path(scratch, "clozeguard_bench"))
        with subprocess.Popen(
            [
                programs / "python",
                "-m",
                "clozeguard_bench.speed.optimum_peer",
                *tasks,
                str(threads or 0),
            ],
            cwd=scratch,
            env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield OptimumWorker(process)
