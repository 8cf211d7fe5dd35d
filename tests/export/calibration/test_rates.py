"""The false-alarm rate holds for new texts, whatever else is in the traffic."""

import random
import shutil
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from clozeguard import Detection, Detector, Reason, Step, Verdict
from clozeguard.bundle import (
    Bundle,
    Evidence,
    Parameters,
    Scored,
    load_calibration,
    save_calibration,
)
from clozeguard.bundle.parameters import LogisticHead, SwapSearch, installed_repair_score
from clozeguard.guard.swaps import replay
from clozeguard.profiles import PROFILES
from clozeguard.runtime import Function, Hardware
from clozeguard.text.fingerprints import digest
from clozeguard.text.vocabulary import OwnWords
from clozeguard_export import measures
from clozeguard_export.attacks.edits import TRICKS, glued
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.families import families_of
from clozeguard_export.calibration.folds import folds_of
from clozeguard_export.calibration.recalibrate import Choices, Texts, fit_calibration
from clozeguard_export.calibration.thresholds import (
    catch_when_fitted,
    choose_threshold,
    for_rate,
    threshold_for,
)
from clozeguard_export.measures import is_beyond_doubt
from clozeguard_export.protect.task import hold_out
from helpers import ORDINARY, RELEASED, clozeguard
from toy_filter import TRIGGERS, predict, traffic

RATE = 0.1
_WORDS = sorted({word for text in traffic(100)[1::2] for word in text.split()})


def message(chance):
    """Half are blocked. Of the others, many hold something that can be read as a trigger."""
    words, kind = chance.sample(_WORDS, 7), chance.random()
    if kind < 0.8:
        word = chance.choice(TRIGGERS)
        words[chance.randrange(7)] = word if kind < 0.5 else near_miss(word, chance)
    return glued(" ".join(words))


def near_miss(word, chance):
    return TRICKS[chance.choice(["signs", "dropped", "swapped", "several"])](word, chance)


@pytest.fixture
def bundle(tmp_path):
    """The toy filter's, with a tiny word list and no calibration."""
    source = RELEASED / "v2/function"
    folder = shutil.copytree(source, tmp_path / "b", ignore=shutil.ignore_patterns("calibrations"))
    return Bundle.open(folder).with_function(Function(predict))


def rate_on_new_texts(bundle, seed, with_search):
    chance = random.Random(seed)
    clean, new = ([message(chance) for _ in range(count)] for count in (120, 100))
    spam = [f"{text} {chance.choice(TRIGGERS)}" for text in traffic(60)[1::2]] * with_search
    pairs = [(text, text[:-1] + chance.choice("qxz") * 2) for text in spam]
    calibrator = Calibrator(bundle, PROFILES["guard"], Hardware("cpu", 1))
    fit = fit_calibration(calibrator, Texts(clean, pairs), RATE, Choices(block=["spam"]))
    path = save_calibration(bundle, fit)
    with Detector.load(bundle.folder, function=predict, threads=1, on_probing="off") as guard:
        # The rate is promised for the texts that calibrating would not set aside.
        found = [
            each
            for text, each in zip(new, guard.detect_many(new), strict=True)
            if each.label == "ham" and not is_beyond_doubt(text, each)
        ]
    path.unlink()
    return np.mean([each.verdict != "clean" for each in found])


@pytest.mark.parametrize(
    ("count", "with_search"),
    [(40, False), *(pytest.param(200, each, marks=pytest.mark.slow) for each in (False, True))],
)
def test_over_many_calibrations_the_mean_rate_is_at_most_the_one_asked_for(
    bundle, count, with_search
):
    rates = [rate_on_new_texts(bundle, seed, with_search) for seed in range(count)]
    # A guard that flags nothing would pass too, so it must also use most of the rate.
    assert RATE / 2 < np.mean(rates) <= RATE


def calibrated(bundle, texts, *more):
    (path := bundle.folder.with_name("texts.txt")).write_text("\n".join(texts))
    given = ("--bundle", bundle.folder, "--function=toy_filter:predict", "--block=spam")
    done = clozeguard("calibrate", *given, "--clean", path, "--fpr", RATE, *more)
    return done, load_calibration(bundle, PROFILES["guard"])


def test_both_rates_are_printed(bundle):
    done, fit = calibrated(bundle, [message(random.Random(seed)) for seed in range(300)])
    flagged = sum(row.score > fit.threshold for row in fit.evidence.clean)
    passing, every = sum(row.label == "ham" for row in fit.evidence.clean), len(fit.evidence.clean)
    said = " ".join(done.out.split())
    assert 0 < flagged <= RATE * passing
    assert f"lets through: {flagged / passing:.1%} of {passing}" in said
    assert f"all clean texts: {flagged / every:.1%} of {every}" in said


