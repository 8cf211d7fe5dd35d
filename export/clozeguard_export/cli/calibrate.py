"""`clozeguard calibrate`."""

import os
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from clozeguard import BundleError, CudaOptions, Detector, InputError
from clozeguard.calibration import save_calibration
from clozeguard.cli import options
from clozeguard.cli.terminal import console, printable, warn, with_progress
from clozeguard.default_bundle import open_bundle
from clozeguard.profiles import DEFAULT_PROFILE, resolve_settings
from clozeguard.records import read_pairs, read_texts
from clozeguard_export.calibration import Fit, collect_scores, fit_threshold
from clozeguard_export.thresholds import check_enough_texts, comfortable_count, wilson_interval

_DEFAULT_RATE = 0.05


def calibrate(
    bundle: options.BundleOption = None,
    pairs: Annotated[
        list[Path] | None,
        typer.Option(help="JSONL with 'original' and 'adversarial' fields. May be repeated."),
    ] = None,
    clean: Annotated[Path | None, typer.Option(help="Ordinary texts, as text or JSONL.")] = None,
    fpr: Annotated[
        float | None,
        typer.Option(help=f"The false-alarm rate to allow on --clean; {_DEFAULT_RATE} by default."),
    ] = None,
    profile: options.ProfileOption = DEFAULT_PROFILE,
    device: options.DeviceOption = "auto",
    r: options.RateOption = None,
    k: options.RefillsOption = None,
    threads: options.ThreadsOption = None,
    cuda_memory_mb: options.CudaMemoryOption = CudaOptions.memory_mb,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Set a bundle's threshold: for a false-alarm rate on --clean, or the best F1 on --pairs."""
    settings = resolve_settings(profile, r, k)
    if clean is None and (fpr is not None or not pairs):
        raise InputError("Give --clean FILE to set a false-alarm rate, or --pairs FILE alone.")
    attack_pairs = [pair for path in pairs or [] for pair in read_pairs(path)]
    clean_texts = []
    if clean is not None:
        clean_texts = read_texts(clean, column, file_format)
        fpr = _DEFAULT_RATE if fpr is None else fpr
        check_enough_texts(len(set(clean_texts)), fpr)
    opened = open_bundle(bundle)
    if not os.access(opened.folder, os.W_OK):
        raise BundleError(f"{opened.folder} is read-only. Calibrate a copy of it.")

    # Any threshold keeps the present calibration, which may be damaged, from being read.
    detector = Detector.load(
        opened.folder,
        profile,
        device,
        r=r,
        k=k,
        threads=threads,
        threshold=0,
        cuda=CudaOptions(memory_mb=cuda_memory_mb),
    )
    if device == "auto":
        warn(detector.device_note)
    texts = list(dict.fromkeys(chain(clean_texts, *attack_pairs)))
    detections = with_progress(detector.detect_stream(texts), len(texts), "Scoring")
    scores = collect_scores(dict(zip(texts, detections, strict=True)), clean_texts, attack_pairs)
    for cause, count in scores.left_out.items():
        warn(f"Left out {count} {cause}.")
    fit = fit_threshold(scores, fpr)
    path = save_calibration(opened, settings, fit.threshold, fit.method, fit.figures)

    _report(fit)
    console().print(printable(f"Saved for r = {settings.r:g}, k = {settings.k} in {path}"))
    if fpr is not None and len(scores.clean) < comfortable_count(fpr):
        warn(
            f"Warning: {len(scores.clean)} clean texts are few for a rate of {fpr:g}, so the real "
            f"rate may be far from it. About {comfortable_count(fpr)} would be steady."
        )


def _report(fit: Fit) -> None:
    out, figures = console(), fit.figures
    out.print(f"Threshold {fit.threshold:.4f}. On the texts given, with 95% intervals:")
    for share, count, meaning in (
        ("clean_flagged", "clean_texts", "Clean texts flagged"),
        ("attacks_caught", "pairs", "Attacks caught"),
        ("originals_flagged", "pairs", "Their originals flagged"),
    ):
        if share in figures:
            low, high = wilson_interval(figures[share], int(figures[count]))
            out.print(
                f"  {meaning:<25}{figures[share]:.1%} of {figures[count]} ({low:.1%} to {high:.1%})"
            )
    if "f1" in figures:
        out.print(f"  {'F1':<25}{figures['f1']:.3f}")
