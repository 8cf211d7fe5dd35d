"""Puts a bundle's graphs on a device, and a pipeline over them."""

from typing import NamedTuple

from clozeguard.bundle import LEXICON, Bundle
from clozeguard.calibration import Parts
from clozeguard.errors import DeviceError
from clozeguard.guard.cascade import Cascade
from clozeguard.guard.lexicon import Lexicon
from clozeguard.guard.parts import GuardParts, portable_parts
from clozeguard.margin_classifier import MarginClassifier
from clozeguard.masked_model import MaskedModel
from clozeguard.pipeline import Pipeline
from clozeguard.profiles import Settings
from clozeguard.runtime.choice import choose_device
from clozeguard.runtime.cuda.options import CudaOptions
from clozeguard.runtime.graph_set import GraphSet
from clozeguard.victim import Victim


class Hardware(NamedTuple):
    device: str
    threads: int | None
    cuda: CudaOptions


class Loaded(NamedTuple):
    pipeline: Pipeline
    graphs: GraphSet
    device_note: str


def load_pipeline(
    bundle: Bundle,
    settings: Settings,
    hardware: Hardware,
    parts: Parts | None = None,
    threshold: float | None = None,
    watch_labels: frozenset[str] | None = None,
) -> Loaded:
    """The bundle must have been verified."""
    device, threads, cuda = hardware
    if cuda.capture and bundle.manifest.victim.route != "fused":
        raise DeviceError(
            "CUDA graphs can be captured only for a classifier that took the fused route. "
            "Load this bundle without capture."
        )
    choice = choose_device(device, bundle.manifest.precision, threads, cuda)
    graphs, files = GraphSet(choice.device), bundle.manifest.graphs
    guard = parts if isinstance(parts, GuardParts) else None
    if guard and guard.gate and files.states:
        answer_file = files.states
    elif settings.ranks_words and files.gradient:
        answer_file = files.gradient
    else:
        answer_file = files.label
    try:
        masked_model = MaskedModel(bundle, graphs, settings.k, settings.context_tokens)
        victim = Victim(bundle, graphs, answer_file)
    except BaseException:
        graphs.close()
        raise
    shared = (victim, masked_model, settings, threshold, watch_labels)
    if settings.score == "flips":
        classifier = parts if isinstance(parts, MarginClassifier) else None
        return Loaded(Pipeline(*shared, classifier=classifier), graphs, choice.explanation)
    lexicon = Lexicon(bundle.path(LEXICON).read_text(encoding="utf-8").split())
    return Loaded(Cascade(*shared, guard or portable_parts(), lexicon), graphs, choice.explanation)
