"""The figures of a report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from itertools import chain
from typing import Any

import numpy as np

from clozeguard import Detection, Verdict
from clozeguard.detection import UNCLEAR
from clozeguard.models import Rule
from clozeguard_export import measures
from clozeguard_export.attacks import Outcome, with_and_without_guard
from clozeguard_export.protect.chart import curves
from clozeguard_export.protect.checking import Checks

ALL_KINDS = "All kinds"

# Times the false alarms that are allowed.
_CHART_REACH = 5


def figures_of(
    checks: Checks, rule: Rule, target: float, languages: Sequence[str]
) -> dict[str, Any]:
    texts = [[text for text in own if text not in checks.abusive] for own in checks.families]
    families = [list(map(checks.ordinary.__getitem__, own)) for own in texts if own]
    ordinary, count = list(chain(*families)), len(families)
    passing = sum(any(map(measures.gets_through, family)) for family in families)
    alarms = measures.false_alarms(ordinary, passing)
    evasions = measures.evasions_among({t: checks.ordinary[t] for t in chain(*texts)})
    in_doubt = [checks.ordinary[text] for text in chain(*texts) if text not in evasions]
    allowed = max(target, alarms["share"] or 0)
    stricter = measures.stricter_threshold(rule, ordinary, allowed)

    def of_kind(outcomes: Sequence[Outcome]) -> dict[str, Any]:
        wins = [each for each in outcomes if each.adversarial]
        found, gains = [checks.attacks[each.adversarial or ""] for each in wins], defaultdict(list)
        for each, own in zip(wins, found, strict=True):
            gains[each.original].append(measures.is_caught(own) - stricter(own))
        attacked = len({each.original for each in outcomes})
        return {
            "fooled": measures.rate((bool(each.adversarial) for each in outcomes), attacked),
            "median_queries": _median([each.queries for each in wins]),
            "median_words_changed": _median([each.words_changed for each in wins]),
            "caught": measures.caught(found, len(gains)),
            "caught_by_threshold": measures.rate(map(stricter, found), len(gains)),
            "gain_over_threshold": measures.paired_gain(list(gains.values())),
        }

    kinds = checks.plain | {ALL_KINDS: list(chain(*checks.plain.values()))}
    return {
        "false_alarms": alarms,
        "false_alarms_of_all_texts": measures.false_alarms_of_all(ordinary, count),
        "false_alarms_in_doubt": measures.false_alarms(in_doubt, passing),
        "unchecked": measures.rate((each.verdict is Verdict.UNCHECKED for each in ordinary), count),
        "languages": _languages(ordinary, languages),
        "baseline_false_alarms": allowed,
        "attacks": {name: of_kind(outcomes) for name, outcomes in kinds.items()},
        "curves": curves(rule, ordinary, list(checks.attacks.values()), _CHART_REACH * allowed),
        "adaptive": {sees: with_and_without_guard(own) for sees, own in checks.adaptive.items()},
        "shortcut": _shortcut(checks),
        "cost": _cost(checks) if checks.seconds else None,
    }


def _languages(ordinary: Sequence[Detection], languages: Sequence[str]) -> dict[str, Any]:
    unread = Counter(each.language or UNCLEAR for each in ordinary if each.unread_language)
    return {
        "false_alarms": {
            name: measures.false_alarms(each for each in ordinary if each.language == name)
            for name in languages
        },
        "unread": measures.rate(each.unread_language for each in ordinary),
        "unread_texts": dict(unread.most_common()),
    }


def _shortcut(checks: Checks) -> dict[str, Any] | None:
    if not any(each.exit_layer for each in checks.ordinary.values()):
        return None
    kept = [False for each in checks.ordinary.values() if not measures.gets_through(each)]
    return {
        "taken": measures.rate(bool(each.exit_layer) for each in checks.ordinary.values()),
        "blocks_lost": measures.rate(kept + [True] * len(checks.lost_blocks)),
    }


def _median(values: Sequence[int]) -> float | None:
    return float(np.median(values)) if values else None


def _cost(checks: Checks) -> dict[str, Any]:
    alone, guarded = 1000 * np.array(checks.seconds).T
    queries = np.mean([astuple(each.queries) for each in checks.ordinary.values()], axis=0)
    return {
        "texts": len(alone),
        "passes": float(guarded.sum() / alone.sum()),
        "classifier_ms": np.percentile(alone, [50, 99]).tolist(),
        "guarded_ms": np.percentile(guarded, [50, 99]).tolist(),
        "classifier_rows": float(queries[0] + queries[2]),
        "masked_model_rows": float(queries[1]),
        "no_exact": _cost_without_exact(checks, alone.sum()) if checks.no_exact else None,
    }


def _cost_without_exact(checks: Checks, alone_ms: float) -> dict[str, Any]:
    guarded = 1000 * np.array([seconds for seconds, _ in checks.no_exact.values()])
    pairs = [(checks.ordinary[text], found) for text, (_, found) in checks.no_exact.items()]
    return {
        "passes": float(guarded.sum() / alone_ms),
        "guarded_ms": np.percentile(guarded, [50, 99]).tolist(),
        "label_differs": measures.rate(exact.label != found.label for exact, found in pairs),
        "verdict_differs": measures.rate(exact.verdict != found.verdict for exact, found in pairs),
    }
