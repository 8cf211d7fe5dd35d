"""Opens onnxruntime sessions that behave well inside someone else's process."""

import os
from pathlib import Path
from typing import Any

from clozeguard.errors import BundleError, MissingExtraError
from clozeguard.runtime.machine import allowed_cores

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
# Export names the nodes that only work out a shape. Those belong on the CPU.
SHAPE_NODE_PREFIX = "shape."

_FATAL_ONLY = 4


def import_onnxruntime(extra: str = "cpu") -> Any:
    # Read once, when the library is loaded.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise MissingExtraError(error.name, extra) from error
    # For a host that imported onnxruntime before us.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(
    path: Path, threads: int | None, provider: str, provider_options: dict[str, str]
) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or allowed_cores() or 0
    options.log_severity_level = _FATAL_ONLY
    # Shapes change with every text, so a plan for each would only hold memory.
    options.enable_mem_pattern = False
    # The sessions take turns, and one's idle threads would spin on the cores the next one needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if provider != CPU_PROVIDER:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        return onnxruntime.InferenceSession(
            path,
            options,
            providers=[(provider, provider_options)],
            enable_fallback=False,
            # On a CPU the fused operator is slower than Add and LayerNormalization.
            disabled_optimizers=["SkipLayerNormFusion"],
        )
    except Exception as error:  # onnxruntime's errors share no narrower base.
        cause = " ".join(str(error).split())
        raise BundleError(
            f"onnxruntime {onnxruntime.__version__} cannot load {path}: {cause}"
        ) from error


def new_run_options() -> Any:
    options = import_onnxruntime().RunOptions()
    options.log_severity_level = _FATAL_ONLY
    return options
