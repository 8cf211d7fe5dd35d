"""Which language a text is in, by the common words of each and by its script."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import regex

from clozeguard.bundle.word_list import ENGLISH, UNSPACED, common_words
from clozeguard.models.spelling.alphabet import script_of
from clozeguard.models.spelling.surface import as_shown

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
_MOST_CHARACTERS = 10_000
# Of the texts whose language is clear.
_MAIN_SHARE, _FEWEST_TEXTS, _ENOUGH_TEXTS = 0.03, 5, 50_000
# Links, mentions, tags and lone letters say nothing of the language round them.
_WORD = regex.compile(
    r"(?:https?://|www\.|[@#&])\S+(*SKIP)(*FAIL)"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}"
    r"|(?<![\w*$])[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2,}+(?![\d*$@])",
    regex.V1,
)
_UNSPACED_SCRIPTS = {"CJK": ("ja", "zh"), "HIRAGANA": ("ja",), "KATAKANA": ("ja",), "THAI": ("th",)}


class WholeList(Protocol):
    def zipf(self, word: str) -> float: ...


class Identified(NamedTuple):
    language: str | None
    """None where that is not clear."""
    possible: dict[str, float]
    """Those of the expected languages that some of the text may be in, likeliest first.

    Each has how many times less likely it is than the first, as a natural log.
    """
    is_unexpected: bool
    """Most of it is clearly in none of the expected languages."""


class _Table:
    """For each common word and each script, a row of its evidence for each language."""

    def __init__(self) -> None:
        lists = common_words()
        self.languages = [*lists, *UNSPACED]
        self.columns = {language: at for at, language in enumerate(self.languages)}
        self.rows: dict[str, int] = {}
        cells = [
            ([self.rows.setdefault(word, len(self.rows)) for word in band.split()], at, zipf)
            for at, bands in enumerate(lists.values())
            for zipf, band in bands
        ]
        scripts = {language: script_of(bands[0][1][0]) for language, bands in lists.items()}
        writers = {
            script: [each for each in lists if scripts[each] == script]
            for script in scripts.values()
        } | _UNSPACED_SCRIPTS
        self.script_rows = {script: at for at, script in enumerate(writers, len(self.rows))}
        # The last row is for any other script.
        self.evidence = np.zeros((len(self.rows) + len(writers) + 1, len(self.languages)), np.uint8)
        for script, own in writers.items():
            columns = [self.columns[each] for each in own]
            self.evidence[self.script_rows[script], columns] = _SAME_SCRIPT
        # Japanese seldom goes two words without kana.
        self.evidence[self.script_rows["CJK"], self.columns["ja"]] //= 2
        self.evidence[: len(self.rows)] = self.evidence[list(map(self.script_row, self.rows))]
        for rows, at, zipf in cells:
            self.evidence[rows, at] = _SAME_SCRIPT + round(10 * (zipf - _UNLISTED))

    def script_row(self, word: str) -> int:
        return self.script_rows.get(script_of(word[0]), -1)


_table = cache(_Table)


def identify(
    text: str, expected: Sequence[str] = (), whole_lists: Mapping[str, WholeList] | None = None
) -> Identified:
    """`whole_lists` tell the expected languages apart where their common words do not."""
    table, words = _table(), _words_of(text[:_MOST_CHARACTERS])
    rows = [table.rows.get(word) or table.script_row(word) for word in words]
    evidence = table.evidence[rows].astype(np.int32)
    totals = (evidence.sum(axis=0) + _prior(tuple(expected))).tolist()
    second, best = sorted(totals)[-2:]
    leader = totals.index(best)
    behind = {each: best - totals[table.columns[each]] for each in expected}
    possible = {each: lag for each, lag in behind.items() if lag < _MOST_BEHIND}
    is_unexpected = not possible
    if whole_lists and len(possible) > 1:
        own = {each: [whole_lists[each].zipf(word) for word in words] for each in possible}
        behind |= _by_whole_lists(own)
        possible = {each: behind[each] for each in own if behind[each] < _MOST_BEHIND}
    if doubtful := [each for each in expected if each not in possible]:
        leads = evidence[:, [table.columns[each] for each in doubtful]] - evidence[:, [leader]]
        sums = leads.cumsum(axis=0)
        runs = (sums - np.minimum.accumulate(np.minimum(sums, 0))).max(axis=0, initial=0)
        pairs = zip(doubtful, runs, strict=True)
        possible |= {each: _MOST_BEHIND for each, run in pairs if run >= _OWN_RUN}
    order = sorted(possible, key=lambda each: (possible[each], behind[each]))
    lags = {each: (possible[each] - possible[order[0]]) * math.log(10) / 10 for each in order}
    language, lead = table.languages[leader], best - second
    # One word names no new language: "ez" is Hungarian, and also how gamers write "easy".
    if language not in expected:
        common = [each for each in evidence[:, leader].tolist() if each > _SAME_SCRIPT]
        if len(common) == 1:
            lead -= common[0] - _SAME_SCRIPT
    return Identified(language if lead >= _CLEAR_LEAD else None, lags, is_unexpected)


def _words_of(text: str) -> list[str]:
    """Each once, or laughter and chants would outweigh the rest."""
    shown = text if text.isascii() else " ".join(map(as_shown, text.split()))
    return list(dict.fromkeys(_WORD.findall(shown.lower())))


def _by_whole_lists(zipfs: Mapping[str, list[float]]) -> dict[str, int]:
    """How far each is behind the best."""
    totals = {each: sum(max(zipf, _UNKNOWN) for zipf in own) for each, own in zipfs.items()}
    return {each: round(10 * (max(totals.values()) - total)) for each, total in totals.items()}


def main_languages(texts: Sequence[str]) -> list[str]:
    """Those of some traffic that can be read, commonest first. Where none is clear, English."""
    sample = texts[:: 1 + len(texts) // _ENOUGH_TEXTS]
    counts = Counter(filter(None, (identify(text).language for text in sample)))
    least = max(_MAIN_SHARE * counts.total(), _FEWEST_TEXTS)
    main = [each for each, count in counts.most_common() if count >= least]
    return [each for each in main if each not in UNSPACED] or [ENGLISH]


def zipf_elsewhere(word: str, language: str) -> float:
    """Its highest Zipf frequency in another language where it is common, or else 0."""
    table = _table()
    if (row := table.rows.get(word)) is None:
        return 0.0
    others = table.evidence[row].tolist()
    del others[table.columns[language]]
    return _UNLISTED + (most - _SAME_SCRIPT) / 10 if (most := max(others)) > _SAME_SCRIPT else 0.0


@lru_cache(64)
def _prior(expected: tuple[str, ...]) -> list[int]:
    return [_EXPECTED * (each in expected) for each in _table().languages]


def is_common_somewhere(word: str) -> bool:
    return word in _table().rows
