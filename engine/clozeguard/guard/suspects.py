"""Tries to undo a word that looks planted. Weights are stored under these features' names."""

import math

from clozeguard.detection import Step
from clozeguard.guard.asks import Work, require_finite
from clozeguard.guard.case import Case, Finding, Suspect
from clozeguard.guard.planted import is_unknown, letters_in
from clozeguard.models.masked_model import Choice

# A pathological token must not decide a score alone.
_MOST_SURPRISAL, _MOST_PREFERENCE = 30.0, 12.0
# A drop in the margin of this many logits counts three quarters.
_TELLING_DROP = 4.0


def undo(case: Case, suspect: Suspect, features: dict[str, float]) -> Work[None]:
    """A typo is mended, with no masked model. Any other word may be a swapped one."""
    unknown = is_unknown(suspect.text, case.components)
    # Where labels are blocked, a misspelling counts only once it has been judged as a disguise.
    may_respell = unknown and not case.parameters.block
    if may_respell and (respelling := case.components.lexicon.respell(suspect.text)):
        yield from _respell(case, suspect, respelling, features)
    else:
        features["unknown_swaps"] += unknown * (suspect.importance or 0.0)
        yield from _undo_swap(case, suspect, features)


def _respell(
    case: Case, suspect: Suspect, respelling: str, features: dict[str, float]
) -> Work[None]:
    text = case.encoded.replacing([(suspect.word, respelling)])
    [logits] = yield from case.screen([text])
    suspect.respelling = respelling, logits
    features["typos"] += suspect.importance or 0.0
    features["respelling_drop"] += features["margin"] - case.margin(logits)
    features["lowest_margin"] = min(features["lowest_margin"], case.margin(logits))
    if case.margin(logits) < 0:
        # The heads give the score.
        case.find(Finding(0.0, Step.SPELLING, text, logits))


def _undo_swap(case: Case, suspect: Suspect, features: dict[str, float]) -> Work[None]:
    """With the synonym that the masked model prefers there, and with its own first choice."""
    mlm, thesaurus = case.components.masked_model, case.components.thesaurus
    assert mlm
    core, (before, after) = letters_in(suspect.text), case.encoded.around(suspect.word)
    bare = suspect.text[core]
    before, after = before + suspect.text[: core.start], suspect.text[core.stop :] + after
    choice = Choice(mlm.mask(before, after, bare), tuple(thesaurus.synonyms(bare)))
    [chosen] = yield from case.ask_masked_model(mlm.choose, [choice])
    require_finite("masked model", [chosen.filling.surprisal, chosen.surprisal])
    synonyms = [chosen.word.capitalize() if bare.istitle() else chosen.word] if chosen.word else []
    refills = [*synonyms, chosen.filling.refills[0]]
    texts = [before + refill + after for refill in refills]
    answers = yield from case.screen(texts)
    suspect.refills = list(dict(zip(refills, answers, strict=True)).items())
    margins = list(map(case.margin, answers))
    # Against common tokens alone, a rare word that fits can come out below 0.
    surprisal = min(max(chosen.filling.surprisal, 0), _MOST_SURPRISAL)
    _weigh_swap(features, suspect.importance or 0.0, surprisal, margins)
    if synonyms:
        preference = min(max(chosen.filling.surprisal - chosen.surprisal, 0), _MOST_PREFERENCE)
        _weigh_undoing(features, suspect.importance or 0.0, preference, margins[0])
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
