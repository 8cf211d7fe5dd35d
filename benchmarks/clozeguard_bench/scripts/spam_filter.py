"""`Detector.wrap` with no bundle, round a TF-IDF spam filter."""

import time
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from typer import Option

from clozeguard import Detector
from clozeguard.bundle import write_record
from clozeguard.bundle.heads import HeadChoice
from clozeguard.bundle.manifest import Source
from clozeguard.models import Wrapped
from clozeguard.readers import all_good, read_records
from clozeguard.runtime import Function
from clozeguard.text.fingerprints import digest
from clozeguard_bench.scripts import OutputOption
from clozeguard_bench.scripts.triage import with_and_without_triage
from clozeguard_export import measures
from clozeguard_export.attacks.kinds import DISGUISES, Attacks
from clozeguard_export.results import run_header

_LABELS = ["ham", "spam"]
_PARTS = {"train": (0, 1), "tune": (2,), "report": (3, 4)}


def spam_filter(
    input_file: Annotated[Path, Option("--input", "-i", help="With label 1 for spam.")],
    output: OutputOption,
    part: Annotated[str, Option(help="Measure on 'tune' or on 'report'.")] = "report",
) -> None:
    """Train on two fifths of the distinct texts, and measure on another part."""
    records = all_good(input_file, read_records(input_file))
    is_spam = {each.texts[0]: str(each.fields["label"]) == "1" for each in records}
    train, tried = (
        [text for text in is_spam if int(digest(text), 16) % 5 in _PARTS[name]]
        for name in ("train", part)
    )
    filters = {}
    for model in (LogisticRegression(C=10), MultinomialNB(alpha=0.1)):
        pipeline = make_pipeline(TfidfVectorizer(), model)
        pipeline.fit(train, [is_spam[text] for text in train])
        filters[type(model).__name__] = _measure(pipeline.predict_proba, tried, is_spam)
    write_record(output, {**run_header(), "part": part, "filters": filters})


def _measure(predict: Any, texts: list[str], is_spam: dict[str, bool]) -> dict[str, Any]:
    guard = Detector.wrap(predict, _LABELS, ["spam"])
    spec = HeadChoice().for_function(Source("filter", None, ""), _LABELS)
    alone = Wrapped(Function(predict), spec, ["spam"])
    outcomes = (Attacks(alone).plain(DISGUISES, text) for text in texts if is_spam[text])
    disguised = [each.adversarial for each in outcomes if each.adversarial]
    ham, added, unguarded = [], [], []
    for text in filterfalse(is_spam.get, texts):
        started = time.perf_counter()
        ham.append(guard.detect(text))
        guarded = time.perf_counter()
        predict([text])
        unguarded.append(1000 * (time.perf_counter() - guarded))
        added.append(1000 * (guarded - started) - unguarded[-1])
    attacks, alarms = guard.detect_many(disguised), measures.false_alarms(ham)
    stricter = measures.stricter_threshold(alone.rule, ham, alarms["share"])
    return {
        "caught": measures.caught(attacks),
        "flagged_or_unchecked_ham": alarms,
        "caught_by_lower_threshold": measures.rate(map(stricter, attacks))["share"],
        "triage": with_and_without_triage(guard, disguised),
        "passes": 1 + sum(added) / sum(unguarded),
        "added_ms": {f"p{at}": float(np.percentile(added, at)) for at in (50, 99)},
    }
