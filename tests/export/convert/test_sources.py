"""Adapters, sentence encoders, decoders and newer encoders, each against its own library's sums."""

import json
import pickle
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import SVC

from clozeguard import Detector, ExportError
from clozeguard_export.convert.routes.choice import route_for_name
from clozeguard_export.convert.sources import pretrained
from clozeguard_export.convert.sources.heads import Choices
from clozeguard_export.convert.sources.pickled_heads import read_head
from clozeguard_export.exporter import export_bundle
from helpers import (
    LABELS,
    ORDINARY,
    SENTENCES,
    clozeguard,
    detect_in_every_profile,
    recorded_batches,
)
from tiny_models import save_masked_model, save_victim, tokenizer_of

TEXTS = [*SENTENCES, "film"]
CLASSES = [LABELS[len(text) % 3] for text in ORDINARY[:60]]


def assert_parity(bundle, expected, field="logits"):
    found = detect_in_every_profile(bundle.folder, TEXTS)["guard"]
    np.testing.assert_allclose(
        [list(getattr(each, field).values()) for each in found], expected, atol=1e-4
    )


@torch.no_grad()
def outputs_of(model, tokenizer, texts=TEXTS):
    return [model(tokenizer(text, return_tensors="pt").input_ids)[0][0] for text in texts]


@pytest.mark.parametrize(
    ("family", "padding_id"),
    [
        ("modernbert", 0),
        ("deberta-v2", 0),
        ("qwen3", None),
        ("qwen3", 0),
        ("gpt2", None),
    ],
)
@pytest.mark.slow
def test_a_traced_transformer_runs_in_int8_and_in_batches(tmp_path, mlm_folder, family, padding_id):
    folder = save_victim(tmp_path / "v", family, num_hidden_layers=2, pad_token_id=padding_id)
    tokenizer = tokenizer_of(family)
    bundle = export_bundle(tmp_path / "out", folder, mlm_folder)
    assert bundle.manifest.fused_nodes["victim.onnx"]["MatMulIntegerToFloat"] >= 8
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert_parity(bundle, outputs_of(model, tokenizer))
    with Detector.load(bundle.folder) as detector, recorded_batches() as sent:
        detector.detect_many(TEXTS)
    assert len(sent[0]) > 1 or padding_id is None


@pytest.mark.parametrize(("family", "padding_id"), [("qwen3", None), ("qwen3", 0)])
def test_a_decoder_reads_its_last_token_in_any_batch(tmp_path, family, padding_id):
    folder = save_victim(tmp_path / "v", family, pad_token_id=padding_id)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    route = route_for_name(folder, Choices())
    ids = route.encode(TEXTS[0], None).ids + [route.spec.padding_id] * 2 * (padding_id is not None)
    rows = torch.tensor([ids, ids])
    [expected] = outputs_of(model, tokenizer_of(family), TEXTS[:1])
    torch.testing.assert_close(route.run(rows, (rows > 0).long()).logits[1], expected)


def save_adapter(folder, base, config):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    adapted = peft.get_peft_model(model, config).eval()
    adapted.save_pretrained(folder)
    return adapted


def test_an_adapter_is_merged_into_its_base(tmp_path, mlm_folder):
    base = save_masked_model(tmp_path / "base", "distilbert")
    lora = peft.LoraConfig(
        task_type="SEQ_CLS",
        target_modules=["q_lin"],
        init_lora_weights=False,
        modules_to_save=["pre_classifier"],
    )
    adapted = save_adapter(tmp_path / "lora", base, lora)
    bundle = export_bundle(
        tmp_path / "out", tmp_path / "lora", mlm_folder, "fp32", labels=LABELS, head="softmax"
    )
    assert (bundle.manifest.victim.route, bundle.manifest.victim.labels) == ("fused", LABELS)
    assert_parity(bundle, outputs_of(adapted, tokenizer_of("distilbert")))
    Path(base).rename(tmp_path / "moved")
    with pytest.raises(ExportError, match="is an adapter, and needs its base model"):
        export_bundle(tmp_path / "out", tmp_path / "lora", mlm_folder)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (peft.LoraConfig(target_modules=["query"]), "task_type='SEQ_CLS'"),
        (peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2), "learnt a prompt"),
    ],
)
def test_an_adapter_that_cannot_be_merged_says_why(tmp_path, mlm_folder, config, cause):
    save_adapter(tmp_path / "adapter", mlm_folder, config)
    with pytest.raises(ExportError, match=cause):
        export_bundle(tmp_path / "out", tmp_path / "adapter", mlm_folder)


