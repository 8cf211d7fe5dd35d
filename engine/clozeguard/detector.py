"""The public entry point."""

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, NoReturn, Self

from clozeguard.bundle.heads import HeadChoice, HeadType, Thresholds
from clozeguard.bundle.manifest import Side, Source
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detection import Classification, Detection, Reason
from clozeguard.errors import InputError, ModelError, NotPicklableError
from clozeguard.forks import ForkSafeLock, notice_forks
from clozeguard.guard.asks import UncheckedError, require_finite
from clozeguard.guard.case import Case, Input, Method
from clozeguard.guard.components import Components
from clozeguard.guard.driver import Job, groups_of, run
from clozeguard.guard.turns import TimedJob
from clozeguard.guard.verdict import classification
from clozeguard.loading import load, load_function, moderator_of
from clozeguard.models import Classifier, Wrapped
from clozeguard.models.decisions import Logits
from clozeguard.models.outputs import without_arrays
from clozeguard.models.served import for_head
from clozeguard.models.wrapped import logits_in
from clozeguard.moderation.policy import Policy
from clozeguard.moderation.probing import OnProbing, ProbingWatch
from clozeguard.moderation.second_tries import checked_sender
from clozeguard.options import LoadOptions
from clozeguard.profiles import DEFAULT_PROFILE
from clozeguard.runtime import CudaOptions, Hardware
from clozeguard.runtime.function import Function, Predict
from clozeguard.text.word_lists import checked_languages

if TYPE_CHECKING:
    from clozeguard.guard.queueing import Lanes

Sender = str | int | None

_FUNCTION = Source("The function", None, "")


