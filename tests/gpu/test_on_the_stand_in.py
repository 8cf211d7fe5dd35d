import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import pytest
import transformers
import typer

from clozeguard import CudaOptions, Detector, DeviceError
from clozeguard.bundle import Bundle
from clozeguard.cli.doctor import doctor
from clozeguard.loading import load
from clozeguard.options import LoadOptions
from clozeguard.runtime import choice, session
from clozeguard.runtime.cuda import requirements
from clozeguard.runtime.cuda.stream import Stream
from clozeguard_export import exporter
from gpu.stand_in import GpuWheel, Session
from helpers import ORDINARY, SENTENCES, clozeguard, set_threshold, stored_search
from serving import serving_here, wait_until

TEXTS = [*SENTENCES, " ".join(SENTENCES * 2), "a"]
MODES = {
    "pinned": CudaOptions(),
    "pageable": CudaOptions(pinned=False),
    "captured": CudaOptions(capture=True),
}


@pytest.fixture
def wheel(monkeypatch):
    wheel = GpuWheel()
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", wheel.cudart)
    monkeypatch.setattr(session, "import_onnxruntime", lambda extra="cpu": wheel)
    monkeypatch.setattr(requirements, "_load_libraries", lambda: None)
    for module in (requirements, choice):
        monkeypatch.setattr(module, "installed_wheels", lambda: {"onnxruntime-gpu": "1.32.0"})
    return wheel


@pytest.fixture(scope="module")
def on_cpu(bundles):
    return Detector.load(bundles["fp32"], "gradmlmd", device="cpu").detect_many(TEXTS)


def holds_nothing(cudart):
    return (cudart.device, cudart.pinned, cudart.streams) == ({}, {}, {})


@pytest.mark.parametrize("mode", MODES)
def test_results_equal_the_cpus_alone_in_batches_and_from_threads(wheel, bundles, on_cpu, mode):
    with Detector.load(bundles["fp32"], "gradmlmd", device="cuda", cuda=MODES[mode]) as detector:
        assert [detector.detect(text) for text in TEXTS] == on_cpu
        assert detector.detect_many(TEXTS) == on_cpu
        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(detector.detect, TEXTS * 4)) == on_cpu * 4
        assert detector.count_pinned_buffers() == (0 if mode == "pageable" else 13, 13)


@pytest.mark.parametrize("mode", ["pinned", "captured"])
def test_the_guard_and_its_gate_give_the_cpus_results(wheel, bundles, guarded, tmp_path, mode):
    bundle = shutil.copytree(bundles["fp32"], tmp_path / "bundle")
    set_threshold(bundle, "guard", 0.5, stored_search(guarded), exits=[0.2])
    expected = Detector.load(bundle, device="cpu").detect_many(ORDINARY[:40])
    with Detector.load(bundle, device="cuda", cuda=MODES[mode]) as detector:
        assert detector.detect_many(ORDINARY[:40]) == expected
    assert {"gate", "refills"} <= {found.decided_by for found in expected}


@pytest.mark.parametrize("step", ["upload", "download", "synchronize"])
def test_the_stand_in_notices_a_missing_step(wheel, bundles, on_cpu, monkeypatch, step):
    with Detector.load(bundles["fp32"], "gradmlmd", device="cuda") as detector:
        monkeypatch.setattr(Stream, step, lambda *_: None)
        assert detector.detect(TEXTS[0]) != on_cpu[0]


@pytest.mark.parametrize("mode", ["pinned", "captured"])
def test_a_call_synchronises_once_a_stage_and_allocates_nothing(wheel, bundles, mode):
    with Detector.load(bundles["fp16"], "gradmlmd", device="cuda", cuda=MODES[mode]) as detector:
        before = wheel.cudart.calls.copy()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(detector.detect, SENTENCES))
        stages = 3 * len(SENTENCES)
        replays = {"replay": stages} if mode == "captured" else {}
        assert wheel.cudart.calls - before == {"synchronize": stages, **replays}
        assert len(wheel.cudart.streams) == 1


def test_closing_frees_everything_and_refuses_later_calls(wheel, bundles):
    detector = Detector.load(bundles["fp32"], "mlmd", "cuda")
    assert not holds_nothing(wheel.cudart)
    detector.close()
    detector.close()
    assert holds_nothing(wheel.cudart)
    with pytest.raises(DeviceError, match="closed"):
        detector.detect("a film")


