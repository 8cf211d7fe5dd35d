"""`calibrate`: fits what the given texts allow, keeps the rest, and sets the threshold."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import chain

from msgspec import structs
from msgspec.structs import replace

from clozeguard.bundle import Calibration, Evidence, Parameters, load_calibration
from clozeguard.bundle.calibration import REVISION
from clozeguard.bundle.margin_classifier import Scorer
from clozeguard.bundle.migrate import INSTALLED, installed_thresholds
from clozeguard.bundle.parameters import (
    LEAST_THRESHOLD,
    SwapSearch,
    installed_repair_score,
    installed_search,
)
from clozeguard.bundle.word_list import with_word_lists
from clozeguard.deadline import Deadline
from clozeguard.errors import DamagedFileError, InputError, MissingExtraError, needs_extra
from clozeguard.loading import open_classifier, unfitted
from clozeguard.models import Wrapped
from clozeguard.models.answers import has_changed
from clozeguard.models.decisions import rule_for
from clozeguard.progress import with_progress
from clozeguard.text.fingerprints import digest
from clozeguard.text.language import main_languages
from clozeguard.text.vocabulary import OwnWords
from clozeguard.text.word_lists import ENGLISH, WORD_LIST
from clozeguard_export.attacks.kinds import disguise_briefly
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.evidence import decision, scored, usable_pairs
from clozeguard_export.calibration.families import is_readable
from clozeguard_export.calibration.thresholds import check_rate, distinct_passing, fewest_texts
from clozeguard_export.measures import Pair

# Enough for an interval of a few points.
_WEIGHING_SECONDS = 45
_MOST_DISGUISED = 200
_DECIDE_SCORES = ("block", "languages", "repair_score", "swap_search")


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
    if texts.pairs or not is_guard:
        calibrator.bundle.manifest.require_mlm()
    present, has_texts = _present(calibrator), bool(texts.clean or texts.pairs)
    if present and rate and present.method == INSTALLED and not has_texts:
        check_rate(rate)
        return replace(
            present, **installed_thresholds(rate, present.block, bool(present.swap_search))
        )
    _start_from(present, calibrator, texts, choices)
    if (lower := choices.rate_with_block) and calibrator.parameters.block:
        parts = 2 if texts.pairs and not texts.fit_clean else 1
        through = calibrator.let_through(filter(is_readable, texts.clean))
        rate = lower if len(through) >= parts * fewest_texts(lower) else rate
    given = digest(json.dumps([*map(sorted, astuple(texts)), choices.gated, choices.scorer]))
    stored = calibrator.evidence
    is_enough = rate is None or distinct_passing(stored.clean) >= fewest_texts(rate)
    has_exits = stored.exits or stored.fitted or not calibrator.parameters.swap_search
    if not (has_texts or has_exits or stored.exits == []):
        raise InputError(
            "This calibration kept no texts but those that set its threshold, so another rate "
            "from it would be too hopeful. Give --clean FILE."
        )
    if not has_texts:
        return replace(calibrator.finish(rate), revision=present.revision if present else REVISION)
    if stored.fit_digest == given and is_enough:
        return calibrator.finish(rate)

    calibrator.weigh_words()
    calibrator.split(texts.clean, rate or 1, texts.fit_clean)
    if texts.pairs and is_guard:
        with needs_extra("export"):
            from clozeguard_export.calibration.swap_fitting import fit_guard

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


def installed_calibration(
    calibrator: Calibrator, block: Sequence[str], words: Sequence[str], languages: Sequence[str]
) -> Calibration:
    """For a guard with no traffic yet. It reads disguises, at the threshold that `wrap` has."""
    rule_for(calibrator.bundle.manifest.victim, block)
    calibrator.bundle = with_word_lists(calibrator.bundle, languages)
    calibrator.parameters = Parameters(
        block=sorted(set(block)),
        words=OwnWords(list(words)),
        repair_score=installed_repair_score(),
        languages=list(languages),
    )
    calibrator.weigh_words(Deadline(1000 * _WEIGHING_SECONDS))
    return Calibration(
        **structs.asdict(calibrator.parameters),
        settings=calibrator.settings,
        threshold=LEAST_THRESHOLD,
        method=INSTALLED,
        figures={},
    )


def _present(calibrator: Calibrator) -> Calibration | None:
    """A damaged calibration is what calibrating is there to replace. A newer one is not."""
    with suppress(DamagedFileError):
        return load_calibration(calibrator.bundle, calibrator.settings)
    return None


def _start_from(
    present: Calibration | None, calibrator: Calibrator, texts: Texts, choices: Choices
) -> None:
    """The present parameters with the choices applied, and the evidence that still holds."""
    before, evidence = unfitted(calibrator.settings, calibrator.bundle.has_graph("mlm")), Evidence()
    if present:
        before, evidence = replace(present.parameters, exit_thresholds=[]), present.evidence
        if not texts.pairs:
            fitted = (row.digest for row in evidence.fitted)
            calibrator.fitted_on = {*fitted, *evidence.fitted_earlier}
        if _function_has_changed(calibrator, present, texts):
            before = replace(before, words=before.words and OwnWords(before.words.listed))
            evidence = Evidence()
        if present.revision != REVISION and (texts.clean or texts.pairs):
            evidence = Evidence()
    after = before if choices.block is None else replace(before, block=sorted(set(choices.block)))
    if calibrator.settings.score == "guard":
        after = _guard_for(calibrator, before, after.block, texts, choices)
    if any(getattr(after, name) != getattr(before, name) for name in _DECIDE_SCORES):
        evidence = Evidence()
    if not evidence.fitted:
        evidence = replace(evidence, fitted_earlier=sorted(calibrator.fitted_on))
    calibrator.parameters = after
    calibrator.evidence = evidence if after == before else replace(evidence, fit_digest=None)
    if not texts.pairs:
        calibrator.notes += _what_is_kept(calibrator, choices.gated)


def _guard_for(
    calibrator: Calibrator, before: Parameters, block: list[str], texts: Texts, choices: Choices
) -> Parameters:
    words, languages = before.words or OwnWords(), _languages(calibrator, before, texts, choices)
    if (block, languages) != (before.block, before.languages):
        words = OwnWords(words.listed)
    elif words.weighed_to is None and texts.clean:
        words = replace(words, near_blocked=[])
    if choices.words is not None:
        words = replace(words, listed=list(choices.words))
    search = before.swap_search
    is_fitted = search is not None and not _is_installed(search)
    if ENGLISH not in languages or not calibrator.bundle.has_graph("mlm"):
        search = None
    elif texts.clean and not is_fitted:
        search = None if block else replace(installed_search(), gated=choices.gated)
    # Fitted heads have learnt the scores of the repairs that they were fitted with.
    is_renewed = texts.pairs or (texts.clean and (block or languages != [ENGLISH] or not is_fitted))
    score = installed_repair_score() if is_renewed else before.repair_score
    if WORD_LIST not in calibrator.bundle.manifest.resources:
        calibrator.notes.append("This bundle has no word list. Export it again to read better.")
    return replace(
        before,
        block=block,
        words=words,
        languages=languages,
        swap_search=search,
        repair_score=score,
    )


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


def _is_installed(search: SwapSearch | None) -> bool:
    """Then it was fitted on another model."""
    return search is not None and replace(search, gated=True) == installed_search()


def _what_is_kept(calibrator: Calibrator, gated: bool) -> list[str]:
    kept, is_guard = calibrator.parameters, calibrator.settings.score == "guard"
    notes = {
        "It keeps its fitted gate: --no-gate takes --pairs to fit on.": kept.has_probe
        and not gated,
        "With no --pairs, it reads disguises but does not look for swapped words.": (
            is_guard and not kept.swap_search and ENGLISH in kept.languages
        ),
        "With no --pairs, it looks for swapped words by weights fitted on another model.": (
            _is_installed(kept.swap_search)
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
        from clozeguard_export.calibration.margin_learning import fit_scorer

    classifier, calibrator.evidence = fit_scorer(scorer, calibrator.fit_pairs(pairs), cases)
    calibrator.parameters = Parameters(classifier=classifier)