@pytest.fixture
def encoder(tmp_path):
    """A folder as sentence-transformers writes it, and the embeddings that it would give."""
    folder = Path(save_masked_model(tmp_path / "encoder", "bert", num_hidden_layers=1))
    model = transformers.AutoModel.from_pretrained(folder)

    def add(kind=None, settings=None):
        path = f"{len(modules)}_{kind}" if modules else ""
        modules.append({"path": path, "type": f"sentence_transformers.models.{kind}"})
        (folder / "modules.json").write_text(json.dumps(modules))
        if settings:
            (folder / path).mkdir()
            (folder / path / "config.json").write_text(json.dumps(settings))
        return folder / path

    def embed(texts):
        means = torch.stack(
            [each.mean(0) for each in outputs_of(model, tokenizer_of("bert"), texts)]
        )
        return torch.nn.functional.normalize(means).numpy()

    modules = []
    add("Transformer")
    add("Pooling", {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False})
    add("Normalize")
    return folder, embed, add


@pytest.mark.slow
def test_setfit_is_exported_with_its_head(tmp_path, mlm_folder, encoder):
    folder, embed, _ = encoder
    head = LogisticRegression(C=100).fit(embed(ORDINARY[:60]), list(map(LABELS.index, CLASSES)))
    joblib.dump(head, folder / "model_head.pkl")
    (folder / "config_setfit.json").write_text(json.dumps({"labels": LABELS}))
    bundle = export_bundle(tmp_path / "out", folder, mlm_folder)
    assert bundle.manifest.victim.labels == LABELS
    assert_parity(bundle, head.predict_proba(embed(TEXTS)), "probabilities")


def test_a_last_dense_layer_is_a_head(encoder):
    folder, embed, add = encoder
    with pytest.raises(ExportError, match="gives embeddings, and has no head"):
        route_for_name(str(folder), Choices())
    dense = add("Dense", {"activation_function": "torch.nn.modules.linear.Identity"})
    weight = torch.randn(3, 32)
    save_file({"linear.weight": weight}, dense / "model.safetensors")
    route = route_for_name(str(folder), Choices())
    logits = [route.expect(text).logits for text in TEXTS]
    np.testing.assert_allclose(logits, embed(TEXTS) @ weight.numpy().T, atol=1e-4)