def test_a_forgotten_detector_frees_its_memory(wheel, bundles):
    Detector.load(bundles["fp32"], "gradmlmd", device="cuda").detect("a film")
    assert wheel.cudart.calls["allocate"]
    assert holds_nothing(wheel.cudart)


@pytest.mark.parametrize("allocations", [0, 3, 11])
def test_an_error_code_is_raised_and_leaks_nothing(wheel, bundles, allocations):
    wheel.cudart.allocations_left = allocations
    with pytest.raises(DeviceError, match="cudaMalloc failed with CUDA error 2: out of memory"):
        Detector.load(bundles["fp32"], "gradmlmd", device="cuda")
    assert holds_nothing(wheel.cudart)


def test_buffers_count_towards_the_cap(wheel, bundles):
    with pytest.raises(DeviceError, match="cap of 1 MiB"):
        Detector.load(bundles["fp32"], "gradmlmd", device="cuda", cuda=CudaOptions(memory_mb=1))
    assert holds_nothing(wheel.cudart)


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_session_that_fell_back_to_the_cpu_is_an_error(wheel, bundles, device):
    wheel.provider_starts = False
    with pytest.raises(DeviceError, match="could not start its CUDA provider"):
        Detector.load(bundles["fp32"], "gradmlmd", device=device)


def test_compute_nodes_on_the_cpu_are_reported(wheel, bundles, caplog):
    assert Detector.load(bundles["fp32"], "gradmlmd").nodes_on_cpu == {}
    wheel.on_cpu.append(("Erf_7", "Erf"))
    assert Detector.load(bundles["fp32"], "gradmlmd").nodes_on_cpu["mlm.onnx"] == ["Erf"]
    assert "mlm.onnx runs these nodes on the CPU: Erf" in caplog.text


def test_int8_is_refused_with_the_cure_and_auto_says_what_it_chose(wheel, bundles):
    with pytest.raises(DeviceError, match="export --precision fp16"):
        Detector.load(bundles["int8"], "gradmlmd", device="cuda")
    int8, fp16 = (
        Detector.load(bundles["int8"], "gradmlmd"),
        Detector.load(bundles["fp16"], "gradmlmd"),
    )
    assert (int8.device, fp16.device) == ("cpu", "cuda")
    assert "not on CUDA. CUDA cannot run the operators of an int8 bundle" in int8.device_note
    assert fp16.device_note == "Running on CUDA (Stand-in GPU)."


def test_an_old_driver_is_named(wheel, bundles):
    wheel.cudart.driver_version = 12040
    with pytest.raises(DeviceError, match=r"supports CUDA 12\.4"):
        Detector.load(bundles["fp32"], "gradmlmd", device="cuda")


def test_an_old_gpu_is_named_and_auto_leaves_it(wheel, bundles):
    wheel.cudart.capability = (7, 0)
    with pytest.raises(DeviceError, match=r"compute capability 7\.0"):
        Detector.load(bundles["fp32"], device="cuda")
    assert Detector.load(bundles["fp32"]).device == "cpu"


def test_each_graph_has_room_for_its_own_weights_within_the_cap(wheel, bundles):
    Detector.load(bundles["fp16"], "gradmlmd", "cuda")
    weights = Bundle.open(bundles["fp16"]).manifest.weight_bytes
    assert weights["gradient.onnx"] > weights["victim.onnx"] > 0
    assert len({limit - weights[name] for name, limit in wheel.limits.items()}) == 1
    assert sum(wheel.limits.values()) < CudaOptions.memory_mb * 2**20


def test_batches_shrink_until_they_fit(wheel, bundles, on_cpu):
    wheel.most_tokens = 200
    assert Detector.load(bundles["fp32"], "gradmlmd", "cuda").detect_many(TEXTS) == on_cpu
    wheel.most_tokens = 10
    with pytest.raises(DeviceError, match="needs more than the cap"):
        Detector.load(bundles["fp32"], "gradmlmd", "cuda")


def test_no_allocation_could_break_another_detectors_capture(wheel, bundles):
    Detector.load(bundles["fp32"], "gradmlmd", "cuda").close()
    assert (wheel.cudart.calls["allocate"] > 0, wheel.cudart.calls["in global mode"]) == (True, 0)


