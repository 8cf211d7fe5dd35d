"""Classifiers that are plain PyTorch modules."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from clozeguard import Detector, ExportError
from clozeguard_bench.victims import WordCnn, WordLstm, word_tokenizer
from clozeguard_export.convert.sources.samples import PARITY_TEXTS, RESCALING_TEXTS
from clozeguard_export.exporter import export_module
from helpers import (
    LABELS,
    ORDINARY,
    SENTENCES,
    assert_batches_keep_the_logits,
    clozeguard,
    detect_in_every_profile,
    write_jsonl,
)

TOKENIZER = word_tokenizer(RESCALING_TEXTS + PARITY_TEXTS)
WORDS = TOKENIZER.get_vocab_size()
TEXTS = [*SENTENCES, "film", " ".join(ORDINARY[:9])]


class Module(nn.Module):
    def __init__(self, logits=3):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(WORDS, 8)
        self.output = nn.Linear(8, logits)


class UnpaddedCnn(Module):
    """Written as tutorials write it: it fails on a text shorter than its filter."""

    def __init__(self):
        super().__init__()
        self.filter = nn.Conv2d(1, 8, (4, 8))

    def forward(self, ids):
        found = functional.relu(self.filter(self.embedding(ids).unsqueeze(1))).squeeze(3)
        return self.output(functional.max_pool1d(found, found.size(2)).squeeze(2))


class PackedGru(Module):
    def __init__(self):
        super().__init__(logits=1)
        self.gru = nn.GRU(8, 8, num_layers=2)

    def forward(self, ids, lengths):
        packed = pack_padded_sequence(self.embedding(ids.T), lengths.cpu(), enforce_sorted=False)
        states, last = self.gru(packed)
        return self.output(last[-1] + pad_packed_sequence(states)[0].sum(0)).squeeze(-1)


def assert_follows_autograd(folder, module, shortest=1, takes_lengths=False):
    found = detect_in_every_profile(folder, TEXTS)["gradmlmd"]
    for text, each in zip(TEXTS, found, strict=True):
        encoded, kept = TOKENIZER.encode(text), []
        ids = torch.tensor([encoded.ids + [0] * (shortest - len(encoded))])
        lengths = [torch.tensor([len(encoded)])] if takes_lengths else []
        with module.embedding.register_forward_hook(lambda *seen, kept=kept: kept.append(seen[2])):
            logits = module.eval()(ids, *lengths).flatten()
        logits = functional.pad(logits, (1, 0)) if len(logits) == 1 else logits
        assert each.confidence == pytest.approx(logits.softmax(0).max().item(), abs=1e-5)
        loss = functional.cross_entropy(logits.double(), logits.argmax())
        gradient = torch.autograd.grad(loss, kept)[0].reshape(-1, kept[0].shape[-1])
        for word in each.keywords:
            tokens = [
                i for i, span in enumerate(encoded.offsets) if word.start <= span[0] < word.end
            ]
            expected = gradient[tokens].norm().item()
            assert word.importance * (1 - each.confidence) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("kind", [WordCnn, WordLstm])
@pytest.mark.slow
def test_the_papers_victims_have_real_gradients_at_any_length(tmp_path, mlm_folder, kind):
    torch.manual_seed(0)
    module = kind(WORDS, 3, 16, 8)
    bundle = export_module(tmp_path / "out", module, TOKENIZER, LABELS, mlm=mlm_folder)
    assert module.training
    assert bundle.manifest.victim.batching == "same_length"
    assert_batches_keep_the_logits(bundle)
    assert_follows_autograd(tmp_path / "out", module)

    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in ORDINARY[:30]])
    assert clozeguard("calibrate", "--bundle", bundle.folder, "--clean", texts).code == 0
    assert Detector.load(bundle.folder).detect(SENTENCES[0]).reason is None
    [timed] = clozeguard(
        "bench", "--bundle", bundle.folder, "-i", texts, "--limit=1", "--json"
    ).rows
    assert {arm["name"].split("-")[0] for arm in timed["arms"]} == {"int8"}


@pytest.mark.slow
def test_a_text_shorter_than_the_filters_is_filled_up(tmp_path, mlm_folder):
    arguments = (tmp_path / "out", UnpaddedCnn(), TOKENIZER, LABELS)
    with pytest.raises(ExportError, match=r"on 1 tokens.*give min_tokens"):
        export_module(*arguments, mlm=mlm_folder)
    assert_batches_keep_the_logits(export_module(*arguments, mlm=mlm_folder, min_tokens=4))
    assert_follows_autograd(tmp_path / "out", UnpaddedCnn(), shortest=4)


@pytest.mark.slow
def test_a_packed_network_ignores_its_padding(tmp_path, mlm_folder):
    export_module(tmp_path / "out", PackedGru(), TOKENIZER, ["spam"], mlm=mlm_folder, min_tokens=9)
    assert_follows_autograd(tmp_path / "out", PackedGru(), takes_lengths=True)


def with_forward(forward):
    return type("Mine", (Module,), {"forward": forward})()


def pooled(self, ids):
    return self.output(self.embedding(ids).mean(1))


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda self, ids: self.output(torch.cummax(self.embedding(ids), 1)[0][:, -1]), "cummax"),
        (lambda self, ids: self.output(sum(self.embedding(ids).unbind(1))), "number of tokens"),
        (lambda self, ids: pooled(self, ids) * (2 if ids.sum() > 9 else 1), "values in a tensor"),
        (lambda self, ids: pooled(self, ids) * (2 if ids.shape[1] > 99 else 1), "on the length"),
        (lambda self, ids: pooled(self, ids).softmax(-1), "gives probabilities"),
        (lambda self, ids: pooled(self, ids)[:, :2], "gives 2 logits"),
        (lambda self, ids: (pooled(self, ids), None), "returns a tuple"),
        (lambda self, ids: pooled(self, ids).detach(), "No gradient"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_exported_is_named_and_leaves_nothing(tmp_path, mlm_folder, forward, cause):
    with pytest.raises(ExportError, match=cause):
        export_module(tmp_path / "out", with_forward(forward), TOKENIZER, LABELS, mlm=mlm_folder)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_a_module_needs_an_embedding_layer(tmp_path, mlm_folder):
    with pytest.raises(ExportError, match=r"no nn\.Embedding"):
        export_module(tmp_path / "out", nn.Linear(2, 3), TOKENIZER, LABELS, mlm=mlm_folder)
