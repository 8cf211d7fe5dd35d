"""How much of the labelled abuse that gets past the classifier each kind of review would find."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from clozeguard import Detection, InputError, Verdict
from clozeguard.moderation.policy import blocked_chance
from clozeguard_export.measures import gets_through

_YES = {"1", "1.0", "true", "yes"}


def abusive_texts(labels: Mapping[str, object], block: Sequence[str]) -> set[str]:
    """By a yes, or by the name of a blocked label."""
    values = {text: str(label).strip().lower() for text, label in labels.items()}
    abusive = _YES.union(map(str.lower, block))
    if abusive.isdisjoint(values.values()):
        seen = ", ".join(sorted(set(values.values()))[:5])
        raise InputError(
            f"No row of --label-column says 1, true, yes or {' or '.join(block)}. It has: {seen}."
        )
    return {text for text, value in values.items() if value in abusive}


def recovery(
    examined: Mapping[str, Detection], abusive: set[str], block: Sequence[str]
) -> dict[str, Any]:
    """For as many reviews as the guard raises alarms, and for twice and four times as many."""
    passing = {text: found for text, found in examined.items() if gets_through(found)}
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
    return {"texts": len(passing), "abusive": len(abusive.intersection(passing)), "rows": rows}
