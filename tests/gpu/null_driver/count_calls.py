"""Run in the GPU wheel's environment, on the null driver: prints its books at each step."""

import ctypes
import json
import sys

from clozeguard import CudaOptions, Detector

COUNTERS = (
    "allocations device_bytes pinned_bytes synchronisations captures replays kernels streams "
    "illegal_in_capture"
)
driver = ctypes.CDLL("libcudart.so.13")


def books():
    return {name: ctypes.c_long.in_dll(driver, name).value for name in COUNTERS.split()}


bundle, profile, capture, *texts = sys.argv[1:]
report = {}
with Detector.load(bundle, profile, cuda=CudaOptions(capture=capture == "capture")) as detector:
    report["device"] = detector.device
    report["nodes_on_cpu"] = detector.nodes_on_cpu
    report["pinned"] = detector.count_pinned_buffers()
    report["loaded"] = books()
    report["reasons"] = [detector.detect(text).reason for text in texts]
    report["used"] = books()
report["closed"] = books()
print(json.dumps(report))
