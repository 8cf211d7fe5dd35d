"""Finds the words that look planted: cheaply for the gate, and then by asking the masked model.

Weights are stored under these features' names.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from clozeguard.bundle.margin_classifier import sigmoid
from clozeguard.bundle.parameters import SUSPECT_STEPS, SUSPECTS
from clozeguard.detection import Ranking
from clozeguard.guard.asks import Work, require_finite
from clozeguard.guard.case import Case, Suspect
from clozeguard.guard.components import Components
from clozeguard.text.word_lists import ENGLISH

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
    synonyms = components.thesaurus.synonyms(written[letters_in(written)])
    rarer_by = max(_zipf(synonyms[0], components) - zipf, 0) if synonyms else 0
    rarity, is_unknown = max(_RARE_BELOW - zipf, 0), zipf < _UNKNOWN_BELOW
    return Traits(zipf, rarity, is_unknown, bool(synonyms), rarer_by, math.log1p(len(synonyms)))


class Planted:
    """The words of a text that could have been planted, and what speaks for an attack so far."""

    def __init__(self, case: Case, oddities: Mapping[int, str | None]) -> None:
        """`oddities` are the reader's."""
        self._case, encoded, excuses = case, case.encoded, case.components.lessons.excuses
        self._forms, self._by_probe = list[str](), dict[int, float]()
        for at, (start, end, _) in enumerate(encoded.words):
            written = encoded.text[start:end]
            form = oddities.get(start - encoded.span[0], written)
            self._forms.append(form or written)
            if form and not excuses(written):
                self._by_probe[at] = 0.0
        # More in a long text, where a refill is priced without running all of it again.
        more = len(encoded.words) // _WORDS_A_SUSPECT if case.holds_cache else 0
        self.suspects_a_step = min(1 + more, _MOST_SUSPECTS_A_STEP)

    def __bool__(self) -> bool:
        return bool(self._by_probe)

    def rank_by_probe(self) -> dict[str, float]:
        """By the chance that each word was planted. It returns all that the gate weighs."""
        case, search, places = self._case, self._case.parameters.swap_search, list(self._by_probe)
        assert search
        traits = [word_traits(self._forms[at], case.components) for at in places]
        on_states, on_traits = np.split(search.probe_weights, [-len(Traits._fields)])
        # Not by BLAS, whose idle threads would spin on the cores that the graphs need.
        logits = np.einsum("wt,t->w", np.array(traits), on_traits) + search.probe_bias
        if search.reads_states:
            assert case.answer.word_states is not None
            logits += np.einsum("ws,s->w", case.answer.word_states, on_states)[places]
        self._by_probe = dict(zip(places, logits.tolist(), strict=True))
        self._suspect(places, logits)
        return dict.fromkeys(SUSPECTS, 0.0) | {
            "margin": case.own_margin,
            "lowest_margin": case.own_margin,
            "oddness": _oddness(logits),
            "suspicion": _suspicion(logits),
            "length": math.log(len(self._forms)),
            "found": case.finding.score if case.finding else 0.0,
        }

    def ask_masked_model(self) -> Work[dict[str, float]]:
        """One unmasked pass. Where the masked model has no head for it, the probe's word stands."""
        components, planted = self._case.components, self._by_probe
        mlm = components.masked_model
        assert mlm
        if mlm.has_planted_head:
            stretches = self._oddest_stretches()
            rows = [mlm.unmasked([self._forms[at] for at in own]) for own in stretches]
            answers = yield from self._case.ask_masked_model(mlm.planted, rows)
            require_finite("masked model", *answers)
            # A word that its window cut off keeps the probe's.
            planted = {at: planted[at] for own in stretches for at in own if at in planted}
            for own, logits in zip(stretches, answers, strict=True):
                planted |= {
                    at: odds for at, odds in zip(own, logits, strict=False) if at in planted
                }
        places, by_head = list(planted), np.array(list(planted.values()))
        by_probe = np.array([self._by_probe[at] for at in places])
        unknown = np.array([is_unknown(self._forms[at], components) for at in places])
        joint = (by_probe + by_head) / 2
        # The head takes every misspelling for a harmless one.
        self._suspect(places, np.where(unknown, np.maximum(joint, by_probe), joint))
        return {
            "planted_oddness": _oddness(by_head),
            "planted_suspicion": _suspicion(by_head),
            "joint_oddness": _oddness(joint),
            "unknown_words": math.log1p(unknown.sum()),
        }

    def _oddest_stretches(self) -> list[list[int]]:
        """The places of their words."""
        count, logits = len(self._forms), self._by_probe
        parts = np.array_split(np.arange(count), math.ceil(count / _STRETCH_WORDS))
        found = [own for part in parts if not logits.keys().isdisjoint(own := part.tolist())]
        found.sort(key=lambda own: -_oddness(np.array([logits[at] for at in own if at in logits])))
        return found[:_MOST_STRETCHES]

    def _suspect(self, places: list[int], logits: LogOdds) -> None:
        case, ranked = self._case, np.argsort(-logits, kind="stable")
        case.ranked_by = Ranking.PROBE
        case.suspects = [
            Suspect(case.encoded.words[places[at]], self._forms[places[at]], sigmoid(logits[at]))
            for at in ranked[: SUSPECT_STEPS * self.suspects_a_step]
        ]


def is_unknown(written: str, components: Components) -> bool:
    return _zipf(written, components) < _UNKNOWN_BELOW


def letters_in(written: str) -> slice:
    """From its first letter to its last."""
    if written.isalpha() or not (parts := list(_LETTERS.finditer(written))):
        return slice(0, len(written))
    return slice(parts[0].start(), parts[-1].end())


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
