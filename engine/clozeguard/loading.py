"""Opens a bundle's models on a device, with the calibration that fits them."""

import logging
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

from msgspec import structs

from clozeguard.bundle.calibration import (
    REVISION,
    Calibration,
    Settings,
    calibrations_in_force,
    load_calibration,
)
from clozeguard.bundle.feedback import feedback_stamp
from clozeguard.bundle.manifest import LEXICON, Bundle, Role
from clozeguard.bundle.migrate import read_feedback
from clozeguard.bundle.parameters import (
    LEAST_THRESHOLD,
    Parameters,
    installed_repair_score,
    installed_search,
)
from clozeguard.bundle.thesaurus import read_thesaurus
from clozeguard.bundle.word_list import vocabularies_of
from clozeguard.calls import Calls
from clozeguard.errors import DeviceError, InputError, ModelError
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_texts
from clozeguard.guard.examine import examine
from clozeguard.guard.lessons import Lessons
from clozeguard.models.answers import Sameness
from clozeguard.models.classifier import Classifier
from clozeguard.models.decisions import rule_for
from clozeguard.models.masked_model import MaskedModel
from clozeguard.models.victim import Victim
from clozeguard.models.wrapped import Wrapped
from clozeguard.moderation.moderator import Moderator
from clozeguard.moderation.policy import Policy
from clozeguard.options import LoadOptions
from clozeguard.paper import gradmlmd
from clozeguard.runtime import GraphSet
from clozeguard.runtime.choice import check_runtime, open_device
from clozeguard.runtime.hardware import Hardware
from clozeguard.text.language import identify
from clozeguard.text.lexicon import Lexicon
from clozeguard.text.vocabularies import Vocabularies, installed_vocabularies
from clozeguard.text.vocabulary import OwnWords
from clozeguard.text.words import Words

logger = logging.getLogger("clozeguard")

_WARM_UP_TEXT = "a stunwning piece"


@dataclass
class Engine:
    components: Components
    graphs: GraphSet
    false_alarm_rate: float | None = None
    bundle: Bundle | None = None
    calls: Calls = field(default_factory=Calls)
    _feedback_stamp: object = None

    def refresh(self) -> None:
        """Take in the bundle's feedback, if that has changed. Texts under way keep the old."""
        if self.bundle and (stamp := feedback_stamp(self.bundle.folder)) != self._feedback_stamp:
            lessons = Lessons(read_feedback(self.bundle.folder).in_force)
            self.components, self._feedback_stamp = replace(self.components, lessons=lessons), stamp

    def warm_up(self) -> None:
        """So that the first text is no slower than the next. A function is not called for it."""
        components = self.components
        identify(Words(_WARM_UP_TEXT))
        for vocabulary in components.vocabularies.values():
            vocabulary.by_skeleton  # noqa: B018
        if not components.classifier.is_opaque:
            list(examine_texts([_WARM_UP_TEXT], components))

    def close(self) -> None:
        """Once the calls under way have their answers."""
        self.calls.close()
        self.graphs.close()
        if isinstance(self.components.classifier, Wrapped):
            self.components.classifier.caller.close()


def load(options: LoadOptions) -> Engine:
    """Verify a bundle, and load it with its calibration."""
    check_runtime(options.hardware)
    bundle, settings = options.open(), options.settings
    watched = _watched(options.watch_labels, rule_for(bundle.manifest.victim).watchable)
    with ThreadPoolExecutor(1) as pool:
        # Hashing leaves Python free for the table of languages, which is not the bundle's.
        verifying = pool.submit(bundle.verify)
        identify(Words(_WARM_UP_TEXT))
        verifying.result()
    calibration = load_calibration(bundle, settings)
    parameters = (
        calibration.parameters if calibration else unfitted(settings, bundle.has_graph("mlm"))
    )
    if not calibration and (others := calibrations_in_force(bundle)):
        # With no verdicts to give, it must still block what the classifier does.
        parameters = structs.replace(parameters, block=others[0].block)
    if options.block is not None:
        parameters = structs.replace(parameters, block=sorted(set(options.block)), shortcut=None)
    if calibration and calibration.revision != REVISION:
        logger.warning(
            "%s was calibrated for another release's guard, and is mapped to this one's. "
            "'clozeguard calibrate' or 'clozeguard protect' would catch more.",
            bundle.folder,
        )

    engine = open_engine(bundle, settings, options.hardware, parameters, options.exact)
    engine.components = replace(
        engine.components,
        threshold=options.threshold,
        watch_labels=watched,
        # An estimate is too rough to hold against a chance.
        takes_shortcut=options.shortcut and options.policy.review_above is None,
    )
    if options.threshold is None and calibration:
        engine.false_alarm_rate = calibration.false_alarm_rate
        engine.components = replace(
            engine.components,
            threshold=calibration.threshold,
            long_thresholds=calibration.long_thresholds,
            hurried_threshold=calibration.hurried_threshold,
            sameness=_sameness(bundle, calibration),
        )
    if options.warms_up:
        engine.warm_up()
    return engine


