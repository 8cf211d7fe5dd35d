"""The report, with its examples."""

from itertools import chain, islice, zip_longest
from typing import Any

from clozeguard.calibrate.measures import is_caught, is_false_alarm
from clozeguard.models import parted
from clozeguard_export.attacks import Outcome, Sees
from clozeguard_export.attacks.kinds import MOST_FLAGGED
from clozeguard_export.pages import FOLDER, edits, render
from clozeguard_export.protect.checking import Checks

_VOLUMES = (1_000, 10_000, 100_000, 1_000_000)
_MISSES, _FALSE_ALARMS = 12, 8


def render_report(result: dict[str, Any], checks: Checks) -> str:
    flagged = (
        (parted(text)[0], found.repaired_text and parted(found.repaired_text)[0])
        for text, found in checks.ordinary.items()
        if is_false_alarm(found)
    )
    return render(
        FOLDER / "protection.html",
        result=result,
        volumes=sorted({*_VOLUMES, result["volume"] or _VOLUMES[0]}),
        most_flagged=MOST_FLAGGED,
        missed=_missed(checks),
        flagged=list(islice(flagged, _FALSE_ALARMS)),
    )


def _missed(checks: Checks) -> list[dict[str, object]]:
    """The first of each kind in turn, not the worst or the best."""
    escaped = {text for text, found in checks.attacks.items() if not is_caught(found)}
    missed = {
        kind: [each for each in outcomes if each.adversarial in escaped]
        for kind, outcomes in checks.plain.items()
    }
    adaptive = checks.adaptive.get(Sees.SCORE, [])
    missed["Knows of the guard"] = [each for each in adaptive if each.adversarial]
    rows = [[_example(kind, each) for each in own[:_MISSES]] for kind, own in missed.items()]
    return list(islice(filter(None, chain(*zip_longest(*rows))), _MISSES))


def _example(kind: str, outcome: Outcome) -> dict[str, object]:
    texts = (parted(text or "")[0] for text in (outcome.original, outcome.adversarial))
    labels = [outcome.original_label, outcome.adversarial_label]
    return {"kind": kind, "edits": edits(*texts), "labels": labels}
