import json
import shutil
import signal
import sys
from pathlib import Path

import onnx
import pytest
import torch
import transformers
from safetensors.torch import load_file

from clozeguard import BundleError, Detector, ExportError
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import Calibration
from clozeguard.profiles import PROFILES
from clozeguard_export import stock
from clozeguard_export.convert.graphs import nonlinear, products
from clozeguard_export.exporter import export_bundle
from helpers import SENTENCES, clozeguard, rehash, run, set_threshold, snapshot
from tiny_models import save_masked_model, save_victim


def test_an_untrained_model_with_nearly_equal_words_exports(tmp_path):
    victim = save_victim(tmp_path / "victim", initializer_range=0.02)
    mlm = save_masked_model(tmp_path / "mlm", initializer_range=0.02)
    assert export_bundle(tmp_path / "out", victim, mlm).manifest.parity["importance_error"] < 0.05


def test_ranking_survives_a_margin_where_the_loss_gradient_is_zero(tmp_path, mlm_folder):
    folder = save_victim(tmp_path / "victim")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    model.classifier.bias.data[0] += 200
    model.save_pretrained(folder)
    export_bundle(tmp_path / "out", folder, mlm_folder)
    detection = Detector.load(tmp_path / "out", "gradmlmd").detect(SENTENCES[1])
    assert detection.confidence == 1
    assert len({keyword.importance for keyword in detection.keywords}) == 4


def test_a_classifier_that_keeps_the_end_is_examined_at_the_end(tmp_path, mlm_folder):
    folder = save_victim(tmp_path / "victim")
    config = Path(folder, "tokenizer_config.json")
    config.write_text(json.dumps({**json.loads(config.read_text()), "truncation_side": "left"}))
    export_bundle(tmp_path / "out", folder, mlm_folder)
    detection = Detector.load(tmp_path / "out", "mlmd").detect("dull " * 100 + "film " * 62)
    assert {keyword.word for keyword in detection.keywords} == {"film"}


def test_the_command_shows_progress_and_the_figures_that_it_stores(
    tmp_path, victim_folder, mlm_folder
):
    done = clozeguard("export", victim_folder, "--mlm", mlm_folder, "-o", tmp_path / "out")
    manifest = Bundle.open(tmp_path / "out").manifest
    assert (done.code, manifest.precision) == (0, "int8")
    assert "Checking against" in done.err
    assert all(f"{figure:.3g}" in done.out for figure in manifest.parity.values())
    assert "3 MultiHeadAttention" in done.out
    assert "clozeguard calibrate" in done.out


def test_every_layer_is_fused_and_quantised(bundles):
    assert Bundle.open(bundles["int8"]).manifest.fused_nodes["victim.onnx"] == {
        "BiasGelu": 3 * 2,
        "LayerNormalization": 3 * 2 + 1,
        "MatMulIntegerToFloat": 3 * 6,
        "MultiHeadAttention": 3,
    }


def test_the_fill_mask_graph_returns_only_the_top_k(bundles):
    graph = onnx.load(bundles["int8"] / "mlm.onnx", load_external_data=False).graph
    shapes = [[size.dim_param for size in out.type.tensor_type.shape.dim] for out in graph.output]
    assert shapes == [["rows", "k"], ["rows", ""]]


@pytest.mark.parametrize("seed", range(5))
def test_no_pair_of_weight_codes_can_saturate_16_bits(seed):
    torch.manual_seed(seed)
    weight = torch.randn(64, 200) + seed - 2
    weight[:, 0] = 0
    codes, scales = products.quantize_weight(weight)
    pairs = codes.long().unflatten(0, (-1, 2))
    assert 255 * pairs.clamp(min=0).sum(1).max() <= 32767
    assert 255 * pairs.clamp(max=0).sum(1).min() >= -32768
    assert ((codes * scales - weight).abs() <= scales * 0.501).all()


def test_a_wrong_gradient_fails_the_export(own_bundle, victim_folder, mlm_folder, monkeypatch):
    before = snapshot(own_bundle.parent)
    monkeypatch.setattr(nonlinear, "_gelu", lambda graph, x: graph.op("Sigmoid", x))
    with pytest.raises(ExportError, match="importance_error"):
        export_bundle(own_bundle, victim_folder, mlm_folder, "fp32")
    assert before.items() <= snapshot(own_bundle.parent).items()
    assert [path.name for path in own_bundle.parent.iterdir() if path.is_dir()] == ["bundle"]


