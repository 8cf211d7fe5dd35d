"""A stand-in GPU that computes real results, and is as unforgiving as a real one.

Device memory is apart from host memory and starts as garbage. Copies and graph runs happen only
when their stream is synchronised, in order. Errors come back as codes.
"""

import ctypes
import threading
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np
import onnxruntime

SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_HANDLE = 0, 1, 2, 400
TO_DEVICE, TO_HOST = 1, 2
CUDA = "CUDAExecutionProvider"


def _host_bytes(address, size):
    return np.frombuffer((ctypes.c_ubyte * size).from_address(address), np.uint8)


class Cudart:
    """In the place of cuda.bindings.runtime."""

    cudaStreamNonBlocking = 1
    cudaHostAllocDefault = 0
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeRelaxed=2)
    cudaMemoryType = SimpleNamespace(cudaMemoryTypeHost=1)
    cudaMemcpyKind = SimpleNamespace(
        cudaMemcpyHostToDevice=TO_DEVICE, cudaMemcpyDeviceToHost=TO_HOST
    )

    def __init__(self):
        self.calls = Counter()
        self.driver_version = 13000
        self.capability, self.sticky_error, self.relaxed_threads = (8, 0), SUCCESS, set()
        self.allocations_left = float("inf")
        self.device, self.pinned, self.streams = {}, {}, {}
        # Freed pinned blocks stay mapped, so that a use after free fails a test, not the process.
        self._freed = []

    def cudaDriverGetVersion(self):
        return SUCCESS, self.driver_version

    def cudaGetDeviceCount(self):
        return SUCCESS, 1

    def cudaGetDeviceProperties(self, _device):
        major, minor = self.capability
        return SUCCESS, SimpleNamespace(name=b"Stand-in GPU", major=major, minor=minor)

    def cudaThreadExchangeStreamCaptureMode(self, _mode):
        self.relaxed_threads.add(threading.get_ident())
        return SUCCESS, 0

    def cudaGetErrorString(self, code):
        return SUCCESS, b"out of memory" if code == OUT_OF_MEMORY else b"invalid argument"

    def cudaStreamCreateWithFlags(self, _flags):
        self.calls["stream"] += 1
        self.streams[self.calls["stream"]] = deque()
        return SUCCESS, self.calls["stream"]

    def cudaStreamDestroy(self, stream):
        return (INVALID_HANDLE if self.streams.pop(stream, None) is None else SUCCESS,)

    def cudaStreamSynchronize(self, stream):
        self.calls["synchronize"] += 1
        return (self.sticky_error or self.drain(stream),)

    def cudaHostAlloc(self, size, _flags):
        self.calls["allocate"] += 1
        block = np.full(size, 0x7F, np.uint8)
        self.pinned[block.ctypes.data] = block
        return SUCCESS, block.ctypes.data

    def cudaFreeHost(self, address):
        if address not in self.pinned:
            return (INVALID_VALUE,)
        self._freed.append(self.pinned.pop(address))
        return (SUCCESS,)

    def cudaPointerGetAttributes(self, address):
        return SUCCESS, SimpleNamespace(type=int(address in self.pinned))

    def cudaMalloc(self, size):
        self.calls["allocate"] += 1
        self.calls["in global mode"] += threading.get_ident() not in self.relaxed_threads
        self.allocations_left -= 1
        if self.allocations_left < 0:
            return OUT_OF_MEMORY, None
        # No host pointer has such an address.
        address = 2**60 + self.calls["allocate"] * 2**32
        self.device[address] = np.full(size, 0x7F, np.uint8)
        return SUCCESS, address

    def cudaFree(self, address):
        self.calls["in global mode"] += threading.get_ident() not in self.relaxed_threads
        return (INVALID_VALUE if self.device.pop(address, None) is None else SUCCESS,)

    def cudaMemcpyAsync(self, to, source, size, kind, stream):
        device, host = (to, source) if kind == TO_DEVICE else (source, to)
        if size > len(self.device.get(device, ())) or host in self.device:
            return (INVALID_VALUE,)
        if stream not in self.streams:
            return (INVALID_HANDLE,)
        on_device, on_host = self.device[device][:size], _host_bytes(host, size)
        if kind == TO_DEVICE:
            # Pageable memory is staged at once. Pinned memory is read when the copy's turn comes.
            staged = on_host if host in self.pinned else on_host.copy()
            self.streams[stream].append(lambda: np.copyto(on_device, staged))
        else:
            self.streams[stream].append(lambda: np.copyto(on_host, on_device))
            if host not in self.pinned:
                self.drain(stream)
        return (SUCCESS,)

    def drain(self, stream):
        if stream not in self.streams:
            return INVALID_HANDLE
        while self.streams[stream]:
            self.streams[stream].popleft()()
        return SUCCESS


