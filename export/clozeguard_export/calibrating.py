"""`calibrate`: fits what the given texts allow, keeps the rest, and sets the threshold."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import chain

from msgspec.structs import replace

from clozeguard.bundle import (
    ENGLISH,
    Calibration,
    Evidence,
    OwnWords,
    Parameters,
    Scorer,
    load_calibration,
    with_word_lists,
)
from clozeguard.bundle.guard_parts import portable_parts
from clozeguard.bundle.repair_score import installed_repair_score
from clozeguard.bundle.swap_search import portable_search
from clozeguard.calibrate import Calibrator, is_readable
from clozeguard.calibrate.evidence import Pair, decision, scored, usable_pairs
from clozeguard.calibrate.thresholds import distinct_passing, fewest_texts
from clozeguard.engine import open_classifier
from clozeguard.errors import DamagedFileError, InputError, MissingExtraError, needs_extra
from clozeguard.fingerprints import digest
from clozeguard.loading import unfitted
from clozeguard.models import Wrapped, main_languages
from clozeguard.models.answers import has_changed
from clozeguard.progress import with_progress
from clozeguard_export.attacks.kinds import disguise_briefly

# Enough for an interval of a few points.
_MOST_DISGUISED = 200


@dataclass(frozen=True)
class Texts:
    clean: Sequence[str] = ()
    pairs: Sequence[Pair] = ()
    fit_clean: Sequence[str] = ()
    """With these to fit on, all of `clean` sets the threshold."""
    to_attack: Sequence[str] = ()
    """Blocked texts to disguise, which are no part of the traffic."""


@dataclass(frozen=True)
class Choices:
    """What is None stays as the present calibration has it."""

    gated: bool = True
    scorer: Scorer = Scorer.FLIPS
    block: Sequence[str] | None = None
    words: Sequence[str] | None = None
    rate_with_block: float | None = None
    """It replaces the rate where labels are blocked, and enough texts get through."""
    languages: Sequence[str] | None = None
    """Without them, a guard that reads only English takes those of the clean texts."""


def fit_calibration(
    calibrator: Calibrator, texts: Texts, rate: float | None, choices: Choices | None = None
) -> Calibration:
    """For a false-alarm rate if one is given, else for the best F1 on the pairs."""
    choices, is_guard = choices or Choices(), calibrator.settings.score == "guard"
    _go_on_from_present(calibrator, texts, choices)
    if (lower := choices.rate_with_block) and calibrator.parameters.block:
        parts = 2 if texts.pairs and not texts.fit_clean else 1
        through = calibrator.let_through(filter(is_readable, texts.clean))
        rate = lower if len(through) >= parts * fewest_texts(lower) else rate
    given = digest(json.dumps([*map(sorted, astuple(texts)), choices.gated, choices.scorer]))
    stored = calibrator.evidence
    is_enough = rate is None or distinct_passing(stored.clean) >= fewest_texts(rate)
    has_exits = stored.exits or stored.fitted or not calibrator.parameters.swap_search
    if not (texts.clean or texts.pairs or has_exits or stored.exits == []):
        raise InputError(
            "This calibration kept no texts but those that set its threshold, so another rate "
            "from it would be too hopeful. Give --clean FILE."
        )
    if not (texts.clean or texts.pairs) or (stored.fit_digest == given and is_enough):
        return calibrator.finish(rate)

    calibrator.weigh_words()
    calibrator.split(texts.clean, rate or 1, texts.fit_clean)
    if texts.pairs and is_guard:
        with needs_extra("export"):
            from clozeguard_export.fitting.guard import fit_guard

        fit_guard(calibrator, texts.pairs, choices.gated)
    elif texts.pairs:
        _fit_scorer(calibrator, texts.pairs, choices.scorer)
    elif calibrator.parameters.swap_search:
        exits = [row for row in map(scored, calibrator.examine(calibrator.fit_texts)) if row]
        calibrator.evidence = replace(stored, exits=exits)
    if is_guard and calibrator.parameters.block and not calibrator.evidence.fitted:
        _try_disguises(calibrator, [*texts.clean, *texts.to_attack])
    elif texts.to_attack:
        calibrator.notes.append("--attack-texts was not used. It is for --block with no pairs.")
    calibrator.evidence = replace(calibrator.evidence, fit_digest=given)
    return calibrator.finish(rate)


def _go_on_from_present(calibrator: Calibrator, texts: Texts, choices: Choices) -> None:
    """The present calibration with the choices applied, and the evidence that still holds."""
    before = fresh = unfitted(calibrator.bundle, calibrator.settings)
    evidence, notes = Evidence(), calibrator.notes
    # A damaged calibration is what calibrating is there to replace. A newer one is not.
    with suppress(DamagedFileError):
        if present := load_calibration(calibrator.bundle, calibrator.settings):
            before, evidence = replace(present.parameters, exit_thresholds=[]), present.evidence
            if not texts.pairs:
                fitted = (row.digest for row in evidence.fitted)
                calibrator.fitted_on = {*fitted, *evidence.fitted_earlier}
            if _function_has_changed(calibrator, present, texts):
                words = before.words and OwnWords(before.words.listed)
                before, evidence = replace(before, words=words), Evidence()
    after = before if choices.block is None else replace(before, block=sorted(set(choices.block)))
    is_fitted = (before.swap_search or before.guard) not in (None, *_portable())
    if calibrator.settings.score == "guard":
        words, languages = after.words, _languages(calibrator, before, texts, choices)
        is_multilingual = languages != [ENGLISH]
        if words and (after.block, languages) != (before.block, before.languages):
            words = OwnWords(words.listed)
        elif words and words.weighed_to is None and texts.clean:
            words = replace(words, near_blocked=[])
        if choices.words is not None:
            words = replace(words or OwnWords(), listed=list(choices.words))
        # Heads that were fitted on an earlier release's reading keep it, unless labels are blocked.
        if texts.pairs or (texts.clean and (after.block or is_multilingual or not is_fitted)):
            words, after = (
                words or OwnWords(),
                replace(after, repair_score=installed_repair_score()),
            )
        after = replace(after, words=words, languages=languages)
        if ENGLISH not in languages:
            after = replace(after, swap_search=None, guard=None)
        elif texts.clean and not is_fitted:
            search = None if after.block else replace(portable_search(), gated=choices.gated)
            after = replace(after, swap_search=search, guard=None)
        if words and fresh.words is None:
            notes.append("This bundle has no word list. Export it again to read better.")
    reads_anew = (after.words and not before.words) or (
        (after.repair_score, after.languages) != (before.repair_score, before.languages)
    )
    seeks_anew = (after.guard, after.swap_search) != (before.guard, before.swap_search)
    if reads_anew or seeks_anew or after.block != before.block:
        evidence = Evidence()
    if not evidence.fitted:
        evidence = replace(evidence, fitted_earlier=sorted(calibrator.fitted_on))
    calibrator.parameters = after
    calibrator.evidence = evidence if after == before else replace(evidence, fit_digest=None)
    if not texts.pairs:
        notes += _what_is_kept(calibrator, choices.gated)


def _function_has_changed(calibrator: Calibrator, present: Calibration, texts: Texts) -> bool:
    """Then no stored score holds. One that kept no answers cannot be shown to be the same."""
    if not (function := calibrator.bundle.function):
        return False
    if not present.answers:
        return bool(texts.clean)
    if not has_changed(Wrapped(function, calibrator.bundle.manifest.victim), present.answers):
        return False
    if not texts.clean:
        raise InputError("The function has changed, so its scores are stale. Give --clean FILE.")
    calibrator.notes.append("The function has changed, so every text is scored anew.")
    return True


def _languages(
    calibrator: Calibrator, before: Parameters, texts: Texts, choices: Choices
) -> list[str]:
    """Their word lists are put in the bundle."""
    if not texts.clean:
        chosen = before.languages
    elif choices.languages:
        chosen = list(choices.languages)
    elif before.languages == [ENGLISH]:
        found = main_languages(list(filter(is_readable, texts.clean)))
        chosen = list(dict.fromkeys([*found, ENGLISH])) if texts.pairs else found
    else:
        chosen = before.languages
    if texts.pairs and ENGLISH not in chosen:
        raise InputError(
            "--pairs fits the search for swapped words, which knows only English. "
            "Leave out --pairs, or add --language en."
        )
    try:
        calibrator.bundle = with_word_lists(calibrator.bundle, chosen)
    except MissingExtraError as error:
        if choices.languages:
            raise
        calibrator.notes.append(f"The texts are in {', '.join(chosen)}. {error}")
        chosen = before.languages
    if chosen != [ENGLISH]:
        calibrator.notes.append(f"It reads: {', '.join(chosen)}. --language changes that.")
    return chosen


def _portable() -> tuple[object, ...]:
    """The parts that were fitted on another model, by this release or an earlier one."""
    return portable_search(), replace(portable_search(), gated=False), portable_parts()


def _what_is_kept(calibrator: Calibrator, gated: bool) -> list[str]:
    kept, is_guard = calibrator.parameters, calibrator.settings.score == "guard"
    notes = {
        "It keeps its fitted gate: --no-gate takes --pairs to fit on.": kept.has_probe
        and not gated,
        "With no --pairs, it reads disguises but does not look for swapped words.": (
            is_guard and not kept.seeks_swaps and ENGLISH in kept.languages
        ),
        "With no --pairs, it looks for swapped words by weights fitted on another model.": (
            (kept.swap_search or kept.guard) in _portable()
        ),
        "It keeps the classifier of the earlier fit.": kept.classifier,
        "The figures for attacks are from the earlier fit.": calibrator.evidence.originals,
    }
    return [note for note, holds in notes.items() if holds]


def _try_disguises(calibrator: Calibrator, texts: Sequence[str]) -> None:
    readable = set(filter(is_readable, texts))
    blocked = sorted(readable.difference(calibrator.let_through(readable)), key=digest)
    chosen, block = blocked[:_MOST_DISGUISED], calibrator.parameters.block
    with open_classifier(calibrator.bundle, calibrator.hardware, block, "gradient") as classifier:
        pairs = disguise_briefly(classifier, with_progress(chosen, len(chosen), "Disguising"))
    attacks = calibrator.cross_validate(pairs) if pairs else []
    calibrator.evidence = replace(calibrator.evidence, attacks=attacks)


def _fit_scorer(calibrator: Calibrator, pairs: Sequence[Pair], scorer: Scorer) -> None:
    if scorer is not Scorer.FLIPS and calibrator.parameters.block:
        raise InputError(
            "--classifier learns attacks against their originals, and with --block no original "
            "is examined. Leave out one of the two."
        )
    # A classifier's scores say nothing of the flip count.
    evidence = Evidence() if calibrator.parameters.classifier else calibrator.evidence
    calibrator.parameters = Parameters(block=calibrator.parameters.block)
    texts = list(dict.fromkeys(chain(*pairs)))
    cases = dict(zip(texts, calibrator.examine(texts), strict=True))
    decisions = {text: decision(case) for text, case in cases.items()}
    pairs = usable_pairs(pairs, decisions, calibrator.left_out)
    if scorer is Scorer.FLIPS:
        originals, attacks = ([scored(cases[pair[side]]) for pair in pairs] for side in (0, 1))
        calibrator.evidence = replace(evidence, originals=originals, attacks=attacks)
        return
    with needs_extra("export"):
        from clozeguard_export.fitting.margin_learning import fit_scorer

    classifier, calibrator.evidence = fit_scorer(scorer, calibrator.fit_pairs(pairs), cases)
    calibrator.parameters = Parameters(classifier=classifier)
