"""Triage only clears, and clears what the full path would."""

import random
import sys
from dataclasses import replace

import pytest

from clozeguard import Detector
from clozeguard.guard.driver import examine_texts
from clozeguard_export.attacks.edits import TRICKS, add_typos
from helpers import ORDINARY
from toy_filter import HARMLESS, LABELS, TRIGGERS, predict, traffic


def with_and_without_triage(guard, texts):
    def detections(triages):
        cases = examine_texts(texts, replace(guard._components, triages=triages))
        return [case.detection for case in cases]

    return list(zip(detections(True), detections(False), strict=True))


def disguised(texts, is_chosen):
    chance = random.Random(0)
    for text, trick in zip(texts, list(TRICKS.values()) * len(texts), strict=False):
        yield " ".join(trick(word, chance) if is_chosen(word) else word for word in text.split())


def test_round_a_function_it_loses_no_generated_disguise_and_saves_queries():
    guard = Detector.wrap(predict, LABELS, ["spam"])
    attacks = list(disguised(traffic(160)[::2], TRIGGERS.__contains__))
    padded = [f"{'. '.join(traffic(12)[1::2])}. {attack}" for attack in attacks[:10]]
    both = with_and_without_triage(guard, [*attacks, *padded])
    assert [quick.verdict for quick, _ in both] == [full.verdict for _, full in both]
    assert sum(quick.verdict == "adversarial" for quick, _ in both) > 70
    both = with_and_without_triage(guard, [add_typos(each, 2, 0) for each in traffic(80)[1::2]])
    quick, full = (sum(each.queries.victim for each in side) for side in zip(*both, strict=True))
    assert quick < full


@pytest.mark.parametrize("name", ["guarded", "blocking"])
@pytest.mark.lengthy
def test_with_a_bundle_it_raises_no_alarm_or_score_of_its_own(request, name):
    texts = [*ORDINARY[:30], *disguised(ORDINARY[:40], lambda word: len(word) > 6)]
    both = with_and_without_triage(Detector.load(request.getfixturevalue(name)), texts)
    assert all(quick.score in (0, full.score) for quick, full in both)
    alarms = [quick.verdict for quick, full in both if full.verdict == "adversarial"]
    assert alarms.count("adversarial") >= 0.9 * len(alarms) > 0


def test_an_ordinary_text_takes_one_query_and_few_calls():
    guard, calls = Detector.wrap(predict, LABELS, ["spam"]), []
    guard.detect(f"{HARMLESS} before dinner and call your sister")
    sys.setprofile(lambda _frame, event, _argument: calls.append(event))
    try:
        found = guard.detect("call your sister before dinner and see you at the desk")
    finally:
        sys.setprofile(None)
    assert (found.verdict, found.queries.victim) == ("clean", 1)
    assert calls.count("call") <= 600
