"""A process for one arm. It imports nothing else, so that its start-up and memory are the arm's."""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Loader = Callable[[], Callable[[str], Any]]

_FIRST_TEXT = "one short sentence , so that the first timed call finds everything loaded ."


class Process:
    def __init__(self, child: subprocess.Popen[bytes], load: Loader) -> None:
        self._child = child
        self.start_up_seconds: float = self._ask(load)
        """From before its first import to its first answer."""

    def call(self, text: str) -> Any:
        return self._ask(text)

    def peak_memory_bytes(self) -> int:
        return int(self._ask(None))

    def _ask(self, request: object) -> Any:
        assert self._child.stdin
        assert self._child.stdout
        pickle.dump(pickle.dumps(request), self._child.stdin)
        self._child.stdin.flush()
        if isinstance(reply := pickle.load(self._child.stdout), Exception):
            raise reply
        return reply


@contextmanager
def running(load: Loader) -> Iterator[Process]:
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-m", __name__], stdin=pipe, stdout=pipe) as child:
        try:
            yield Process(child, load)
        finally:
            child.kill()


def resident_bytes(maxrss: int) -> int:
    return maxrss if sys.platform == "darwin" else maxrss * 1024


def _peak_memory_bytes() -> int:
    # Linux's own count, since a process inherits its parent's `ru_maxrss`.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resident_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _serve() -> None:
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    reply: object
    while True:
        try:
            content, started = pickle.load(requests), time.perf_counter()
        except EOFError:
            return
        try:
            if callable(request := pickle.loads(content)):
                (run := request())(_FIRST_TEXT)
                reply = time.perf_counter() - started
            else:
                reply = _peak_memory_bytes() if request is None else run(request)
        except Exception as error:
            reply = error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
