"""How the arguments of `Detector.load` and `Detector.wrap` become an engine."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

from msgspec import structs

from clozeguard.bundle import (
    ENGLISH,
    WORD_LIST,
    Bundle,
    Calibration,
    OwnWords,
    Parameters,
    Settings,
    load_calibration,
)
from clozeguard.bundle.calibration import calibrations_in_force
from clozeguard.bundle.guard_parts import portable_parts
from clozeguard.bundle.repair_score import LEAST_THRESHOLD, installed_repair_score
from clozeguard.bundle.swap_search import portable_search
from clozeguard.engine import Engine, open_engine
from clozeguard.errors import InputError, ModelError
from clozeguard.load_options import LoadOptions
from clozeguard.method import Components, rankers, stages_for
from clozeguard.models import Lexicon, Wrapped, rule_for, vocabularies_of
from clozeguard.models.answers import Sameness
from clozeguard.models.spelling.vocabularies import installed_vocabularies
from clozeguard.moderation.moderator import Moderator
from clozeguard.moderation.policy import Policy
from clozeguard.runtime import Hardware, check_runtime, open_device

# About as many as a tokenizer knows whole.
_LEXICON_WORDS = 30_000


def load(options: LoadOptions) -> Engine:
    """Verify a bundle, and load it with its calibration."""
    check_runtime(options.hardware)
    bundle, settings = options.open(), options.settings
    watched = _watched(options.watch_labels, rule_for(bundle.manifest.victim).watchable)
    bundle.verify()
    calibration, threshold = load_calibration(bundle, settings), options.threshold
    parameters = calibration.parameters if calibration else unfitted(bundle, settings)
    if not calibration and (others := calibrations_in_force(bundle)):
        # With no verdicts to give, it must still block what the classifier does.
        parameters = structs.replace(parameters, block=others[0].block)
    if options.block is not None:
        parameters = structs.replace(parameters, block=sorted(set(options.block)))
    engine = open_engine(bundle, settings, options.hardware, parameters, options.exact)
    components = replace(engine.components, threshold=threshold, watch_labels=watched)
    if threshold is None and calibration:
        engine.false_alarm_rate = calibration.false_alarm_rate
        components = replace(
            components,
            threshold=calibration.threshold,
            long_thresholds=calibration.long_thresholds,
            sameness=_sameness(bundle, calibration),
        )
    engine.components = components
    return engine


def _sameness(bundle: Bundle, calibration: Calibration) -> Sameness | None:
    if not (bundle.function and calibration.answers):
        return None
    sameness = Sameness(calibration.answers)
    function = Wrapped(replace(bundle.function, patience=0), bundle.manifest.victim)
    # One that is down for now must not stop the guard from loading.
    with suppress(ModelError):
        sameness.compare(function.rule, function.classify(sameness.stored.texts))
    return sameness


def load_function(classifier: Wrapped, options: LoadOptions) -> Engine:
    """A function and the plain reading, which need no bundle."""
    vocabularies = installed_vocabularies(options.languages)
    parameters = Parameters(
        block=list(options.block or ()),
        repair_score=installed_repair_score(),
        languages=list(vocabularies),
    )
    threshold = LEAST_THRESHOLD if options.threshold is None else options.threshold
    components = Components(classifier, None, rankers.every_word, options.settings, threshold)
    components = replace(components, parameters=parameters, vocabularies=vocabularies)
    if english := vocabularies.get(ENGLISH):
        components = replace(components, lexicon=Lexicon(islice(english.readings, _LEXICON_WORDS)))
    graphs = open_device(Hardware("cpu"), "fp32", [])
    return Engine(stages_for(options.settings, parameters), components, graphs)


def moderator_of(components: Components, policy: Policy) -> Moderator:
    return Moderator(policy.blocking(components.parameters.block), components.vocabularies)


def moderator_for_scan(options: LoadOptions) -> Moderator:
    """With no model loaded."""
    bundle = options.open()
    fit = load_calibration(bundle, options.settings) or Parameters()
    vocabularies = vocabularies_of(bundle, fit.languages, fit.words) if fit.words else {}
    return Moderator(options.policy.blocking(fit.block), vocabularies, is_for_a_file=True)


def unfitted(bundle: Bundle, settings: Settings) -> Parameters:
    """What gives scores where there is no calibration."""
    if settings.score != "guard":
        return Parameters()
    if WORD_LIST not in bundle.manifest.resources:
        # As in the release that made this bundle.
        return Parameters(guard=portable_parts())
    return Parameters(
        swap_search=portable_search(), words=OwnWords(), repair_score=installed_repair_score()
    )


def _watched(chosen: list[str] | None, labels: list[str]) -> frozenset[str] | None:
    if chosen is None:
        return None
    if not chosen or not set(chosen).issubset(labels):
        raise InputError(f"The labels to watch must be among {labels}, not {chosen}.")
    return frozenset(chosen)
