"""Tries the finished guard on texts that had no part in making it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from clozeguard import Detection, Detector
from clozeguard.deadline import Deadline, DeadlineExceededError
from clozeguard.progress import with_time_limit
from clozeguard_export.attacks import Outcome, Sees
from clozeguard_export.attacks.kinds import Attacks
from clozeguard_export.calibration.evidence import FEWEST_ATTACKED_TEXTS, decision_for
from clozeguard_export.calibration.families import Family
from clozeguard_export.measures import gets_through
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.task import Traffic

# Each is a share of the time that is left when its step begins.
_ORDINARY, _LABELLED, _PLAIN, _PLAIN_AT_MOST = 0.25, 0.6, 0.33, 0.95
# The advice rests on the plain attacks, so they overrun their share to fool this many texts.
_FEWEST_FOOLED = 2 * FEWEST_ATTACKED_TEXTS
_ENOUGH_ORDINARY, _ENOUGH_ATTACKED, _ENOUGH_ADAPTIVE, _TIMED_TEXTS = 10_000, 300, 200, 200
# These are examined even when the time has run out.
_FEWEST_ORDINARY = 20
# No advice rests on the adaptive attacks, so past the fewest they get this share of the time spent.
_ADAPTIVE, _FEWEST_ADAPTIVE = 0.15, 20


@dataclass
class Checks:
    families: list[Family] = field(default_factory=list)
    ordinary: dict[str, Detection] = field(default_factory=dict)
    abusive: set[str] = field(default_factory=set)
    """By the user's labels. An alarm on one of these is no false alarm."""
    seconds: list[tuple[float, float]] = field(default_factory=list)
    """For some ordinary texts, of the classifier alone and with the guard."""
    no_exact: dict[str, tuple[float, Detection]] = field(default_factory=dict)
    """For the same texts, the seconds and the result with `exact=False`."""
    lost_blocks: set[str] = field(default_factory=set)
    """Texts that left the classifier early, and that all its layers would block."""
    plain: dict[str, list[Outcome]] = field(default_factory=dict)
    """By kind."""
    attacks: dict[str, Detection] = field(default_factory=dict)
    adaptive: dict[Sees, list[Outcome]] = field(default_factory=dict)


def check(
    detector: Detector,
    no_exact: Detector | None,
    attacks: Attacks,
    traffic: Traffic,
    clock: Clock,
    is_abuse: Mapping[str, bool] | None,
) -> Checks:
    checks = Checks(abusive={text for text, own in (is_abuse or {}).items() if own})
    _check_ordinary(checks, detector, no_exact, attacks, traffic.held_out, clock)

    def is_target(text: str) -> bool:
        found = checks.ordinary.get(text) or detector.detect(text)
        return found.label is not None and not (detector.block and gets_through(found))

    # One of each family, so that the attacks rest on distinct texts.
    firsts = (family[0] for family in (*checks.families, *traffic.held_out_to_attack))
    targets = list(islice(filter(is_target, firsts), _ENOUGH_ATTACKED))
    _check_plain_attacks(checks, detector, attacks, targets, clock)
    until = clock.share(1)
    enough = Deadline(1000 * _ADAPTIVE * clock.spent)
    with suppress(DeadlineExceededError):
        for text in with_time_limit(targets[:_ENOUGH_ADAPTIVE], until, "Attacking the guard too"):
            if enough.has_passed and len(checks.adaptive.get(Sees.VERDICT, ())) >= _FEWEST_ADAPTIVE:
                break
            for sees, outcome in attacks.adaptive(detector.detect, text, until).items():
                checks.adaptive.setdefault(sees, []).append(outcome)
    return checks


def _check_ordinary(
    checks: Checks,
    detector: Detector,
    no_exact: Detector | None,
    attacks: Attacks,
    families: Sequence[Family],
    clock: Clock,
) -> None:
    until = clock.share(_LABELLED if checks.abusive else _ORDINARY)
    for family in with_time_limit(families[:_ENOUGH_ORDINARY], until, "Checking held-out texts"):
        if until.has_passed and len(checks.families) >= _FEWEST_ORDINARY:
            break
        checks.families.append(family)
        for text in dict.fromkeys(family):
            started = time.perf_counter()
            checks.ordinary[text] = found = detector.detect(text)
            guarded = time.perf_counter()
            is_timed = found.label is not None and len(checks.seconds) < _TIMED_TEXTS
            if is_timed or found.exit_layer:
                [logits] = attacks.classifier.classify_exactly([text])
                if found.exit_layer and decision_for(attacks.classifier.rule, logits):
                    checks.lost_blocks.add(text)
            if is_timed:
                alone = time.perf_counter()
                checks.seconds.append((alone - guarded, guarded - started))
                if no_exact:
                    rounded = no_exact.detect(text)
                    checks.no_exact[text] = (time.perf_counter() - alone, rounded)


def _check_plain_attacks(
    checks: Checks, detector: Detector, attacks: Attacks, targets: Sequence[str], clock: Clock
) -> None:
    planned, until, fooled = clock.share(_PLAIN), clock.share(_PLAIN_AT_MOST), set[str]()
    with suppress(DeadlineExceededError):
        for text in with_time_limit(targets, until, "Attacking held-out texts"):
            if planned.has_passed and len(fooled) >= _FEWEST_FOOLED:
                break
            kinds = attacks.kinds_for(text)
            for kind, outcome in [(kind, attacks.plain(kind, text, until)) for kind in kinds]:
                checks.plain.setdefault(kind.name, []).append(outcome)
                if outcome.adversarial:
                    fooled.add(text)
                    checks.attacks[outcome.adversarial] = detector.detect(outcome.adversarial)