def load_function(classifier: Wrapped, options: LoadOptions) -> Engine:
    """With no bundle, the guard reads disguises and passages by the installed parts."""
    vocabularies = installed_vocabularies(options.languages)
    parameters = Parameters(
        block=list(options.block or ()),
        repair_score=installed_repair_score(),
        languages=list(vocabularies),
    )
    threshold = LEAST_THRESHOLD if options.threshold is None else options.threshold
    components = Components(
        examine,
        classifier,
        None,
        options.settings,
        threshold,
        parameters=parameters,
        vocabularies=vocabularies,
    )
    (engine := Engine(components, open_device(Hardware("cpu"), "fp32", []))).warm_up()
    return engine


def open_engine(
    bundle: Bundle,
    settings: Settings,
    hardware: Hardware,
    parameters: Parameters,
    exact: bool = True,
) -> Engine:
    """Load only what these parameters need. The bundle must have been verified."""
    if hardware.cuda.capture and bundle.manifest.victim.route != "fused":
        raise DeviceError(
            "CUDA graphs can be captured only for a classifier that took the fused route. "
            "Load this bundle without capture."
        )
    is_guard, role = settings.score == "guard", _answering_role(bundle, settings, parameters)
    if not is_guard:
        bundle.manifest.require_mlm()
    unmasks = bundle.has_graph("mlm") and (not is_guard or parameters.repair_score is not None)
    roles: list[Role] = [] if bundle.function else [role, "victim"]
    weights = bundle.weights_of([*roles, "mlm"] if unmasks else roles)
    graphs = open_device(hardware, bundle.manifest.precision, weights)
    with ExitStack() as on_failure:
        on_failure.callback(graphs.close)
        k, context = 1 if is_guard else settings.k, settings.context_tokens
        components = Components(
            examine if is_guard else gradmlmd,
            classifier_of(
                bundle, graphs, role, parameters.block, exact, bool(parameters.repair_score)
            ),
            MaskedModel(bundle, graphs, k, context, is_guard) if unmasks else None,
            settings,
            parameters=parameters,
            vocabularies=_vocabularies(bundle, parameters),
            exact=exact,
            is_for_the_edge=bundle.manifest.edge,
        )
        components.classifier.shortcut = parameters.shortcut
        if parameters.swap_search:
            components = replace(components, thesaurus=read_thesaurus(bundle))
        if parameters.swap_search and not parameters.block:
            words = bundle.path(LEXICON).read_text(encoding="utf-8").split()
            components = replace(components, lexicon=Lexicon(words))
        (engine := Engine(components, graphs, bundle=bundle)).refresh()
        on_failure.pop_all()
    return engine


@contextmanager
def open_classifier(
    bundle: Bundle, hardware: Hardware, block: Collection[str] = (), role: Role = "label"
) -> Iterator[Classifier]:
    """The classifier alone."""
    weights = bundle.weights_of([role, "label", "victim"])
    with closing(open_device(hardware, bundle.manifest.precision, weights)) as graphs:
        yield classifier_of(bundle, graphs, role, block)


def classifier_of(
    bundle: Bundle,
    graphs: GraphSet,
    role: Role = "label",
    block: Collection[str] = (),
    exact: bool = True,
    caches: bool = False,
) -> Classifier:
    if bundle.function:
        return Wrapped(bundle.function, bundle.manifest.victim, block)
    return Victim(bundle, graphs, role, block, exact, caches)


def unfitted(settings: Settings, has_mlm: bool = True) -> Parameters:
    """What gives scores where there is no calibration."""
    if settings.score != "guard":
        return Parameters()
    return Parameters(
        swap_search=installed_search() if has_mlm else None,
        words=OwnWords(),
        repair_score=installed_repair_score(),
    )


def moderator_of(components: Components, policy: Policy) -> Moderator:
    return Moderator(policy.blocking(components.parameters.block), components.vocabularies)


def moderator_for_scan(options: LoadOptions) -> Moderator:
    """With no model loaded."""
    bundle = options.open()
    fit = load_calibration(bundle, options.settings) or Parameters()
    policy = options.policy.blocking(fit.block)
    return Moderator(policy, _vocabularies(bundle, fit), is_for_a_file=True)


def _answering_role(bundle: Bundle, settings: Settings, parameters: Parameters) -> Role:
    """The graph that gives a text's label, and with it what ranks its words."""
    if settings.score == "guard":
        return "states" if parameters.has_probe else "label"
    return "gradient" if settings.ranks_words and bundle.has_graph("gradient") else "label"


def _vocabularies(bundle: Bundle, parameters: Parameters) -> Vocabularies:
    words = parameters.words
    return vocabularies_of(bundle, parameters.languages, words) if words else {}


def _sameness(bundle: Bundle, calibration: Calibration) -> Sameness | None:
    if not (bundle.function and calibration.answers):
        return None
    sameness = Sameness(calibration.answers)
    function = Wrapped(replace(bundle.function, patience=0), bundle.manifest.victim)
    # One that is down for now must not stop the guard from loading, nor must one that is async.
    with suppress(ModelError, InputError):
        sameness.compare(function.rule, function.classify(sameness.stored.texts))
    return sameness


def _watched(chosen: list[str] | None, labels: list[str]) -> frozenset[str] | None:
    if chosen is None:
        return None
    if not chosen or not set(chosen).issubset(labels):
        raise InputError(f"The labels to watch must be among {labels}, not {chosen}.")
    return frozenset(chosen)