class SetFitHead(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.temperature, self.multitarget = torch.nn.Linear(4, 3), 0.5, False

    def predict_proba(self, x):
        return (self.linear(torch.tensor(x).float()) / self.temperature).softmax(-1).detach()


POINTS = np.random.default_rng(0).normal(size=(60, 4))
SIGNS = (POINTS[:, :3] > 0).astype(int)


@pytest.mark.parametrize(
    "head",
    [
        LogisticRegression().fit(POINTS, SIGNS[:, 0]),
        LogisticRegression().fit(POINTS, np.array(CLASSES, object)),
        OneVsRestClassifier(LogisticRegression()).fit(POINTS, SIGNS),
        MultiOutputClassifier(LogisticRegression()).fit(POINTS, SIGNS),
        SetFitHead(),
    ],
)
def test_each_linear_head_keeps_its_probabilities(tmp_path, head):
    joblib.dump(head, tmp_path / "head")
    read, expected = read_head(tmp_path / "head"), head.predict_proba(POINTS)
    logits = torch.tensor(POINTS @ read.weight.T + read.bias)
    expected = np.array(expected)[..., 1].T if isinstance(expected, list) else expected
    ours = logits.sigmoid() if read.is_multi_label else logits.softmax(-1)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("in_an_array", [False, True])
def test_a_pickle_runs_nothing(tmp_path, in_an_array):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    joblib.dump(np.array([Trap()]) if in_an_array else Trap(), tmp_path / "head")
    with pytest.raises(ExportError):
        read_head(tmp_path / "head")
    assert not (tmp_path / "ran").exists()


def test_what_is_unsupported_gets_one_line_with_the_way_round(tmp_path, encoder):
    joblib.dump(SVC().fit(POINTS, CLASSES), encoder[0] / "model_head.pkl")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    bart = save_victim(
        tmp_path / "bart",
        "bart",
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        decoder_attention_heads=2,
    )
    for model, cause in [
        (encoder[0], "head is a SVC"),
        (tmp_path / "model.pkl", "no folder with a config.json"),
        (bart, "an encoder and a decoder"),
    ]:
        done = clozeguard("export", model, "-o", tmp_path / "out")
        last = done.err.splitlines()[-1]
        assert (done.code, cause in last, "Detector.wrap" in last) == (1, True, True), done.err


class Pointers:
    def __reduce__(self):
        return np.ndarray, ((1,), np.dtype("O"), b"\x01" * 8)


def test_a_crafted_pickle_cannot_crash_the_process(tmp_path):
    head = LogisticRegression().fit(POINTS, SIGNS[:, 0])
    head.classes_ = Pointers()
    # The second hashes a tuple that is nested deeply enough to overflow the C stack.
    for content in (pickle.dumps(head), b"\x80\x04})" + b"\x85" * 1_000_000 + b"Ns."):
        (tmp_path / "head").write_bytes(content)
        with pytest.raises(ExportError, match="Cannot read"):
            read_head(tmp_path / "head")


def test_setfit_keeps_classes_that_are_digits_and_a_truncated_embedding(encoder):
    folder, embed, _ = encoder
    stars = [str(8 + len(text) % 3) for text in ORDINARY[:60]]
    head = LogisticRegression(C=100).fit(embed(ORDINARY[:60])[:, :8], stars)
    joblib.dump(head, folder / "model_head.pkl")
    (folder / "config_setfit.json").write_text(json.dumps({"labels": ["8", "9", "10"]}))
    (folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 8}')
    route = route_for_name(str(folder), Choices())
    assert route.spec.labels == ["10", "8", "9"]
    logits = head.decision_function(embed(TEXTS[:1])[:, :8])[0]
    np.testing.assert_allclose(route.expect(TEXTS[0]).logits, logits, atol=1e-4)


def test_a_file_that_cannot_be_fetched_is_not_taken_as_absent():
    with (
        patch.object(pretrained, "hf_hub_download", side_effect=LocalEntryNotFoundError("offline")),
        pytest.raises(ExportError, match=r"Cannot fetch config_setfit\.json"),
    ):
        pretrained.json_of("some-org/some-model", "config_setfit.json")


def test_an_adapter_keeps_its_revision_and_tokens_and_its_head_is_not_guessed(tmp_path):
    base, tokenizer = save_masked_model(tmp_path / "base", "bert"), tokenizer_of("bert")
    tokenizer = deepcopy(tokenizer)
    tokenizer.add_tokens([f"<new{number}>" for number in range(3)])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    lora = peft.LoraConfig(
        task_type="SEQ_CLS", target_modules=["query"], modules_to_save=["pooler"]
    )
    adapted = peft.get_peft_model(model, lora, revision="pinned").eval()
    tokenizer.save_pretrained(folder := tmp_path / "lora")
    adapted.save_pretrained(folder, save_embedding_layers=True)
    with patch.object(pretrained, "load_weights", wraps=pretrained.load_weights) as loaded:
        route = route_for_name(str(folder), Choices("softmax"))
    assert loaded.call_args.kwargs["revision"] == "pinned"
    [expected] = outputs_of(adapted, tokenizer, ["a <new1> film"])
    np.testing.assert_allclose(route.expect("a <new1> film").logits, expected, atol=1e-4)
    with pytest.raises(ExportError, match="--head sigmoid"):
        route_for_name(str(folder), Choices())
    assert route_for_name(str(folder), Choices("sigmoid")).spec.head == "sigmoid"
