import io
import json
import os
import random
import runpy
import subprocess
import sys
import warnings
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import ANY, patch

import numpy as np
from msgspec import structs

from clozeguard import Detector
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import (
    Calibration,
    Settings,
    calibration_path,
    load_calibration,
    save_calibration,
)
from clozeguard.bundle.manifest import MANIFEST
from clozeguard.bundle.private import private_folder
from clozeguard.bundle.storage import file_digest
from clozeguard.loading import unfitted
from clozeguard.models.victim import Victim
from clozeguard.profiles import PROFILES
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import Graph, GraphSet
from clozeguard_export.convert.sources.samples import RESCALING_TEXTS

TESTS = Path(__file__).parent
RELEASED, TINY = TESTS / "released", TESTS / "engine/tiny"
WINDOW, LABELS = 64, ["ham", "spam", "abuse"]
"""Of the tiny classifier."""

SENTENCES = [
    "the film is a lovely surprise",
    "nobody believes the noisy sequel , and the jokes fall flat .",
    "Claim your free voucher now!!!",
    "a wonderfull script with a terible ending",
    "see you at the hotel on Friday",
    "the staff were friendly but the room was cold and the soup was colder",
    "good good good good",
    "Rain is expected; bring milk.",
]


_WORDS = sorted({word for text in RESCALING_TEXTS for word in text.split() if word.isalpha()})
ORDINARY = [" ".join(random.Random(seed).sample(_WORDS, 3 + seed % 12)) for seed in range(300)]


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run(*command, stdin=b"", env=None, **options):
    done = subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        **options,
    )
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())


def clozeguard_process(*arguments, **options):
    return run(sys.executable, "-m", "clozeguard", *arguments, **options)


def clozeguard(*arguments, cwd="."):
    return run_module("clozeguard", *arguments, cwd=cwd)


def benchmark(*arguments):
    return run_module("clozeguard_bench", *arguments)


def run_module(name, *arguments, cwd="."):
    """Like `python -m`, but in this process: a new one would spend seconds on its imports."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        patch.object(sys, "argv", [name, *map(str, arguments)]),
        chdir(cwd),
        redirect_stdout(out),
        redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".* found in sys.modules")
        try:
            runpy.run_module(name, run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
    return Finished(code, out.getvalue(), err.getvalue())


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rehash(bundle, name):
    """Vouch for a file that a test has changed on purpose."""
    manifest = json.loads((bundle / MANIFEST).read_text())
    manifest["files" if name in manifest["files"] else "resources"][name] = file_digest(
        bundle / name
    )
    (bundle / MANIFEST).write_text(json.dumps(manifest))


def set_threshold(bundle, profile, threshold, search=None, exits=()):
    parameters = structs.asdict(unfitted(PROFILES[profile]))
    if search:
        parameters |= {"swap_search": search, "exit_thresholds": list(exits)}
    fit = Calibration(
        settings=PROFILES[profile], threshold=threshold, method="best_f1", figures={}, **parameters
    )
    return save_calibration(Bundle.open(bundle), fit)


def stored_search(bundle):
    return load_calibration(Bundle.open(bundle), PROFILES["guard"]).swap_search


def calibration_file(bundle, k=3):
    return calibration_path(Bundle.open(bundle), Settings(0.3, k))


@contextmanager
def recorded_batches():
    """Every batch that reaches onnxruntime, as a list of rows."""
    sent, run_batch = [], Graph._run_batch

    def record(graph, rows, *rest):
        sent.append(list(rows))
        return run_batch(graph, rows, *rest)

    with patch.object(Graph, "_run_batch", record):
        yield sent


def assert_batches_keep_the_logits(bundle, texts=ORDINARY[:60]):
    """The classifier's own rows, in the batches that export found safe for them."""
    with closing(GraphSet(CpuDevice())) as graphs:
        victim = Victim(bundle, graphs)
        alone = [victim.classify([text])[0] for text in texts]
        with recorded_batches() as sent:
            np.testing.assert_allclose(victim.classify(texts), alone, atol=1e-4)
    assert (len(sent) < len(texts)) == (bundle.manifest.victim.batching != "single")


def detect_in_every_profile(bundle, texts=SENTENCES):
    """Also holds each text to the result that it gets alone, and checks that it had company."""
    found = {}
    for profile in PROFILES:
        with Detector.load(bundle, profile, "cpu", threshold=0.1) as detector:
            with recorded_batches() as together:
                found[profile] = detector.detect_many(texts)
            with recorded_batches() as alone:
                assert found[profile] == [detector.detect(text) for text in texts]
        assert len(together) < len(alone)
        for each in found[profile]:
            may_be = {"truncated": each.truncated, "unread_language": each.unread_language}
            assert (each.score is not None, may_be.get(each.reason, not each.reason)) == (
                True,
                True,
            )
    return found


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): file_digest(path) for path in files}


def private(bundle, name):
    return private_folder(bundle) / name


def shipped(bundle):
    """All that someone who is given the bundle can search."""
    return b"".join(path.read_bytes() for path in bundle.rglob("*") if path.is_file())


def as_json(detection):
    return json.loads(json.dumps(detection.to_dict())) | {"elapsed_ms": ANY}


def in_tags(text):
    return "".join(chr(0xE0000 + ord(char)) for char in text)


def in_selectors(text):
    return "".join(chr(0xFE00 + byte if byte < 16 else 0xE00F0 + byte) for byte in text.encode())
