"""Finds out whether CUDA can be used, and if not, why."""

import ctypes
import io
import sys
from contextlib import redirect_stdout
from importlib.metadata import distributions
from pathlib import Path
from platform import machine

import numpy as np

from clozeguard.errors import DeviceError
from clozeguard.runtime import session
from clozeguard.runtime.cuda.api import CudaApi

GPU_WHEEL = "onnxruntime-gpu"

_CUDA_13 = 13000
_OLDEST_GPU = (7, 5)
# Major compute capabilities.
_SURELY_BUILT_FOR = {("linux", "x86_64"): (7, 8, 9, 12)}
_LIBRARIES = (
    "libcudart.so.13",
    "libcublasLt.so.13",
    "libcublas.so.13",
    "libcurand.so.10",
    "libcudnn.so.9",
)
_INSTALL = "pip install '.[gpu]' in a clone of clozeguard"


def installed_wheels() -> dict[str, str]:
    """The version of each onnxruntime wheel that is installed."""
    return {
        name: package.version
        for name in ("onnxruntime", GPU_WHEEL)
        for package in distributions(name=name)
    }


def require_cuda() -> CudaApi:
    """Raise a one-line `DeviceError` unless the provider has all that it needs."""
    wheels = installed_wheels()
    if len(wheels) > 1:
        raise DeviceError(
            "Both onnxruntime and onnxruntime-gpu are installed, and they overwrite each other. "
            f"Uninstall both, then run {_INSTALL}."
        )
    if session.CUDA_PROVIDER not in session.import_onnxruntime("gpu").get_available_providers():
        raise DeviceError(
            f"The installed onnxruntime is the CPU wheel. Uninstall it, then run {_INSTALL}."
        )
    api = require_driver()
    _load_libraries()
    if api.compute_capability()[0] not in _SURELY_BUILT_FOR.get((sys.platform, machine()), ()):
        _try_a_kernel(api)
    return api


def _try_a_kernel(api: CudaApi) -> None:
    """Each wheel has machine code for some GPUs only, and nothing from which to compile more."""
    example = Path(session.import_onnxruntime().__file__).with_name("datasets") / "sigmoid.onnx"
    try:
        graph = session.open_session(example, 1, session.CUDA_PROVIDER, {})
        graph.run(
            None, {each.name: np.zeros(each.shape, np.float32) for each in graph.get_inputs()}
        )
    except Exception as error:  # onnxruntime's errors share no narrower base.
        # Any other failure is explained where the bundle meets it.
        if "no kernel image" in str(error):
            raise DeviceError(
                f"This {GPU_WHEEL} has no code for the {api.device_name()}. Use --device cpu."
            ) from error


def _load_libraries() -> None:
    # It finds those that pip installed. It prints to stdout, where our results go.
    with redirect_stdout(io.StringIO()):
        session.import_onnxruntime().preload_dlls()
    for library in _LIBRARIES if sys.platform == "linux" else ():
        try:
            ctypes.CDLL(library)
        except OSError as error:
            raise DeviceError(f"The CUDA library {library} is missing. Run {_INSTALL}.") from error


def require_driver() -> CudaApi:
    try:
        api = CudaApi()
    except ImportError as error:
        raise DeviceError(f"cuda-bindings is not installed. Run {_INSTALL}.") from error
    version = api.driver_version()
    if version == 0:
        raise DeviceError("No NVIDIA driver was found. In a container, pass the GPU through to it.")
    if version < _CUDA_13:
        raise DeviceError(
            f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, "
            "and onnxruntime-gpu needs 13. Upgrade the driver."
        )
    api.device_count()  # Fails where the driver sees no GPU.
    if (capability := api.compute_capability()) < _OLDEST_GPU:
        raise DeviceError(
            f"{api.device_name()} has compute capability {capability[0]}.{capability[1]}, "
            "and CUDA 13 needs 7.5 or later. Use --device cpu."
        )
    return api
