"""Reads the examples with the masked model, and fits the head on each word's states."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models.words import words_read
from clozeguard.progress import with_progress
from clozeguard.runtime import CpuDevice, GraphSet
from clozeguard.runtime.batching import RowLayout
from clozeguard.runtime.graph import Graph
from clozeguard_export.attacks.stop_words import STOP_WORDS
from clozeguard_export.convert.graphs.activations import products_for
from clozeguard_export.convert.graphs.builder import GraphBuilder, WeightsFile
from clozeguard_export.convert.graphs.models import PlantedHead, write_word_states
from clozeguard_export.convert.sources.architectures import read_filler
from clozeguard_export.convert.sources.pretrained import Pretrained, plain_tokenizer
from clozeguard_export.planted.examples import Example
from clozeguard_export.planted.head import StoredHead

_HIDDEN_UNITS, _DROPOUT, _EPOCHS, _BATCH = 128, 0.3, 4, 512
_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.3
# Stop words and punctuation are half of a text, and are never swapped.
_EASY_WORDS_KEPT = 0.15
_EXAMPLES_AT_ONCE, _WORDS_FOR_SCALING = 256, 20_000


def train_head(
    mlm: Pretrained, examples: Sequence[Example], until: Deadline = NO_DEADLINE
) -> StoredHead:
    """On as many of the first examples as are read by `until`."""
    states: list[NDArray[np.float16]] = []
    planted: list[bool] = []
    chance, count = random.Random(0), 0
    read = with_progress(_read(mlm, examples, until), len(examples), "Reading swapped words")
    for count, (example, by_word) in enumerate(read, 1):  # noqa: B007
        for at, (word, own) in enumerate(zip(example.words, by_word, strict=True)):
            is_easy = word.lower() in STOP_WORDS or not any(map(str.isalpha, word))
            if at in example.planted or not is_easy or chance.random() < _EASY_WORDS_KEPT:
                states.append(own)
                planted.append(at in example.planted)
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(0)
        head = _fit(torch.from_numpy(np.stack(states)), torch.tensor(planted).float())
    return StoredHead.of(head, mlm.source.fingerprint, count)


def _read(
    mlm: Pretrained, examples: Sequence[Example], until: Deadline
) -> Iterator[tuple[Example, list[NDArray[np.float16]]]]:
    """The mean states of each word's tokens. An example that is not read whole is left out."""
    tokenizer = plain_tokenizer(mlm.tokenizer)
    tokenizer.encode_special_tokens = True
    with _states_graph(mlm) as graph:
        for start in range(0, len(examples), _EXAMPLES_AT_ONCE):
            if start and until.has_passed:
                return
            own = examples[start : start + _EXAMPLES_AT_ONCE]
            texts = [" " + " ".join(each.words) for each in own]
            encoded = tokenizer.encode_batch(texts)
            outputs = graph.run([each.ids[: mlm.max_tokens] for each in encoded], NO_DEADLINE)
            for example, text, tokens, output in zip(own, texts, encoded, outputs, strict=True):
                words = words_read(text, tokens.offsets[: mlm.max_tokens])
                if len(words) == len(example.words):
                    means = (output["states"][word.tokens].mean(axis=0) for word in words)
                    yield example, [each.astype(np.float16) for each in means]


@contextmanager
def _states_graph(mlm: Pretrained) -> Iterator[Graph]:
    with TemporaryDirectory() as name, closing(GraphSet(CpuDevice())) as graphs:
        graph = GraphBuilder(WeightsFile(Path(name, "weights")))
        write_word_states(graph, read_filler(mlm.model), products_for("int8", mlm, masked=True))
        graph.save(path := Path(name, "states.onnx"))
        yield graphs.open(path, RowLayout(mlm.max_tokens))


def _fit(states: Tensor, planted: Tensor) -> PlantedHead:
    some = states[:: 1 + len(states) // _WORDS_FOR_SCALING].float()
    centre, spread = some.mean(0), some.std(0).clamp(min=1e-3)
    hidden, output = nn.Linear(len(centre), _HIDDEN_UNITS), nn.Linear(_HIDDEN_UNITS, 1)
    model = nn.Sequential(hidden, nn.ReLU(), nn.Dropout(_DROPOUT), output)
    batches = [each for _ in range(_EPOCHS) for each in torch.randperm(len(states)).split(_BATCH)]
    optimiser = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for batch in with_progress(batches, len(batches), "Training the head"):
        logits = model((states[batch].float() - centre) / spread)[:, 0]
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, planted[batch]).backward()
        optimiser.step()
        schedule.step()
    weights = (hidden.weight.T, hidden.bias, output.weight[0], output.bias)
    return PlantedHead(centre, spread, *(each.detach() for each in weights))
