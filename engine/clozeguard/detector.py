"""The public entry point."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

from clozeguard.calibration import load_calibration
from clozeguard.deadline import Deadline
from clozeguard.default_bundle import open_bundle
from clozeguard.detection import Detection, Reason, Verdict
from clozeguard.errors import InputError
from clozeguard.masked_model import MaskedModel
from clozeguard.pipeline import Pipeline
from clozeguard.profiles import DEFAULT_PROFILE, resolve_settings
from clozeguard.runtime.choice import check_runtime, choose_device
from clozeguard.runtime.cuda.device import CudaDevice
from clozeguard.runtime.cuda.options import CudaOptions
from clozeguard.runtime.graph_set import GraphSet
from clozeguard.victim import Reading, Victim
from clozeguard.words import reason_to_refuse

# Texts examined together. More would hold more rows in memory, and be no faster.
GROUP_SIZE = 16


class Detector:
    """Checks texts for attacks on one classifier. Any number of threads may share it."""

    def __init__(self, pipeline: Pipeline, graphs: GraphSet, device_note: str) -> None:
        """Use `Detector.load`."""
        self.device_note = device_note
        """A sentence that says which device was chosen, and why if it may surprise."""
        self._pipeline = pipeline
        self._graphs = graphs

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
        cuda: CudaOptions | None = None,
    ) -> "Detector":
        """Verify a bundle and load it. Without one, the default is built on first need.

        `r` and `k` replace the profile's. `threshold` replaces the bundle's calibration.
        """
        settings = resolve_settings(profile, r, k)
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {threshold!r}.")
        check_runtime(device, threads)
        opened = open_bundle(bundle)
        opened.verify()
        if threshold is None and (calibration := load_calibration(opened, settings)):
            threshold = calibration.threshold
        choice = choose_device(device, opened.manifest.precision, threads, cuda or CudaOptions())
        graphs = GraphSet(choice.device)
        try:
            masked_model = MaskedModel(opened, graphs, settings.k)
            victim = Victim(opened, graphs, ranks_words=settings.r < 1)
        except BaseException:
            graphs.close()
            raise
        return cls(Pipeline(victim, masked_model, settings, threshold), graphs, choice.explanation)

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
        """None until the bundle is calibrated for this r and k."""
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
        return self._detect_group([text], Deadline(deadline_ms))[0]

    def detect_many(self, texts: Iterable[str]) -> list[Detection]:
        """Examine texts in shared batches. Each gets the result that it would get alone."""
        return list(self.detect_stream(texts))

    def detect_stream(self, texts: Iterable[str]) -> Iterator[Detection]:
        """Like `detect_many`, but lazy, so that any number of texts takes constant memory."""
        if isinstance(texts, str):
            raise InputError("Expected several texts. For a single one, call detect.")
        remaining = iter(texts)
        while group := list(islice(remaining, GROUP_SIZE)):
            yield from self._detect_group(group, Deadline())

    def _detect_group(self, texts: list[str], deadline: Deadline) -> list[Detection]:
        admitted = [self._admit(text) for text in texts]
        readings = [item for item in admitted if isinstance(item, Reading)]
        examined = iter(self._pipeline.examine(readings, deadline))
        return [
            next(examined)
            if isinstance(item, Reading)
            else Detection(verdict=Verdict.UNCHECKED, reason=item, threshold=self.threshold)
            for item in admitted
        ]

    def _admit(self, text: str) -> Reading | Reason:
        if reason := reason_to_refuse(text):
            return reason
        reading = self._pipeline.victim.read(text)
        return reading if reading.words else Reason.EMPTY
