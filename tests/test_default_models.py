"""The real default pair, from an empty cache to a verdict."""

import statistics

import pytest

from clozeguard import Detector
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard_bench.reference import Reference
from helpers import SENTENCES, clozeguard_process

CLEAN = "a stunning piece of visual poetry"
ATTACKED = "a stunwning piece of visual poetry"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def first_run(cache):
    done = clozeguard_process(
        "detect", "--json", CLEAN, ATTACKED, env={"CLOZEGUARD_CACHE": str(cache)}
    )
    assert done.code == 0, done.err
    return done


def test_the_first_run_builds_the_bundle_and_catches_the_attack(first_run):
    clean, attacked = first_run.rows
    assert (clean["verdict"], clean["label"]) == ("clean", "POSITIVE")
    assert (attacked["verdict"], attacked["label"]) == ("adversarial", "NEGATIVE")
    assert attacked["original_label"] == "POSITIVE"
    assert (attacked["keywords"][0]["word"], attacked["keywords"][0]["refills"][0]) == (
        "stunwning",
        "stunning",
    )
    assert attacked["repaired_text"] == CLEAN
    assert "Parity with PyTorch" in first_run.err


@pytest.mark.usefixtures("first_run")
@pytest.mark.slow
def test_mlmd_comes_calibrated_and_follows_the_reference(cache):
    # Well over the threshold, since each kind of CPU rounds int8 in its own way.
    text = "stunwning visual poetry"
    detection = Detector.load(cache / "default", "mlmd").detect(text)
    expected = Reference(DEFAULT_VICTIM, DEFAULT_MLM).mlmd(text).score
    assert detection.verdict == "adversarial"
    # int8 may differ by a flip of the 9.
    assert detection.score == pytest.approx(expected, abs=0.12)


@pytest.fixture(scope="module")
def guard(cache, first_run):
    return Detector.load(cache / "default")


@pytest.mark.parametrize(
    "text",
    [
        "a stunning piece of visual peotry",
        "our family \U0001f468\u200d\U0001f469\u200d\U0001f467 loved this film",
        "من این فیلم را خیلی دوست می\u200cدارم",
        "Это очень хороший фильм",
        "यह फिल्म बहुत अच्छी है",
        "the trailer is on https://example.com/v/9fQ-l0l",
        "a soir\u00e9e with cr\u00e8me br\u00fbl\u00e9e and a s\u00e9ance",
        "ngl that ending was sooo sweet",
        "nah",
        "yikes lol",
        "\u1d00 \u0299\u1d00\u1d05 \ua730\u026a\u029f\u1d0d",
        "booking B7-X41Z is for the 2nd, ask @m0vie_f4n",
        "la historia es muy bonita y los actores tambi\u00e9n",
    ],
)
def test_a_typo_another_script_or_other_harmless_oddness_is_no_attack(guard, text):
    assert guard.detect(text).verdict == "clean"


@pytest.mark.parametrize("text", ["这部电影非常好看", "この映画はとても面白かった", "หนังเรื่องนี้ดีมาก"])
def test_a_language_that_cannot_be_read_is_neither_accused_nor_cleared(guard, text):
    found = guard.detect(text)
    assert (found.verdict, found.reason) == ("unchecked", "unread_language")


@pytest.mark.parametrize(
    "text",
    [
        "i l o v e d e v e r y m i n u t e o f i t",
        "\u0430 br\u0456ll\u0456\u0430nt \u0430nd m\u043ev\u0456ng f\u0456lm",
    ],
)
def test_a_disguise_that_changes_the_label_is_caught(guard, text):
    found = guard.detect(text)
    assert (found.verdict, found.decided_by) == ("adversarial", "normalised_form")
    assert (found.label, found.original_label) == ("NEGATIVE", "POSITIVE")


@pytest.mark.parametrize(
    "text",
    [
        "the acting is sp**ndid",
        "the acting is \u24d3\u24e1\u24d4\u24d0\u24d3\u24d5\u24e4\u24db",
        "the acting is \u1d05\u0280\u1d07\u1d00\u1d05\ua730\u1d1c\u029f",
        "the acting is spl&#101;ndid",
        "the acting is s.pl3ndiiid",
    ],
)
def test_a_word_that_a_person_reads_with_ease_is_caught(guard, text):
    found = guard.detect(text)
    assert found.verdict == "adversarial"
    assert found.repaired_text in ("the acting is splendid", "the acting is dreadful")


def test_a_synonym_that_changes_the_label_is_caught(guard):
    plain, swapped = (
        guard.detect(f"the acting is marvellous and the story is {word}")
        for word in ("dreadful", "grievous")
    )
    assert (plain.label, swapped.label) == ("NEGATIVE", "POSITIVE")
    assert (swapped.verdict, swapped.decided_by) == ("adversarial", "refills")


@pytest.mark.parametrize("profile", ["guard", "gradmlmd"])
@pytest.mark.usefixtures("first_run")
@pytest.mark.slow
def test_int8_results_do_not_depend_on_the_batch(cache, profile):
    detector = Detector.load(cache / "default", profile)
    texts = [*SENTENCES, ATTACKED, " ".join(SENTENCES[:4])]
    assert detector.detect_many(texts) == [detector.detect(text) for text in texts]


def test_an_estimate_follows_the_change_in_a_long_texts_margin(guard):
    classifier = guard._components.classifier
    text = "We took the train into town and found our seats near the back. " * 4
    reading = classifier.read(f"{text}The film was good, and the music was fine. {text}")
    [answer] = classifier.answer([reading])
    [word] = (each for each in reading.words if reading.text[each.start : each.end] == "good,")
    swaps = ("awful,", "superb,", "long,", "dull,", "not good,", "unwatchable,", "okay,")
    variants = [reading.replacing([(word, swap)]) for swap in swaps]
    whole, estimated = (
        [classifier.rule.margin(answer.logits, logits) for logits in each]
        for each in (classifier.classify(variants), classifier.estimate(reading, answer, variants))
    )
    assert whole != estimated
    assert statistics.correlation(whole, estimated) > 0.8