def test_bad_quantisation_fails_the_export(tmp_path, victim_folder, mlm_folder, monkeypatch):
    quantize = products.quantize_weight

    def coarse(weight):
        codes, scales = quantize(weight)
        return codes // 64 * 64, scales

    monkeypatch.setattr(products, "quantize_weight", coarse)
    with pytest.raises(ExportError, match=r"refill_logit_error.*top_k_overlap.*--precision fp32"):
        export_bundle(tmp_path / "out", victim_folder, mlm_folder)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_killed_export_leaves_the_earlier_bundle(own_bundle, victim_folder, mlm_folder):
    before = snapshot(own_bundle)
    script = """
import os, signal, sys
from clozeguard_export.exporter import export_bundle
def die_late(step):
    if step.startswith("Checking"):
        os.kill(os.getpid(), signal.SIGKILL)
export_bundle(*sys.argv[1:], "fp32", die_late)
"""
    done = run(sys.executable, "-c", script, own_bundle, victim_folder, mlm_folder)
    assert done.code == -signal.SIGKILL
    assert snapshot(own_bundle) == before
    export_bundle(own_bundle, victim_folder, mlm_folder, "fp32", force=True)
    folders = {path.name for path in own_bundle.parent.iterdir() if path.is_dir()}
    assert folders == {"bundle", "bundle.private"}
    assert not (own_bundle / "label.onnx").exists()


def test_a_full_disk_leaves_the_earlier_bundle(own_bundle, victim_folder, mlm_folder, file_limit):
    before = snapshot(own_bundle)
    with file_limit(10_000), pytest.raises(BundleError, match=r"Cannot write .*too large"):
        export_bundle(own_bundle, victim_folder, mlm_folder)
    assert snapshot(own_bundle) == before


def test_a_bundle_caught_between_two_renames_is_put_back(own_bundle, mlm_folder):
    before = snapshot(own_bundle)
    own_bundle.rename(own_bundle.with_name(".bundle.earlier"))
    with pytest.raises(ExportError):
        export_bundle(own_bundle, mlm_folder, mlm_folder)
    assert snapshot(own_bundle) == before


def test_exporting_again_keeps_calibrations_and_notes(own_bundle, victim_folder, mlm_folder):
    (own_bundle / "notes.txt").write_text("mine")
    before = snapshot(own_bundle)
    export_bundle(own_bundle, victim_folder, mlm_folder)
    assert snapshot(own_bundle) == before
    assert Detector.load(own_bundle, "gradmlmd").threshold == 0.1


def test_a_folder_that_is_no_bundle_is_left_alone(tmp_path, victim_folder, mlm_folder):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/manifest.json").write_text("{}")
    with pytest.raises(BundleError, match="is not a bundle"):
        export_bundle(tmp_path / "site", victim_folder, mlm_folder)
    assert list(snapshot(tmp_path / "site")) == ["manifest.json"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"id2label": {0: "stars"}, "problem_type": "regression"}, "regression head"),
        ({"id2label": {0: "ENTAILMENT", 1: "NEUTRAL"}}, "pairs of sentences"),
        ({"finetuning_task": "qqp"}, "pairs of sentences"),
        ({"id2label": {0: "ok", 1: "ok"}}, "same name"),
        ({"vocab_size": 50}, "more tokens than"),
    ],
)
def test_an_unsupported_classifier_is_refused(tmp_path, mlm_folder, settings, cause):
    with pytest.raises(ExportError, match=cause):
        export_bundle(tmp_path / "out", save_victim(tmp_path / "victim", **settings), mlm_folder)


def test_swapped_or_incomplete_models_are_refused(tmp_path, victim_folder, mlm_folder):
    with pytest.raises(ExportError, match="not a trained text classifier"):
        export_bundle(tmp_path / "out", mlm_folder, mlm_folder)
    with pytest.raises(ExportError, match="not a trained masked language model"):
        export_bundle(tmp_path / "out", victim_folder, victim_folder)
    bare = save_victim(tmp_path / "bare")
    for path in Path(bare).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ExportError, match="tokenizer"):
        export_bundle(tmp_path / "out", bare, mlm_folder)


