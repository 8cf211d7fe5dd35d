"""Scores ordinary traffic for a guard that reads plainly, and learns its words.

A text is always read with the words of the other folds, as a new text would be.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from clozeguard.bundle import Fitted
from clozeguard.bundle.calibration import OwnWords, Scored
from clozeguard.calibrate.calibrator import Calibrator
from clozeguard.calibrate.evasions import make_evasions
from clozeguard.calibrate.evidence import FOLDS, decision, folds_by_original, scored
from clozeguard.calibrate.own_words import learn_words, words_of
from clozeguard.loading import Loaded
from clozeguard.method import Case, examine, examine_texts
from clozeguard.method.profiles import LABELLED
from clozeguard.models import reason_to_refuse
from clozeguard.models.reader.vocabulary import vocabulary_of
from clozeguard.progress import with_progress


class Traffic(NamedTuple):
    words: OwnWords
    rows: dict[str, Scored]
    """Of each text that could be checked, and of each evasion."""
    evasions: dict[str, str]
    """By their originals."""


def study_traffic(
    calibrator: Calibrator, fitted: Fitted, clean: Sequence[str], disguising: bool
) -> Traffic:
    assert fitted.words
    given, vocabulary = fitted.words, vocabulary_of(calibrator.bundle)
    words = {text: words_of(text, vocabulary) for text in set(clean) if not reason_to_refuse(text)}
    folds, evasions = folds_by_original([], words), {}
    with closing(calibrator.load(fitted)) as loaded:
        blocked, labelled = _label(loaded, list(folds) if fitted.block else [])
        if disguising and blocked:
            evasions = make_evasions(calibrator.bundle, calibrator.hardware, fitted.block, blocked)

        def examine_fold(fold: int) -> Iterator[Case]:
            others = {text: own for text, own in words.items() if folds[text] != fold}
            own_words = learn_words(others, blocked, vocabulary, given)
            kit = replace(loaded.kit, vocabulary=vocabulary.with_own(own_words))
            texts = [text for text in folds if folds[text] == fold]
            begun = [labelled.pop(text) for text in texts if text in labelled]
            fresh = dict.fromkeys(texts).keys() - {case.text for case in begun}
            made = [evasions[text] for text in texts if text in evasions]
            yield from examine(begun, loaded.stages[len(LABELLED) :], kit)
            yield from examine_texts([*sorted(fresh), *made], loaded.stages, kit)

        cases = chain.from_iterable(map(examine_fold, range(FOLDS)))
        shown = with_progress(cases, len(folds) + len(evasions), "Scoring")
        rows = {case.text: row for case in shown if (row := scored(case))}
    return Traffic(learn_words(words, blocked, vocabulary, given), rows, evasions)


def _label(loaded: Loaded, texts: Sequence[str]) -> tuple[set[str], dict[str, Case]]:
    """Which texts are blocked, and the cases that are small enough to keep and go on with."""
    blocked, kept = set(), {}
    for case in with_progress(examine_texts(texts, LABELLED, loaded.kit), len(texts), "Reading"):
        if decision(case):
            blocked.add(case.text)
        if case.is_open and case.answer.word_states is None:
            kept[case.text] = case
    return blocked, kept
