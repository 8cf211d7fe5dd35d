"""Chooses the detectors of an evaluation, and loads what each needs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from clozeguard import Detector, InputError
from clozeguard.bundle import Bundle
from clozeguard.options import LoadOptions
from clozeguard.runtime import Hardware
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.evaluation import detectors
from clozeguard_bench.evaluation.baselines import Fgws
from clozeguard_bench.evaluation.detectors import Guard, Method
from clozeguard_bench.evaluation.models import Models
from clozeguard_bench.evaluation.subject import K, Subject
from clozeguard_bench.evaluation.texts import SortedTexts
from clozeguard_export.calibration.evidence import FEWEST_ATTACKED_TEXTS

FINETUNED = "gradmlmd-f"

_NEEDS = {"fgws": "--train, the classifier's training texts", FINETUNED: "--finetuned BUNDLE"}


@dataclass(frozen=True)
class Lineup:
    names: Sequence[str] = ()
    """With none, every detector that can run."""
    training_texts: Sequence[str] = ()
    resources: Resources = field(default_factory=Resources)
    rivals: Mapping[str, Bundle] = field(default_factory=dict)
    """The same classifier with other masked models, by the name of the detector."""

    def chosen(self, bundle: Bundle) -> list[str]:
        own = bundle.manifest.victim.source.fingerprint
        for rival in self.rivals.values():
            if rival.manifest.victim.source.fingerprint != own:
                raise InputError(f"{rival.folder} holds another classifier than {bundle.folder}.")
        offered = [*detectors.built_in_methods(), *self.rivals, "guard"]
        if self.training_texts:
            offered.insert(1, "fgws")
        for name in self.names:
            if name in _NEEDS and name not in offered:
                raise InputError(f"The detector {name} needs {_NEEDS[name]}.")
            if name not in offered:
                known = ", ".join(dict.fromkeys([*offered, *_NEEDS]))
                raise InputError(f"There is no detector {name!r}. Choose from: {known}.")
        return [name for name in offered if name in [*(self.names or offered), *self.rivals]]

    def load(
        self,
        models: Models,
        texts: SortedTexts,
        hardware: Hardware,
        owned: ExitStack,
        notes: list[str],
    ) -> dict[str, Method]:
        def rival(name: str) -> Method:
            other = Models(self.rivals[name], hardware, models.cache, K, models.block)
            owned.callback(other.close)
            return Method(lambda own: built_in["gradmlmd"].observe(Subject(other, own.text)))

        makers: dict[str, Callable[[], Method]] = {
            "fgws": lambda: detectors.plain(
                Fgws(self.training_texts, self.resources), detectors.best_column
            ),
            "guard": lambda: _guard(models, texts, hardware, owned, notes),
        }
        built_in = detectors.built_in_methods()
        methods = {
            name: rival(name) if name in self.rivals else built_in.get(name) or makers[name]()
            for name in self.chosen(models.bundle)
        }
        if not self.names:
            notes += [f"{name} needs {_NEEDS[name]}." for name in _NEEDS if name not in methods]
        attacked = len({original for original, _ in texts.every_pair})
        learners = [name for name, method in methods.items() if method.learn]
        if learners and (texts.originals_are_blocked or attacked < FEWEST_ATTACKED_TEXTS):
            why = f"they need attacks on {FEWEST_ATTACKED_TEXTS} texts, and there are {attacked}"
            why = "with --block they need --clean texts" if texts.originals_are_blocked else why
            notes.append(f"Left out {', '.join(learners)}: {why}.")
            methods = {name: method for name, method in methods.items() if not method.learn}
        if not methods:
            raise InputError(notes[-1])
        return methods


def _guard(
    models: Models, texts: SortedTexts, hardware: Hardware, owned: ExitStack, notes: list[str]
) -> Method:
    options = LoadOptions(
        models.bundle.folder, "guard", hardware=hardware, block=models.block or None, warms_up=False
    )
    detector = owned.enter_context(Detector(options))
    guard = Guard(models.bundle, detector)
    if not guard.is_fitted:
        flag = "--block" if models.block else "--pairs"
        notes.append(f"guard is not fitted for this classifier. Run 'clozeguard calibrate {flag}'.")
    if detector.block and not models.block:
        notes.append(f"guard looks only for evasions of {', '.join(detector.block)}. Give --block.")
    if seen := sum(map(guard.was_fitted_on, texts.distinct())):
        notes.append(f"guard was fitted on {seen} of these texts, and gives held-out scores there.")
    if related := sum(
        guard.was_fitted_on(original) and not guard.was_fitted_on(attack)
        for original, attack in texts.every_pair
    ):
        notes.append(f"guard may be flattered on {related} new attacks on texts it was fitted on.")
    return Method(guard.observe)
