import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard.method.guard.normalised_form import undisguise
from clozeguard.models.lexicon import Lexicon

LEXICON = Lexicon(["a", "is", "this", "film", "firm", "it", "bad", "terrible", "his", "scam"])


@pytest.mark.parametrize(
    ("word", "respelling"),
    [
        ("terible", "terrible"),
        ("terrbile", "terrible"),
        ("terr1ble", "terrible"),
        ("t\u0435rrible", "terrible"),
        ('"Terribble!"', '"Terrible!"'),
        ("FLIM", "FILM"),
        ("bad-flim", "bad-film"),
        ("fixm", "film"),
        ("firm", None),
        ("trribl", None),
        ("2024", None),
        ("?!", None),
        ("x" * 100_000, None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_typo_is_mended_to_the_commonest_word_one_edit_away(word, respelling):
    assert LEXICON.respell(word) == respelling


@given(st.text(string.ascii_letters, max_size=40))
def test_splitting_loses_no_letter(letters):
    assert "".join(LEXICON.split(letters)) == letters


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("ter\u200bri\u00adble fi\u3164\u2060lm", "terrible film"),
        ("t e r r i b l e   f i l m !", "terrible   film !"),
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
def test_a_disguise_is_undone(text, plain):
    assert undisguise(text, LEXICON) == plain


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
def test_ordinary_text_is_left_alone(text):
    assert undisguise(text, LEXICON) == text


@given(st.lists(st.text(string.ascii_letters + ",'!", min_size=4), max_size=8).map(" ".join))
def test_plain_words_are_never_changed(text):
    assert undisguise(text, LEXICON) == text
