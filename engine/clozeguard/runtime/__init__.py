"""The only part of the engine that knows onnxruntime."""

from clozeguard.runtime.choice import check_runtime, open_device
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.function import Function
from clozeguard.runtime.graph import GraphSet
from clozeguard.runtime.hardware import CudaOptions, Hardware
