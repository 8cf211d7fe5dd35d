"""How well time is bounded, by length and by deadline."""

import random
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from clozeguard import Detection, Detector, InputError, Reason, Step
from clozeguard.cli import options
from clozeguard.profiles import DEFAULT_PROFILE
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard_bench.scripts import BundleOption, OutputOption, save

_SHORT, _LONG, _DEADLINE_WORDS = 40, 400, 20
_LONGEST_DEADLINE_MS = 100


def bounds(
    input_file: Annotated[Path, Option("--input", "-i", help="Texts of 400 words or more.")],
    bundle: BundleOption,
    output: OutputOption,
    reviews: Annotated[int, Option(min=1, help="Texts to time at both lengths.")] = 20,
    deadlines: Annotated[int, Option(min=1, help="Deadlines to run into.")] = 400,
    profile: options.ProfileOption = DEFAULT_PROFILE,
    threads: options.ThreadsOption = None,
) -> None:
    """Time the same texts cut to 40 and 400 words, and cut to 20 under random deadlines."""
    texts = [words for text in read_texts(input_file) if len(words := text.split()) >= _LONG]
    if not texts:
        raise InputError(f"{input_file} has no text of {_LONG} words.")
    random.Random(0).shuffle(texts)
    detector = Detector.load(bundle, profile, "cpu", threads=threads)
    detector.detect(" ".join(texts[0]))
    result = {
        "profile": profile,
        "input": input_file.name,
        "length": _by_length(detector, texts, reviews),
        "deadline": _overruns(detector, texts, deadlines),
    }
    save(output, bundle, result)


def _by_length(detector: Detector, texts: list[list[str]], count: int) -> dict[str, Any]:
    """Only texts that get as far as the refills at both lengths count."""
    times = []
    for words in texts:
        short, short_ms = _timed(detector, words[:_SHORT])
        if short.decided_by is Step.REFILLS:
            long, long_ms = _timed(detector, words[:_LONG])
            if long.decided_by is Step.REFILLS:
                times.append((short_ms, long_ms, long.word_count))
        if len(times) == count:
            break
    if not times:
        raise InputError("No text was examined in full at both lengths.")
    short_ms, long_ms, words_read = np.mean(times, axis=0).tolist()
    return {
        "texts": len(times),
        "mean_ms": {str(_SHORT): short_ms, str(_LONG): long_ms},
        "mean_words_read_of_the_long": words_read,
        "ratio": long_ms / short_ms,
    }


def _overruns(detector: Detector, texts: list[list[str]], count: int) -> dict[str, Any]:
    """Calls that finish in time do not count."""
    chance, overruns = random.Random(0), []
    for _ in with_progress(range(count), count, "Deadlines"):
        deadline_ms = chance.uniform(0, _LONGEST_DEADLINE_MS)
        words = chance.choice(texts)[:_DEADLINE_WORDS]
        found, taken_ms = _timed(detector, words, deadline_ms)
        while found.reason is not Reason.DEADLINE and taken_ms < deadline_ms:
            deadline_ms = chance.uniform(0, taken_ms)
            found, taken_ms = _timed(detector, words, deadline_ms)
        overruns.append(taken_ms - deadline_ms)
    p50, p99, worst = np.percentile(overruns, [50, 99, 100]).tolist()
    return {"calls": count, "overrun_ms": {"p50": p50, "p99": p99, "max": worst}}


def _timed(
    detector: Detector, words: list[str], deadline_ms: float | None = None
) -> tuple[Detection, float]:
    text, started = " ".join(words), time.perf_counter()
    return detector.detect(text, deadline_ms), (time.perf_counter() - started) * 1000
