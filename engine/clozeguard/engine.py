"""A bundle's models on a device, with the stages that use them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from clozeguard.bundle import LEXICON, Bundle, Parameters, Role, Settings, read_thesaurus
from clozeguard.bundle.feedback import feedback_stamp
from clozeguard.errors import DeviceError
from clozeguard.method import Components, Stage, rankers, stages_for
from clozeguard.migration import read_feedback
from clozeguard.models import Classifier, Lexicon, MaskedModel, Victim, Wrapped, vocabularies_of
from clozeguard.models.taught import Taught
from clozeguard.runtime import GraphSet, Hardware, open_device


@dataclass
class Engine:
    stages: Sequence[Stage]
    components: Components
    graphs: GraphSet
    false_alarm_rate: float | None = None
    folder: Path | None = None
    """The bundle's."""
    _feedback_stamp: object = None

    def refresh(self) -> None:
        """Take in the bundle's feedback, if that has changed. Texts under way keep the old."""
        if self.folder and (stamp := feedback_stamp(self.folder)) != self._feedback_stamp:
            taught = Taught(read_feedback(self.folder).in_force)
            self.components, self._feedback_stamp = replace(self.components, taught=taught), stamp

    def close(self) -> None:
        self.graphs.close()
        if isinstance(self.components.classifier, Wrapped):
            self.components.classifier.caller.close()

    def stage_seconds(self) -> dict[str, float]:
        mlm, own = self.components.masked_model, self.components.classifier.stage_seconds()
        return own | {"unmask": mlm.graph.seconds if mlm else 0.0}


def open_engine(
    bundle: Bundle,
    settings: Settings,
    hardware: Hardware,
    parameters: Parameters,
    exact: bool = True,
) -> Engine:
    """Load only the graphs that these parameters need. The bundle must have been verified."""
    if hardware.cuda.capture and bundle.manifest.victim.route != "fused":
        raise DeviceError(
            "CUDA graphs can be captured only for a classifier that took the fused route. "
            "Load this bundle without capture."
        )
    stages, chooses = stages_for(settings, parameters), parameters.swap_search is not None
    suspects = chooses or parameters.guard is not None or settings.score == "flips"
    unmasks = suspects or parameters.repair_score is not None
    role, ranker = _ranking(bundle, settings.ranks_words and suspects and not chooses)
    role = "states" if parameters.has_probe else role
    roles: list[Role] = [] if bundle.function else [role, "victim"]
    weights = bundle.weights_of([*roles, "mlm"] if unmasks else roles)
    graphs = open_device(hardware, bundle.manifest.precision, weights)
    with ExitStack() as on_failure:
        on_failure.callback(graphs.close)
        refills = suspects and not chooses
        k, context = settings.k if refills else 1, settings.context_tokens
        mlm = MaskedModel(bundle, graphs, k, context, not refills) if unmasks else None
        caches = parameters.repair_score is not None
        classifier = classifier_of(bundle, graphs, role, parameters.block, exact, caches)
        components = Components(
            classifier, mlm, ranker, settings, parameters=parameters, exact=exact
        )
        if settings.score == "guard":
            words = bundle.path(LEXICON).read_text(encoding="utf-8").split()
            components = replace(components, lexicon=Lexicon(words))
        if parameters.words:
            vocabularies = vocabularies_of(bundle, parameters.languages, parameters.words)
            components = replace(components, vocabularies=vocabularies)
        if chooses:
            components = replace(components, thesaurus=read_thesaurus(bundle))
        (engine := Engine(stages, components, graphs, folder=bundle.folder)).refresh()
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


def _ranking(bundle: Bundle, ranks_words: bool) -> tuple[Role, Stage]:
    """The graph that gives a text's label, and the ranker that it serves."""
    if not ranks_words:
        return "label", rankers.every_word
    if bundle.has_graph("gradient"):
        return "gradient", rankers.by_gradient
    return "label", rankers.by_occlusion