def test_health_fails_after_a_sticky_error_but_not_after_a_passing_one(wheel, bundles):
    options, body = LoadOptions(bundles["fp32"], "gradmlmd"), {"inputs": TEXTS[0]}
    with serving_here(lambda: load(options)) as client:
        wait_until(lambda: client.get("/health").is_success)
        wheel.most_tokens = 0
        assert client.post("/predict", json=body).status_code == 424
        assert client.get("/health").is_success
        wheel.most_tokens, wheel.cudart.sticky_error = 10**6, 700
        assert client.post("/predict", json=body).status_code == 424
        assert "Restart" in client.get("/health").json()["error"]
        wheel.cudart.sticky_error = 0


def test_a_scan_does_not_resume_on_another_device(wheel, bundles, tmp_path):
    (tmp_path / "in.txt").write_text(TEXTS[0])
    scan = (
        "detect",
        "--bundle",
        bundles["fp32"],
        "-i",
        tmp_path / "in.txt",
        "-o",
        tmp_path / "out",
    )
    assert clozeguard(*scan).code == clozeguard(*scan, "--device=cuda").code == 0
    assert "another device" in clozeguard(*scan, "--device=cpu").err


def test_equal_refills_come_in_the_order_of_their_ids(tmp_path, victim_folder, mlm_folder):
    model = transformers.AutoModelForMaskedLM.from_pretrained(mlm_folder)
    model.lm_head.decoder.weight.data[40:44], model.lm_head.decoder.bias.data[40:44] = 0, 50
    model.save_pretrained(shutil.copytree(mlm_folder, tmp_path / "mlm"))
    with patch.object(exporter, "check_parity"):
        bundle = exporter.export_bundle(tmp_path / "out", victim_folder, tmp_path / "mlm", "fp16")
    graph = onnx.load(bundle.graph("mlm"))
    [top] = (node for node in graph.graph.node if node.op_type == "TopK")
    graph.graph.output.append(onnx.helper.make_empty_tensor_value_info(top.output[0]))
    ids, one = np.array([[0, 9, 2]], np.int32), np.array([1])
    feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "mask_position": one, "word_id": one}
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    [[ids], [values]] = session.run(["top_ids", top.output[0]], feed | {"k": 4 * one})
    assert (ids.tolist(), len(set(values))) == ([40, 41, 42, 43], 4)


def run_doctor(bundle, capsys):
    with pytest.raises(typer.Exit) as caught:
        doctor(bundle)
    lines = capsys.readouterr().out.splitlines()
    return caught.value.exit_code, [line[:14].strip() for line in lines if "FAILED" in line], lines


def test_doctor_passes_a_sound_gpu(wheel, bundles, capsys):
    code, failed, lines = run_doctor(bundles["fp16"], capsys)
    assert (code, failed) == (0, [])
    assert sum("ok: " in line for line in lines) == 5


def test_doctor_fails_memory_that_is_not_pinned(wheel, bundles, capsys, monkeypatch):
    monkeypatch.setattr(wheel.cudart.cudaMemoryType, "cudaMemoryTypeHost", 0)
    assert run_doctor(bundles["fp16"], capsys)[:2] == (1, ["Pinned memory", "Buffers"])


def test_doctor_fails_stray_nodes_and_wrong_results(wheel, bundles, capsys, monkeypatch):
    wheel.on_cpu.append(("Erf_7", "Erf"))
    compute = Session._compute

    def slightly_off(session, inputs, outputs):
        compute(session, inputs, outputs)
        if "logits" in outputs:
            outputs["logits"] *= 1.05

    monkeypatch.setattr(Session, "_compute", slightly_off)
    assert run_doctor(bundles["fp16"], capsys)[:2] == (1, ["Placement", "Against CPU"])


def test_an_input_that_a_cpu_node_reads_gets_this_batchs_tokens(wheel, bundles, on_cpu):
    wheel.on_host = ("input_ids",)
    with Detector.load(bundles["fp32"], "gradmlmd", device="cuda") as detector:
        assert [detector.detect(text) for text in TEXTS] == on_cpu


def test_a_gpu_that_the_wheel_has_no_code_for_is_refused(wheel, bundles):
    wheel.cudart.capability, wheel.has_kernels = (10, 0), False
    with pytest.raises(DeviceError, match="has no code for the Stand-in GPU"):
        Detector.load(bundles["fp32"], "gradmlmd", device="cuda")
    assert Detector.load(bundles["fp32"], "gradmlmd").device == "cpu"


def test_a_window_that_does_not_fit_names_its_flag(wheel, bundles):
    wheel.most_tokens = 10
    with pytest.raises(DeviceError, match="--max-tokens"):
        Detector.load(bundles["fp32"], "gradmlmd", device="cuda")
