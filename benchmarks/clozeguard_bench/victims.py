"""The paper's two small victims, and a tokenizer of whole words for them."""

from collections.abc import Iterable

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn


def word_tokenizer(texts: Iterable[str], size: int = 20_000) -> Tokenizer:
    """Lower case, with padding at id 0."""
    tokenizer = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(
        vocab_size=size, special_tokens=["[PAD]", "[UNK]"], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


class WordCnn(nn.Module):
    """Filters over 3, 4 and 5 words, each at its strongest place (Kim 2014)."""

    def __init__(self, words: int, classes: int, width: int = 200, filters: int = 100) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width, padding_idx=0)
        self.filters = nn.ModuleList(
            nn.Conv1d(width, filters, span, padding=span - 1) for span in (3, 4, 5)
        )
        self.output = nn.Sequential(nn.Dropout(0.3), nn.Linear(3 * filters, classes))

    def forward(self, input_ids: Tensor) -> Tensor:
        embedded = self.embedding(input_ids).transpose(1, 2)
        strongest = [each(embedded).relu().amax(-1) for each in self.filters]
        logits: Tensor = self.output(torch.cat(strongest, -1))
        return logits


class WordLstm(nn.Module):
    """A bidirectional LSTM, with each unit at its strongest place."""

    def __init__(self, words: int, classes: int, width: int = 200, units: int = 75) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width, padding_idx=0)
        self.lstm = nn.LSTM(width, units, batch_first=True, bidirectional=True)
        self.output = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * units, classes))

    def forward(self, input_ids: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(input_ids))
        logits: Tensor = self.output(states.amax(1))
        return logits
