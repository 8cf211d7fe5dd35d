"""`clozeguard doctor`."""

from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from typer import Exit, Option

from clozeguard.cli import options
from clozeguard.cli.terminal import say
from clozeguard.detector import Detector
from clozeguard.errors import ClozeguardError, DeviceError
from clozeguard.profiles import PROFILES
from clozeguard.runtime import CudaOptions
from clozeguard.runtime.cuda.api import CudaApi
from clozeguard.runtime.cuda.requirements import GPU_WHEEL, installed_wheels, require_cuda
from clozeguard.runtime.cuda.stream import Stream
from clozeguard.runtime.machine import allowed_cores, describe_machine
from clozeguard.runtime.session import import_onnxruntime

_TEXTS = (
    "a warm and witty film that ends too soon .",
    "The parcel came late, and the box was crushed.",
    "Win a free holiday, just reply to this message",
    "a dreery story with no surprises",
    "The committee will publish its report on the harbour in March.",
    "thanks, see you tomorrow",
)
_CONFIDENCE_TOLERANCE = 1e-3
# Half precision may reorder two refills that are almost equally likely.
_LEAST_REFILL_OVERLAP = 0.9


class Check(NamedTuple):
    subject: str
    detail: str
    passed: bool | None = None
    """None for a plain fact."""


def doctor(
    bundle: Annotated[
        Path | None, Option(help="Also load this bundle and, on a GPU, check its results.")
    ] = None,
    cuda_capture: options.CudaCaptureOption = False,
    cuda_memory_mb: options.CudaMemoryOption = CudaOptions.memory_mb,
) -> None:
    """Describe the runtime and the hardware. On a GPU, check pinning, placement and results."""
    cuda = CudaOptions(capture=cuda_capture, memory_mb=cuda_memory_mb)
    failed = False
    for subject, detail, passed in _examine(bundle, cuda):
        mark = {None: "", True: "ok: ", False: "FAILED: "}[passed]
        say(f"{subject:<14}{mark}{detail}")
        failed |= passed is False
    raise Exit(int(failed))


def _examine(bundle: Path | None, cuda: CudaOptions) -> Iterator[Check]:
    machine, wheels = describe_machine(), installed_wheels()
    yield Check("clozeguard", version("clozeguard"))
    yield Check("CPU", machine.cpu)
    yield Check("CPU features", " ".join(machine.features) or "unknown")
    cores = allowed_cores()
    threads = f"{cores}, by the CPU quota or affinity" if cores else "one for each physical core"
    yield Check("Threads", f"{threads}; the host has {machine.cores} logical cores")
    yield Check("Runtime", ", ".join(f"{name} {wheels[name]}" for name in wheels) or "none")
    try:
        yield Check("Providers", ", ".join(import_onnxruntime().get_available_providers()))
        try:
            api = require_cuda()
        except DeviceError as error:
            yield Check("CUDA", f"not usable. {error}", False if GPU_WHEEL in wheels else None)
            if bundle:
                with Detector.load(bundle, device="cpu") as detector:
                    scored = detector.detect(_TEXTS[0]).score is not None
                yield Check("Bundle", f"{bundle} is whole, and was run on the CPU", scored)
            return
        yield Check("CUDA", api.device_name(), True)
        yield check_round_trip(api)
        if bundle:
            yield from _check_bundle(bundle, cuda)
        else:
            yield Check("Graphs", "not checked. Pass --bundle with an fp16 or fp32 bundle.")
    except ClozeguardError as error:
        yield Check("Error", str(error), False)


def check_round_trip(api: CudaApi) -> Check:
    with closing(Stream(api)) as stream:
        memory = stream.allocate(np.int32, 1024)
        memory.host[:] = sent = np.arange(1024)
        stream.upload(memory, memory.host.nbytes)
        stream.synchronize()
        memory.host[:] = 0
        stream.download(memory, memory.host.nbytes)
        stream.synchronize()
        passed = stream.count_pinned() == 1 and np.array_equal(memory.host, sent)
    return Check("Pinned memory", "a page-locked buffer was sent to the GPU and back", passed)


def _check_bundle(bundle: Path, cuda: CudaOptions) -> Iterator[Check]:
    counts, on_gpu, on_cpu = [], [], []
    strays: dict[str, list[str]] = {}
    for profile in PROFILES:
        with Detector.load(bundle, profile, "cuda", cuda=cuda) as detector:
            counts.append(detector.count_pinned_buffers())
            strays |= detector.nodes_on_cpu
            on_gpu += [detector.detect(text) for text in _TEXTS]
        with Detector.load(bundle, profile, "cpu") as detector:
            on_cpu += detector.detect_many(_TEXTS)
    pinned, buffers = map(sum, zip(*counts, strict=True))
    yield Check("Buffers", f"{pinned} of {buffers} are page-locked", pinned == buffers)
    yield Check("Placement", f"compute nodes on the CPU: {strays or 'none'}", not strays)

    pairs = list(zip(on_gpu, on_cpu, strict=True))
    same_labels = sum(gpu.label == cpu.label for gpu, cpu in pairs)
    drift = max(abs((gpu.confidence or 0) - (cpu.confidence or 0)) for gpu, cpu in pairs)
    gpu_refills, cpu_refills = (
        {
            (number, keyword.start, *refill)
            for number, detection in enumerate(detections)
            for keyword in detection.keywords
            for refill in zip(keyword.refills, keyword.refill_labels, strict=True)
        }
        for detections in (on_gpu, on_cpu)
    )
    overlap = len(gpu_refills & cpu_refills) / max(1, len(cpu_refills))
    yield Check(
        "Against CPU",
        f"{same_labels} of {len(pairs)} labels equal, confidence within {drift:.1g}, "
        f"{overlap:.0%} of refills and their labels equal",
        same_labels == len(pairs)
        and drift <= _CONFIDENCE_TOLERANCE
        and overlap >= _LEAST_REFILL_OVERLAP,
    )