def test_blocked_texts_do_not_make_up_the_number(bundle):
    done, fit = calibrated(bundle, [*traffic(100)[::2], *traffic(16)[1::2]])
    assert (done.code, fit) == (1, None)
    assert "8 distinct clean texts that the classifier lets through are too few" in done.err


def test_texts_to_attack_change_only_the_catches(bundle, tmp_path):
    (tmp_path / "spam.txt").write_text("\n".join(traffic(80)[::2]))
    _, before = calibrated(bundle, traffic(80)[1::2])
    _, after = calibrated(bundle, traffic(80)[1::2], "--attack-texts", tmp_path / "spam.txt")
    assert (after.evidence.clean, after.words) == (before.evidence.clean, before.words)
    assert len(before.evidence.attacks) == 0 < 20 < len(after.evidence.attacks)


def test_no_word_is_learnt_from_the_texts_for_the_threshold(bundle):
    names = ["".join(random.Random(at).choices("bdgklmnprstz", k=7)) for at in range(60)]
    texts = [f"{text} {names[at % 60]}" for at, text in enumerate(traffic(240)[1::2])]
    _, fit = calibrated(bundle, texts)
    kept = {row.digest for row in fit.evidence.clean}
    seen = [text.split()[-1] for text in texts if digest(text) not in kept]
    assert set(fit.words.traffic) & set(names) == {name for name in seen if seen.count(name) == 2}
    assert set(fit.words.traffic) & set(names)


def test_each_fold_reads_with_the_words_of_the_others(bundle):
    calibrator = Calibrator(
        bundle, PROFILES["guard"], Hardware("cpu"), Parameters(words=OwnWords())
    )
    texts = [f"{text} zorblat" for text in ORDINARY[:2]]
    calibrator.split([], RATE, [*texts, *ORDINARY[2:20]])
    folds = folds_of([], calibrator.fit_texts)
    with calibrator.by_fold(calibrator.parameters, folds) as by_fold:
        unaware = {
            fold for fold, own in enumerate(by_fold) if not own.vocabularies["en"].knows("zorblat")
        }
    assert "zorblat" in calibrator.parameters.words.traffic
    assert unaware == {folds[text] for text in texts}


def rows(scores, lead=-1.0, **fields):
    return [
        Scored(f"{lead} {at} {fields}", own, "ham", 1, lead, **fields)
        for at, own in enumerate(scores)
    ]


@given(st.lists(st.floats(0, 1), min_size=20, max_size=60), st.integers(1, 200))
def test_neither_blocked_texts_nor_copies_lower_the_threshold(scores, count):
    plain, zeros = rows([0.0, *scores]), [0.0] * count
    for padding in (rows(zeros, lead=1.0), rows(zeros, is_near_copy=True), plain[:1] * count):
        assert threshold_for(plain + padding, RATE) == threshold_for(plain, RATE)


def test_a_text_that_comes_often_counts_each_time():
    plain = rows([at / 100 for at in range(100)])
    assert threshold_for(plain + plain[-1:] * 20, RATE) == 0.99 > threshold_for(plain, RATE)


TEMPLATES = [
    "Your order {number} has been shipped",
    "RT @user{number}: what a lovely goal that was https://example.com/{name}",
    "Dear {name}, your parcel is waiting at the front desk and can be collected until Friday",
    "gg {number}",
]


def filled(template, seed):
    chance = random.Random(seed)
    return template.format(
        number=chance.randrange(10**6), name="".join(chance.choices("aeklmnor", k=5))
    )


@given(st.randoms(use_true_random=True))
def test_near_copies_are_one_family_in_any_order(chance):
    copies = [{filled(template, seed) for seed in range(9)} for template in TEMPLATES]
    texts = [*chain(*copies), *ORDINARY[:40], ORDINARY[0], ORDINARY[1].upper() + "!"]
    families = families_of(chance.sample(texts, len(texts)))
    assert families == families_of(texts)
    assert sorted(chain(*families)) == sorted(texts)
    assert len(families) == len(TEMPLATES) + 40
    assert all(own in map(set, families) for own in copies)


def test_no_split_parts_a_family(bundle):
    texts = [f"{text} {number}" for text in ORDINARY[:80] for number in (17, 4021)]
    parts = hold_out(texts, [], RATE)
    calibrator = Calibrator(
        bundle, PROFILES["guard"], Hardware("cpu"), Parameters(words=OwnWords())
    )
    calibrator.split(parts.calibrating, RATE)
    folds = folds_of([], calibrator.fit_texts)
    place = dict.fromkeys(parts.calibrating, "threshold") | folds
    places = [place.get(text, "held out") for text in texts]
    assert places[::2] == places[1::2]
    assert len(set(places)) == 7


