"""The real onnxruntime-gpu wheel and cuda-bindings, without a GPU."""

import json
import shutil
from pathlib import Path

import onnx.parser
import pytest

from clozeguard_export.exporter import export_bundle
from gpu.null_driver.build import build
from helpers import SENTENCES, run, set_threshold, stored_search, write_jsonl
from tiny_models import save_masked_model, save_victim

HERE = Path(__file__).parent
VENV = HERE.parent.parent / ".venv-gpu"
PYTHON = VENV / "bin/python"

pytestmark = [
    pytest.mark.gpu_wheel,
    pytest.mark.skipif(not PYTHON.exists(), reason="run 'make test-gpu-wheel'"),
]
without_a_driver = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="has a driver")


def clozeguard(*arguments, **options):
    return run(PYTHON, "-m", "clozeguard", *arguments, **options)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("null-driver")
    build(VENV, folder)
    return folder


@pytest.fixture
def null_driver(libraries, monkeypatch):
    for variable in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.setenv(variable, str(libraries), prepend=":")


def count_calls(bundle, mode, profile="gradmlmd"):
    done = run(PYTHON, HERE / "null_driver/count_calls.py", bundle, profile, mode, *SENTENCES)
    assert done.code == 0, done.err
    return json.loads(done.out)


def refusal(bundle, *arguments):
    done = clozeguard("detect", "--bundle", bundle, "--device", "cuda", *arguments, "a film")
    assert (done.code, done.out, done.err.count("\n")) == (1, "", 1), done.err
    return done.err


@without_a_driver
def test_no_driver_is_an_error_for_cuda_and_a_note_for_auto(bundles):
    assert "No NVIDIA driver" in refusal(bundles["fp16"])
    done = clozeguard("detect", "--bundle", bundles["fp16"], "--json", "a film")
    assert done.rows[0]["score"] is not None
    assert done.err.startswith("Running on the CPU, not on CUDA. No NVIDIA driver")
    done = clozeguard("doctor")
    assert done.code == 1
    assert "FAILED: not usable. No NVIDIA driver" in done.out


@without_a_driver
def test_the_real_bindings_accept_our_arguments_and_their_codes_are_raised():
    script = """
from clozeguard import DeviceError
from clozeguard.runtime.cuda.api import CudaApi
api = CudaApi()
for name, *arguments in [
    ["device_count"], ["device_name"], ["create_stream"], ["destroy_stream", 8], ["synchronize", 8],
    ["allocate_pinned", "int32", 4], ["free_pinned", 8], ["is_pinned", 8], ["allocate", 8],
    ["free", 8], ["copy_to_device", 8, 8, 8, 8], ["copy_to_host", 8, 8, 8, 8],
]:
    try:
        getattr(api, name)(*arguments)
    except DeviceError as error:
        print(error)
"""
    done = run(PYTHON, "-c", script)
    assert done.out.count("CUDA error 35: CUDA driver version is insufficient") == 12, done.err


