"""Tries to undo the words that look planted. Weights are stored under these features' names."""

import math

from clozeguard.detection import Step
from clozeguard.method.asks import Ask, Work, require_finite
from clozeguard.method.cases import Case, Finding, Suspect
from clozeguard.method.guard.plain_reading import may_respell
from clozeguard.method.guard.planted import core_of, is_unknown, suspects_a_step
from clozeguard.models import Choice

# A pathological token must not decide a score alone.
_MOST_SURPRISAL, _MOST_PREFERENCE = 30.0, 12.0
# A drop in the margin of this many logits counts three quarters.
_TELLING_DROP = 4.0


def examine_suspects(case: Case) -> Work[None]:
    """A typo is mended, with no masked model. Any other word may be a swapped one."""
    assert case.parameters.swap_search
    step = len(case.step_scores) - case.parameters.swap_search.first_suspect_step
    count, lexicon = suspects_a_step(case), case.components.lexicon
    for suspect in case.suspects[step * count : (step + 1) * count]:
        unknown = is_unknown(suspect.text, case.components)
        if unknown and may_respell(case) and (respelling := lexicon.respell(suspect.text)):
            yield from _respell(case, suspect, respelling)
        else:
            case.features["unknown_swaps"] += unknown * (suspect.importance or 0.0)
            yield from _undo_swap(case, suspect)


def _respell(case: Case, suspect: Suspect, respelling: str) -> Work[None]:
    text = case.reading.replacing([(suspect.word, respelling)])
    [logits] = yield from case.screen([text])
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
    core, (before, after) = core_of(suspect.text), case.reading.around(suspect.word)
    bare = suspect.text[core]
    before, after = before + suspect.text[: core.start], suspect.text[core.stop :] + after
    choice = Choice(mlm.mask(before, after, bare), tuple(thesaurus.synonyms(bare)))
    [chosen] = yield Ask(mlm.choose, [choice])
    case.count(mlm=1)
    require_finite("masked model", [chosen.filling.surprisal, chosen.surprisal])
    synonyms = [chosen.word.capitalize() if bare.istitle() else chosen.word] if chosen.word else []
    refills = [*synonyms, chosen.filling.refills[0]]
    texts = [before + refill + after for refill in refills]
    answers = yield from case.screen(texts)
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
