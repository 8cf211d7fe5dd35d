"""Nothing that the classifier ignores can turn `adversarial` into `clean`."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from clozeguard import Detector
from clozeguard.bundle.calibration import load_calibration, save_calibration
from clozeguard.bundle.manifest import Bundle
from clozeguard.guard.case import CERTAIN
from clozeguard.profiles import PROFILES
from clozeguard.readers import read_pairs, read_texts
from clozeguard_export.attacks.edits import DRESSINGS
from helpers import ORDINARY, RELEASED, in_tags
from toy_filter import DISGUISED, LABELS, predict, traffic

UNSEEN = ["\u200b", "\u200d", "\u00ad", "\ufeff", "\u2060", "\u202e", "\x00", "\x1c", in_tags("ok")]
MARKS, BLANKS = ["\u0301", "\u0308", "\u0336"], [" ", "  ", "\t", "\n", "\u00a0", "\u2003", "\r\n"]


def dressed(text, chance, extras=(*UNSEEN, *MARKS)):
    def dress(char):
        if char == " ":
            return chance.choice(BLANKS)
        own = char.upper() if char.isascii() and chance.random() < 0.4 else char
        return own + (chance.choice(extras) if extras and chance.random() < 0.2 else "")

    return " " * chance.choice([0, 1, 10_001]) + "".join(map(dress, text))


def stored_guard(folder, calibration):
    bundle = shutil.copytree(RELEASED / "v1/fp32", folder / "bundle")
    if calibration:
        shutil.copy(RELEASED / "v2" / calibration, *bundle.glob("calibrations/guard-*"))
    pairs = read_pairs(RELEASED / "v1/pairs.jsonl")
    texts = [*(attack for _, attack in pairs), *read_texts(RELEASED / "v1/clean.txt")]
    return bundle, [*texts, *(text.replace(*swap) for swap in ("o0", "e3", "a@") for text in texts)]


@pytest.fixture(
    scope="module", params=["fitted", "blocking", None, "inquiry.json", "blocking.json"]
)
def flagged(request, tmp_path_factory, guard_files):
    """A guard of each kind and format, with texts that it flags."""
    if request.param in ("fitted", "blocking"):
        bundle = request.getfixturevalue({"fitted": "guarded"}.get(request.param, "blocking"))
        texts = [attack for _, attack in read_pairs(guard_files["--pairs"])]
        texts += [text.replace("e", "3") for text in ORDINARY[:100]]
    else:
        bundle, texts = stored_guard(tmp_path_factory.mktemp("stored"), request.param)
    guard = Detector.load(bundle, device="cpu", on_probing="off")
    found = zip(texts, guard.detect_many(texts), strict=True)
    caught = [text for text, each in found if each.verdict == "adversarial"]
    assert caught
    return guard, caught


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
@pytest.mark.lengthy
def test_an_alarm_survives_any_dressing(flagged, chance):
    guard, caught = flagged
    text = chance.choice(caught)
    plain, found = guard.detect(text), guard.detect(attack := dressed(text, chance))
    assert found.logits == plain.logits
    assert (found.verdict, found.score >= min(plain.score, CERTAIN)) == ("adversarial", True)
    assert all(attack[word.start : word.end] == word.word for word in found.keywords)


@pytest.mark.parametrize("dress", DRESSINGS.values(), ids=DRESSINGS)
@pytest.mark.lengthy
def test_a_dressed_text_gets_the_very_same_score(flagged, dress):
    guard, caught = flagged
    plain, found = (guard.detect_many(own) for own in (caught[:10], map(dress, caught[:10])))
    assert [each.score for each in found] == [each.score for each in plain]


def ignores_invisibles(texts):
    return predict([text.translate(dict.fromkeys(map(ord, UNSEEN[:5]))) for text in texts])


@pytest.fixture(scope="module")
def function_guards(tmp_path_factory):
    bundle = shutil.copytree(RELEASED / "v2/function", tmp_path_factory.mktemp("function") / "b")
    fit = load_calibration(Bundle.open(bundle), PROFILES["guard"])
    save_calibration(Bundle.open(bundle), replace(fit, threshold=0.001, exit_thresholds=[]))
    swapped = [text.replace("prize", "trophy") for text in traffic(120) if "prize" in text]
    searching = Detector.wrap(ignores_invisibles, bundle=bundle, on_probing="off")
    caught = [text for text in swapped if searching.detect(text).verdict == "adversarial"]
    assert caught
    reading = Detector.wrap(ignores_invisibles, LABELS, ["spam"], on_probing="off")
    return [(searching, caught), (reading, [DISGUISED])]


@given(st.randoms(use_true_random=True))
def test_nor_can_what_a_function_ignores(function_guards, chance):
    guard, caught = chance.choice(function_guards)
    assert guard.detect(dressed(chance.choice(caught), chance, UNSEEN[:5])).verdict != "clean"


def test_a_word_in_another_style_is_examined_as_the_word_that_it_is(guard):
    styled = "".join(chr(0x1D41A + ord(char) - ord("a")) for char in "gratuitous")
    for word in (styled, "gratu1tous"):
        found = guard.detect(word)
        assert (found.ranked_by or found.verdict) in ("probe", "adversarial")
