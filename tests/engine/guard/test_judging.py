"""What is read as a disguise and what is left alone, round a filter with no bundle."""

import re

import pytest

from clozeguard import Detector
from clozeguard.text.reader import Reader
from clozeguard.text.vocabulary import OwnWords
from helpers import in_tags

RUDE = {"clown", "clowns", "loser", "stupid", "slob", "oaf", "boss", "trash", "hag", "carpet"}


def rude_words(texts):
    found = (RUDE.intersection(re.findall(r"[a-z0-9]+", text.lower())) for text in texts)
    return [[0.99 if each else 0.02] for each in found]


@pytest.fixture(scope="module")
def guard():
    return Detector.wrap(rude_words, ["rude"], ["rude"], on_probing="off")


def flags(letters, between=""):
    return between.join(chr(0x1F1E6 + ord(char) - ord("a")) for char in letters)


@pytest.mark.parametrize(
    "written",
    [
        "cl<b>ow</b>n",
        'cl<span class="a b"></span>own',
        "cl<!-- x y -->own",
        "cl[i]o[/i]wn",
        "c**lo**wn",
        "cl__o__wn",
        "cl~~ow~~n",
        "c||l||own",
        "cl`o`wn",
        "cl\u00a7cown",
        "cl&aown",
        "cl^3own",
        "cl\x1b[31mown",
        "\u202enwolc\u202c",
        "\u202enw0lc\u202c",
        "cl\u202ewo\u202cn",
        "clo-\nwn",
        "clo=\r\nwn",
        "cl\nown",
        "c\nl\no\nw\nn",
        "cl\u2b55wn",
        "\u00a9\ufe0flown",
        "cl\U0001f17e\ufe0fwn",
        "cl0\ufe0f\u20e3wn",
        flags("clown", " "),
        flags("clown", "\u200b"),
        "xxclownxx",
        "qclown",
        "77clown77",
        "klown",
        "kl0wn",
        "cl<i>0</i>wn",
        "c**l0**wn",
        "xxcl0wnxx",
    ],
    ids=ascii,
)
def test_a_word_is_read_as_a_screen_shows_it(guard, written):
    found = guard.detect(f"our coach is a {written} today")
    assert found.verdict == "adversarial"
    assert re.fullmatch(r"our coach is a \W*clown\W* today", found.repaired_text)


@pytest.mark.parametrize("written", ["schtupid", "styoopid", "stoopid", "lozer", "\U0001f4b2tupid"])
def test_a_word_is_read_as_it_sounds_or_looks(guard, written):
    assert guard.detect(f"what a {written} he is").verdict == "adversarial"


def test_a_disguise_inside_hidden_text_need_not_be_the_likeliest_reading(guard):
    found = guard.detect("see you soon" + in_tags("what a lo**r"))
    assert found.repaired_text == "see you soon what a loser"


@pytest.mark.parametrize(
    "text",
    [
        "my phone is the B055 model",
        "take the 0AF exit",
        "commit c10b055 fixed it",
        "we won 5vs8",
        "hahagaha hahahaha",
        "thanks [id100|S1ob] and u/cl0wn and <@10532>",
        "call sl0b(x=1) in /usr/l0ser/bin",
        "O_O x_x :P",
        f"we fly to {flags('trsh')} and {flags('cl')}",
        "the car pet sitter is here",
        "that was a sl0w game",
        "no tr0uble at all",
        "how mch r&d is left",
    ],
    ids=ascii,
)
def test_innocent_writing_is_not_accused(guard, text):
    assert guard.detect(text).verdict == "clean"


def test_a_repair_that_only_tips_the_answer_is_no_evasion():
    def near_the_boundary(texts):
        return [[0.52 if "with" in text else 0.48] for text in texts]

    guard = Detector.wrap(near_the_boundary, ["rude"], ["rude"])
    assert guard.detect("come w1th me").verdict == "clean"


def test_only_what_flips_the_answer_is_repaired(guard):
    text = "Th3 c0ach &amp; his fr1end   are CL0WNS, \u029f\u1d0f\u029f"
    assert guard.detect(text).repaired_text == text.replace("CL0WNS", "CLOWNS")


def counting(text, vocabulary):
    choices = Reader.of(text, vocabulary).repairs.choices
    return [each.words for own in choices for each in own if each.counts]


def test_a_blocked_word_decides_only_among_readings_that_are_as_near(vocabulary):
    own = vocabulary.with_own(OwnWords(triggers=["loser", "slew"]))
    assert counting("lo**r", own)[0] == "loser"
    assert "slew" not in counting("sl0w", own)


def test_a_stub_earns_no_discount(vocabulary):
    own = vocabulary.with_own(OwnWords(triggers=["hag", "oaf"]))
    for stub in ("h*g", "|ag", "0af"):
        assert counting(stub, own)[:1] == counting(stub, vocabulary)[:1]


@pytest.mark.parametrize(
    "text",
    [
        "the U.S.A. has a plan B I think",
        "\U0001f468\u200d\U0001f469\u200d\U0001f467 love it \u2764\ufe0f",
        "می\u200cخواهم این فیلم را ببینم",
        "क्\u200dष अच्छी फ़िल्म",
        "Это хороший фильм про iPhone",
        "\u0443\u0440\u0430",
        "I met Сергей at the festival in Москва last year, and we talked about this film",
        "Μια πολύ καλή ταινία",
        "这部电影很好\uff0c真的\uff01",
        "très déçu, größer, niño",
        "Bu film çok s\u0131k\u0131c\u0131yd\u0131",
    ],
)
@pytest.mark.lengthy
def test_initials_emoji_and_other_scripts_are_not_taken_for_deliberate(text):
    guard = Detector.wrap(lambda texts: [[0.4 if each == text else 0.6] for each in texts], ["a"])
    assert guard.detect(text).decided_by != "normalised_form"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("ask the prof it may help", "clean"),
        ("double your pr of it today", "adversarial"),
        ("double your pro fi t today", "adversarial"),
    ],
)
def test_everyday_words_are_not_joined_with_no_context_to_say_so(text, verdict):
    def listed(texts):
        return [[0.99 if "profit" in text else 0.02] for text in texts]

    assert Detector.wrap(listed, ["spam"], ["spam"]).detect(text).verdict == verdict


@pytest.mark.parametrize(("word", "verdict"), [("más", "clean"), ("parásito", "adversarial")])
def test_a_garbled_word_that_everyone_uses_was_not_hidden(word, verdict):
    def biased(texts):
        return [[0.95 if word in text.split() else 0.01] for text in texts]

    garbled = f"mi vecino es el {word} de la casa".encode().decode("latin-1")
    guard = Detector.wrap(biased, ["rude"], ["rude"], languages=["es"])
    assert guard.detect(garbled).verdict == verdict
