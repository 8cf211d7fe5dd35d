"""The contestants of a benchmark."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from clozeguard import CudaOptions, Detector, DeviceError, InputError, Queries
from clozeguard.bundle import Bundle, Settings
from clozeguard.bundle.private import located
from clozeguard.models import Victim
from clozeguard.options import LoadOptions
from clozeguard.profiles import PAPER_PROFILES, PROFILES
from clozeguard.runtime import CpuDevice, GraphSet, Hardware
from clozeguard_bench.speed.process import Loader
from clozeguard_bench.speed.stock import load_stock

TORCH, STOCK = "torch", "stock"
CONFIDENCE, PIPELINE = "confidence", "pipeline"


@dataclass(frozen=True)
class Arm:
    runtime: str
    """`torch`, `stock`, or the precision of the engine's bundle."""
    method: str
    settings: Settings
    device: str = "cpu"
    cuda: CudaOptions = field(default_factory=CudaOptions)
    bundle: Path | None = None
    """Where it is not the benchmark's own."""
    environment: Path | None = None
    """For Optimum, which needs one of its own."""
    exact: bool = True
    shortcut: bool = True

    @property
    def name(self) -> str:
        return f"{self.runtime}-{self.method}"


STOCK_ARM = Arm(STOCK, "int8", Settings(r=0, k=0))
_METHODS = {**PROFILES, "gradmlmd-k1": replace(PROFILES["gradmlmd"], k=1)}


def cpu_arms(precision: str) -> list[Arm]:
    """From the baseline to the fastest, so that each step shows what one change buys."""
    steps = [
        (runtime, method) for method in PAPER_PROFILES for runtime in (TORCH, "fp32", precision)
    ]
    steps += [(precision, "gradmlmd-k1"), (precision, "guard")]
    arms = [Arm(runtime, method, _METHODS[method]) for runtime, method in dict.fromkeys(steps)]
    if precision == "int8":
        for name in ("gradmlmd", "guard"):
            arms.append(Arm(precision, f"{name}-no-exact", PROFILES[name], exact=False))
    # The classifier alone, which masks nothing.
    alone = Settings(r=0, k=0)
    return [*arms, Arm(TORCH, PIPELINE, alone), Arm(precision, CONFIDENCE, alone)]


def edge_arms() -> list[Arm]:
    guard = Arm("int8", "guard", PROFILES["guard"])
    return [STOCK_ARM, guard, replace(guard, method="guard-no-shortcut", shortcut=False)]


def rival_arm(bundle: Bundle) -> Arm:
    """The guard on another bundle, named by its masked model."""
    mlm = bundle.manifest.mlm
    method = f"guard-{Path(mlm.source.name).name if mlm else 'no-mlm'}"
    return Arm(bundle.manifest.precision, method, PROFILES["guard"], bundle=bundle.folder)


def optimum_arm(environment: Path) -> Arm:
    if not (environment / "bin/optimum-cli").exists():
        raise InputError(f"{environment} is not a virtual environment with optimum-onnx in it.")
    return Arm("optimum", "mlmd", PROFILES["mlmd"], environment=environment)


def cuda_arms(precision: str, memory_mb: int) -> list[Arm]:
    """PyTorch on the same GPU, then pageable, pinned and captured runs of the engine."""
    pinned = CudaOptions(memory_mb=memory_mb)
    variants = {
        "pageable": replace(pinned, pinned=False),
        "pinned": pinned,
        "captured": replace(pinned, capture=True),
    }
    return [
        *(Arm(TORCH, method, settings, "cuda") for method, settings in PAPER_PROFILES.items()),
        Arm(precision, "mlmd-pinned", PROFILES["mlmd"], "cuda", pinned),
        *(
            Arm(precision, f"gradmlmd-{variant}", PROFILES["gradmlmd"], "cuda", options)
            for variant, options in variants.items()
        ),
        Arm(precision, "guard-captured", PROFILES["guard"], "cuda", variants["captured"]),
    ]


@dataclass(frozen=True)
class Call:
    seconds: float
    score: float
    queries: Queries
    stage_seconds: dict[str, float] = field(default_factory=dict)
    logits: Sequence[float] = ()


