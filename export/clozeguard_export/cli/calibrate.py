"""`clozeguard calibrate`."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Option

from clozeguard import BundleError, InputError
from clozeguard.bundle import Bundle, Calibration, Settings, calibration_path, load_calibration
from clozeguard.bundle.calibration import restore_earlier
from clozeguard.bundle.default import open_bundle
from clozeguard.bundle.margin_classifier import Scorer
from clozeguard.bundle.migrate import INSTALLED
from clozeguard.bundle.private import make_private_folder
from clozeguard.cli import console, options, warn
from clozeguard.errors import DamagedFileError
from clozeguard.models import rule_for
from clozeguard.profiles import DEFAULT_PROFILE, PROFILES, resolve_settings
from clozeguard.readers import read_pairs
from clozeguard.readers.word_lists import read_words
from clozeguard.runtime import Hardware, check_runtime
from clozeguard.runtime.function import Function
from clozeguard.text.escapes import printable
from clozeguard.text.word_lists import ENGLISH, checked_languages
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.recalibrate import (
    Choices,
    Texts,
    fit_calibration,
    installed_calibration,
)
from clozeguard_export.calibration.saving import earlier_guard, put_in_force
from clozeguard_export.calibration.thresholds import check_enough_texts
from clozeguard_export.cli.trade_offs import advice, describe, warnings
from clozeguard_export.stock import is_stock

_DEFAULT_RATE, _RATE_WITH_BLOCK = 0.05, 0.01


@options.with_flags(hardware=options.hardware_flags, function=options.function_flags)
def calibrate(
    function: Function | None,
    hardware: Hardware,
    bundle: options.OwnBundleOption = None,
    pairs: Annotated[
        list[Path] | None, Option(help="Attacks with their originals. May be repeated.")
    ] = None,
    clean: Annotated[list[Path] | None, Option(help="Ordinary texts. May be repeated.")] = None,
    fpr: Annotated[
        float | None,
        Option(
            help=f"The false-alarm rate to allow on --clean. By default the present one, or "
            f"else {_DEFAULT_RATE}, or with --block {_RATE_WITH_BLOCK} if texts are enough."
        ),
    ] = None,
    block: options.BlockOption = None,
    unblock: options.UnblockOption = False,
    words: options.WordsOption = None,
    fit_clean: Annotated[
        list[Path] | None, Option(help="Ordinary texts to learn from. By default, half of --clean.")
    ] = None,
    gate: Annotated[bool, Option(help="Without it the masked model reads every text.")] = True,
    compare: Annotated[
        bool, Option(help="After fitting with no hidden states, say if gradmlmd does better.")
    ] = True,
    classifier: Annotated[
        Scorer | None, Option(help="For mlmd and gradmlmd: fit this on --pairs.")
    ] = None,
    profile: options.ProfileOption = DEFAULT_PROFILE,
    r: options.RateOption = None,
    k: options.RefillsOption = None,
    column: options.ColumnOption = "text",
    second_column: options.SecondColumnOption = None,
    file_format: options.FormatOption = None,
    attack_texts: options.AttackTextsOption = None,
    language: options.LanguageOption = None,
    force: options.ForceOption = False,
    installed: Annotated[
        bool,
        Option("--installed", help="With --block and no texts yet: take the installed threshold."),
    ] = False,
    undo: Annotated[bool, Option(help="Go back to the calibration before this one.")] = False,
) -> None:
    """Set a bundle's threshold: for a false-alarm rate on --clean, or the best F1 on --pairs.

    For the guard profile, --pairs also fits its gate and heads.
    """

    @cache
    def opened() -> Bundle:
        return open_bundle(options.own_bundle(bundle), function)

    def read(paths: list[Path] | None) -> list[str]:
        side = opened().manifest.victim.guarded_side if second_column else None
        layout = (column, second_column), file_format, side
        return [text for path in paths or [] for text in options.read_inputs(path, *layout)]

    settings = resolve_settings(profile, r, k)
    if undo:
        if clean or pairs or fpr is not None:
            raise InputError(
                "--undo goes back to the earlier calibration, and takes no texts or rate."
            )
        restore_earlier(calibration_path(Bundle.open(options.own_bundle(bundle)), settings))
        console().print("The earlier calibration is in force again.")
        return
    if installed:
        if not block or clean or pairs or fpr is not None or settings.score != "guard":
            raise InputError(
                "--installed is for the guard. It takes --block, and no texts or rate."
            )
        listed = sorted({word for path in words or [] for word in read_words(path, column)})
        _install(Calibrator(opened(), settings, hardware), block, listed, language, force)
        return
    fits_guard = bool(pairs) and settings.score == "guard"
    if not clean and (fpr is not None) == bool(pairs):
        raise InputError("Give --clean FILE to set a false-alarm rate, or --pairs FILE alone.")
    if fit_clean and not fits_guard:
        raise InputError("--fit-clean is for fitting the guard profile, and needs --pairs.")
    if classifier and (not pairs or settings.score == "guard"):
        raise InputError("--classifier needs --pairs, and --profile gradmlmd or mlmd.")
    if attack_texts and (pairs or not clean or settings.score != "guard"):
        raise InputError("--attack-texts is for the guard profile, with --clean and no --pairs.")
    if block and unblock:
        raise InputError("Give --block or --unblock, not both.")
    if (block or unblock or words) and not (clean or pairs):
        raise InputError("--block, --unblock and --words change the scores. Give --clean FILE too.")
    if words and settings.score != "guard":
        raise InputError("--words is for the guard profile.")
    if language and not (clean and settings.score == "guard"):
        raise InputError("--language is for the guard profile. Give --clean FILE too.")
    languages = checked_languages(language) if language else None
    check_runtime(hardware)
    listed = sorted({word for path in words or [] for word in read_words(path, column)})
    labels, lower = [] if unblock else block or None, None
    present = _present(Bundle.open(options.own_bundle(bundle)), settings)
    if labels is None and present and present.block and (clean or pairs):
        labels = present.block
        warn(f"It goes on blocking: {', '.join(labels)}.")
    if clean and fpr is None:
        fpr, lower = _inherited_rates(present, labels)
    choices = Choices(
        gate, classifier or Scorer.FLIPS, labels, listed if words else None, lower, languages
    )
    clean_texts = read(clean)
    if clean and fpr is not None:
        check_enough_texts(len(set(clean_texts)), fpr)
    left_out: Counter[str] = Counter()
    attacks = [pair for path in pairs or [] for pair in read_pairs(path, left_out)]
    texts = Texts(clean_texts, attacks, read(fit_clean), read(attack_texts))
    rule_for(opened().manifest.victim, block or ())
    if opened().manifest.victim.guarded_side and (pairs or (clean and not second_column)):
        raise InputError(
            "This classifier takes pairs. Give --clean with --second-column, "
            "or run 'clozeguard protect' to fit on attacks."
        )
    if not os.access(opened().folder, os.W_OK):
        raise BundleError(f"{opened().folder} is read-only. Calibrate a copy of it.")

    make_private_folder(opened().folder)
    calibrator = Calibrator(opened(), settings, hardware, left_out=left_out)
    try:
        fit = fit_calibration(calibrator, texts, fpr, choices)
    finally:
        for cause, count in calibrator.left_out.items():
            warn(f"Left out {count} {cause}.")
        for note in calibrator.notes:
            warn(note)
    path = put_in_force(calibrator, fit, force)

    for part in describe(fit):
        console().print(part, soft_wrap=False)
    console().print("\n" + printable(f"Saved in {path}"))
    if compare and fits_guard and not fit.has_probe:
        other = Calibrator(opened(), PROFILES["gradmlmd"], hardware)
        rate = fit.figures.get("target_false_alarm_rate")
        console().print(advice(fit, fit_calibration(other, texts, rate, Choices(block=fit.block))))
    for warning in warnings(fit):
        warn(f"Warning: {warning}")


def _install(
    calibrator: Calibrator,
    block: list[str],
    words: list[str],
    language: list[str] | None,
    force: bool,
) -> None:
    present = earlier_guard(calibrator.bundle.folder)
    if present and present.method != INSTALLED and not force:
        raise InputError("It is calibrated on your own texts. Pass --force to replace that.")
    fit = installed_calibration(calibrator, block, words, checked_languages(language or [ENGLISH]))
    console().print(printable(f"Saved in {put_in_force(calibrator, fit, force)}"))
    warn("Its false-alarm rate is not known. When you have texts, run 'clozeguard protect'.")


def _present(bundle: Bundle, settings: Settings) -> Calibration | None:
    """What its user last asked for, which the shipped calibration does not say."""
    if settings.score == "guard":
        return earlier_guard(bundle.folder)
    with suppress(DamagedFileError):
        if (found := load_calibration(bundle, settings)) and not is_stock(found):
            return found
    return None


def _inherited_rates(
    present: Calibration | None, block: Sequence[str] | None
) -> tuple[float, float | None]:
    """The rate, and a lower one to take if labels are blocked and there are texts enough."""
    if not (present and (rate := present.figures.get("target_false_alarm_rate"))):
        return _DEFAULT_RATE, _RATE_WITH_BLOCK
    warn(f"The rate was {rate:g}, and is not raised unless you give --fpr.")
    return rate, min(rate, _RATE_WITH_BLOCK) if block and not present.block else None
