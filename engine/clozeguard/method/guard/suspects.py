"""Finds the words that look planted, and tries to undo them. Weights are stored by these names."""

import math
from typing import NamedTuple

import numpy as np
import regex

from clozeguard.bundle import sigmoid
from clozeguard.bundle.swap_search import MOST_SUSPECTS, SUSPECTS
from clozeguard.detection import Ranking, Step
from clozeguard.method.asks import Ask, Work, require_finite
from clozeguard.method.cases import Case, Finding, Suspect
from clozeguard.method.components import Components
from clozeguard.method.guard.plain_reading import may_respell
from clozeguard.models import Choice

# Zipf frequencies: under the first a word is taken to be none, and punctuation has the last.
_UNKNOWN_BELOW, _RARE_BELOW, _NO_LETTERS = 2.2, 3.5, 5.0
# A pathological token must not decide a score alone.
_MOST_SURPRISAL, _MOST_PREFERENCE = 30.0, 12.0
# A drop in the margin of this many logits counts three quarters.
_TELLING_DROP = 4.0
_LETTERS = regex.compile(r"\p{L}+(?:'\p{L}+)?")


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
    synonyms = components.thesaurus.synonyms(written[_core(written)])
    rarer_by = max(_zipf(synonyms[0], components) - zipf, 0) if synonyms else 0
    rarity, is_unknown = max(_RARE_BELOW - zipf, 0), zipf < _UNKNOWN_BELOW
    return Traits(zipf, rarity, is_unknown, bool(synonyms), rarer_by, math.log1p(len(synonyms)))


def rank_by_probe(case: Case) -> None:
    """By the chance that each word was planted. It also gives all that the gate weighs."""
    states, words = case.answer.word_states, case.reading.words
    search = case.parameters.swap_search
    assert search
    assert states is not None
    places, probe = case.unexplained(), search.probe_weights
    written = [case.plain_form(words[at]) for at in places]
    traits = np.array([word_traits(each, case.components) for each in written])
    size = states.shape[1]
    # Not by BLAS, whose idle threads would spin on the cores that the graphs need.
    logits = np.einsum("ws,s->w", states, probe[:size])[places] + search.probe_bias
    logits = logits + np.einsum("wt,t->w", traits, probe[size:])
    ranked = np.argsort(-logits, kind="stable")[:MOST_SUSPECTS]
    case.suspects = [Suspect(words[places[at]], written[at], sigmoid(logits[at])) for at in ranked]
    case.note(ranked_by=Ranking.PROBE)
    margin = case.margin(case.own_logits)
    case.features = dict.fromkeys(SUSPECTS, 0.0) | {
        "margin": margin,
        "lowest_margin": margin,
        "oddness": float(np.logaddexp.reduce(logits)),
        "suspicion": sum(suspect.importance or 0.0 for suspect in case.suspects),
        "length": math.log(len(words)),
        "found": case.finding.score if case.finding else 0.0,
    }


def examine_suspect(case: Case) -> Work[None]:
    """A typo is mended, with no masked model. Any other word may be a swapped one."""
    # The first score is the gate's.
    examined = len(case.step_scores) - 1
    if examined >= len(case.suspects):
        return
    suspect = case.suspects[examined]
    is_unknown = _zipf(suspect.text, case.components) < _UNKNOWN_BELOW
    if (
        is_unknown
        and may_respell(case)
        and (respelling := case.components.lexicon.respell(suspect.text))
    ):
        yield from _respell(case, suspect, respelling)
    else:
        case.features["unknown_swaps"] += is_unknown * (suspect.importance or 0.0)
        yield from _undo_swap(case, suspect)


def _respell(case: Case, suspect: Suspect, respelling: str) -> Work[None]:
    text = case.reading.replacing([(suspect.word, respelling)])
    [logits] = yield from case.classify([text])
    suspect.respelling, features = (respelling, logits), case.features
    features["typos"] += suspect.importance or 0.0
    features["respelling_drop"] += features["margin"] - case.margin(logits)
    features["lowest_margin"] = min(features["lowest_margin"], case.margin(logits))
    if case.margin(logits) < 0:
        # The heads give the score.
        case.find(Finding(0.0, Step.SPELLING, text, logits))


def _undo_swap(case: Case, suspect: Suspect) -> Work[None]:
    """With the synonym that the masked model prefers there, and with its own first choice."""
    mlm, thesaurus = case.components.masked_model, case.components.thesaurus
    assert mlm
    core, (before, after) = _core(suspect.text), case.reading.around(suspect.word)
    bare = suspect.text[core]
    before, after = before + suspect.text[: core.start], suspect.text[core.stop :] + after
    choice = Choice(mlm.mask(before, after, bare), tuple(thesaurus.synonyms(bare)))
    [chosen] = yield Ask(mlm.choose, [choice])
    case.count(mlm=1)
    require_finite("masked model", [chosen.filling.surprisal, chosen.surprisal])
    synonyms = [chosen.word.capitalize() if bare.istitle() else chosen.word] if chosen.word else []
    refills = [*synonyms, chosen.filling.refills[0]]
    texts = [before + refill + after for refill in refills]
    answers = yield from case.classify(texts)
    suspect.refills = list(dict(zip(refills, answers, strict=True)).items())
    margins = list(map(case.margin, answers))
    # Against common tokens alone, a rare word that fits can come out below 0.
    surprisal = min(max(chosen.filling.surprisal, 0), _MOST_SURPRISAL)
    _weigh_swap(case.features, suspect.importance or 0.0, surprisal, margins)
    if synonyms:
        preference = min(max(chosen.filling.surprisal - chosen.surprisal, 0), _MOST_PREFERENCE)
        _weigh_undoing(case.features, suspect.importance or 0.0, preference, margins[0])
        if margins[0] < 0:
            case.find(Finding(0.0, Step.REFILLS, texts[0], answers[0]))


def _weigh_swap(
    features: dict[str, float], suspicion: float, surprisal: float, margins: list[float]
) -> None:
    drop = max(features["margin"] - sum(margins) / len(margins), 0)
    features["swaps"] += suspicion
    features["swap_surprisal"] += suspicion * surprisal
    features["swap_drop"] += suspicion * drop
    features["drop_times_surprisal"] = max(features["drop_times_surprisal"], drop * surprisal)
    features["lowest_margin"] = min(features["lowest_margin"], *margins)


def _weigh_undoing(
    features: dict[str, float], suspicion: float, preference: float, margin: float
) -> None:
    moved = math.tanh(max(features["margin"] - margin, 0) / _TELLING_DROP)
    features["undoing"] = max(features["undoing"], preference * moved)
    features["preference"] += suspicion * preference


def _core(written: str) -> slice:
    """Without the punctuation round it."""
    if written.isalpha() or not (parts := list(_LETTERS.finditer(written))):
        return slice(0, len(written))
    return slice(parts[0].start(), parts[-1].end())


def _zipf(written: str, components: Components) -> float:
    """Of its rarest part."""
    assert components.vocabulary
    lower = written.lower()
    if lower.isalpha():
        return components.vocabulary.zipf(lower)
    return min(map(components.vocabulary.zipf, _LETTERS.findall(lower)), default=_NO_LETTERS)
