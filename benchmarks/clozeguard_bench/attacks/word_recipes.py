"""The four attacks that the GradMLMD paper detects."""

from collections.abc import Iterable
from functools import partial

from rapidfuzz.distance import Levenshtein

from clozeguard.text.unicode import in_case_of
from clozeguard_bench.attacks.resources import Resources
from clozeguard_export.attacks import Changes, Trial, edits, search
from clozeguard_export.attacks.search import candidates_for

_MOST_EDITS = 30
_TEXTBUGGER_NEIGHBOURS = 5
_LEAST_SIMILARITY = 0.8
# On each side of the changed word.
_SIMILARITY_WORDS = 7


def pwws(trial: Trial, resources: Resources) -> Changes | None:
    synonyms = candidates_for(trial, lambda word: _cased(word, resources.wordnet.synonyms(word)))
    order = search.by_weighted_saliency(trial, trial.victim.unknown_token, synonyms)
    return search.greedy_search(trial, order, synonyms)


def textfooler(trial: Trial, resources: Resources) -> Changes | None:
    def swaps(word: str) -> list[str]:
        parts_of = resources.wordnet.parts_of_speech
        own = parts_of(word)
        near = resources.neighbours(word)
        return _cased(word, (other for other in near if not own or own & parts_of(other)))

    order, allowed = search.by_replacement(trial, ""), partial(_keeps_meaning, resources)
    return search.greedy_search(trial, order, candidates_for(trial, swaps), allowed)


def textbugger(trial: Trial, resources: Resources) -> Changes | None:
    def bugs(word: str) -> list[str]:
        near = resources.neighbours(word)[:_TEXTBUGGER_NEIGHBOURS]
        return [*edits.bugs(word, trial.chance), *_cased(word, near)]

    order, allowed = search.by_replacement(trial, ""), partial(_keeps_meaning, resources)
    return search.greedy_search(trial, order, candidates_for(trial, bugs), allowed)


def deepwordbug(trial: Trial, resources: Resources) -> Changes | None:
    slips = candidates_for(trial, lambda word: edits.slips(word, trial.chance))
    order = search.by_replacement(trial, trial.victim.unknown_token)
    return search.greedy_search(trial, order, slips, _few_edits)


def _cased(word: str, others: Iterable[str]) -> list[str]:
    return [in_case_of(word, other) for other in others]


def _few_edits(trial: Trial, changes: Changes, index: int, word: str) -> bool:
    made = {**changes, index: word}.items()
    return sum(Levenshtein.distance(trial.words[at], new) for at, new in made) <= _MOST_EDITS


def _keeps_meaning(
    resources: Resources, trial: Trial, changes: Changes, index: int, word: str
) -> bool:
    """In a window round the word, against the text as it stood before this change."""
    text = trial.changed(changes)
    shift = sum(len(new) - len(trial.words[at]) for at, new in changes.items() if at < index)
    start, end = (edge + shift for edge in trial.spans[index].span())
    before, after = text[:start].split()[-_SIMILARITY_WORDS:], text[end:].split()
    old, new = (
        " ".join([*before, middle, *after[:_SIMILARITY_WORDS]])
        for middle in (trial.words[index], word)
    )
    return resources.encoder.similarity(old, new) >= _LEAST_SIMILARITY
