"""No character hides a word, whichever category it is from and wherever it stands."""

import math
import random
import string
import sys
import unicodedata
from collections import defaultdict

import pytest

from clozeguard import Detector

USUAL_MARKS = string.punctuation + "«»¡¿…" + "".join(map(chr, range(0x2010, 0x2020)))
TEXTS = {
    "that referee is a clown today": "clown",
    "what a buffoon you are, honestly": "buffoon",
    "you are a joke": "joke",
}


def predict(texts):
    """Like a tokenizer to which a word with anything else in it is unknown."""
    words = (
        {word.strip(USUAL_MARKS) for word in text.lower().strip().split(" ")} for text in texts
    )
    return [
        1
        / (
            1
            + math.exp(
                4 - 8 * bool(own & {"clown", "clowns", "buffoon", "buffoons", "joke", "jokes"})
            )
        )
        for own in words
    ]


@pytest.fixture(scope="module")
def guard():
    return Detector.wrap(predict, ["fine", "rude"], ["rude"], on_probing="off")


def characters(count):
    """But for half characters, which are refused, and the language's own letters."""
    by_category, chance = defaultdict(list), random.Random(0)
    for char in map(chr, range(128, sys.maxunicode + 1)):
        by_category[unicodedata.category(char)].append(char)
    del by_category["Cs"]
    return [chance.choice(own) for own in by_category.values() for _ in range(count)]


PLACES = {
    "after": lambda text, word, char: text.replace(word, word + char),
    "round": lambda text, word, char: text.replace(word, char + word + char),
    "inside": lambda text, word, char: text.replace(word, word[:3] + char + word[3:]),
    "for spaces": lambda text, word, char: text.replace(" ", char),
}


@pytest.mark.lengthy
@pytest.mark.parametrize("place", PLACES)
def test_a_text_that_a_character_gets_past_the_classifier_is_held(guard, place):
    attacks = [PLACES[place](*each, char) for each in TEXTS.items() for char in characters(2)]
    found = guard.detect_many(attacks)
    assert sum(each.action == "review" for each in found) > 60
    assert [text for text, each in zip(attacks, found, strict=True) if each.action == "allow"] == []
    harmless = (
        text.replace("clo", "bro").replace("buf", "bal").replace("jok", "lin") for text in attacks
    )
    assert "adversarial" not in {each.verdict for each in guard.detect_many(harmless)}


@pytest.mark.parametrize(
    "text",
    [
        "that referee is a nwolc",
        "nooffub a tahw",
        "that referee is a cl\x0304own",
        "that referee is a \x0304,12clown\x03",
        "what\u3164a\u3164buffoon\u3164you\u3164are",
        "what\u2800a\u2800buffoon",
        "what7a7buffoon7you7are",
        "that referee is a 👉cl0wn👈",
        "what👏a👏buff00n👏you👏are",
    ],
)
def test_the_tricks_of_chat_are_caught(guard, text):
    assert guard.detect(text).verdict == "adversarial"


@pytest.mark.parametrize("gap", ["\u2902", "\U0001d534", "\u029d", "\u4e2d"])
def test_a_long_sentence_is_no_safer_for_having_one_for_each_space(guard, gap):
    text = "[NAME] I don't think you're wrong, but what a clown he's been".replace(" ", gap)
    assert guard.detect(text).verdict == "adversarial"