def test_an_unchecked_text_counts_against_the_guard():
    unchecked = Detection(verdict=Verdict.UNCHECKED, reason=Reason.OVER_BUDGET)
    blocked = Detection(verdict=Verdict.CLEAN, decided_by=Step.BLOCKED)
    empty = Detection(verdict=Verdict.UNCHECKED, reason=Reason.EMPTY)
    ordinary = [unchecked, Detection(verdict=Verdict.CLEAN), blocked, blocked, empty]
    assert measures.false_alarms(ordinary)["share"] == 1 / 2
    assert measures.false_alarms_of_all(ordinary)["share"] == 1 / 4
    assert measures.caught([unchecked, Detection(verdict=Verdict.ADVERSARIAL)])["share"] == 1 / 2


def test_calibrate_counts_a_text_that_it_could_not_check(bundle):
    done, fit = calibrated(bundle, [*traffic(16)[1::2], "please call " * 1000, "bring it home"])
    assert (fit.evidence.unchecked, fit.figures["clean_flagged"]) == (1, 0.1), done.err


def test_the_paired_interval_covers_the_true_gain():
    chance, covered = np.random.default_rng(0), []
    for _ in range(500):
        # All four attacks on a text fare alike, which is the worst case.
        by_text = [[gain] * 4 for gain in chance.choice([1, 0, -1], 20, p=[0.25, 0.7, 0.05])]
        low, high = measures.paired_gain(by_text)["interval"]
        covered.append(low <= 0.2 <= high)
    assert 0.93 < np.mean(covered) < 0.995


def search_on(ordinary, attacks):
    """Each is given as the reading's score and the search's."""
    search = SwapSearch([], 0, [LogisticHead({}, 0)] * 5)
    parameters = Parameters(
        swap_search=search, words=OwnWords(), block=["spam"], repair_score=installed_repair_score()
    )
    fitted, attacks = (
        [Scored(str(at), 0, "ham", 1, -1.0, (read, *[own] * 5)) for at, (read, own) in each]
        for each in map(enumerate, (ordinary, attacks))
    )
    return for_rate(parameters, Evidence(exits=[], fitted=fitted, attacks=attacks), RATE)


@pytest.mark.parametrize(("read", "searched", "expected"), [(0.0, 0.97, True), (0.3, 0.1, False)])
def test_the_search_adds_catches_only_where_the_reading_misses(read, searched, expected):
    searching, evidence = search_on([(0, at / 100) for at in range(50)], [(read, searched)])
    reading = replace(searching, swap_search=None)
    with_it, without = (catch_when_fitted(own, evidence, RATE) for own in (searching, reading))
    assert (with_it > without) is expected


def test_the_rate_goes_to_disguises_or_to_swaps_by_what_each_catches():
    ordinary = [(0, 0.7 + at / 1000) for at in range(100)] + [(0.7, 0)] * 40
    disguises, swaps = [(0.705, 0)] * 9, [(0, 0.9)] * 9
    assert search_on(ordinary, disguises)[0].swap_weight == 0.25
    assert search_on(ordinary, swaps)[0].swap_weight > 0.25
    assert search_on(ordinary[::2], swaps)[0].swap_weight == 0.25
    noisy = [(0, 0.97 + at / 20_000) for at in range(100)]
    assert search_on(noisy, disguises)[0].swap_weight < 0.25


def test_the_search_asks_more_of_a_text_the_longer_it_is_than_usual():
    search = SwapSearch([0.0] * 6, 0.0, [LogisticHead({}, 0.0)] * 5)
    parameters = Parameters(swap_search=search, words=OwnWords(), usual_words=50)
    scores = [replay((0.0, *[0.9] * 5), words, parameters) for words in (5, 50, 150, 400, 10**6)]
    assert scores[0] == scores[1] == 0.9 > scores[2] > 0.1 > scores[3] > scores[4]
    # A disguise counts the same, however much padding it has.
    assert replay((0.8, *[0.9] * 5), 400, parameters) == 0.8


@pytest.mark.parametrize("rise", [0.0, 0.3])
def test_long_texts_get_a_threshold_of_their_own_only_if_they_need_it(rise):
    chance = random.Random(0)

    def rows(words, count):
        scores = (0.6 * chance.random() + rise * (words > 32) for _ in range(count))
        return [Scored(str(chance.random()), score, "ham", words) for score in scores]

    evidence = Evidence(clean=rows(10, 3000) + rows(200, 300))
    fit = choose_threshold(PROFILES["gradmlmd"], Parameters(), evidence, 0.05)
    assert bool(fit.long_thresholds) == bool(rise)
    for words in (10, 200):
        assert np.mean(list(map(fit.flags, rows(words, 4000)))) < 0.07
