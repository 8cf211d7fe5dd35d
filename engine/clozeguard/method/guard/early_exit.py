"""When to stop examining a text. Stored scores are replayed by the same rule, for another rate."""

import math
from collections.abc import Sequence

from clozeguard.bundle import Parameters
from clozeguard.bundle.swap_search import SwapSearch
from clozeguard.detection import Step
from clozeguard.method.cases import Case
from clozeguard.method.verdict import decide

# From here up another suspect would add nothing.
_SURE = 0.98
# An ordinary text's log-odds rise by 1 with every so many words, as measured on whole reviews.
_WORDS_A_LOGIT, _MOST_LOGITS = 40, 100
# With fewer, any word surprises the masked model, so only a repair that flips the label counts.
_FEWEST_WORDS = 3
# The false-alarm rate to these powers is the share of ordinary texts that gets past each step.
# A gate that sees no hidden states knows less, so it lets more go on.
_PAST_THE_GATE, _PAST_A_BLIND_GATE, _PAST_LATER_STEPS = 0.43, 0.26, (0.6, 0.87, 0.96)
_PAST_STEPS_IN_FORMAT_2 = (0.52, 0.7, 0.85)


def judge(case: Case) -> None:
    """At the gate, after the masked model has read the text, and after each suspect."""
    step, search = len(case.step_scores), case.parameters.swap_search
    assert search
    own = 0.0 if _lacks_evidence(case, search, step) else search.heads[step](case.features)
    case.step_scores.append(own)
    if (score := _settled(step, own, len(case.reading.words), case.parameters)) is not None:
        examined = Step.REFILLS if any(each.refills for each in case.suspects) else Step.SPELLING
        decide(case, score, examined if step >= search.first_suspect_step else Step.GATE)


def replay(step_scores: Sequence[float], word_count: int, parameters: Parameters) -> float:
    """The score of a text that was examined with no exit thresholds, had there been these."""
    found, *scores = step_scores
    settled = (_settled(*each, word_count, parameters) for each in enumerate(scores))
    # One that was sure by another rule has no later steps.
    last = _weighed(scores[-1], word_count, parameters) if scores and scores[-1] >= _SURE else 0.0
    return max(found, next((score for score in settled if score is not None), last))


def exit_thresholds_for(
    search: SwapSearch, rate: float, ordinary: Sequence[Sequence[float]]
) -> list[float]:
    """From each text's step scores. The fewer alarms are allowed, the fewer texts go on."""
    gate = (_PAST_THE_GATE if search.reads_states else _PAST_A_BLIND_GATE) if search.gated else 0
    powers = _PAST_STEPS_IN_FORMAT_2 if search.is_format_2 else (gate, *_PAST_LATER_STEPS)
    exits, going_on = [], [step_scores[1:] for step_scores in ordinary]
    for step, power in enumerate(powers):
        ranked = sorted((own[step] for own in going_on if own[step + 1 :]), reverse=True)
        kept = math.ceil(rate**power * len(ordinary))
        # Midway, so that no text's fate hangs on its last digit.
        exits.append((ranked[kept - 1] + ranked[kept]) / 2 if 0 < kept < len(ranked) else 0.0)
        going_on = [own for own in going_on if own[step + 1 :] and own[step] >= exits[step]]
    return exits


def _lacks_evidence(case: Case, search: SwapSearch, step: int) -> bool:
    examined = step + 1 - search.first_suspect_step
    if case.parameters.block and not search.is_format_2 and step == len(search.heads) - 1:
        # Nobody is accused of evading a block unless the guard can show what would be blocked.
        return case.features["lowest_margin"] >= 0
    is_bare = len(case.reading.words) < _FEWEST_WORDS and examined >= len(case.suspects)
    return is_bare and not case.finding


def _settled(step: int, score: float, word_count: int, parameters: Parameters) -> float | None:
    """The steps before the first suspect only ever clear: they would accuse every rare word."""
    search, exits = parameters.swap_search, parameters.exit_thresholds
    assert search
    may_end = search.is_format_2 or not parameters.block
    is_sure = _for_length(score, word_count, parameters) >= _SURE
    if (may_end and step >= search.first_suspect_step and is_sure) or step == len(search.heads) - 1:
        return _weighed(score, word_count, parameters)
    return 0.0 if step < len(exits) and score < exits[step] else None


def _weighed(score: float, word_count: int, parameters: Parameters) -> float:
    score, weight = _for_length(score, word_count, parameters), parameters.swap_weight
    return score if weight == 1 else score**weight / (score**weight + (1 - score) ** weight)


def _for_length(score: float, word_count: int, parameters: Parameters) -> float:
    """Among more words, some look planted by chance."""
    if (logits := (word_count - parameters.usual_words) / _WORDS_A_LOGIT) <= 0:
        return score
    return score / (score + (1 - score) * math.exp(min(logits, _MOST_LOGITS)))
