"""MLMD on Optimum's ORTModel classes, answering JSON lines on stdin.

It runs in an environment of its own, which has nothing of clozeguard but a copy of this package.
"""

import json
import resource
import sys
import time
from typing import Any

import onnxruntime
import transformers
from optimum.onnxruntime import ORTModelForMaskedLM, ORTModelForSequenceClassification

from clozeguard_bench.reference import Reference


def serve(victim: str, mlm: str, threads: str) -> None:
    def load(_auto_class: Any, folder: str, _revision: str | None) -> tuple[Any, Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(threads)
        # As in the engine, so that one session's idle threads do not slow the other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        kind = ORTModelForMaskedLM if folder == mlm else ORTModelForSequenceClassification
        model = kind.from_pretrained(folder, session_options=options)
        return model, transformers.AutoTokenizer.from_pretrained(folder)

    reference = Reference(victim, mlm, load=load)
    print("{}", flush=True)
    for text in map(json.loads, sys.stdin):
        started = time.perf_counter()
        outcome = reference.mlmd(text)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps({"seconds": seconds, "peak": peak, **vars(outcome)}), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
