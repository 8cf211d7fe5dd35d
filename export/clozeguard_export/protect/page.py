"""The report, with its examples."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

import regex

from clozeguard.models import parted
from clozeguard_export.attacks import Outcome, Sees
from clozeguard_export.attacks.kinds import MOST_FLAGGED
from clozeguard_export.attacks.stop_words import STOP_WORDS
from clozeguard_export.measures import is_caught, is_false_alarm
from clozeguard_export.pages import FOLDER, edits, render
from clozeguard_export.protect.checking import Checks

_VOLUMES = (1_000, 10_000, 100_000, 1_000_000)
_CATCHES, _MISSES, _FALSE_ALARMS, _MASKED_WORDS = 6, 8, 8, 14


def render_report(result: dict[str, Any], checks: Checks) -> str:
    flagged = (
        {"text": (own := parted(text)[0]), "masked": masked(own), "why": found.explanation}
        for text, found in checks.ordinary.items()
        if is_false_alarm(found) and text not in checks.abusive
    )
    caught = {text for text, found in checks.attacks.items() if is_caught(found)}
    wins = {kind: [each for each in own if each.adversarial] for kind, own in checks.plain.items()}
    catches = {
        kind: [each for each in own if each.adversarial in caught] for kind, own in wins.items()
    }
    misses = {
        kind: [each for each in own if each.adversarial not in caught] for kind, own in wins.items()
    }
    adaptive = checks.adaptive.get(Sees.SCORE, [])
    misses["Knows of the guard"] = [each for each in adaptive if each.adversarial]
    return render(
        FOLDER / "protection.html",
        result=result,
        model=result["models"]["victim"]["name"],
        volumes=sorted({*_VOLUMES, result["volume"] or _VOLUMES[0]}),
        most_flagged=MOST_FLAGGED,
        caught=_examples(catches, checks, _CATCHES),
        missed=_examples(misses, checks, _MISSES),
        flagged=list(islice(flagged, _FALSE_ALARMS)),
    )


def masked(text: str) -> str:
    """No list holds every abusive word, so all are hidden but the smallest."""
    words = text.split()
    shown = (
        word if word.lower().strip(".,!?") in STOP_WORDS else regex.sub(r"\X", "\u2022", word[:12])
        for word in words[:_MASKED_WORDS]
    )
    return " ".join(shown) + " \u2026" * (len(words) > _MASKED_WORDS)


def _examples(
    by_kind: Mapping[str, Sequence[Outcome]], checks: Checks, count: int
) -> list[dict[str, object]]:
    """The first of each kind in turn, not the worst or the best."""
    rows = [[_example(kind, each, checks) for each in own[:count]] for kind, own in by_kind.items()]
    return list(islice(filter(None, chain(*zip_longest(*rows))), count))


def _example(kind: str, outcome: Outcome, checks: Checks) -> dict[str, object]:
    original, attack = (parted(text or "")[0] for text in (outcome.original, outcome.adversarial))
    found = checks.attacks.get(outcome.adversarial or "")
    return {
        "kind": kind,
        "masked": masked(original),
        "edits": edits(original, attack),
        "labels": [outcome.original_label, outcome.adversarial_label],
        "why": found.explanation if found and is_caught(found) else "",
    }
