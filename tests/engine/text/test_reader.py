"""The reader alone, with the real word list."""

import random
import string
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clozeguard.deadline import Deadline, DeadlineExceededError
from clozeguard.text.reader import Reader
from clozeguard.text.unicode import hidden_text
from clozeguard.text.vocabulary import OwnWords
from clozeguard_export.attacks.edits import TRICKS, glued
from helpers import in_selectors, in_tags


def readings(text, vocabulary):
    repairs = Reader.of(text, vocabulary).repairs
    return list(map(repairs.applied, repairs.likeliest(5))) or [text]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("h0rr1bl3", "horrible"),
        ("u$ele$$", "useless"),
        ("|<ind", "kind"),
        ("boooooring", "boring"),
        ("pathtic", "pathetic"),
        ("pathetci", "pathetic"),
        ("hor**ble", "horrible"),
        ("wrthlss", "worthless"),
        ("n.a.s.t.y", "nasty"),
        ("na-s_ty", "nasty"),
        ("ri di cu lo us", "ridiculous"),
        ("s i l l y", "silly"),
        ("n a s t y l i t t l e", "nasty little"),
        ("getlostnow", "get lost now"),
        ("\u0274\u1d00\ua731\u1d1b\u028f", "nasty"),
        ("\U0001d52b\U0001d51e\U0001d530\U0001d531\U0001d536", "nasty"),
        ("\u24e2\u24d8\u24db\u24db\u24e8", "silly"),
        ("\U0001f182\U0001f178\U0001f17b\U0001f17b\U0001f188", "silly"),
        ("\U0001f1f3\U0001f1e6\U0001f1f8\U0001f1f9\U0001f1fe", "nasty"),
        ("n\u0430\u0455t\u0443", "nasty"),
        ("f\u03bf\u03bfl\u0456sh", "foolish"),
        ("n&#97;st&#x79;", "nasty"),
        ("n&amp;#97;sty", "nasty"),
        ("n\u0336a\u0336s\u0336t\u0336y\u0336", "nasty"),
        ("n\u00e4st\u00ff", "nasty"),
        ("na\u200bs\u00adty", "nasty"),
        ("r.u88i$hhh", "rubbish"),
        ("H0RRIBLE", "HORRIBLE"),
    ],
)
def test_a_disguise_is_read_as_its_word(vocabulary, written, meant):
    assert readings(f"that was {written}, then", vocabulary)[0] == f"that was {meant}, then"


@pytest.mark.parametrize(
    "text",
    [
        "see https://example.org/a/9Zq-l33t or www.example.net/?id=5a1",
        "write to b0b.sm1th@example.com or @qu33n_b33",
        "it costs $4.50, or 15% less on the 21st at 10:30pm",
        "Siobhan Okonkwo met Nguyen in Tbilisi",
        "lol ngl that was meh tbh",
        "a r\u00e9sum\u00e9 from the cr\u00e8che",
        "das Essen war gestern wirklich sehr lecker",
        "la pel\u00edcula era muy bonita pero demasiado larga",
        "Это очень хороший фильм",
        "\u8fd9\u90e8\u7535\u5f71\u5f88\u597d",
        "our team \U0001f1e9\U0001f1ea won \U0001f468\u200d\U0001f469\u200d\U0001f467",
        "fish &amp; chips, and it is *really* good",
        "I am on my way to a pub",
    ],
    ids=lambda text: ascii(text[:16]),
)
def test_ordinary_text_stays_as_it_is(vocabulary, text):
    assert readings(text, vocabulary) == [text]


def test_each_star_stands_for_one_letter(vocabulary):
    assert {len(each) for each in readings("d***", vocabulary)} == {4}
    assert readings("a w**kend", vocabulary)[0] == "a weekend"


def test_own_words_stay_and_can_be_read(vocabulary):
    own = vocabulary.with_own(OwnWords(listed=["gr8ful", "zorblax"]))
    assert readings("gr8ful", vocabulary)[0] == "grateful"
    assert readings("gr8ful z0rbl4x", own)[0] == "gr8ful zorblax"
    assert "zorblax" not in readings("z0rbl4x", vocabulary)


def test_a_word_that_gets_texts_blocked_is_the_likelier_reading(vocabulary):
    assert readings("lo**r", vocabulary)[0] == "lower"
    assert readings("lo**r", vocabulary.with_own(OwnWords(triggers=["loser"])))[0] == "loser"


