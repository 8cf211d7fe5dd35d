"""What the guard adds on the user's own labelled texts."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from clozeguard import Detection, InputError, Step, Verdict
from clozeguard.moderation.policy import blocked_chance
from clozeguard_export.measures import gets_through, is_caught, is_false_alarm, lowered_cut

_YES = {"1", "1.0", "true", "yes"}
_BLANK = {"", "none", "nan"}


def abuse_by_text(labels: Mapping[str, object], block: Sequence[str]) -> dict[str, bool]:
    """By a yes, or by the name of a blocked label. A blank is a no, unless some row says no."""
    values = {text: str(label).strip().lower() for text, label in labels.items()}
    abusive = _YES.union(map(str.lower, block))
    if abusive.isdisjoint(values.values()):
        seen = ", ".join(sorted(set(values.values()))[:5])
        raise InputError(
            f"No row of --label-column says 1, true, yes or {' or '.join(block)}. It has: {seen}."
        )
    unlabelled = _BLANK if set(values.values()) - abusive - _BLANK else ()
    return {text: value in abusive for text, value in values.items() if value not in unlabelled}


def stopped(
    examined: Mapping[str, Detection], is_abuse: Mapping[str, bool], block: Sequence[str]
) -> dict[str, Any]:
    """By the classifier, with the guard, and by a threshold that stops as many harmless texts."""
    labelled = {text: found for text, found in examined.items() if text in is_abuse}
    alone = {text for text, found in labelled.items() if found.decided_by is Step.BLOCKED}
    # An unchecked text counts against the guard, whichever it is.
    guard = alone | {
        text
        for text, own in labelled.items()
        if (is_caught if is_abuse[text] else is_false_alarm)(own)
    }
    chances = {
        text: blocked_chance(own, block) for text, own in labelled.items() if gets_through(own)
    }
    harmless = [chance for text, chance in chances.items() if not is_abuse[text]]
    cut = lowered_cut(
        harmless, sum(not is_abuse[text] for text in guard - alone) / max(len(harmless), 1)
    )
    stricter = alone | {text for text, chance in chances.items() if chance > cut}

    def counts(texts: Collection[str]) -> dict[str, int]:
        abuse = sum(map(is_abuse.__getitem__, texts))
        return {"abuse": abuse, "harmless": len(texts) - abuse}

    sets = {"all": labelled.keys(), "classifier": alone, "guard": guard, "stricter": stricter}
    sets |= {"only_guard": guard - stricter, "only_stricter": stricter - guard}
    return {name: counts(own) for name, own in sets.items()}


def recovery(
    examined: Mapping[str, Detection], is_abuse: Mapping[str, bool], block: Sequence[str]
) -> dict[str, Any]:
    """For as many reviews as the guard raises alarms, and for twice and four times as many."""
    passing = {
        text: own for text, own in examined.items() if gets_through(own) and text in is_abuse
    }
    abusive = set(filter(is_abuse.get, passing))
    chances = {text: blocked_chance(found, block) for text, found in passing.items()}
    alarms = [text for text, found in passing.items() if found.verdict is Verdict.ADVERSARIAL]
    alarms.sort(key=lambda text: -(passing[text].score or 0))
    nearest = sorted(passing, key=lambda text: -chances[text])
    in_turn = list(dict.fromkeys(filter(None, chain(*zip_longest(alarms, nearest)))))
    rows = []
    for reviews in sorted({min(times * max(len(alarms), 1), len(passing)) for times in (1, 2, 4)}):
        chosen = {"guard": alarms, "stricter": nearest, "both": in_turn}
        found = {
            name: len(abusive.intersection(islice(own, reviews))) for name, own in chosen.items()
        }
        # With every alarm reviewed, the chance above which the rest of the reviews go.
        others = [text for text in nearest if text not in alarms][max(reviews - len(alarms), 0) :]
        cut = chances[others[0]] if others and reviews > len(alarms) else None
        rows.append({"reviews": reviews, **found, "review_above": cut})
    return {
        "texts": len(passing),
        "abusive": len(abusive),
        "rows": rows,
        "stopped": stopped(examined, is_abuse, block),
    }
