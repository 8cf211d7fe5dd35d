"""The public entry point."""

import os
from collections.abc import Iterable, Iterator
from typing import Self

from clozeguard.bundle import Side
from clozeguard.calibration import load_calibration
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.decisions import rule_for
from clozeguard.default_bundle import open_bundle
from clozeguard.detection import Classification, Detection, Reason
from clozeguard.errors import InputError
from clozeguard.loading import Hardware, Loaded, load_pipeline
from clozeguard.profiles import DEFAULT_PROFILE, resolve_settings
from clozeguard.runtime.choice import check_runtime
from clozeguard.runtime.cuda.device import CudaDevice
from clozeguard.runtime.cuda.options import CudaOptions
from clozeguard.words import MAX_CHARACTERS, reason_to_refuse


class Detector:
    """Checks texts for attacks on one classifier. Any number of threads may share it."""

    def __init__(self, loaded: Loaded, false_alarm_rate: float | None = None) -> None:
        """Use `Detector.load`."""
        self.false_alarm_rate = false_alarm_rate
        """The share of ordinary texts that the threshold was set to flag, where that is known."""
        self.device_note = loaded.device_note
        """A sentence that says which device was chosen, and why if it may surprise."""
        self._pipeline = loaded.pipeline
        self._graphs = loaded.graphs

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
    ) -> "Detector":
        """Verify a bundle and load it. Without one, the default is built on first need.

        `r` and `k` replace the profile's. `threshold` replaces the calibrated one.
        With `watch_labels`, a text that gets any other label is left unchecked.
        """
        settings = resolve_settings(profile, r, k)
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {threshold!r}.")
        check_runtime(device, threads)
        opened = open_bundle(bundle)
        watched = _watched(watch_labels, rule_for(opened.manifest.victim).watchable)
        opened.verify()
        calibration = load_calibration(opened, settings)
        rate = None
        if threshold is None and calibration:
            threshold, rate = calibration.threshold, calibration.false_alarm_rate
        parts = calibration.parts if calibration else None
        hardware = Hardware(device, threads, cuda or CudaOptions())
        return cls(load_pipeline(opened, settings, hardware, parts, threshold, watched), rate)

    def close(self) -> None:
        """Free the models and their buffers, once any running batch has finished."""
        self._graphs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def device(self) -> str:
        """`cpu` or `cuda`."""
        return self._graphs.device.name

    @property
    def nodes_on_cpu(self) -> dict[str, list[str]]:
        """On CUDA, the compute operators of each graph that were left to the CPU."""
        return dict(self._graphs.device.nodes_on_cpu)

    def count_pinned_buffers(self) -> tuple[int, int]:
        """How many host buffers the CUDA driver reports as page-locked, and out of how many."""
        device = self._graphs.device
        if not isinstance(device, CudaDevice):
            return 0, 0
        return device.stream.count_pinned(), len(device.stream.memories)

    @property
    def r(self) -> float:
        return self._pipeline.settings.r

    @property
    def k(self) -> int:
        return self._pipeline.settings.k

    @property
    def threshold(self) -> float | None:
        """None until the bundle is calibrated for this profile, r and k."""
        return self._pipeline.threshold

    @property
    def stage_seconds(self) -> dict[str, float]:
        """Time spent in each graph since loading."""
        victim = self._pipeline.victim
        shared = victim.answer_graph is victim.refill_graph
        return {
            "rank": 0.0 if shared else victim.answer_graph.seconds,
            "unmask": self._pipeline.masked_model.graph.seconds,
            "classify": victim.refill_graph.seconds,
        }

    def detect(self, text: str, deadline_ms: float | None = None) -> Detection:
        """Examine one text. If `deadline_ms` passes first, the result is unchecked."""
        return next(self._pipeline.examine([text], Deadline(deadline_ms))).detection

    def detect_many(
        self,
        texts: Iterable[str],
        deadline_ms: float | None = None,
        *,
        truncation_side: Side | None = None,
    ) -> list[Detection]:
        """Examine texts in shared batches. Each gets the result that it would get alone.

        `deadline_ms` is for them all. `truncation_side` replaces the classifier's own.
        """
        return list(self._examine(texts, Deadline(deadline_ms), truncation_side))

    def detect_stream(self, texts: Iterable[str]) -> Iterator[Detection]:
        """Like `detect_many`, but lazy, so that any number of texts takes constant memory."""
        return self._examine(texts, NO_DEADLINE, None)

    def classify(
        self, text: str, second: str | None = None, *, truncation_side: Side | None = None
    ) -> Classification:
        """The classifier's answer alone, for a text or a pair. Nothing is examined."""
        victim = self._pipeline.victim
        encoding = victim.encode(self._readable(text, second), _checked(truncation_side))
        [logits] = victim.classify_exactly([tuple(encoding.ids)])
        chances = victim.by_label(victim.rule.probabilities(logits))
        return Classification(chances, victim.by_label(logits), bool(encoding.overflowing))

    def fits(self, text: str, second: str | None = None) -> bool:
        """Whether the classifier would read all of a text or a pair. No model runs."""
        return not self._pipeline.victim.encode(self._readable(text, second)).overflowing

    def _examine(
        self, texts: Iterable[str], deadline: Deadline, side: Side | None
    ) -> Iterator[Detection]:
        if isinstance(texts, str):
            raise InputError("Expected several texts. For a single one, call detect.")
        for case in self._pipeline.examine(texts, deadline, _checked(side)):
            yield case.detection

    def _readable(self, text: str, second: str | None) -> list[str]:
        texts = [text] if second is None else [text, second]
        reasons = set(map(reason_to_refuse, texts)) - {None, Reason.EMPTY}
        if Reason.TOO_LONG in reasons:
            raise InputError(f"A text may have at most {MAX_CHARACTERS:,} characters.")
        if reasons:
            raise InputError("A text must be a string of valid Unicode.")
        if second is not None and not self._pipeline.victim.spec.reads_pairs:
            raise InputError("This bundle's classifier takes single texts, not pairs.")
        return texts


def _checked(side: Side | None) -> Side | None:
    if side not in (None, "left", "right"):
        raise InputError(f"truncation_side must be 'left' or 'right', not {side!r}.")
    return side


def _watched(chosen: Iterable[str] | None, labels: list[str]) -> frozenset[str] | None:
    if chosen is None:
        return None
    watched = frozenset([chosen] if isinstance(chosen, str) else chosen)
    if not watched or not watched.issubset(labels):
        raise InputError(
            f"The labels to watch must be among {labels}, not {sorted(watched, key=str)}."
        )
    return watched
