"""Turns the user's `device` into a device, and never falls back in silence."""

import logging
from collections.abc import Sequence

from clozeguard.errors import DeviceError, InputError
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.cuda.device import CudaDevice
from clozeguard.runtime.cuda.requirements import GPU_WHEEL, installed_wheels, require_cuda
from clozeguard.runtime.device import Device
from clozeguard.runtime.graph import GraphSet
from clozeguard.runtime.hardware import Hardware
from clozeguard.runtime.session import import_onnxruntime

logger = logging.getLogger("clozeguard")

DEVICES = ("auto", "cpu", "cuda")


def check_runtime(hardware: Hardware) -> None:
    """Refuse what cannot work, before a bundle is built or read."""
    if (device := hardware.device) not in DEVICES:
        raise InputError(f"Device {device!r} is not supported. Choose from: {', '.join(DEVICES)}.")
    check_threads(hardware.threads)
    if device == "cuda":
        require_cuda()
    else:
        import_onnxruntime()


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}.")


def require_cuda_precision(precision: str) -> None:
    if precision == "int8":
        raise DeviceError(
            "CUDA cannot run the operators of an int8 bundle. "
            "Make one for it with 'clozeguard export --precision fp16'."
        )


def device_for(hardware: Hardware, precision: str) -> str:
    """The name of the device that `open_device` would give."""
    if hardware.device != "auto":
        return hardware.device
    try:
        require_cuda_precision(precision)
        require_cuda()
    except DeviceError:
        return "cpu"
    return "cuda"


def open_device(hardware: Hardware, precision: str, weights: Sequence[int]) -> GraphSet:
    """`weights` has the bytes of each graph that will be opened, or 0 where that is not known."""
    if hardware.device == "cpu":
        return GraphSet(CpuDevice(hardware.threads))
    try:
        api = require_cuda()
        require_cuda_precision(precision)
    except DeviceError as error:
        if hardware.device == "cuda":
            raise
        # Only someone who installed the GPU wheel is waiting to hear why it is idle.
        why = f", not on CUDA. {error}" if GPU_WHEEL in installed_wheels() else "."
        device: Device = CpuDevice(hardware.threads, f"Running on the CPU{why}")
    else:
        device = CudaDevice(api, hardware.cuda, hardware.threads, weights)
    logger.info(device.note)
    return GraphSet(device)
