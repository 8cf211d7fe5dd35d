"""Which language a text is in, by the common words of each and by its script."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain, compress, islice
from typing import NamedTuple, Protocol

import numpy as np
import regex
from numpy.typing import NDArray

from clozeguard.errors import InputError
from clozeguard.text.unicode import script_of
from clozeguard.text.word_lists import ENGLISH, common_words
from clozeguard.text.words import MOST_CHARACTERS, Word, Words

# Evidence is counted in tenths of a Zipf unit, so 10 makes a language ten times as likely.
# A word that is not among a language's common ones is taken to have this Zipf frequency there.
_UNLISTED = 3.4
# The same for a word that is not in its whole list.
_UNKNOWN = 1.5
_SAME_SCRIPT, _EXPECTED = 20, 15
# A language is named with this lead over every other. One that is further behind is not tried,
_CLEAR_LEAD, _MOST_BEHIND = 20, 30
# unless some run of words speaks this strongly for it.
_OWN_RUN = 35
# The same for a language that was not expected, of which there are many to match by chance.
# Names and slang make most of those in Latin letters.
_FOREIGN_RUN, _LATIN_RUN, _MOST_OTHERS = 60, 120, 3
# Where the words hardly choose among languages, these are likelier.
_WIDELY_WRITTEN = {"ru": 9, "ar": 9, "zh": 9, "es": 9, "de": 8, "pt": 7, "fr": 7}
# Faces are drawn with a few letters of any script, amid brackets and lines.
_EMOTICON_PART, _LONGEST_EMOTICON = regex.compile(r"[()_\\\uff08\uff09]"), 6
# Of the texts whose language is clear.
_MAIN_SHARE, _FEWEST_TEXTS, _ENOUGH_TEXTS = 0.03, 5, 50_000
_MOST_DISGUISES, _NEIGHBOURS = 8, 3
# The writers of scripts that no word list is in.
_UNLISTED_SCRIPTS = {
    "CJK": ("ja", "zh"), "HIRAGANA": ("ja",), "KATAKANA": ("ja",), "THAI": ("th",),
    "ARMENIAN": ("hy",), "ETHIOPIC": ("am",), "GEORGIAN": ("ka",), "GUJARATI": ("gu",),
    "GURMUKHI": ("pa",), "KANNADA": ("kn",), "KHMER": ("km",), "LAO": ("lo",),
    "MALAYALAM": ("ml",), "MYANMAR": ("my",), "ORIYA": ("or",), "SINHALA": ("si",),
    "TELUGU": ("te",),
}  # fmt: skip
UNDETERMINED = "und"
"""The writer of any other script, as ISO 639-2 has it."""


class WholeList(Protocol):
    def zipf(self, word: str) -> float: ...

    def knows_plainly(self, written: str) -> bool: ...


class Identified(NamedTuple):
    language: str | None
    """None where that is not clear."""
    possible: dict[str, float]
    """Those of the expected languages that some of the text may be in, likeliest first.

    Each has how many times less likely it is than the first, as a natural log.
    """
    others: tuple[str, ...] = ()
    """The languages that were not expected, and that some of it is in, likeliest first."""


class _Table:
    """For each common word and each script, a row of its evidence for each language."""

    def __init__(self) -> None:
        lists = common_words()
        unlisted = sorted({each for own in _UNLISTED_SCRIPTS.values() for each in own})
        self.languages = [*lists, *unlisted, UNDETERMINED]
        self.letters = {
            language: frozenset("".join(band for _, band in bands))
            for language, bands in lists.items()
        }
        self.columns = {language: at for at, language in enumerate(self.languages)}
        words = {each: " ".join(band for _, band in own).split() for each, own in lists.items()}
        every = list(chain(*words.values()))
        # A dictionary of the words themselves would take 15 MB more.
        hashes = np.fromiter(map(hash, every), np.int64, len(every))
        self._hashes, sources, rows = np.unique(hashes, return_index=True, return_inverse=True)
        size = len(self._hashes)
        scripts = {language: script_of(bands[0][1][0]) for language, bands in lists.items()}
        self.in_latin = {language for language in lists if scripts[language] == "LATIN"}
        writers = {
            script: [each for each in lists if scripts[each] == script]
            for script in scripts.values()
        } | _UNLISTED_SCRIPTS
        self.script_rows = {script: at for at, script in enumerate(writers, size)}
        # The last row is for any other script.
        self.evidence = np.zeros((size + len(writers) + 1, len(self.languages)), np.uint8)
        for script, own in writers.items():
            columns = [self.columns[each] for each in own]
            self.evidence[self.script_rows[script], columns] = _SAME_SCRIPT
        self.evidence[-1, -1] = _SAME_SCRIPT
        # Japanese seldom goes two words without kana.
        self.evidence[self.script_rows["CJK"], self.columns["ja"]] //= 2
        firsts = [every[at][0] for at in sources.tolist()]
        by_first = {letter: self.script_row(letter) for letter in set(firsts)}
        self.evidence[:size] = self.evidence[list(map(by_first.__getitem__, firsts))]
        for at, (language, bands) in enumerate(lists.items()):
            leads = [_SAME_SCRIPT + round(10 * (zipf - _UNLISTED)) for zipf, _ in bands]
            own_rows, rows = np.split(rows, [len(words[language])])
            self.evidence[own_rows, at] = np.repeat(
                leads, [band.count(" ") + 1 for _, band in bands]
            )

    def evidence_of(self, words: Sequence[str]) -> NDArray[np.int32]:
        pairs = zip(words, self.rows_of(words), strict=True)
        rows = [self.script_row(word) if row is None else row for word, row in pairs]
        return self.evidence[rows].astype(np.int32)

    def rows_of(self, words: Sequence[str]) -> list[int | None]:
        """None for a word that is common nowhere."""
        hashes = list(map(hash, words))
        rows = self._hashes[:-1].searchsorted(hashes)
        found = zip(hashes, rows.tolist(), self._hashes[rows].tolist(), strict=True)
        return [row if own == there else None for own, row, there in found]

    def script_row(self, word: str) -> int:
        return self.script_rows.get(script_of(word[0]), -1)


_table = cache(_Table)


def identify(
    text: Words, expected: Sequence[str] = (), whole_lists: Mapping[str, WholeList] | None = None
) -> Identified:
    """`whole_lists` tell the expected languages apart where their common words do not."""
    table, words = _table(), _clues(text.rows)
    evidence = table.evidence_of(words)
    totals = (evidence.sum(axis=0) + _prior(tuple(expected))).tolist()
    second, best = sorted(totals)[-2:]
    leader = totals.index(best)
    behind = {each: best - totals[table.columns[each]] for each in expected}
    possible = {each: lag for each, lag in behind.items() if lag < _MOST_BEHIND}
    may_be_expected = bool(possible)
    if whole_lists and len(possible) > 1:
        own = {each: [whole_lists[each].zipf(word) for word in words] for each in possible}
        behind |= _by_whole_lists(own)
        possible = {each: behind[each] for each in own if behind[each] < _MOST_BEHIND}
    if doubtful := [each for each in expected if each not in possible]:
        leads = evidence[:, [table.columns[each] for each in doubtful]] - evidence[:, [leader]]
        pairs = zip(doubtful, _strongest_runs(leads), strict=True)
        possible |= {each: _MOST_BEHIND for each, run in pairs if run >= _OWN_RUN}
    order = sorted(possible, key=lambda each: (possible[each], behind[each]))
    lags = {each: (possible[each] - possible[order[0]]) * math.log(10) / 10 for each in order}
    language, lead = table.languages[leader], best - second
    # One word names no new language: "ez" is Hungarian, and also how gamers write "easy".
    if language not in expected:
        common = [each for each in evidence[:, leader].tolist() if each > _SAME_SCRIPT]
        if len(common) == 1:
            lead -= common[0] - _SAME_SCRIPT
    others: Sequence[str] = ()
    if expected and (not may_be_expected or (lead >= _CLEAR_LEAD and language not in expected)):
        others = _nearly_best(dict(zip(table.languages, totals, strict=True)), expected)
    elif expected:
        others = _in_parts(text, words, evidence, expected, whole_lists or {})
    is_named = lead >= _CLEAR_LEAD and language != UNDETERMINED
    return Identified(language if is_named else None, lags, tuple(others))


def _strongest_runs(leads: NDArray[np.int32]) -> list[int]:
    """For each column, the greatest sum of neighbouring rows."""
    sums = leads.cumsum(axis=0)
    runs = (sums - np.minimum.accumulate(np.minimum(sums, 0))).max(axis=0, initial=0)
    return list(runs.tolist())


def _nearly_best(strengths: Mapping[str, int], expected: Sequence[str]) -> list[str]:
    """Of the languages that were not expected."""
    own = {
        language: strength + _WIDELY_WRITTEN.get(language, 0)
        for language, strength in strengths.items()
        if language not in expected
    }
    best = sorted(own, key=lambda each: -own[each])[:_MOST_OTHERS]
    return [each for each in best if own[each] > own[best[0]] - _CLEAR_LEAD]


def _in_parts(
    text: Words,
    words: Sequence[str],
    evidence: NDArray[np.int32],
    expected: Sequence[str],
    whole_lists: Mapping[str, WholeList],
) -> list[str]:
    """The other languages of a text that may be in an expected one."""
    table, leads = _table(), _leads(evidence, expected)
    if text.text.isascii() and np.maximum(leads, 0).sum(axis=0).max() < _FOREIGN_RUN:
        # No run could be strong enough.
        return _nearly_best(_of_disguises(text.rows, expected, whole_lists), expected)
    runs = dict(zip(table.languages, _strongest_runs(leads), strict=True))
    found = {
        language: run
        for language, run in runs.items()
        if run >= (_LATIN_RUN if language in table.in_latin else _FOREIGN_RUN)
    }
    if not (found or text.text.isascii()):
        is_foreign = (evidence[:, 0] - leads[:, 0] == 0).tolist()
        is_a_face = sum(map(len, words)) <= _LONGEST_EMOTICON and _EMOTICON_PART.search(text.text)
        if words and all(is_foreign) and not is_a_face:
            found = {language: run for language, run in runs.items() if run}
        else:
            odd = (word for word in compress(words, is_foreign) if len(word) > 3)
            found = {each: runs[each] for word in odd for each in _writers(word, expected)}
    return _nearly_best(found or _of_disguises(text.rows, expected, whole_lists), expected)


def _of_disguises(
    rows: Sequence[Word], expected: Sequence[str], whole_lists: Mapping[str, WholeList]
) -> dict[str, int]:
    """For one that no expected language explains, its letters or its neighbours are enough."""
    table, found, lists = _table(), dict[str, int](), whole_lists.values()
    unexplained = (
        (at, word.in_leet)
        for at, word in enumerate(rows)
        if word.in_leet and not any(each.knows_plainly(word.in_leet) for each in lists)
    )
    for at, word in islice(unexplained, _MOST_DISGUISES):
        near = _clues(rows[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1])
        sums = _leads(table.evidence_of(near), expected).sum(axis=0).tolist()
        leads = dict(zip(table.languages, sums, strict=True))
        chosen = _writers(word, expected) or [each for each in leads if leads[each] > 0]
        found |= {each: leads[each] for each in chosen}
    return found


def _leads(evidence: NDArray[np.int32], expected: Sequence[str]) -> NDArray[np.int32]:
    """For each word and language, over the best of the expected languages."""
    columns = [_table().columns[each] for each in expected]
    leads: NDArray[np.int32] = evidence - evidence[:, columns].max(axis=1, keepdims=True)
    return leads


def _writers(word: str, expected: Sequence[str]) -> list[str]:
    """The languages that have all of its letters, unless an expected one has them."""
    letters = set(filter(str.isalpha, word))
    writers = [language for language, own in _table().letters.items() if letters <= own]
    return [] if word.isascii() or set(writers).intersection(expected) else writers


def _clues(rows: Sequence[Word]) -> list[str]:
    """Each once, or laughter and chants would outweigh the rest."""
    return list({clue: None for word in rows for clue in word.clues})


def _by_whole_lists(zipfs: Mapping[str, list[float]]) -> dict[str, int]:
    """How far each is behind the best."""
    totals = {each: sum(max(zipf, _UNKNOWN) for zipf in own) for each, own in zipfs.items()}
    return {each: round(10 * (max(totals.values()) - total)) for each, total in totals.items()}


def main_languages(texts: Sequence[str]) -> list[str]:
    """Those of some traffic that have a word list, commonest first. If none is clear, English."""
    sample = texts[:: 1 + len(texts) // _ENOUGH_TEXTS]
    counts = Counter(
        filter(None, (identify(Words(text[:MOST_CHARACTERS])).language for text in sample))
    )
    least = max(_MAIN_SHARE * counts.total(), _FEWEST_TEXTS)
    main = [each for each, count in counts.most_common() if count >= least]
    if main and main[0] not in common_words():
        raise InputError(
            f"Most of the texts are in {main[0]}, which the guard cannot read, so it would leave "
            "them unchecked. To guard only the others, name theirs with --language."
        )
    return [each for each in main if each in common_words()] or [ENGLISH]


def zipf_elsewhere(word: str, language: str) -> float:
    """Its highest Zipf frequency in another language where it is common, or else 0."""
    table = _table()
    if (row := table.rows_of([word])[0]) is None:
        return 0.0
    others = table.evidence[row].tolist()
    del others[table.columns[language]]
    return _UNLISTED + (most - _SAME_SCRIPT) / 10 if (most := max(others)) > _SAME_SCRIPT else 0.0


@lru_cache(64)
def _prior(expected: tuple[str, ...]) -> list[int]:
    return [_EXPECTED * (each in expected) for each in _table().languages]


def is_common_somewhere(word: str) -> bool:
    return _table().rows_of([word]) != [None]