class Binding:
    def __init__(self, cudart, on_host):
        self._cudart, self._on_host = cudart, on_host
        self.inputs, self.outputs = {}, {}

    def bind_cpu_input(self, name, array):
        self.inputs[name] = array.copy()

    def bind_input(self, name, *tensor):
        bound = self._on_device(*tensor)
        # onnxruntime copies at once what is wanted on the other side.
        self.inputs[name] = (
            bound if (name in self._on_host) == (tensor[0] == "cpu") else bound.copy()
        )

    def bind_output(self, name, *tensor):
        self.outputs[name] = self._on_device(*tensor)

    def _on_device(self, device_type, _device_id, dtype, shape, address):
        if device_type == "cpu":
            size = np.prod(shape) * np.dtype(dtype).itemsize
            return np.ndarray(shape, dtype, _host_bytes(address, size))
        return np.ndarray(shape, dtype, self._cudart.device[address])


class Session:
    """A CUDA session, whose arithmetic is done by a real CPU session."""

    def __init__(self, runtime, path, options, provider_options, **settings):
        self._runtime = runtime
        self._stream = int(provider_options["user_compute_stream"])
        self._captures = provider_options["enable_cuda_graph"] == "1"
        self._graphs = {}
        runtime.limits[path.name] = int(provider_options["gpu_mem_limit"])
        self._real = onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], **settings
        )
        self.get_inputs, self.get_outputs = self._real.get_inputs, self._real.get_outputs

    def get_providers(self):
        return [CUDA] if self._runtime.provider_starts else ["CPUExecutionProvider"]

    def get_provider_graph_assignment_info(self):
        nodes = [SimpleNamespace(name=name, op_type=kind) for name, kind in self._runtime.on_cpu]
        return [SimpleNamespace(ep_name="CPUExecutionProvider", get_nodes=lambda: nodes)]

    def io_binding(self):
        return Binding(self._runtime.cudart, self._runtime.on_host)

    def get_input_memory_infos(self):
        names = (
            "Cpu" if each.name in self._runtime.on_host else "Cuda" for each in self.get_inputs()
        )
        return [SimpleNamespace(name=name) for name in names]

    def run_with_iobinding(self, binding, options):
        cudart = self._runtime.cudart
        if binding.inputs["input_ids"].size > self._runtime.most_tokens:
            raise RuntimeError("Available memory of 0 is smaller than requested bytes")
        tensors = (dict(binding.inputs), dict(binding.outputs))
        graph_id = options.get_run_config_entry("gpu_graph_id")
        if self._captures and graph_id != "-1":
            # A replay uses the shapes and addresses of its capture, whatever is bound now.
            key = (threading.get_ident(), graph_id)
            cudart.calls["replay" if key in self._graphs else "capture"] += 1
            tensors = self._graphs.setdefault(key, tensors)
        cudart.streams[self._stream].append(lambda: self._compute(*tensors))
        if options.get_run_config_entry("disable_synchronize_execution_providers") != "1":
            cudart.cudaStreamSynchronize(self._stream)

    def _compute(self, inputs, outputs):
        results = self._real.run(list(outputs), inputs)
        for tensor, result in zip(outputs.values(), results, strict=True):
            assert tensor.shape == result.shape
            tensor[:] = result


class GpuWheel:
    """In the place of the onnxruntime module."""

    def __init__(self):
        self.cudart = Cudart()
        self.provider_starts = True
        self.limits, self.most_tokens = {}, float("inf")
        self.on_cpu = [("shape.Sub_1", "Sub")]
        self.on_host, self.has_kernels = (), True

    def __getattr__(self, name):
        return getattr(onnxruntime, name)

    def get_available_providers(self):
        return [CUDA, "CPUExecutionProvider"]

    def InferenceSession(self, path, options, providers, **settings):
        [(provider, provider_options)] = providers
        if provider == CUDA and not self.has_kernels:
            raise RuntimeError("no kernel image is available for execution on the device")
        if provider == CUDA:
            return Session(self, path, options, provider_options, **settings)
        return onnxruntime.InferenceSession(path, options, providers=providers, **settings)