class Detector:
    """Checks texts for attacks on one classifier. Any number of threads may share it."""

    def __init__(self, options: LoadOptions, unbundled: Wrapped | None = None) -> None:
        """Use `Detector.load` or `Detector.wrap`."""
        self._engine = load_function(unbundled, options) if unbundled else load(options)
        self._calls, self._on_probing = self._engine.calls, options.on_probing
        self._lanes: Lanes | None = None
        self._lanes_lock = ForkSafeLock()
        notice_forks(self)
        self._watch = None if options.on_probing == OnProbing.OFF else ProbingWatch()
        self._moderator = moderator_of(self._components, options.policy)
        self.false_alarm_rate = self._engine.false_alarm_rate
        """The share of ordinary texts that the threshold was set to flag, where that is known."""
        self.block = tuple(self._components.parameters.block)
        """The labels that it keeps out. With none, any flip counts."""
        self.languages = tuple(self._components.languages)
        """The ISO 639-1 codes of the languages that it reads."""
        self._device = self._engine.graphs.device
        self.device = self._device.name
        """`cpu` or `cuda`."""
        self.nodes_on_cpu = dict(self._device.nodes_on_cpu)
        """On CUDA, the compute operators of each graph that were left to the CPU."""
        self.device_note = self._device.note
        """A sentence that says which device was chosen, and why if it may surprise."""

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str] | None = None,
        profile: str = DEFAULT_PROFILE,
        device: str = "auto",
        *,
        r: float | None = None,
        k: int | None = None,
        threads: int | None = None,
        threshold: float | None = None,
        watch_labels: Iterable[str] | None = None,
        cuda: CudaOptions | None = None,
        exact: bool = True,
        function: Predict | None = None,
        on_probing: str = "flag",
        actions: Mapping[str, str] | None = None,
        review_above: float | None = None,
        shortcut: bool = True,
    ) -> "Detector":
        """Verify a bundle and load it. Without one, the default is built on first need.

        `r` and `k` replace the profile's. `threshold` replaces the calibrated one.
        With `watch_labels`, a text that gets any other label is left unchecked.
        Without `exact`, the int8 classifier gives the label where its margin is wide,
        and `gradmlmd` skips the refills of a text that its first few leave unmoved.
        A bundle that was made for a function or a URL takes that as `function`.
        `on_probing` is `flag`, `off`, or `refuse`, which leaves such a text unchecked.
        `actions` changes what a case gets, as in `{"adversarial": "block"}`.
        With `review_above`, a text whose chance of a blocked label is higher gets review too.
        Without `shortcut`, no text leaves an edge bundle's classifier early.
        """
        watched = None if watch_labels is None else _names(watch_labels)
        hardware = Hardware(device, threads, cuda or CudaOptions())
        options = LoadOptions(
            bundle, profile, r, k, threshold, watched, hardware, exact=exact, on_probing=on_probing
        )
        options = replace(options, policy=Policy(actions or {}, review_above), shortcut=shortcut)
        return cls(options if function is None else replace(options, function=Function(function)))

    @classmethod
    def wrap(
        cls,
        function: Predict,
        labels: Iterable[object] = (),
        block: Iterable[object] = (),
        *,
        bundle: str | os.PathLike[str] | None = None,
        head: HeadType | None = None,
        thresholds: Thresholds = None,
        threshold: float | None = None,
        timeout_ms: float = Function.timeout_ms,
        batch_size: int = Function.batch_size,
        max_queries: int = Function.max_queries,
        on_probing: str = "flag",
        languages: Iterable[str] | None = None,
        actions: Mapping[str, str] | None = None,
        review_above: float | None = None,
    ) -> "Detector":
        """Guard a function from a list of texts to rows of probabilities, one for each label.

        Alone, it reads disguises. With the `bundle` that `clozeguard protect` made for the
        function, it is calibrated, and takes its labels and head from there.
        `head` and `thresholds` are for labels that are each decided alone, as in export.
        `languages` are the ISO 639-1 codes of those to load now. Others load on first need.
        """
        limited, labels = Function(function, timeout_ms, batch_size, max_queries), _names(labels)
        options = LoadOptions(bundle, threshold=threshold, function=limited, on_probing=on_probing)
        options = replace(options, policy=Policy(actions or {}, review_above))
        codes = None if languages is None else checked_languages(languages)
        if bundle is None:
            spec = HeadChoice(head, thresholds).for_function(_FUNCTION, labels)
            names = sorted(set(_names(block)))
            options = replace(options, block=names, languages=codes or options.languages)
            # Where the labels leave the head open, the endpoint's logits may show it.
            limited = for_head(limited, head) if spec.head == "softmax" else limited
            return cls(options, Wrapped(limited, spec, names))
        detector = cls(options)
        spec, blocked = detector._components.classifier.spec, set(_names(block))
        if labels not in ([], spec.labels) or blocked not in (set(), set(detector.block)):
            raise InputError(
                f"{bundle} has the labels {spec.labels}, and blocks {list(detector.block)}. "
                "Give the same, or none."
            )
        if codes and set(codes) != set(detector.languages):
            raise InputError(
                f"{bundle} reads {list(detector.languages)}. Give the same, or none. "
                "To change them, run 'clozeguard calibrate --language'."
            )
        if head or thresholds is not None:
            raise InputError(f"{bundle} has its own head and thresholds. Give none.")
        return detector

    def close(self) -> None:
        """Free the models and their buffers, once the calls under way have their answers."""
        self._calls.close()
        if self._lanes:
            self._lanes.close()
        self._engine.close()

    def after_fork(self) -> None:
        """A child has none of the lanes' threads."""
        self._lanes = None

    def reload_feedback(self) -> None:
        """Take in what `clozeguard feedback` has taught the bundle since it was loaded."""
        self._engine.refresh()

    @property
    def _components(self) -> Components:
        return self._engine.components

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise NotPicklableError("A Detector cannot be pickled. Load one in each worker process.")

    def count_pinned_buffers(self) -> tuple[int, int]:
        """How many host buffers the CUDA driver reports as page-locked, and out of how many."""
        return self._device.count_pinned()

    @property
    def threshold(self) -> float | None:
        """None until the bundle is calibrated for this profile, r and k."""
        return self._components.threshold_in_force

    def detect(
        self,
        text: Input,
        deadline_ms: float | None = None,
        *,
        sender: Sender = None,
        scores: Any = None,
    ) -> Detection:
        """Examine one text. If `deadline_ms` passes first, it is unchecked, but has its label.

        `sender` is any key for its writer, by which a respelling of a stopped post is noticed.
        `scores` are the classifier's probabilities for it, if you have those already.
        """
        return self.detect_many([text], [deadline_ms], sender=[sender], scores=[scores])[0]

    async def adetect(
        self,
        text: Input,
        deadline_ms: float | None = None,
        *,
        sender: Sender = None,
        scores: Any = None,
    ) -> Detection:
        """As `detect`, in batches shared with other callers. If it is cancelled, the work stops."""
        deadline, key = Deadline(deadline_ms), checked_sender(sender)
        [case] = self._cases([text], [deadline], scores=[self._logits(scores)])
        with self._calls.under_way():
            job = TimedJob(case, len(case.guarded_text), self._method(case))
            await self._open_lanes().run([job], deadline)
        return self._moderator.decide(job.detection, case.guarded_text, key, deadline)

    def detect_many(
        self,
        texts: Iterable[Input],
        deadline_ms: float | Sequence[float | None] | None = None,
        *,
        truncation_side: Side | None = None,
        sender: Sender | Sequence[Sender] = None,
        scores: Any = None,
    ) -> list[Detection]:
        """Examine texts in shared batches. Each gets the result that it would get alone.

        `deadline_ms` is for them all, or a list with one for each, and counts from this call.
        So is `sender`. `truncation_side` replaces the classifier's own.
        `scores` has a row of probabilities for each text, or None for one that has none yet.
        """
        listed = list(_several(texts))
        deadlines = list(map(Deadline, _for_each(listed, deadline_ms, "deadlines")))
        senders = list(map(checked_sender, _for_each(listed, sender, "senders")))
        given = list(map(self._logits, _for_each(listed, scores, "rows of scores")))
        cases = self._cases(listed, deadlines, truncation_side, given)
        with self._calls.under_way():
            examined = chain.from_iterable(map(self._examined, groups_of(cases)))
            return [self._decided(*each) for each in zip(examined, senders, strict=True)]

    def detect_stream(self, texts: Iterable[Input]) -> Iterator[Detection]:
        """Like `detect_many`, but lazy, so that any number of texts takes constant memory."""
        groups = groups_of(self._cases(_several(texts), repeat(NO_DEADLINE)))
        return map(self._decided, chain.from_iterable(map(self._examined, groups)))

    def classify(
        self, text: str, second: str | None = None, *, truncation_side: Side | None = None
    ) -> Classification:
        """The classifier's answer alone, for a text or a pair. Nothing is examined."""
        classifier = self._cutting(truncation_side)
        encoded, truncated = classifier.encode_checked(text, second)
        with self._calls.under_way():
            [logits] = classifier.classify_exactly([encoded])
        require_finite("classifier", logits)
        return classification(classifier.rule, logits, truncated)

    def fits(self, text: str, second: str | None = None) -> bool:
        """Whether the classifier would read all of a text or a pair. No model runs."""
        return not self._components.classifier.encode_checked(text, second)[1]

    def _cases(
        self,
        texts: Iterable[Input],
        deadlines: Iterable[Deadline],
        side: Side | None = None,
        scores: Iterable[Logits | None] | None = None,
    ) -> Iterator[Case]:
        own = self._components
        components = replace(own, classifier=self._cutting(side)) if side else own
        return map(Case, texts, repeat(components), deadlines, repeat(True), scores or repeat(None))

    def _logits(self, scores: Any) -> Logits | None:
        if scores is None:
            return None
        try:
            return logits_in(self._components.classifier.spec, self.block, [scores], 1)[0]
        except ModelError as error:
            raise InputError(f"Cannot use these scores. {error}") from None

    def _open_lanes(self) -> "Lanes":
        # Here, since asyncio takes longer to import than a program with no loop should pay.
        from clozeguard.guard.queueing import Lanes

        with self._lanes_lock:
            if self._lanes is None:
                self._lanes = Lanes(self._device.limits.tokens)
                weakref.finalize(self, self._lanes.stop).atexit = False
            return self._lanes

    def _examined(self, group: list[Case]) -> list[Case]:
        with self._calls.under_way():
            run([Job(case, self._method(case)) for case in group])
        return group

    def _method(self, case: Case) -> Method | None:
        case.is_probing = bool(self._watch and self._watch.sees(case.guarded_text))
        is_refused = case.is_probing and self._on_probing == OnProbing.REFUSE
        return _refuse if is_refused else None

    def _decided(self, case: Case, sender: str | None = None) -> Detection:
        return self._moderator.decide(
            case.detection, case.guarded_text, sender, case.callers_deadline
        )

    def _cutting(self, side: Side | None) -> Classifier:
        if side not in (None, "left", "right"):
            raise InputError(f"truncation_side must be 'left' or 'right', not {side!r}.")
        return self._components.classifier.cutting(side)


def _refuse(case: Case) -> NoReturn:
    raise UncheckedError(Reason.PROBING)


def _names(labels: Iterable[object]) -> list[str]:
    """scikit-learn's classes may be numbers."""
    are_several = isinstance(labels, Iterable) and not isinstance(labels, str)
    return list(map(str, labels if are_several else [labels]))


def _for_each(texts: Sequence[Input], given: Any, name: str) -> Sequence[Any]:
    given = without_arrays(given)
    if isinstance(given, str) or not isinstance(given, Sequence):
        return [given] * len(texts)
    if len(given) != len(texts):
        raise InputError(f"There are {len(given)} {name} for {len(texts)} texts.")
    return given


def _several(texts: Iterable[Input]) -> Iterable[Input]:
    if isinstance(texts, str):
        raise InputError("Expected several texts. For a single one, call detect.")
    return texts
