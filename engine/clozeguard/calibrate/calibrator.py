"""Scores the user's texts, each only once, and chooses a threshold from that evidence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from clozeguard.bundle import Bundle, Evidence, Fit, Fitted, Settings, load_calibration
from clozeguard.bundle.calibration import Scored
from clozeguard.bundle.guard_parts import GuardParts
from clozeguard.bundle.inquiry import Inquiry
from clozeguard.bundle.margin_classifier import MarginClassifier
from clozeguard.calibrate import thresholds
from clozeguard.calibrate.evidence import Decision, Pair, digest, scored, scores, usable_pairs
from clozeguard.errors import DamagedFileError, InputError
from clozeguard.loading import Loaded
from clozeguard.method import Case, Stage, examine_texts
from clozeguard.method.guard.inquiry import levels_for, replay
from clozeguard.progress import with_progress
from clozeguard.runtime.hardware import Hardware

# The best F1 usually comes at about this false-alarm rate.
_RATE_OF_BEST_F1 = 0.15


@dataclass
class Calibrator:
    bundle: Bundle
    settings: Settings
    hardware: Hardware
    left_out: Counter[str] = field(default_factory=Counter)
    """How many texts or pairs could not be used, by cause."""
    notes: list[str] = field(default_factory=list)

    def present(self) -> Fit | None:
        # A damaged calibration is what calibrating is there to replace. A newer one is not.
        with suppress(DamagedFileError):
            return load_calibration(self.bundle, self.settings)
        return None

    def load(
        self, fitted: Fitted, stages: Sequence[Stage] = (), with_states: bool = False
    ) -> Loaded:
        self.bundle.verify()
        loaded = Loaded(self.bundle, self.settings, self.hardware, fitted, stages, with_states)
        if self.hardware.device == "auto" and loaded.graphs.device.note not in self.notes:
            self.notes.append(loaded.graphs.device.note)
        return loaded

    def examine(self, texts: Sequence[str], fitted: Fitted) -> Iterator[Case]:
        with closing(self.load(fitted)) as loaded:
            cases = examine_texts(texts, loaded.stages, loaded.kit)
            yield from with_progress(cases, len(texts), "Scoring")

    def with_pairs(self, fitted: Fitted, evidence: Evidence, pairs: Sequence[Pair]) -> Evidence:
        rows = self._score(fitted, evidence, list(chain(*pairs)))
        decisions: dict[str, Decision] = dict.fromkeys(chain(*pairs))
        for text, row in rows.items():
            decisions[text] = row.label if row.lead is None else row.lead >= 0
        usable = usable_pairs(pairs, decisions, self.left_out)
        return replace(
            evidence,
            originals=[rows[original] for original, _ in usable],
            attacks=[rows[attack] for _, attack in usable],
        )

    def with_clean(self, fitted: Fitted, evidence: Evidence, clean: Sequence[str]) -> Evidence:
        return self.with_scored_clean(evidence, clean, self._score(fitted, evidence, clean))

    def with_scored_clean(
        self, evidence: Evidence, clean: Sequence[str], rows: Mapping[str, Scored]
    ) -> Evidence:
        held_out = {row.digest: row for row in evidence.fitted}
        if unchecked := sum(text not in rows for text in clean):
            self.left_out["clean texts that are unchecked"] += unchecked
        if shared := len(held_out.keys() & map(digest, clean)):
            self.notes.append(
                f"{shared} clean texts were fitted on, so each has the score "
                "of the parts that were fitted without it."
            )
        checked = (rows[text] for text in clean if text in rows)
        return replace(evidence, clean=[held_out.get(row.digest, row) for row in checked])

    def _score(self, fitted: Fitted, evidence: Evidence, texts: Sequence[str]) -> dict[str, Scored]:
        kept = chain(evidence.clean, evidence.originals, evidence.attacks, evidence.fitted)
        known = {row.digest: row for row in kept}
        if new := [text for text in dict.fromkeys(texts) if digest(text) not in known]:
            known |= {row.digest: row for row in map(scored, self.examine(new, fitted)) if row}
        return {text: known[digest(text)] for text in texts if digest(text) in known}


def choose_threshold(
    settings: Settings, fitted: Fitted, evidence: Evidence, rate: float | None
) -> Fit:
    parts, levels = fitted.parts, []
    if isinstance(parts, Inquiry):
        trails = [row.trail for row in evidence.clean or evidence.fitted]
        levels = levels_for(rate or _RATE_OF_BEST_F1, trails)
        evidence = _replayed(evidence, levels)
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
    if attacks and not fitted.block:
        figures["originals_flagged"] = thresholds.share_flagged(originals, threshold)
        figures["f1"] = thresholds.f1_score(originals, attacks, threshold)
    elif attacks and clean:
        leads = _leads(evidence.clean), _leads(evidence.attacks)
        rate = max(rate or 0.0, figures["clean_flagged"])
        figures["caught_by_lower_threshold"] = thresholds.caught_by_lowering(*leads, rate)
    return Fit(
        settings=settings,
        threshold=threshold,
        method=method,
        figures=figures,
        inquiry=parts if isinstance(parts, Inquiry) else None,
        levels=levels,
        guard=parts if isinstance(parts, GuardParts) else None,
        classifier=parts if isinstance(parts, MarginClassifier) else None,
        block=list(fitted.block),
        words=fitted.words,
        evidence=evidence,
    )


def _replayed(evidence: Evidence, levels: Sequence[float]) -> Evidence:
    def rows(name: str) -> list[Scored]:
        own: list[Scored] = getattr(evidence, name)
        return [replace(row, score=replay(row.trail, levels)) if row.trail else row for row in own]

    names = ("clean", "originals", "attacks", "typos", "fitted")
    return replace(evidence, **{name: rows(name) for name in names})


def _leads(rows: Sequence[Scored]) -> list[float]:
    return [row.lead for row in rows if row.lead is not None]
