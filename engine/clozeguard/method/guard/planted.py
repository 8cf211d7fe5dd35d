"""Finds the words that look planted: cheaply for the gate, and then by asking the masked model.

Weights are stored under these features' names.
"""

import math
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from clozeguard.bundle import ENGLISH, sigmoid
from clozeguard.bundle.swap_search import SUSPECT_STEPS, SUSPECTS
from clozeguard.detection import Ranking
from clozeguard.method.asks import Ask, Work, require_finite
from clozeguard.method.cases import Case, Suspect
from clozeguard.method.components import Components

# Zipf frequencies: under the first a word is taken to be none, and punctuation has the last.
_UNKNOWN_BELOW, _RARE_BELOW, _NO_LETTERS = 2.2, 3.5, 5.0
# The masked model reads this many stretches of a long text, each as long as those it learnt from.
_STRETCH_WORDS, _MOST_STRETCHES = 40, 3
_WORDS_A_SUSPECT, _MOST_SUSPECTS_A_STEP = 100, 3
_LETTERS = regex.compile(r"\p{L}+(?:'\p{L}+)?")

LogOdds = NDArray[np.floating]


class Traits(NamedTuple):
    """How rare a word is, and whether there is a commoner way to say it."""

    zipf: float
    rarity: float
    is_unknown: bool
    has_synonyms: bool
    rarer_than_synonym_by: float
    log_synonyms: float


def word_traits(written: str, components: Components) -> Traits:
    zipf = _zipf(written, components)
    synonyms = components.thesaurus.synonyms(written[core_of(written)])
    rarer_by = max(_zipf(synonyms[0], components) - zipf, 0) if synonyms else 0
    rarity, is_unknown = max(_RARE_BELOW - zipf, 0), zipf < _UNKNOWN_BELOW
    return Traits(zipf, rarity, is_unknown, bool(synonyms), rarer_by, math.log1p(len(synonyms)))


def rank_by_probe(case: Case) -> None:
    """By the chance that each word was planted. It also gives all that the gate weighs."""
    search, words, places = case.parameters.swap_search, case.reading.words, case.unexplained()
    assert search
    traits = [word_traits(case.plain_form(words[at]), case.components) for at in places]
    on_states, on_traits = np.split(search.probe_weights, [-len(Traits._fields)])
    # Not by BLAS, whose idle threads would spin on the cores that the graphs need.
    logits = np.einsum("wt,t->w", np.array(traits), on_traits) + search.probe_bias
    if search.reads_states:
        assert case.answer.word_states is not None
        logits += np.einsum("ws,s->w", case.answer.word_states, on_states)[places]
    case.probe_logits = dict(zip(places, logits.tolist(), strict=True))
    _suspect(case, places, logits)
    margin = case.margin(case.own_logits)
    case.features = dict.fromkeys(SUSPECTS, 0.0) | {
        "margin": margin,
        "lowest_margin": margin,
        "oddness": _oddness(logits),
        "suspicion": _suspicion(logits),
        "length": math.log(len(words)),
        "found": case.finding.score if case.finding else 0.0,
    }


def ask_masked_model(case: Case) -> Work[None]:
    """One unmasked pass. Where the masked model has no head for it, the probe's word stands."""
    mlm, words, planted = case.components.masked_model, case.reading.words, case.probe_logits
    assert mlm
    if mlm.has_planted_head:
        stretches = _oddest_stretches(case)
        rows = [mlm.unmasked([case.plain_form(words[at]) for at in own]) for own in stretches]
        answers = yield Ask(mlm.planted, rows)
        case.count(mlm=len(rows))
        require_finite("masked model", *answers)
        # A word that its window cut off keeps the probe's.
        planted = {at: planted[at] for own in stretches for at in own if at in planted}
        for own, logits in zip(stretches, answers, strict=True):
            planted |= {at: logit for at, logit in zip(own, logits, strict=False) if at in planted}
    places, by_head = list(planted), np.array(list(planted.values()))
    by_probe = np.array([case.probe_logits[at] for at in places])
    unknown = np.array([is_unknown(case.plain_form(words[at]), case.components) for at in places])
    joint = (by_probe + by_head) / 2
    # The head takes every misspelling for a harmless one.
    _suspect(case, places, np.where(unknown, np.maximum(joint, by_probe), joint))
    case.features |= {
        "planted_oddness": _oddness(by_head),
        "planted_suspicion": _suspicion(by_head),
        "joint_oddness": _oddness(joint),
        "unknown_words": math.log1p(unknown.sum()),
    }


def suspects_a_step(case: Case) -> int:
    """More in a long text, where a refill is priced without running all of it again."""
    assert case.parameters.swap_search
    if not case.holds_cache or case.parameters.swap_search.is_format_2:
        return 1
    return min(1 + len(case.reading.words) // _WORDS_A_SUSPECT, _MOST_SUSPECTS_A_STEP)


def is_unknown(written: str, components: Components) -> bool:
    return _zipf(written, components) < _UNKNOWN_BELOW


def core_of(written: str) -> slice:
    """Without the punctuation round it."""
    if written.isalpha() or not (parts := list(_LETTERS.finditer(written))):
        return slice(0, len(written))
    return slice(parts[0].start(), parts[-1].end())


def _oddest_stretches(case: Case) -> list[list[int]]:
    """The places of their words."""
    count, logits = len(case.reading.words), case.probe_logits
    parts = np.array_split(np.arange(count), math.ceil(count / _STRETCH_WORDS))
    stretches = [own for part in parts if not logits.keys().isdisjoint(own := part.tolist())]
    stretches.sort(key=lambda own: -_oddness(np.array([logits[at] for at in own if at in logits])))
    return stretches[:_MOST_STRETCHES]


def _suspect(case: Case, places: list[int], logits: LogOdds) -> None:
    ranked = np.argsort(-logits, kind="stable")[: SUSPECT_STEPS * suspects_a_step(case)]
    words = [(case.reading.words[places[at]], sigmoid(logits[at])) for at in ranked]
    case.suspects = [Suspect(word, case.plain_form(word), chance) for word, chance in words]
    case.note(ranked_by=Ranking.PROBE)


def _oddness(logits: LogOdds) -> float:
    return float(np.logaddexp.reduce(logits))


def _suspicion(logits: LogOdds) -> float:
    return sum(map(sigmoid, sorted(logits, reverse=True)[:SUSPECT_STEPS]))


def _zipf(written: str, components: Components) -> float:
    """Of its rarest part."""
    lower, zipf = written.lower(), components.vocabularies[ENGLISH].zipf
    if lower.isalpha():
        return zipf(lower)
    return min(map(zipf, _LETTERS.findall(lower)), default=_NO_LETTERS)
