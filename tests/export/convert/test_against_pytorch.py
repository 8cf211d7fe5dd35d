"""The engine, on a bundle that was just exported, against the models that it came from."""

from contextlib import closing

import numpy as np
import pytest
import torch
import transformers

from clozeguard import Detector
from clozeguard.bundle import (
    Bundle,
)
from clozeguard.models.masked_model import Choice, MaskedModel
from clozeguard.models.victim import Victim
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from clozeguard_export.exporter import export_bundle
from helpers import ORDINARY, SENTENCES, WINDOW
from tiny_models import save_victim

LONG_TEXT = " ".join(SENTENCES * 3)


@pytest.mark.parametrize(("r", "k"), [(1, 3), (0.3, 3), (0.3, 1), (0.55, 7), (0.01, 2)])
def test_fp32_scores_equal_the_pytorch_reference(bundles, reference, r, k):
    texts = [*SENTENCES, LONG_TEXT]
    expected = [
        (reference.mlmd(text, k) if r == 1 else reference.gradmlmd(text, r, k)).score
        for text in texts
    ]
    found = Detector.load(bundles["fp32"], "gradmlmd", r=r, k=k).detect_many(texts)
    assert [detection.score for detection in found] == expected
    assert len(set(expected)) > 2


def test_the_states_and_the_surprisal_are_pytorchs(bundles, victim_folder, mlm_folder):
    bundle, text = Bundle.open(bundles["fp32"]), "the zany film"
    with closing(GraphSet(CpuDevice())) as graphs:
        victim = Victim(bundle, graphs, "states")
        reading = victim.read(text)
        [answer] = victim.answer([reading])
        masked_model = MaskedModel(bundle, graphs, k=1)
        cloze = masked_model.mask("the zany ", "", "film")
        [filling] = masked_model.refill([cloze])
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(victim_folder)
        layers = model(torch.tensor([reading.ids]), output_hidden_states=True).hidden_states
        mlm = transformers.AutoModelForMaskedLM.from_pretrained(mlm_folder)
        log_probs = mlm(torch.tensor([cloze.ids])).logits[0, cloze.mask_position].log_softmax(-1)
    states = torch.cat(layers[1:3], dim=-1)[0]
    expected = [states[word.tokens].mean(0) for word in reading.words]
    assert answer.word_states == pytest.approx(np.array(expected), abs=1e-4)
    film = transformers.AutoTokenizer.from_pretrained(mlm_folder).convert_tokens_to_ids("Ġfilm")
    assert filling.surprisal == pytest.approx(-log_probs[film].item(), abs=1e-4)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("fp16", 0.02), ("int8", 0.1)])
def test_the_chosen_synonym_is_pytorchs(bundles, mlm_folder, precision, error):
    words = ("film", "good", "room", "the", "was")
    with closing(GraphSet(CpuDevice())) as graphs:
        masked_model = MaskedModel(Bundle.open(bundles[precision]), graphs, k=1, to_choose=True)
        cloze = masked_model.mask("the zany ", "", "film")
        chosen, none = masked_model.choose([Choice(cloze, words), Choice(cloze, ())])
    tokenizer = transformers.AutoTokenizer.from_pretrained(mlm_folder)
    ids = [tokenizer(f" {word}", add_special_tokens=False).input_ids[0] for word in words]
    with torch.no_grad():
        mlm = transformers.AutoModelForMaskedLM.from_pretrained(mlm_folder)
        log_probs = mlm(torch.tensor([cloze.ids])).logits[0, cloze.mask_position].log_softmax(-1)
    assert (chosen.word, none.word) == (words[log_probs[ids].argmax()], None)
    assert chosen.surprisal == pytest.approx(-log_probs[ids].max().item(), abs=error)
    assert none.filling.surprisal == pytest.approx(-log_probs[ids[0]].item(), abs=error)


A, B = SENTENCES[:2]


def test_a_model_that_needs_segment_ids_reads_pairs(tmp_path, mlm_folder):
    folder = save_victim(tmp_path / "bert", "bert")
    export_bundle(tmp_path / "bundle", folder, mlm_folder, "fp32")
    expected = transformers.pipeline("text-classification", folder)({"text": A, "text_pair": B})
    with Detector.load(tmp_path / "bundle") as bert:
        assert bert.classify(A, B).probabilities[expected["label"]] == pytest.approx(
            expected["score"], abs=1e-5
        )


@pytest.fixture(scope="module")
def every_word(bundles):
    return Detector.load(bundles["fp32"], "mlmd")


@pytest.fixture(scope="module")
def masked_model(bundles):
    graphs = GraphSet(CpuDevice())
    yield MaskedModel(Bundle.open(bundles["fp32"]), graphs, k=3)
    graphs.close()


def test_typed_special_tokens_are_plain_to_the_masked_model(masked_model, mlm_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(mlm_folder)
    cloze = masked_model.mask("a <mask> b </s> ", " <pad> <s>")
    special = [at for at, token in enumerate(cloze.ids) if token in tokenizer.all_special_ids]
    assert special == [0, cloze.mask_position, len(cloze.ids) - 1]
    assert tokenizer.decode(cloze.ids) == "<s>a <mask> b </s><mask> <pad> <s></s>"


def test_each_mask_gets_a_window_when_only_the_masked_model_overflows(every_word, reference):
    text = "lovely" + "\u200d" * 300 + " film " + "\u200d" * 300 + "indeed"
    detection = every_word.detect(text)
    assert (detection.truncated, len(detection.keywords)) == (False, 3)
    assert detection.score == reference.mlmd(text).score


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "texts",
    [
        SENTENCES[:1],
        SENTENCES[:2],
        [" "],
        ["a [SEP] film [MASK] with [PAD] and <mask> </s>"],
        [" ".join(ORDINARY[:30])],
        [" ".join(ORDINARY[:30]), " ".join(ORDINARY[2:30])],
    ],
)
def test_the_classifier_reads_and_cuts_as_transformers_does(detector, victim_folder, texts, side):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(victim_folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(victim_folder, truncation_side=side)
    encoded = tokenizer(*texts, truncation=True, max_length=WINDOW, return_tensors="pt")
    found = detector.classify(*texts, truncation_side=side).logits.values()
    assert list(found) == pytest.approx(model(encoded.input_ids).logits[0].tolist(), abs=1e-3)