def test_a_pickle_is_not_read(tmp_path, mlm_folder):
    folder = Path(save_victim(tmp_path / "victim"))
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ExportError, match="reads only safetensors"):
        export_bundle(tmp_path / "out", folder, mlm_folder)


def test_a_models_own_code_is_not_run(tmp_path, mlm_folder):
    folder = Path(save_victim(tmp_path / "victim"))
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ExportError, match="runs no remote code"):
        export_bundle(tmp_path / "out", folder, mlm_folder)
    assert not (tmp_path / "ran").exists()


def test_a_stock_threshold_goes_only_to_the_weights_that_it_was_fitted_for(
    tmp_path, bundles, victim_folder, mlm_folder, monkeypatch
):
    manifest = Bundle.open(bundles["int8"]).manifest
    fitted_for = (manifest.victim.source.fingerprint, manifest.mlm.source.fingerprint, ["int8"])
    fit = Calibration(settings=PROFILES["gradmlmd"], threshold=0.25, method="", figures={})
    shipped = stock.StockCalibration(*fitted_for, fit)
    monkeypatch.setattr(stock, "read_stock", lambda: [shipped])
    retrained = save_victim(tmp_path / "retrained", initializer_range=0.21)
    for name, victim, precision, threshold in (
        ("same", victim_folder, "int8", 0.25),
        ("other precision", victim_folder, "fp32", None),
        ("other weights", retrained, "int8", None),
    ):
        export_bundle(tmp_path / name, victim, mlm_folder, precision)
        assert Detector.load(tmp_path / name, "gradmlmd").threshold == threshold


def test_a_calibration_outlives_an_export_by_another_release(own_bundle, victim_folder, mlm_folder):
    with (own_bundle / "lexicon.txt").open("a") as lexicon:
        lexicon.write("\nextra")
    rehash(own_bundle, "lexicon.txt")
    shutil.rmtree(own_bundle / "calibrations")
    set_threshold(own_bundle, "gradmlmd", 0.37)
    earlier = Bundle.open(own_bundle).digest
    assert export_bundle(own_bundle, victim_folder, mlm_folder).digest != earlier
    assert Detector.load(own_bundle, "gradmlmd").threshold == 0.37
    before = snapshot(own_bundle)
    with pytest.raises(BundleError, match="gives verdicts"):
        export_bundle(own_bundle, victim_folder, mlm_folder, "fp32")
    assert snapshot(own_bundle) == before
    export_bundle(own_bundle, victim_folder, mlm_folder, "fp32", force=True)
    assert Detector.load(own_bundle, "gradmlmd").threshold is None


def test_int8_keeps_no_second_copy_of_the_largest_tensors(bundles):
    def shapes(name, kind):
        graph = onnx.load(bundles["int8"] / name, load_external_data=False).graph
        return [
            tuple(each.dims)
            for each in graph.initializer
            if each.data_type == kind and each.dims[1:]
        ]

    table = (Bundle.open(bundles["int8"]).manifest.mlm.vocabulary_size, 32)
    assert {table, table[::-1]}.intersection(shapes("mlm.onnx", onnx.TensorProto.INT8)) == {table}
    assert table not in shapes("mlm.onnx", onnx.TensorProto.FLOAT)
    assert not shapes("gradient.onnx", onnx.TensorProto.INT8)


def test_fp16_halves_the_batched_graphs_and_keeps_label_and_ranking_exact(bundles):
    def weight_types(name):
        graph = onnx.load(bundles["fp16"] / name, load_external_data=False).graph
        floats = {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16}
        return floats & {tensor.data_type for tensor in graph.initializer}

    assert weight_types("victim.onnx") == weight_types("mlm.onnx") == {onnx.TensorProto.FLOAT16}
    half, full = (
        [
            (found.confidence, [(word.start, word.importance) for word in found.keywords])
            for found in Detector.load(bundles[name], "gradmlmd", device="cpu").detect_many(
                SENTENCES
            )
        ]
        for name in ("fp16", "fp32")
    )
    assert half == full