@pytest.mark.parametrize("trick", TRICKS)
def test_most_words_survive_each_trick(vocabulary, trick):
    words = "terrible wonderful boring stupid winner awful pathetic brilliant horrible lovely"
    chance = random.Random(0)
    read = [
        f"so {word} then" in readings(glued(f"so {TRICKS[trick](word, chance)} then"), vocabulary)
        for word in words.split()
    ]
    assert sum(read) >= 8


@pytest.mark.parametrize("hide", [in_tags, in_selectors])
@given(st.text(string.ascii_letters, min_size=3, max_size=30))
def test_hidden_text_comes_out(hide, secret):
    assert hidden_text(f"hello \U0001f642{hide(secret)} there") == secret


def test_flags_and_glyph_selectors_hide_nothing():
    scotland = "\U0001f3f4" + in_tags("gbsct") + "\U000e007f"
    assert hidden_text(f"{scotland} \u2764\ufe0f \u2764\ufe0f \u845b\U000e0100") == ""


@settings(max_examples=150)
@given(
    st.text("abeilost 013$@*.&#;'\u0430\u0301\u200b\u24d0\n", max_size=40) | st.text(max_size=20)
)
def test_repairs_are_in_order_and_never_overlap(vocabulary, text):
    found, end = Reader.of(text, vocabulary).repairs, 0
    for choices in found.choices:
        assert end <= choices[0].start < choices[0].end <= len(text)
        assert {each[:2] for each in choices} == {choices[0][:2]}
        end = choices[0].end
    assert found.applied([]) == text


def test_a_deadline_stops_the_search(vocabulary):
    with pytest.raises(DeadlineExceededError):
        Reader.of("h0rr1bl3", vocabulary, Deadline(0))


def test_a_remembered_search_gives_the_same_readings_and_spends_the_same_budget(vocabulary):
    own = vocabulary.with_own(OwnWords(listed=["zorblat"]))
    text = " ".join(
        f"w0rthl3ss{one}{other}" for one in string.ascii_lowercase for other in "abcdefghijk"
    )
    first, second = Reader.of(text, own), Reader.of(text, own)
    assert first.repairs.choices
    with patch("clozeguard.text.readings.cheapest_readings", side_effect=AssertionError):
        assert second.repairs == first.repairs
    assert [each._budget.is_spent for each in (first, second)] == [True, True]


def test_one_guards_searches_are_not_remembered_for_a_guard_with_other_words(vocabulary):
    assert readings("z0rbl4t", vocabulary)[0] != "zorblat"
    own = vocabulary.with_own(OwnWords(listed=["zorblat"]))
    assert readings("z0rbl4t", own)[0] == "zorblat"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see you at the station", False),
        ("what an IDIOT!", True),
        ("idiotface", True),
        ("megaidiot", True),
        ("a perfidious plan", True),
        ("\u0434\u0443\u0440\u0430\u043a", True),
        ("xqzvk 12345", False),
    ],
)
def test_only_words_that_were_weighed_are_known_to_be_harmless(vocabulary, text, expected):
    weighed = vocabulary.with_own(OwnWords(near_blocked=["idiot"], weighed_to=3.0))
    assert weighed.may_get_blocked(text) is expected
    assert vocabulary.with_own(OwnWords(near_blocked=["idiot"])).may_get_blocked(text)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("ter\u200bri\u00adble fi\u3164\u2060lm", "terrible film"),
        ("t e r r i b l e   f i l m", "terrible film"),
        ("t h i s i s a b a d f i l m", "this is a bad film"),
        ("it's a t.e.r.r.i.b.l.e b-a-d film", "it's a terrible bad film"),
        ("it's b a d f i l m", "it's bad film"),
        ("th\u0456\u0455 \u0456\u0455 \u0430 \u0455\u0441\u0430m", "this is a scam"),
        ("\u0406t is \uff42\uff41\uff44", "It is bad"),
        ("\U0001d41b\U0001d41a\U0001d41d", "bad"),
        ("\u0455 \u0441 \u0430 m", "scam"),
        ("b\u200b\u0430\u200bd", "bad"),
    ],
)
def test_a_text_that_is_all_disguise_is_read(vocabulary, text, plain):
    assert readings(text, vocabulary)[0] == plain


@pytest.mark.parametrize("word", ["who're", "she'll", "he'll", "we'd", "y'all", "it's"])
def test_a_curly_apostrophe_is_read_as_a_straight_one(vocabulary, word):
    own = vocabulary.with_own(OwnWords(triggers=[word.replace("'", "")]))
    straight, curly = (f"people {each} late" for each in (word, word.replace("'", "\u2019")))
    assert [each.replace("\u2019", "'") for each in readings(curly, own)] == readings(straight, own)
