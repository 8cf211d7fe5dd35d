"""Says which profile to use, where the guard has no probe and may not be the better one."""

from collections import Counter
from dataclasses import replace

from clozeguard.bundle import Evidence, Fit, Fitted
from clozeguard.calibrate.calibrator import Calibrator, choose_threshold
from clozeguard.method import PROFILES
from clozeguard_export.fitting.calibration import Texts


def fit_gradmlmd(calibrator: Calibrator, guard: Fit, texts: Texts, rate: float | None) -> Fit:
    """On the guard's own texts. It is not saved."""
    other = replace(calibrator, settings=PROFILES["gradmlmd"], left_out=Counter(), notes=[])
    fitted = Fitted(block=guard.block)
    evidence = other.with_pairs(fitted, Evidence(), texts.pairs)
    if texts.clean:
        evidence = other.with_clean(fitted, evidence, texts.clean)
    return choose_threshold(other.settings, fitted, evidence, rate)


def advice(guard: Fit, gradmlmd: Fit) -> str:
    by_f1 = guard.method == "best_f1" and "f1" in guard.figures
    name, meaning = ("f1", "F1") if by_f1 else ("attacks_caught", "Attacks caught at this rate")
    ours, theirs = guard.figures[name], gradmlmd.figures[name]
    choice = "guard" if ours >= theirs else "gradmlmd: calibrate again with --profile gradmlmd"
    return f"{meaning}: guard {ours:.1%}, gradmlmd {theirs:.1%}. On these texts, use {choice}."