def loader(arm: Arm, bundle: Path, threads: int | None) -> Loader:
    """What the arm's own process calls first."""
    if arm.runtime == STOCK:
        assert arm.bundle
        return partial(
            load_stock, arm.bundle, Bundle.open(bundle).manifest.victim.max_tokens, threads
        )
    if arm.method in (CONFIDENCE, PIPELINE):
        return partial(
            _load_pipeline if arm.method == PIPELINE else _load_classifier, bundle, threads
        )
    return partial(_load_reference if arm.runtime == TORCH else _load_engine, arm, bundle, threads)


def _load_engine(arm: Arm, bundle: Path, threads: int | None) -> Callable[[str], Call]:
    profile, settings = "guard" if arm.settings.score == "guard" else "gradmlmd", arm.settings
    hardware = Hardware(arm.device, threads, arm.cuda)
    options = LoadOptions(bundle, profile, settings.r, settings.k, hardware=hardware)
    detector = Detector(replace(options, exact=arm.exact, shortcut=arm.shortcut, on_probing="flag"))

    def run(text: str) -> Call:
        before, started = seconds_in_graphs(detector), time.perf_counter()
        detection = detector.detect(text)
        seconds = time.perf_counter() - started
        if detection.score is None and detection.label is None:
            raise InputError(f"A text cannot be timed, as it is unchecked: {detection.reason}.")
        stages = {
            stage: total - before[stage] for stage, total in seconds_in_graphs(detector).items()
        }
        return Call(
            seconds, detection.score or 0.0, detection.queries, stages, [*detection.logits.values()]
        )

    return run


def seconds_in_graphs(detector: Detector) -> dict[str, float]:
    """Since it was loaded."""
    victim, mlm = detector._components.classifier, detector._components.masked_model
    assert isinstance(victim, Victim)
    first, refills = victim.answer_graph, victim.refill_graph
    return {
        "rank": 0.0 if first is refills else first.seconds,
        "classify": refills.seconds,
        "unmask": mlm.graph.seconds if mlm else 0.0,
    }


def _load_classifier(folder: Path, threads: int | None) -> Callable[[str], Call]:
    victim = Victim(Bundle.open(folder), GraphSet(CpuDevice(threads)))

    def run(text: str) -> Call:
        started = time.perf_counter()
        [answer] = victim.answer([victim.read(text)])
        doubt = 1 - victim.rule.confidence(answer.logits)
        return Call(
            time.perf_counter() - started, doubt, Queries(victim=1), {}, answer.logits.tolist()
        )

    return run


def _load_pipeline(folder: Path, threads: int | None) -> Callable[[str], Call]:
    """The unguarded classifier as most people run it, with transformers' own defaults."""
    import torch
    from transformers import pipeline

    if threads:
        torch.set_num_threads(threads)
    victim = located(Bundle.open(folder)).victim
    try:
        classify = pipeline(
            "text-classification", victim.source.name, revision=victim.source.revision, device="cpu"
        )
    except (OSError, ValueError) as error:
        raise InputError(f"The pipeline arm needs the bundle's source model: {error}") from error

    def run(text: str) -> Call:
        started = time.perf_counter()
        [top] = classify(text, truncation=True, max_length=victim.max_tokens)
        return Call(time.perf_counter() - started, 1 - top["score"], Queries(victim=1))

    return run


def _load_reference(arm: Arm, bundle: Path, threads: int | None) -> Callable[[str], Call]:
    import torch

    from clozeguard_bench.reference import Reference

    if arm.device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("This PyTorch cannot use CUDA. Install a CUDA build, or choose --arm.")
    if threads:
        torch.set_num_threads(threads)
    manifest, r, k = located(Bundle.open(bundle)), arm.settings.r, arm.settings.k
    victim, mlm = manifest.victim.source, manifest.require_mlm().source
    try:
        reference = Reference(victim.name, mlm.name, victim.revision, mlm.revision, arm.device)
    except OSError as error:
        raise InputError(f"The PyTorch arms need the bundle's source models: {error}") from error

    def run(text: str) -> Call:
        started = time.perf_counter()
        outcome = reference.mlmd(text, k) if r == 1 else reference.gradmlmd(text, r, k)
        seconds = time.perf_counter() - started
        queries = Queries(outcome.victim_queries, outcome.mlm_queries, outcome.gradient_queries)
        return Call(seconds, outcome.score, queries)

    return run
