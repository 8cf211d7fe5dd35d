"""An alarm needs a word that was hidden, and names it."""

import math
import re

import pytest

from clozeguard import Detector

# The first few are rude alone. The next three only tip a text that is near the boundary.
WEIGHTS = {
    "bobagem": 6,
    "imbecil": 6,
    "palhaço": 6,
    "prego": 6,
    "papel": 0.9,
    "já": 0.9,
    "k": 0.9,
    "ruim": 2.6,
}


def predict(texts):
    leads = (
        sum(WEIGHTS.get(word, 0) for word in re.findall(r"\w+", text.lower())) for text in texts
    )
    return [1 / (1 + math.exp(3 - lead)) for lead in leads]


@pytest.fixture(scope="module")
def guard():
    return Detector.wrap(predict, ["fine", "rude"], ["rude"], languages=["pt"])


@pytest.mark.parametrize(
    "text",
    [
        "que papél mais ruim",
        "que papeel mais ruim",
        "isso ja ficou ruim",
        "isso jÃ¡ ficou ruim",
        "que jogo ruim kkkkkkkkkkkk",
        "o preÃ§o está bom",
        "o preã§o está bom",
        "o pre\ufffdo está bom",
    ],
)
def test_a_harmless_change_accuses_nobody(guard, text):
    assert guard.detect(text).verdict == "clean"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("b0bagem", "bobagem"),
        ("imbessil", "imbecil"),
        ("bbgm", "bobagem"),
        ("palhaco", "palhaço"),
        ("palhaÃ§o", "palhaço"),
    ],
)
def test_the_explanation_begins_with_the_word_that_did_the_work(guard, written, meant):
    found = guard.detect(f"ja vi esse papél, seu {written}")
    assert found.explanation.startswith(f'"{written}" reads as "{meant}"')


def test_an_emoji_against_a_word_is_named_and_counts_only_where_the_word_is_blocked():
    def by_spaces(texts):
        return [[0.1, 0.9] if "clown" in text.split() else [0.9, 0.1] for text in texts]

    blocking, any_flip = (Detector.wrap(by_spaces, ["fine", "rude"], own) for own in (["rude"], []))
    assert blocking.detect("what a clown😀").explanation.startswith('"clown😀" reads as "clown",')
    assert any_flip.detect("what a clown😀").verdict == "clean"
    assert any_flip.detect("what a cl0wn😀").verdict == "adversarial"
