"""The detectors that can be compared, by name."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from sklearn.metrics import roc_auc_score

from clozeguard import Detector, InputError, Queries, Reason
from clozeguard.bundle import Bundle, Evidence, file_digest, load_calibration
from clozeguard.bundle.calibration import calibration_path
from clozeguard.bundle.margin_classifier import Scorer
from clozeguard.paper import every_word
from clozeguard.profiles import PROFILES
from clozeguard.text.fingerprints import digest
from clozeguard_bench.evaluation import baselines
from clozeguard_bench.evaluation.subject import Subject
from clozeguard_export.calibration.margin_learning import fit_margin_classifier

Numbers = Sequence[float]
Learner = Callable[[Sequence[Numbers], Sequence[bool]], Callable[[Numbers], float]]


class Observation(NamedTuple):
    numbers: Numbers
    """There are none for a text that was left unchecked."""
    queries: Queries | None
    """None where a stored score was used."""
    repaired_text: str | None = None


@dataclass(frozen=True)
class Method:
    observe: Callable[[Subject], Observation]
    learn: Learner | None = None
    """Without one, the only number is the score."""


def plain(read: Callable[[Subject], Numbers], learn: Learner | None = None) -> Method:
    return Method(lambda subject: Observation(read(subject), subject.case.detection.queries), learn)


def best_column(rows: Sequence[Numbers], is_attack: Sequence[bool]) -> Callable[[Numbers], float]:
    areas = [roc_auc_score(is_attack, column) for column in zip(*rows, strict=True)]
    return itemgetter(areas.index(max(areas)))


class Guard:
    """The bundle's own guard, as it is deployed."""

    def __init__(self, bundle: Bundle, detector: Detector) -> None:
        self._detector = detector
        settings = PROFILES["guard"]
        calibration = load_calibration(bundle, settings)
        version = calibration and file_digest(calibration_path(bundle, settings))
        self._id = " ".join([f"guard {bundle.digest} {version}", *detector.block])
        if calibration is None:
            # Its score then depends on the word list too.
            self._id += "".join(bundle.manifest.resources.values())
        is_as_calibrated = calibration and tuple(calibration.block) == detector.block
        evidence = calibration.evidence if calibration and is_as_calibrated else Evidence()
        self._held_out = {row.digest: row.score for row in chain(evidence.fitted, evidence.attacks)}
        self.is_fitted = bool(self._held_out)

    def was_fitted_on(self, text: str) -> bool:
        return digest(text) in self._held_out

    def observe(self, subject: Subject) -> Observation:
        """A text that it was fitted on has the score of the parts that were fitted without it."""
        if self.was_fitted_on(subject.text) and not subject.models.cache.is_off:
            return Observation([self._held_out[digest(subject.text)]], None)
        [(score, queries, *repair)] = subject.models.cache.answers(
            self._id, [subject.text], self._detect
        )
        return Observation([score] if score is not None else [], Queries(*queries), *repair)

    def _detect(self, texts: list[str]) -> list[object]:
        [found] = self._detector.detect_many(texts)
        if found.reason is Reason.OVER_BUDGET:
            return [(None, astuple(found.queries), None)]
        if found.score is None:
            raise InputError(f"The guard left a text unchecked: {found.reason}.")
        return [(found.score, astuple(found.queries), found.repaired_text)]


def built_in_methods() -> dict[str, Method]:
    """Those that need nothing but the bundle's two models."""
    learned = {
        f"gradmlmd-{scorer}": plain(
            baselines.refill_margins, partial(fit_margin_classifier, scorer)
        )
        for scorer in Scorer
        if scorer is not Scorer.FLIPS
    }
    return {
        "confidence": plain(baselines.confidence),
        "wdr": plain(baselines.wdr_margins, partial(fit_margin_classifier, Scorer.XGBOOST_SORTED)),
        "gradmask": plain(baselines.gradmask),
        "gradmask+u": plain(baselines.gradmask_u),
        "gradmlmd-u": plain(baselines.gradmlmd_u),
        "mlmd": plain(partial(baselines.gradmlmd, ranker=every_word)),
        "oracle": plain(baselines.oracle),
        "random": plain(partial(baselines.gradmlmd, ranker=baselines.at_random)),
        "gradmlmd": plain(baselines.gradmlmd),
        **learned,
    }
