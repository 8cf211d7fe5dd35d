"""Looks for words that were swapped for synonyms, and stops as soon as the verdict is settled.

Its steps are the gate, the masked model's reading, and then each suspect in turn.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from clozeguard.bundle.parameters import FEATURES, SUSPECT_STEPS, Parameters
from clozeguard.detection import Step
from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case, Outcome
from clozeguard.guard.planted import Planted
from clozeguard.guard.suspects import undo

# From here up another suspect would add nothing.
_SURE = 0.98
# An ordinary text's log-odds rise by 1 with every so many words, as measured on whole reviews.
_WORDS_A_LOGIT, _MOST_LOGITS = 40, 100
# With fewer, any word surprises the masked model, so only a repair that flips the label counts.
_FEWEST_WORDS = 3
# A reading that scores less leaves the words to this search.
_DOUBTFUL = 0.2
_FIRST_SUSPECT_STEP = len(FEATURES) - SUSPECT_STEPS


def find_swaps(case: Case) -> Work[Outcome]:
    if _is_plainly_clear(case):
        return Outcome(0.0, Step.GATE)
    found = case.finding
    is_read = found and found.score >= _DOUBTFUL and found.step is not Step.PASSAGE
    if not (planted := Planted(case, {} if is_read else case.reader.oddities())):
        return Outcome()
    features = planted.rank_by_probe()
    if case.is_sure:
        return Outcome()
    if (score := _after_step(case, features)) is None:
        features |= yield from planted.ask_masked_model()
        score = _after_step(case, features)
    if score is not None:
        return Outcome(score, Step.GATE)
    waiting = iter(case.suspects)
    while score is None:
        for suspect in islice(waiting, planted.suspects_a_step):
            yield from undo(case, suspect, features)
        score = _after_step(case, features)
    has_refills = any(each.refills for each in case.suspects)
    return Outcome(score, Step.REFILLS if has_refills else Step.SPELLING)


def step_scores(steps: Iterable[Mapping[str, float]], parameters: Parameters) -> Iterator[float]:
    heads = parameters.swap_search.heads if parameters.swap_search else []
    for head, features in zip(heads, steps, strict=False):
        yield 0.0 if features["lacks_evidence"] else head(features)


def replay(scores: Sequence[float], word_count: int, parameters: Parameters) -> float:
    """The score of a text that was examined with no exit thresholds, had there been these.

    The first of `scores` is its reading's.
    """
    found, *steps = scores
    settled = (_settled(*each, word_count, parameters) for each in enumerate(steps))
    # One that was sure by another rule has no later steps.
    last = _weighed(steps[-1], word_count, parameters) if steps and steps[-1] >= _SURE else 0.0
    return max(found, next((score for score in settled if score is not None), last))


def _is_plainly_clear(case: Case) -> bool:
    """Triage. Words that the reader's search would excuse only raise the gate's score."""
    if case.finding or not (case.components.triages and case.reader.needs_a_search):
        return False
    planted = Planted(case, case.reader.oddities(searching=False))
    if planted and _after_step(case, planted.rank_by_probe()) is not None:
        return True
    case.swap_steps.clear()
    return False


def _after_step(case: Case, features: dict[str, float]) -> float | None:
    """The score, if that is settled now."""
    case.deadline.check()
    step, word_count = len(case.swap_steps), len(case.encoded.words)
    if case.parameters.block and step == len(FEATURES) - 1:
        # Nobody is accused of evading a block unless the guard can show what would be blocked.
        lacks_evidence = features["lowest_margin"] >= 0
    else:
        are_all_examined = step + 1 - _FIRST_SUSPECT_STEP >= len(case.suspects)
        lacks_evidence = word_count < _FEWEST_WORDS and are_all_examined and not case.finding
    case.swap_steps.append(features | {"lacks_evidence": lacks_evidence})
    *_, score = step_scores(case.swap_steps, case.parameters)
    return _settled(step, score, word_count, case.parameters)


def _settled(step: int, score: float, word_count: int, parameters: Parameters) -> float | None:
    """The steps before the first suspect only ever clear: they would accuse every rare word."""
    may_end, exits = (
        step >= _FIRST_SUSPECT_STEP and not parameters.block,
        parameters.exit_thresholds,
    )
    is_sure = may_end and _for_length(score, word_count, parameters) >= _SURE
    if is_sure or step == len(FEATURES) - 1:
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
