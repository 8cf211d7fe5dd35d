"""Feeds the readers and the plain reading mangled and repetitive input, under caps.

python tests/fuzz.py ROUNDS [SEED]
"""

import faulthandler
import gzip
import logging
import os
import random
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from clozeguard import Detector, InputError
from clozeguard.models import MAX_CHARACTERS
from clozeguard.readers.records import read_pairs, read_records
from toy_filter import LABELS, predict

MOST_BYTES, MOST_CPU_SECONDS_A_ROUND = 1 << 30, 20

LETTERS = [
    *"ab e1l0!$@*._-/\\'&#;\n\t",
    *("\u200b", "\u0301", "\u0430", "\U0001d41a", "\U0001f1e6", "\U000e0061", "\ufe01", "\ufdfa"),
    *("&amp;", "&#97;", "www.", "http://", "free ", " ", " ", "a ", ". "),
]
SYNTAX = [
    *(bytes([byte]) for byte in b'",;\t\r\n\0\xff[]{}:\\ a1'),
    b'","',
    b"[[",
    b"1e999",
    b"\xef\xbb\xbf",
]
SAMPLES = {
    "a.csv": b'id,text\n1,"one, two"\n2,three\n',
    "a.tsv": b"original\tadversarial\ngood\tgo0d\n",
    "log.csv": b"original_text,perturbed_text,result_type\n[[good]],[[go0d]],Successful\n",
    "a.jsonl": b'{"text": "one", "original": "a", "adversarial": "b", "n": [1]}\n',
    "a.txt": b"one\ntwo\n",
    "a.csv.gz": b"id,text\n1,one\n",
}


def runs(chance, pieces, longest):
    """Quadratic time shows in long runs of a short pattern."""
    for _ in range(chance.randint(1, 3)):
        if chance.random() < 0.3:
            yield from chance.choices(pieces, k=chance.choice([5, 500, 5000]))
        else:
            yield from chance.choices(pieces, k=chance.randint(1, 4)) * chance.choice(
                [1, 50, longest // 40, longest // 4]
            )


def fuzz_reading(chance, guards):
    text = "".join(runs(chance, LETTERS, MAX_CHARACTERS))[: chance.choice([10_000, MAX_CHARACTERS])]
    found = chance.choice(guards).detect(text)
    reasons = (None, "empty", "over_budget", "unread_language")
    assert found.reason in reasons, (found.reason, ascii(text[:200]))


def fuzz_files(chance):
    name, content = chance.choice(list(SAMPLES.items()))
    at = chance.randrange(len(content) + 1)
    content = content[:at] + b"".join(runs(chance, SYNTAX, 200_000)) + content[at:]
    if name.endswith(".gz"):
        content = gzip.compress(content)[: chance.choice([None, None, -9, 20])]
    Path(name).write_bytes(content)
    with suppress(InputError):
        assert all(bool(each.problem) != bool(each.texts) for each in read_records(Path(name)))
    with suppress(InputError):
        read_pairs(Path(name))


def main(rounds, seed=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.register(signal.SIGPROF, chain=True)
    logging.disable(logging.WARNING)
    guards = [Detector.wrap(predict, LABELS, block) for block in ([], ["spam"])]
    for number in range(seed, seed + rounds):
        print(number, end=" ", file=sys.stderr, flush=True)
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS_A_ROUND)
        fuzz_reading(random.Random(number), guards)
        fuzz_files(random.Random(number))
    print(rounds, "rounds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
