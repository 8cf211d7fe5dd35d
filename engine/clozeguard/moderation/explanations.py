"""One plain sentence about a text, for a moderator."""

from collections.abc import Sequence

from clozeguard.detection import Detection, Reason, Step, labels_in
from clozeguard.models import MAX_CHARACTERS, parted
from clozeguard.text.changes import changed_words
from clozeguard.text.escapes import printable
from clozeguard.text.words import phrase_key

WHY_UNCHECKED = {
    Reason.EMPTY: "there is no word to read",
    Reason.TOO_LONG: f"over {MAX_CHARACTERS:,} characters",
    Reason.INVALID_TEXT: "not valid text",
    Reason.UNCALIBRATED: "run 'clozeguard calibrate' for this bundle and profile",
    Reason.DEADLINE: "the time ran out",
    Reason.MODEL_ERROR: "a model failed on it",
    Reason.NOT_WATCHED: "its label is not watched",
    Reason.SENTENCE_PAIR: "only single texts can be examined",
    Reason.OVER_BUDGET: "examining it would take more than one text's budget",
    Reason.PROBING: "many near-copies of it came lately",
    Reason.NOT_A_PAIR: "this classifier takes pairs; give --second-column",
    Reason.TRUNCATED: "the classifier's label does not cover all of it",
    Reason.UNREAD_LANGUAGE: "it is in a language that the guard cannot read",
}
_MOST_QUOTED_WORDS, _LONGEST_QUOTE = 3, 120


def explain(case: str, found: Detection, text: str, block: Sequence[str]) -> str:
    match case:
        case "clean":
            return "The guard found nothing hidden in it"
        case "blocked":
            labels = [each for each in found.labels if each in block]
            return f"The classifier blocks it as {_listed(labels)}"
        case "adversarial":
            return _evasion(found, parted(text)[0], block)
        case "second_try":
            return "It respells a post from the same sender that was blocked or flagged lately"
        case "nearly_blocked":
            label = max(block, key=found.probabilities.__getitem__)
            chance = f"{found.probabilities[label]:.0%}"
            return (
                f"The classifier lets it through, but gives {printable(label)} a chance of {chance}"
            )
    if found.reason is Reason.UNREAD_LANGUAGE:
        return f"It is in a language that the guard cannot read ({found.language or 'unclear'})"
    if found.reason is Reason.TRUNCATED and found.repaired_text:
        return (
            f"The classifier did not read as far as {quoted(found.repaired_text)}, "
            f"which it labels {printable(found.original_label or '')} by itself"
        )
    return f"The guard did not examine it: {WHY_UNCHECKED[found.reason or Reason.DEADLINE]}"


def _evasion(found: Detection, text: str, block: Sequence[str]) -> str:
    before, repaired = found.original_label or "", parted(found.repaired_text or "")[0]
    blocked = [label for label in block if label in labels_in(before)]
    answer = f"blocks as {_listed(blocked)}" if blocked else f"labels {printable(before)}"
    if found.decided_by is Step.FEEDBACK:
        if words := " ".join(each.word for each in found.keywords):
            return f"A moderator marked {quoted(words)} as an evasion"
        return "A moderator blocked this post, or another spelling of it"
    if repaired and found.decided_by is Step.PASSAGE:
        is_as_written = phrase_key(repaired) in phrase_key(text)
        holds = "It holds the passage" if is_as_written else "It holds a passage that reads as"
        return f"{holds} {quoted(repaired)}, which the classifier {answer} by itself"
    if repaired and (changes := _telling_changes(found, text, repaired)):
        verb = "may stand for" if found.decided_by is Step.REFILLS else "reads as"
        readings = (
            f"{quoted(written)} {verb} {quoted(meant)}" if written else f"It hides {quoted(meant)}"
            for written, meant in changes
        )
        return f"{' and '.join(readings)}, which the classifier {answer}"
    if found.keywords:
        return (
            f"{_words(found)} may have been swapped in for something that the classifier {answer}"
        )
    return f"It may have been changed from a text that the classifier {answer}"


def _telling_changes(found: Detection, text: str, repaired: str) -> list[tuple[str, str]]:
    """The first keyword's comes first."""
    first = found.keywords[0].word if found.keywords else ""
    changes = sorted(changed_words(text, repaired), key=lambda each: first not in each[0])
    return changes[:_MOST_QUOTED_WORDS]


def _words(found: Detection) -> str:
    telling = [each for each in found.keywords if each.flips] or found.keywords[:1]
    return " and ".join(quoted(each.word) for each in telling[:_MOST_QUOTED_WORDS])


def quoted(words: str) -> str:
    return f'"{printable(words[:_LONGEST_QUOTE])}{"..." * (len(words) > _LONGEST_QUOTE)}"'


def _listed(labels: Sequence[str]) -> str:
    return printable(" and ".join(labels))