def test_both_wheels_are_named(bundles, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime-1.32.0.dist-info").mkdir()
    (tmp_path / "onnxruntime-1.32.0.dist-info/METADATA").write_text(
        "Name: onnxruntime\nVersion: 1.32.0\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert "Both onnxruntime and onnxruntime-gpu" in refusal(bundles["fp16"])


@without_a_driver
def test_a_missing_library_is_named(bundles, libraries, tmp_path, monkeypatch):
    fewer = shutil.copytree(libraries, tmp_path / "fewer", ignore=lambda *_: ["libcudnn.so.9"])
    for variable in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.setenv(variable, str(fewer), prepend=":")
    assert "libcudnn.so.9 is missing" in refusal(bundles["fp16"])


@pytest.mark.usefixtures("null_driver")
class TestOnTheNullDriver:
    def test_int8_is_refused(self, bundles):
        assert "export --precision fp16" in refusal(bundles["int8"])

    def test_the_provider_is_held_to_the_cap(self, bundles):
        assert "cap of 40 MiB" in refusal(bundles["fp32"], "--cuda-memory-mb", 40)

    @pytest.mark.parametrize("precision", ["fp16", "fp32"])
    @pytest.mark.parametrize("families", [("electra", "albert"), ("roberta", "bert")], ids="-".join)
    @pytest.mark.parametrize("profile", ["gradmlmd", "guard"])
    def test_every_node_has_a_cuda_kernel_that_can_be_captured(
        self, tmp_path, guarded, families, precision, profile
    ):
        victim = save_victim(tmp_path / "victim", families[0])
        mlm = save_masked_model(tmp_path / "mlm", families[1])
        export_bundle(tmp_path / "bundle", victim, mlm, precision)
        set_threshold(tmp_path / "bundle", "guard", 0.5, stored_search(guarded))
        report = count_calls(tmp_path / "bundle", "capture", profile)
        assert (report["device"], report["nodes_on_cpu"]) == ("cuda", {})
        assert report["used"]["illegal_in_capture"] == 0

    @pytest.mark.parametrize(
        ("precision", "mode", "profile"),
        [
            ("fp32", "eager", "gradmlmd"),
            ("fp16", "eager", "gradmlmd"),
            ("fp16", "capture", "gradmlmd"),
            ("fp16", "capture", "mlmd"),
        ],
    )
    def test_the_providers_own_calls_keep_the_promises(self, bundles, precision, mode, profile):
        report = count_calls(bundles[precision], mode, profile)
        loaded, used, closed = report["loaded"], report["used"], report["closed"]
        growth = {name: used[name] - loaded[name] for name in loaded}
        stages = 3 * len(SENTENCES)
        assert (report["device"], report["nodes_on_cpu"]) == ("cuda", {})
        assert report["pinned"][0] == report["pinned"][1] > 0
        assert (growth["allocations"], growth["captures"]) == (0, 0)
        assert growth["synchronisations"] == stages
        assert growth["replays"] == (stages if mode == "capture" else 0)
        assert (growth["kernels"] == 0) == (mode == "capture")
        assert (used["streams"], used["illegal_in_capture"]) == (1, 0)
        assert (closed["device_bytes"], closed["pinned_bytes"], closed["streams"]) == (0, 0, 0)

    def test_doctor_notices_that_nothing_was_computed(self, bundles):
        done = clozeguard("doctor", "--bundle", bundles["fp16"])
        assert done.code == 1
        assert "Placement     ok" in done.out
        assert "Against CPU   FAILED" in done.out

    def test_bench_runs_the_three_ways(self, bundles, tmp_path):
        names = [f"fp16-gradmlmd-{way}" for way in ("pageable", "pinned", "captured")]
        texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": SENTENCES[0]}])
        options = ("--bundle", bundles["fp16"], "--input", texts, "--device", "cuda", "--json")
        done = clozeguard("bench", *options, *(f"--arm={name}" for name in names))
        assert done.code == 0, done.err
        assert done.rows[0]["device"] == "Null GPU"
        assert [arm["name"] for arm in done.rows[0]["arms"]] == names

    def test_a_node_on_the_cpu_gets_this_batchs_tokens(self, tmp_path):
        last_token = """<ir_version: 10, opset_import: ["": 20]>
        last (int64[rows, tokens] input_ids) => (int64[rows] last) <int64 one = {1}> {
            shape = Shape(input_ids)
            length = Gather(shape, one)
            end = Sub(length, one)
            last = Gather<axis = 1>(input_ids, end)
        }"""
        onnx.save(onnx.parser.parse_model(last_token), tmp_path / "last.onnx")
        script = """
from pathlib import Path
from clozeguard.deadline import NO_DEADLINE
from clozeguard.runtime import Hardware, open_device
from clozeguard.runtime.batching import RowLayout
graphs = open_device(Hardware("cuda"), "fp32", [0])
graph = graphs.open(Path("last.onnx"), RowLayout(8))
print(*(graph.run([[n, n + 1, n + 2]], NO_DEADLINE)[0]["last"] for n in (1, 4, 7)))
graphs.close()
"""
        done = run(PYTHON, "-c", script, cwd=tmp_path)
        assert done.out == "3 6 9\n", done.err
