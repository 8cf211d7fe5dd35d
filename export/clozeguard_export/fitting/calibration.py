"""Fits what the given texts allow, keeps the rest, and sets the threshold."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from clozeguard.bundle import Evidence, Fit, Parts
from clozeguard.bundle.guard_parts import GuardParts, portable_parts
from clozeguard.bundle.margin_classifier import Scorer
from clozeguard.calibrate.calibrator import Calibrator, choose_threshold
from clozeguard.calibrate.evidence import Pair, digest
from clozeguard.errors import needs_extra


@dataclass(frozen=True)
class Texts:
    clean: Sequence[str] = ()
    """Ordinary texts that set the threshold."""
    pairs: Sequence[Pair] = ()
    fit_clean: Sequence[str] = ()
    """Ordinary texts that the guard is fitted on, beside the pairs."""


def fit_calibration(
    calibrator: Calibrator,
    texts: Texts,
    false_alarm_rate: float | None,
    gated: bool = True,
    scorer: Scorer = Scorer.FLIPS,
) -> Fit:
    """For a false-alarm rate if one is given, else for the best F1 on the pairs."""
    (parts, evidence), notes = calibrator.present(), calibrator.notes
    if calibrator.settings.score == "flips":
        if texts.pairs and scorer is Scorer.FLIPS:
            # A classifier's scores say nothing of the flip count.
            parts, evidence = (
                None,
                calibrator.with_pairs(Evidence() if parts else evidence, texts.pairs),
            )
        elif texts.pairs:
            with needs_extra("export"):
                from clozeguard_export.fitting.margin_learning import fit_scorer
            parts, evidence = fit_scorer(scorer, calibrator, texts.pairs)
        elif parts:
            notes.append("It keeps the classifier of the earlier fit.")
    elif texts.pairs:
        parts, evidence = _fit_guard(calibrator, parts, evidence, texts, gated)
    elif not isinstance(parts, GuardParts) or (parts.gate and not gated):
        parts, evidence = portable_parts(), Evidence()
        notes.append("With no --pairs, it has no gate, and heads fitted on another model.")
    if evidence.attacks and not texts.pairs:
        notes.append("The figures for attacks are from the pairs of the earlier fit.")
    if texts.clean:
        evidence = calibrator.with_clean(parts, evidence, texts.clean)
    return choose_threshold(calibrator.settings, parts, evidence, false_alarm_rate)


def _fit_guard(
    calibrator: Calibrator, parts: Parts | None, evidence: Evidence, texts: Texts, gated: bool
) -> tuple[Parts, Evidence]:
    fit_digest = digest(json.dumps([sorted(texts.pairs), sorted(texts.fit_clean), gated]))
    if parts and evidence.fit_digest == fit_digest:
        calibrator.notes.append("The guard was already fitted on these texts.")
        return parts, evidence
    with needs_extra("export"):
        from clozeguard_export.fitting.guard import fit_guard

    gated = gated and calibrator.bundle.has_graph("states")
    with closing(calibrator.load(with_states=gated)) as loaded:
        parts, evidence = fit_guard(
            loaded.kit, texts.pairs, texts.fit_clean, gated, calibrator.left_out
        )
    return parts, replace(evidence, fit_digest=fit_digest)
