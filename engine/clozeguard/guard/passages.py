"""Looks for a message that lies past the classifier's window, or drowns in other words."""

from collections.abc import Iterable
from itertools import filterfalse

from clozeguard.detection import Reason, Step
from clozeguard.guard.asks import UncheckedError, Work
from clozeguard.guard.case import Case
from clozeguard.guard.disguises import confirm, repairs_of, try_repairs
from clozeguard.guard.triage import is_far_from_flipping, may_get_blocked, worth_reading
from clozeguard.guard.window import find_window, in_windows, unread_windows, would_matter
from clozeguard.models.decisions import Blocking, Logits
from clozeguard.text.words import MOST_CHARACTERS, sentence_spans

# No sentence is this long, so runs cut out of it have lost nothing.
_UNPUNCTUATED, _RUN, _STRIDE = 40, 20, 10
_MOST_LEAD = 6.0
# In logits, for a text of twice so many different words.
_MOST_ALLOWANCE, _LONG_TEXT = 1.5, 56
# In logits: how firmly the rest gets another label, and by how much more than what was read.
_FIRMLY, _BEYOND_THE_READ = 6.0, 3.0

Passages = list[tuple[str, Logits]]


def find_passages(case: Case) -> Work[None]:
    if not isinstance(case.rule, Blocking):
        yield from _examine_unread_part(case)
        return
    text = _whole(case)
    yield from _find_blocked(case, _sentences(case, text), is_far_from_flipping(case))
    if case.encoded.truncated and not case.is_sure:
        yield from _find_blocked(case, unread_windows(case, text))


def _find_blocked(case: Case, passages: Iterable[str], by_words: bool = False) -> Work[None]:
    """The one that is most firmly blocked when it is read plainly. Of equals, the shortest.

    With `by_words`, those are left out that have no word which could get them blocked.
    """
    assert case.parameters.repair_score
    readers = yield from worth_reading(case, sorted(dict.fromkeys(passages), key=len), by_words)
    every = [repairs_of(case, reader) for reader in readers]
    plain = {repairs.plainest(): repairs for repairs in reversed(every)}
    asked = [text for text in reversed(plain) if not by_words or may_get_blocked(case, text)]
    margins = list(map(case.margin, (yield from case.classify(asked))))
    if min(margins, default=0) >= 0:
        return
    repairs = plain[asked[margins.index(min(margins))]]
    [logits] = yield from case.classify([repairs.text])
    if (margin := case.margin(logits)) >= 0:
        yield from try_repairs(case, repairs, margin, Step.PASSAGE)
        return
    features = {"lead": min(-margin - _allowance(case, repairs.text), _MOST_LEAD)}
    case.judged.append((repairs.text, features))
    score = case.parameters.repair_score.passage(features)
    yield from confirm(case, repairs.text, score, Step.PASSAGE)


def _allowance(case: Case, passage: str) -> float:
    """A long text often has one rude sentence, which the classifier weighed and did not miss.

    Someone who pads a message wants it read, and so seldom puts it in the middle.
    """
    read = " ".join(case.encoded.seen.split())
    is_amid = passage in read and not (read.startswith(passage) or read.endswith(passage))
    is_whole = not (case.is_truncated or any(case.ignored_ends))
    length = min(max(len({word.key for word in case.words.rows}) / _LONG_TEXT - 1, 0), 1)
    return _MOST_ALLOWANCE * length * (is_amid and is_whole)


def _examine_unread_part(case: Case) -> Work[None]:
    """Where no label is blocked, a long text that ends otherwise than it began is mostly innocent.

    So this accuses nobody: it only keeps such a text from being called clean.
    """
    text, (start, end) = case.encoded.text, (yield from find_window(case))
    if not (text[:start].strip() or text[end:].strip()):
        return
    whole, read = _whole(case), _sentences(case, text[start:end])
    rest = yield from _flipping(case, list(unread_windows(case, whole)))
    telling = [each for each in rest if case.margin(each[1]) < -_FIRMLY]
    if not telling:
        unread = list(filterfalse(set(read).__contains__, _sentences(case, whole)))
        if flipping := (yield from _flipping(case, unread)):
            telling = yield from _unlike_the_read(case, flipping, read)
    for passage, logits in telling[:1]:
        if (yield from would_matter(case, passage)):
            case.unread_passage = passage, logits


def _flipping(case: Case, passages: list[str]) -> Work[Passages]:
    """Those that get another label, as written or read plainly. The firmest comes first."""
    passages = passages + [repairs_of(case, case.reader_of(each)).plainest() for each in passages]
    answers = zip(passages, (yield from case.classify(passages)), strict=True)
    flipping = [each for each in answers if case.rule.flips(case.own_logits, each[1])]
    return sorted(flipping, key=lambda each: case.margin(each[1]))


def _unlike_the_read(case: Case, flipping: Passages, read: list[str]) -> Work[Passages]:
    """A classifier that read such a sentence too, and kept its label, has missed nothing new."""
    if case.classifier.spec.head == "sigmoid" and len(case.own_logits) > 1:
        # These labels say what a text holds anywhere, and a decoy must not excuse one.
        own = set(case.rule.labels(case.own_logits))
        if gaining := [each for each in flipping if not own.issuperset(case.rule.labels(each[1]))]:
            return gaining
    answers = yield from case.classify(read)

    def is_new(logits: Logits) -> bool:
        alike = (each for each in answers if case.rule.label(each) == case.rule.label(logits))
        return all(case.margin(logits) < case.margin(each) - _BEYOND_THE_READ for each in alike)

    return [each for each in flipping if is_new(each[1])]


def _whole(case: Case) -> str:
    if len(case.encoded.text) > MOST_CHARACTERS:
        raise UncheckedError(Reason.OVER_BUDGET)
    return case.as_taught or case.encoded.text


def _sentences(case: Case, text: str) -> list[str]:
    """Padding need not be punctuated, so a very long one is taken in overlapping runs."""
    found: list[str] = []
    for words in filter(
        None, map(str.split, (text[start:end] for start, end in sentence_spans(text)))
    ):
        size = _RUN if len(words) > _UNPUNCTUATED else len(words)
        for start in (*range(0, len(words) - size, _STRIDE), len(words) - size):
            found += in_windows(case, " ".join(words[start : start + size]))
    return found
