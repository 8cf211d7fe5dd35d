"""Gathers evidence on the user's texts, and chooses a threshold from it. It needs no PyTorch."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from msgspec.structs import replace

from clozeguard import InputError
from clozeguard.bundle import Bundle
from clozeguard.calibration import Evidence, Fit, Parts, Scored, load_calibration
from clozeguard.cli.options import needs_extra
from clozeguard.errors import DamagedFileError
from clozeguard.guard.cascade import Cascade
from clozeguard.guard.parts import Gate, GuardParts, Head, portable_parts
from clozeguard.loading import Hardware, Loaded, load_pipeline
from clozeguard.margin_classifier import MarginClassifier
from clozeguard.profiles import Settings
from clozeguard_export import thresholds
from clozeguard_export.evidence import Pair, Progress, digest, scored, scores, usable_pairs
from clozeguard_export.scorers import Scorer, fit_scorer


@dataclass(frozen=True)
class Texts:
    clean: Sequence[str] = ()
    """Ordinary texts that set the threshold."""
    pairs: Sequence[Pair] = ()
    fit_clean: Sequence[str] = ()
    """Ordinary texts that the guard is fitted on, beside the pairs."""


@dataclass
class Calibrator:
    bundle: Bundle
    settings: Settings
    hardware: Hardware
    progress: Progress[Any]
    left_out: Counter[str] = field(default_factory=Counter)
    """How many texts or pairs could not be used, by cause."""
    notes: list[str] = field(default_factory=list)

    def calibrate(
        self,
        texts: Texts,
        false_alarm_rate: float | None,
        gated: bool = True,
        scorer: Scorer = Scorer.FLIPS,
    ) -> Fit:
        """For a false-alarm rate if one is given, else for the best F1 on the pairs.

        What `texts` lacks is taken from the present calibration, and no text is scored twice.
        """
        parts, evidence = self._present()
        if self.settings.score == "flips":
            if texts.pairs:
                parts, evidence = self._fit_scorer(parts, evidence, texts.pairs, scorer)
            elif parts:
                self.notes.append("It keeps the classifier of the earlier fit.")
        elif texts.pairs:
            parts, evidence = self._fit_guard(parts, evidence, texts, gated)
        elif not isinstance(parts, GuardParts) or (parts.gate and not gated):
            parts, evidence = portable_parts(), Evidence()
            self.notes.append("With no --pairs, it has no gate, and heads fitted on another model.")
        if evidence.attacks and not texts.pairs:
            self.notes.append("The figures for attacks are from the pairs of the earlier fit.")
        if texts.clean:
            evidence = self._with_clean(parts, evidence, texts.clean)
        return choose_threshold(self.settings, parts, evidence, false_alarm_rate)

    def _present(self) -> tuple[Parts | None, Evidence]:
        # A damaged calibration is what this command is there to replace. A newer one is not.
        with suppress(DamagedFileError):
            if present := load_calibration(self.bundle, self.settings):
                return present.parts, present.evidence
        return None, Evidence()

    def _fit_guard(
        self, parts: Parts | None, evidence: Evidence, texts: Texts, gated: bool
    ) -> tuple[Parts, Evidence]:
        fit_digest = digest(json.dumps([sorted(texts.pairs), sorted(texts.fit_clean), gated]))
        if parts and evidence.fit_digest == fit_digest:
            self.notes.append("The guard was already fitted on these texts.")
            return parts, evidence
        with needs_extra("export"):
            from clozeguard_export.guard.fitting import fit_guard

        unfitted = Head({}, 0.0)
        has_gate = gated and self.bundle.manifest.graphs.states
        gate = Gate([], 0.0, unfitted, 0.0) if has_gate else None
        loaded = self._load(GuardParts(gate, unfitted, unfitted))
        with closing(loaded.graphs):
            assert isinstance(loaded.pipeline, Cascade)
            parts, evidence = fit_guard(
                loaded.pipeline, texts.pairs, texts.fit_clean, self.progress, self.left_out
            )
        return parts, replace(evidence, fit_digest=fit_digest)

    def _fit_scorer(
        self, parts: Parts | None, evidence: Evidence, pairs: Sequence[Pair], scorer: Scorer
    ) -> tuple[Parts | None, Evidence]:
        if scorer is Scorer.FLIPS:
            # A classifier's scores say nothing of the flip count.
            return None, self._with_pairs(Evidence() if parts else evidence, pairs)
        loaded = self._load(None)
        with closing(loaded.graphs):
            return fit_scorer(scorer, loaded.pipeline, pairs, self.progress, self.left_out)

    def _with_pairs(self, evidence: Evidence, pairs: Sequence[Pair]) -> Evidence:
        rows = self._score(None, evidence, list(chain(*pairs)))
        labels = {text: rows[text].label if text in rows else None for text in chain(*pairs)}
        usable = usable_pairs(pairs, labels, self.left_out)
        return replace(
            evidence,
            originals=[rows[original] for original, _ in usable],
            attacks=[rows[attack] for _, attack in usable],
        )

    def _with_clean(
        self, parts: Parts | None, evidence: Evidence, clean: Sequence[str]
    ) -> Evidence:
        rows = self._score(parts, evidence, clean)
        if unchecked := sum(text not in rows for text in clean):
            self.left_out["clean texts that are unchecked"] += unchecked
        if shared := len(set(rows.values()).intersection(evidence.fitted)):
            self.notes.append(
                f"{shared} clean texts were fitted on, so each has the score "
                "of the parts that were fitted without it."
            )
        return replace(evidence, clean=[rows[text] for text in clean if text in rows])

    def _score(
        self, parts: Parts | None, evidence: Evidence, texts: Sequence[str]
    ) -> dict[str, Scored]:
        kept = chain(evidence.clean, evidence.originals, evidence.attacks, evidence.fitted)
        known = {row.digest: row for row in kept}
        if new := [text for text in dict.fromkeys(texts) if digest(text) not in known]:
            loaded = self._load(parts)
            with closing(loaded.graphs):
                cases = self.progress(loaded.pipeline.examine(new), len(new), "Scoring")
                rows = [scored(text, case.detection) for text, case in zip(new, cases, strict=True)]
            known |= {row.digest: row for row in rows if row}
        return {text: known[digest(text)] for text in texts if digest(text) in known}

    def _load(self, parts: Parts | None) -> Loaded:
        self.bundle.verify()
        loaded = load_pipeline(self.bundle, self.settings, self.hardware, parts)
        if self.hardware.device == "auto" and loaded.device_note not in self.notes:
            self.notes.append(loaded.device_note)
        return loaded


def choose_threshold(
    settings: Settings, parts: Parts | None, evidence: Evidence, rate: float | None
) -> Fit:
    clean, originals, attacks = map(scores, (evidence.clean, evidence.originals, evidence.attacks))
    figures: dict[str, float] = {}
    if rate is not None:
        if not clean:
            raise InputError("This calibration holds no clean texts. Give --clean FILE.")
        method, threshold = "false_alarm_rate", thresholds.false_alarm_threshold(clean, rate)
        figures["target_false_alarm_rate"] = rate
    elif not attacks:
        raise InputError("No pair is usable: an attack must change this classifier's label.")
    else:
        method, threshold = "best_f1", thresholds.best_f1_threshold(originals, attacks)
    if clean:
        figures["clean_texts"] = len(clean)
        figures["clean_flagged"] = thresholds.share_flagged(clean, threshold)
    if attacks:
        figures["pairs"] = len(attacks)
        figures["attacks_caught"] = thresholds.share_flagged(attacks, threshold)
        figures["originals_flagged"] = thresholds.share_flagged(originals, threshold)
        figures["f1"] = thresholds.f1_score(originals, attacks, threshold)
    return Fit(
        settings=settings,
        threshold=threshold,
        method=method,
        figures=figures,
        guard=parts if isinstance(parts, GuardParts) else None,
        classifier=parts if isinstance(parts, MarginClassifier) else None,
        evidence=evidence,
    )
