"""These need a GPU, and download nothing. The first ones need only cuda-bindings."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch

from clozeguard import CudaOptions, Detector, DeviceError
from clozeguard.cli.doctor import check_round_trip
from clozeguard.runtime.cuda.requirements import require_cuda, require_driver
from clozeguard.runtime.cuda.stream import Stream
from helpers import SENTENCES, clozeguard, write_jsonl

pytestmark = pytest.mark.gpu

TEXTS = [*SENTENCES, " ".join(SENTENCES * 2), "a"]


def or_skip(require):
    try:
        return require()
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def api():
    return or_skip(require_driver)


@pytest.fixture(scope="module")
def provider():
    or_skip(require_cuda)


def free_bytes():
    from cuda.bindings import runtime

    code, free, _total = runtime.cudaMemGetInfo()
    assert not code
    return free


def test_a_pinned_buffer_makes_the_round_trip(api):
    assert check_round_trip(api).passed


def test_the_driver_tells_pageable_from_pinned(api):
    with closing(Stream(api, pinned=False)) as stream:
        stream.allocate(np.float32, 64)
        assert stream.count_pinned() == 0


def test_only_the_prefix_in_use_is_copied(api):
    with closing(Stream(api)) as stream:
        memory = stream.allocate(np.int64, 8)
        memory.host[:] = range(8)
        stream.upload(memory, 64)
        stream.synchronize()
        memory.host[:] = -1
        stream.download(memory, 24)
        stream.synchronize()
        assert memory.host.tolist() == [0, 1, 2, -1, -1, -1, -1, -1]


def test_closing_a_stream_gives_its_memory_back(api):
    with closing(Stream(api)) as stream:
        stream.allocate(np.uint8, 2**28)
        held = free_bytes()
    assert free_bytes() - held >= 2**27


def test_an_impossible_allocation_raises(api):
    with pytest.raises(DeviceError, match="cudaMalloc failed"):
        api.allocate(2**50)


@pytest.mark.usefixtures("provider")
class TestWithTheProvider:
    @pytest.mark.parametrize("precision", ["fp32", "fp16"])
    @pytest.mark.parametrize("profile", ["gradmlmd", "mlmd", "guard"])
    @pytest.mark.parametrize(
        "options",
        [CudaOptions(), CudaOptions(pinned=False), CudaOptions(capture=True)],
        ids=["pinned", "pageable", "captured"],
    )
    def test_results_follow_the_cpus(self, bundles, precision, profile, options):
        expected = Detector.load(bundles["fp32"], profile, "cpu").detect_many(TEXTS)
        with Detector.load(bundles[precision], profile, "cuda", cuda=options) as detector:
            assert detector.nodes_on_cpu == {}
            alone = [detector.detect(text) for text in TEXTS]
            with ThreadPoolExecutor(16) as pool:
                assert list(pool.map(detector.detect, TEXTS * 4)) == alone * 4
            together = detector.detect_many(TEXTS)
        for found in (alone, together):
            for ours, theirs in zip(found, expected, strict=True):
                assert ours.label == theirs.label
                assert ours.confidence == pytest.approx(theirs.confidence, abs=1e-4)
                assert [word.start for word in ours.keywords] == [w.start for w in theirs.keywords]
            same = sum(abs(a.score - b.score) < 0.01 for a, b in zip(found, expected, strict=True))
            assert same >= len(TEXTS) - (0 if precision == "fp32" else 2)

    def test_memory_is_flat_after_load_and_returned_on_close(self, bundles):
        with Detector.load(bundles["fp16"], "gradmlmd", device="cuda") as detector:
            # The driver loads each kernel on its first use.
            detector.detect_many(TEXTS)
            held = free_bytes()
            for _ in range(50):
                detector.detect_many(TEXTS)
            # The figure is the whole GPU's, and the driver moves its own in steps of 2 MiB.
            assert held - free_bytes() < 2**24
        assert free_bytes() > held

    @pytest.mark.parametrize("flags", [[], ["--cuda-capture"]])
    def test_doctor_passes(self, bundles, flags):
        done = clozeguard("doctor", "--bundle", bundles["fp16"], *flags)
        assert done.code == 0, done.out

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA")
    def test_bench_runs_pytorch_on_the_same_gpu(self, bundles, tmp_path):
        texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in SENTENCES])
        options = ("--bundle", bundles["fp32"], "--input", texts, "--device", "cuda", "--json")
        [result] = clozeguard("bench", *options).rows
        scores = {arm["name"]: arm["scores"] for arm in result["arms"]}
        assert scores["torch-mlmd"] == scores["fp32-mlmd-pinned"]
        assert scores["torch-gradmlmd"] == scores["fp32-gradmlmd-captured"]
