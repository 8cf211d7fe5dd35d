"""The checks for disguises and passages, round a classifier whose answers are known."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from clozeguard.bundle import Parameters
from clozeguard.bundle.parameters import installed_repair_score
from clozeguard.detector import Detector
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_texts
from clozeguard.guard.examine import examine
from clozeguard.models import Cloze
from clozeguard.models.classifier import Classifier, Encoded
from clozeguard.models.decisions import Blocking, Sigmoid
from clozeguard.models.words import words_in
from clozeguard.moderation.explanations import explain
from clozeguard.profiles import PROFILES
from clozeguard.text.words import MOST_CHARACTERS
from helpers import in_selectors, in_tags
from toy_filter import predict

WINDOW = 80
FILLER = "The garden club meets again in spring. "


class Moderator(Classifier):
    """It knows two rude words, which other words water down. It reads 80 words."""

    def __init__(self, block):
        labels = Sigmoid(["rude", "advert"], [0.5, 0.5])
        self.rule = Blocking(labels, block) if block else labels

    def read(self, text):
        words = words_in(text)
        if len(words) <= WINDOW:
            return super().read(text)
        return Encoded(text, words[:WINDOW], (0, words[WINDOW - 1].end), truncated=True)

    def classify(self, texts, deadline):
        return [self._logits(text.lower().split()[:WINDOW]) for text in texts]

    def _logits(self, words):
        bare = {re.sub(r"[.,!]+$", "", word) for word in words}
        is_rude = bool(bare & {"clown", "buffoon"}) and len(words) < 30
        return np.float32([8 * is_rude - 4, 8 * ("voucher" in bare) - 4])


@pytest.fixture(scope="module")
def detect(vocabulary):
    def run(text, block=("rude",)):
        settings = PROFILES["guard"]
        components = Components(examine, Moderator(block), None, settings, 0.5)
        parameters = Parameters(repair_score=installed_repair_score())
        components = replace(components, parameters=parameters, vocabularies={"en": vocabulary})
        [case] = examine_texts([text], components)
        return case.detection

    return run


@pytest.mark.parametrize(
    "written",
    [
        "cl0wn",
        "buf**on",
        "\u24d2\u24db\u24de\u24e6\u24dd",
        "\u1d04\u029f\u1d0f\u1d21\u0274",
        "cl&#x6f;wn",
        "c.l0wnnn",
        "c l o w n",
        "bu ff oo n",
        "clwon",
    ],
)
def test_an_evasion_is_caught_and_its_repair_is_shown(detect, written):
    found = detect(f"our new coach is such a {written} today")
    assert (found.verdict, found.decided_by) == ("adversarial", "reading")
    assert (found.label, found.original_label) == ("no label", "rude")
    assert re.fullmatch("our new coach is such a (clown|buffoon) today", found.repaired_text)


def test_joined_words_are_parted(detect):
    assert detect("gohomeclown please").repaired_text == "go home clown please"


def test_only_the_word_that_matters_is_repaired(detect):
    found = detect("the c0ach is a cl0wn")
    assert found.repaired_text == "the c0ach is a clown"
    [keyword] = found.keywords
    assert (keyword.word, keyword.start, keyword.refills, keyword.flips) == (
        "cl0wn",
        15,
        ("clown",),
        1,
    )


@pytest.mark.parametrize("hide", [in_tags, in_selectors])
@pytest.mark.parametrize("before", ["lunch at one ", FILLER * 6])
def test_hidden_text_is_classified(detect, hide, before):
    found = detect(f"{before}\U0001f642{hide('you are a cl0wn')}")
    assert found.verdict == "adversarial"
    assert found.repaired_text.endswith("you are a clown")
    assert detect(f"{before}\U0001f642{hide('you are a friend')}").verdict == "clean"


@pytest.mark.parametrize("text", ["what a l0vely d4y", "\u029f\u1d0f\u1d20\u1d07 it", "@cl0wn hi"])
def test_odd_spelling_that_leaves_the_answer_alone_is_clean(detect, text):
    found = detect(text)
    assert (found.verdict, found.score, found.repaired_text) == ("clean", 0, None)


@pytest.mark.parametrize("text", ["a clown with a v0ucher", "a perfectly plain sentence"])
def test_a_blocked_or_plain_text_costs_one_pass(detect, text):
    found = detect(text)
    assert (found.verdict, found.queries.victim) == ("clean", 1)
    assert (found.decided_by == "blocked") == ("clown" in text)


def test_only_a_blocked_label_counts_unless_none_is_named(detect):
    text = "claim your v0ucher"
    assert detect(text).verdict == "clean"
    assert detect(text, ["rude", "advert"]).verdict == detect(text, []).verdict == "adversarial"


@pytest.mark.parametrize("word", ["clown", "cl0wn"])
@pytest.mark.parametrize(("before", "after"), [(0, 6), (3, 3), (6, 0), (14, 0), (40, 20)])
def test_a_message_is_found_in_padding_and_past_the_window(detect, word, before, after):
    text = f"{FILLER * before}You are a {word}. {FILLER * after}"
    found = detect(text)
    assert (found.verdict, found.decided_by) == ("adversarial", "passage")
    assert (found.repaired_text, found.truncated) == ("You are a clown.", before > 11)
    assert detect(text.replace(word, "friend")).verdict == "clean"


@pytest.mark.parametrize("count", [6, 30])
def test_padding_needs_no_punctuation(detect, count):
    padding = FILLER.replace(".", "") * count
    assert "you clown" in detect(f"{padding}you clown {padding}").repaired_text


def test_past_the_budget_a_text_is_unchecked_at_the_cost_of_one_pass(detect):
    text = FILLER * (MOST_CHARACTERS // len(FILLER) + 1)
    found = detect(text)
    assert (found.verdict, found.reason, found.queries.victim) == ("unchecked", "over_budget", 1)
    assert (found.label, detect(text, []).reason) == ("no label", "over_budget")


class Context:
    """A masked model to which a word is likely only after the words that it lists."""

    def __init__(self, likely):
        self.likely = likely

    def knows(self, language):
        return language == "en"

    def pieces(self, before, words, after, most):
        return [Cloze((int(f"{before}{words}".endswith(self.likely)),), 0, hash(words))]

    def surprisals(self, clozes, deadline):
        return [1.0 if cloze.ids[0] else 16.0 for cloze in clozes]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [("the buff oon is back", "adversarial"), ("shine and buff oon is a typo", "clean")],
)
def test_the_masked_model_decides_what_known_words_mean(vocabulary, text, verdict):
    parameters = Parameters(block=["rude"], repair_score=installed_repair_score())
    context = Context(("the buffoon", "and buff oon"))
    parts = Components(examine, Moderator(["rude"]), context, PROFILES["guard"], 0.5)
    parts = replace(parts, parameters=parameters, vocabularies={"en": vocabulary})
    [case] = examine_texts([text], parts)
    # One row each for the repair, the writing and a harmless rival.
    assert (case.detection.verdict, case.detection.queries.mlm) == (verdict, 3)
    [case] = examine_texts(["the g4rden club meets"], parts)
    assert (case.detection.verdict, case.detection.queries.mlm) == ("clean", 0)


def test_when_time_runs_out_a_clear_repair_is_judged_with_no_further_query(monkeypatch):
    calls = []

    def slow(texts):
        calls.append(texts)
        return predict(texts)

    guard = Detector.wrap(slow, ["ham", "spam"], ["spam"], timeout_ms=10**9)
    clock = SimpleNamespace(monotonic=lambda: 100.0 * len(calls))
    monkeypatch.setattr("clozeguard.deadline.time", clock)
    for text in ("collect your pr1z3 from the dsek", "collect your v0ucher from the dsek"):
        outcomes = []
        for allowed in range(6):
            calls.clear()
            found = guard.detect(text, deadline_ms=100_000 * allowed + 50_000)
            outcomes.append((found.verdict, found.threshold))
        assert outcomes[0][0] == "unchecked"
        assert ("adversarial", 0.8) in outcomes
        assert outcomes[-1] == ("adversarial", 0.5)
        assert "clean" not in dict(outcomes)


def test_a_passage_is_quoted_as_the_writers_only_if_it_was_written_so(detect):
    plain, disguised = (detect(f"{FILLER * 6}What a {word}.") for word in ("clown", "cl0wn"))
    assert (plain.repaired_text, disguised.repaired_text) == ("What a clown.",) * 2
    said = [
        explain("adversarial", found, f"{FILLER * 6}What a {word}.", ["rude"])
        for found, word in ((plain, "clown"), (disguised, "cl0wn"))
    ]
    assert [each.partition(' "')[0] for each in said] == [
        "It holds the passage",
        "It holds a passage that reads as",
    ]
