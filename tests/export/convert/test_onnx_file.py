"""Classifiers that are already ONNX."""

import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from clozeguard import Detector, ExportError
from clozeguard_bench.reference import Reference
from clozeguard_export.exporter import export_bundle
from helpers import (
    SENTENCES,
    TESTS,
    assert_batches_keep_the_logits,
    clozeguard,
    detect_in_every_profile,
    run,
    write_jsonl,
)
from tiny_models import save_balanced_victim, save_masked_model

OPTIMUM = TESTS.parent / ".venv-optimum"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_balanced_victim(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="module")
def converted(tmp_path_factory, original):
    """In Optimum's layout, by PyTorch's exporter."""
    folder = tmp_path_factory.mktemp("onnx") / "model"
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    ids = torch.ones(2, 5, dtype=torch.int64)
    names = ("input_ids", "attention_mask", "token_type_ids")
    torch.onnx.export(
        transformers.AutoModelForSequenceClassification.from_pretrained(original),
        kwargs={name: ids.clone() for name in names},
        f=folder / "model.onnx",
        output_names=["logits"],
        dynamic_shapes={name: {0: "batch_size", 1: "sequence_length"} for name in names},
    )
    return folder


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, converted, mlm_folder):
    return export_bundle(tmp_path_factory.mktemp("bundle") / "out", converted, mlm_folder, "fp32")


def assert_ranked_by_occlusion(bundle, original, mlm):
    found = detect_in_every_profile(bundle)
    reference = Reference(original, mlm)
    assert [each.score for each in found["mlmd"]] == [reference.mlmd(t).score for t in SENTENCES]
    assert any(each.score for each in found["mlmd"])
    classify = transformers.pipeline("text-classification", original, function_to_apply="none")
    for text, each in zip(SENTENCES, found["gradmlmd"], strict=True):

        def margin(text, label=each.label):
            scores = {row["label"]: row["score"] for row in classify(text, top_k=None)}
            return scores.pop(label) - max(scores.values())

        words = text.split()
        without = (" ".join(words[:at] + words[at + 1 :]) for at in range(len(words)))
        drops = np.sort([margin(text) - margin(rest) for rest in without])[::-1]
        importances = [word.importance for word in each.keywords]
        assert importances == pytest.approx(drops[: len(importances)], abs=1e-4)
        assert (each.ranked_by, each.queries.gradient) == ("occlusion", 0)


@pytest.mark.slow
def test_words_are_ranked_by_occlusion_and_it_says_so(bundle, original, mlm_folder):
    assert (bundle.manifest.victim.ranking, bundle.manifest.graphs.gradient) == ("occlusion", None)
    assert_batches_keep_the_logits(bundle)
    assert_ranked_by_occlusion(bundle.folder, original, mlm_folder)
    done = clozeguard("detect", "--bundle", bundle.folder, "--profile", "gradmlmd", "a film")
    assert "ranked by occlusion" in done.out


def test_the_guard_does_not_leave_out_every_word_of_a_long_text(bundle):
    text = "a film about the plot and its actress " * 7
    found = Detector.load(bundle.folder).detect(text)
    assert found.queries.victim <= 1 + 3 * 2 < found.word_count
    assert np.isfinite([word.importance for word in found.keywords]).tolist() == [True] * 3


def test_a_graph_with_one_scale_a_batch_runs_each_text_alone(tmp_path, converted, mlm_folder):
    folder = shutil.copytree(converted, tmp_path / "model")
    model = onnx.load(folder / "model.onnx")
    del model.graph.value_info[:]
    quantize_dynamic(model, folder / "quantized.onnx", reduce_range=True)
    with pytest.raises(ExportError, match="several ONNX files"):
        export_bundle(tmp_path / "out", folder, mlm_folder)
    bundle = export_bundle(tmp_path / "out", folder / "quantized.onnx", mlm_folder)
    assert bundle.manifest.victim.batching == "single"
    assert_batches_keep_the_logits(bundle)
    detect_in_every_profile(bundle.folder)


def test_an_unusable_file_is_refused_with_the_cause(tmp_path, converted, mlm_folder):
    folder = shutil.copytree(converted, tmp_path / "model")
    path, model = folder / "model.onnx", onnx.load(folder / "model.onnx")

    def refusal():
        with pytest.raises(ExportError) as caught:
            export_bundle(tmp_path / "out", folder, mlm_folder)
        return str(caught.value)

    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 128
    onnx.save(model, path)
    assert "fixes input_ids" in refusal()
    (folder / "config.json").unlink()
    assert "no config.json" in refusal()
    model.graph.node[0].op_type = "Homemade"
    onnx.save(model, path)
    assert "Homemade" in refusal()
    assert not (tmp_path / "out").exists()


@pytest.mark.optimum
@pytest.mark.skipif(not OPTIMUM.exists(), reason="run 'make test-optimum'")
class TestWithOptimum:
    def test_its_export_is_guarded(self, tmp_path, original, mlm_folder):
        command = (OPTIMUM / "bin/optimum-cli", "export", "onnx", "--task", "text-classification")
        done = run(*command, "--model", original, tmp_path / "onnx")
        assert done.code == 0, done.err
        options = ("--mlm", mlm_folder, "--precision", "fp32", "-o", tmp_path / "out")
        done = clozeguard("export", tmp_path / "onnx", *options)
        assert "ranked by occlusion" in done.out, done.err
        assert_ranked_by_occlusion(tmp_path / "out", original, mlm_folder)

    def test_its_arm_of_the_benchmark_gives_the_engines_scores(self, tmp_path, original):
        export_bundle(tmp_path / "out", original, save_masked_model(tmp_path / "m", "bert"), "fp32")
        texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in SENTENCES])
        options = ("--arm", "fp32-mlmd", "--optimum", OPTIMUM, "--json")
        done = clozeguard("bench", "--bundle", tmp_path / "out", "-i", texts, *options)
        assert done.code == 0, done.err
        engine, peer = done.rows[0]["arms"]
        assert (peer["name"], peer["scores"]) == ("optimum-mlmd", engine["scores"])
        assert any(peer["scores"])
