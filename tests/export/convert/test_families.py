"""Each family of transformers, against the PyTorch reference."""

from functools import partial

import pytest

from clozeguard import CudaOptions, Detector, DeviceError, ExportError
from clozeguard_bench.reference import Reference
from clozeguard_export.exporter import export_bundle
from helpers import SENTENCES, clozeguard, detect_in_every_profile, write_jsonl
from tiny_models import save_balanced_victim, save_masked_model, word_piece_tokenizer

slow = partial(pytest.param, marks=pytest.mark.slow)

TEXTS = [*SENTENCES, "film", "a dull sequel " * 30]


def assert_follows_the_reference(bundle, victim, mlm, texts=TEXTS):
    found, reference = detect_in_every_profile(bundle, texts), Reference(victim, mlm)
    expected = [reference.gradmlmd(text).score for text in texts]
    assert [each.score for each in found["gradmlmd"]] == expected
    assert any(expected)


@pytest.mark.parametrize(
    ("victim_family", "mlm_family", "settings"),
    [
        ("bert", "distilbert", {"num_hidden_layers": 1}),
        ("roberta", "bert", {}),
        slow("albert", "roberta", {"num_hidden_layers": 4, "num_hidden_groups": 2}),
        slow("electra", "albert", {}),
        slow("xlm-roberta", "xlm-roberta", {}),
    ],
)
def test_a_known_family_is_fused(tmp_path, victim_family, mlm_family, settings):
    victim = save_balanced_victim(tmp_path / "victim", victim_family, **settings)
    mlm = save_masked_model(tmp_path / "mlm", mlm_family)
    manifest = export_bundle(tmp_path / "int8", victim, mlm).manifest
    assert manifest.fused_nodes["victim.onnx"]["MatMulIntegerToFloat"] >= 6
    detect_in_every_profile(tmp_path / "int8")
    export_bundle(tmp_path / "fp32", victim, mlm, "fp32")
    # The reference would hand a RoBERTa masked model its special token.
    typed = [] if "roberta" in mlm_family else ["a typed <pad> moves the positions after it"]
    assert_follows_the_reference(tmp_path / "fp32", victim, mlm, TEXTS + typed)


@pytest.mark.parametrize(
    "family", ["bert", "albert", "roberta", "distilbert", "electra", "xlm-roberta", "deberta"]
)
@pytest.mark.slow
def test_every_family_can_take_the_general_route(tmp_path, mlm_folder, family):
    victim = save_balanced_victim(tmp_path / "victim", family, num_hidden_layers=1)
    bundle = export_bundle(tmp_path / "out", victim, mlm_folder, "fp32", fuse=False)
    assert bundle.manifest.victim.route == "traced"
    assert_follows_the_reference(tmp_path / "out", victim, mlm_folder)


@pytest.mark.slow
def test_deberta_v3_is_traced_with_the_states_that_the_gate_needs(tmp_path, mlm_folder):
    victim = save_balanced_victim(tmp_path / "v", "deberta-v2", num_hidden_layers=1)
    out = tmp_path / "out"
    done = clozeguard("export", victim, "--mlm", mlm_folder, "--precision", "fp32", "-o", out)
    assert "was traced, and runs in fp32" in done.out, done.err
    assert_follows_the_reference(out, victim, mlm_folder)
    assert not any(b"site-packages" in graph.read_bytes() for graph in out.glob("*.onnx"))
    with pytest.raises(DeviceError, match="fused route"):
        Detector.load(out, cuda=CudaOptions(capture=True))

    words = SENTENCES[1].split()
    texts = [" ".join(words[first:last]) for first in range(9) for last in range(first + 3, 13)]
    found = Detector.load(out, "mlmd").detect_many(texts)
    pairs = [
        {"original": text, "adversarial": text[: word.start] + refill + text[word.end :]}
        for text, each in zip(texts, found, strict=True)
        for word in each.keywords
        for refill, label in zip(word.refills, word.refill_labels, strict=True)
        if label != each.label
    ]
    done = clozeguard("calibrate", "--bundle", out, "--pairs", write_jsonl(out / "p.jsonl", pairs))
    assert done.code == 0, done.err
    assert Detector.load(out).detect(SENTENCES[0]).ranked_by == "probe"


def test_a_word_piece_refills_without_its_mark(tmp_path, victim_folder):
    export_bundle(tmp_path / "out", victim_folder, save_masked_model(tmp_path / "mlm", "bert"))
    [word] = (
        Detector.load(tmp_path / "out", "mlmd", k=len(word_piece_tokenizer())).detect("a").keywords
    )
    assert word.refills.count("q") == 2
    assert not any(refill.startswith("##") for refill in word.refills)


def test_a_masked_model_of_another_family_is_refused(tmp_path, victim_folder):
    with pytest.raises(ExportError, match=r"'deberta' model.*albert, bert"):
        export_bundle(
            tmp_path / "out", victim_folder, save_balanced_victim(tmp_path / "mlm", "deberta")
        )
