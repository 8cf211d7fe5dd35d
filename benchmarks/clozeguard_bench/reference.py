"""MLMD and GradMLMD in PyTorch. They share no code with the engine, or parity would be empty."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from typing import Any

import torch
import transformers
from tokenizers.models import WordPiece
from torch import Tensor

_VICTIM_BATCH = 100
_TOKENS_A_BATCH = 4096


@dataclass(frozen=True)
class Outcome:
    score: float
    victim_queries: int
    mlm_queries: int
    gradient_queries: int


def _load(auto_class: Any, name: str, revision: str | None) -> tuple[Any, Any]:
    model = auto_class.from_pretrained(name, revision=revision, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    return model.eval().requires_grad_(False), tokenizer


class Reference:
    def __init__(
        self,
        victim: str,
        mlm: str,
        victim_revision: str | None = None,
        mlm_revision: str | None = None,
        device: str = "cpu",
        load: Callable[[Any, str, str | None], tuple[Any, Any]] = _load,
    ) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._victim, self._victim_tokenizer = load(
            transformers.AutoModelForSequenceClassification, victim, victim_revision
        )
        self._mlm, self._mlm_tokenizer = load(transformers.AutoModelForMaskedLM, mlm, mlm_revision)
        _fit_to_the_window(self._victim_tokenizer, self._victim.config)
        _fit_to_the_window(self._mlm_tokenizer, self._mlm.config)
        self._device = device
        self._victim.to(device)
        self._mlm.to(device)

    @torch.inference_mode()
    def mlmd(self, text: str, k: int = 3) -> Outcome:
        """As its authors run it: one mask a call, then every refill in batches of 100."""
        sides = [side for side, _ in self._words(text)]
        rebuilt = []
        for before, after in sides:
            encoded = self._encode_masked([(before, after)])
            logits = self._mlm(**encoded).logits[encoded.input_ids == self._mask_id][0]
            rebuilt += [before + refill + after for refill in self._top_tokens(logits, k)]
        label, *labels = self._labels([text, *rebuilt], _VICTIM_BATCH)
        flips = sum(other != label for other in labels)
        return Outcome(flips / (len(sides) * k), 1 + len(rebuilt), len(sides), 0)

    def gradmlmd(self, text: str, r: float = 0.3, k: int = 3) -> Outcome:
        """Well batched: a batch a stage, the vocabulary only at masks, and no repeated query."""
        words = self._words(text)
        label, gradient = self._label_and_gradient(text)
        count = int((Decimal(str(r)) * len(words)).to_integral_value(ROUND_CEILING))
        ranked = sorted(words, key=lambda word: -float(gradient[word[1]].norm()))
        sides = [side for side, _ in ranked[:count]]
        batch = max(1, _TOKENS_A_BATCH // len(gradient))
        with torch.inference_mode():
            logits = torch.cat(
                [self._logits_at_masks(sides[at : at + batch]) for at in range(0, count, batch)]
            )
            rebuilt = [
                before + refill + after
                for (before, after), row in zip(sides, logits, strict=True)
                for refill in self._top_tokens(row, k)
            ]
            distinct = sorted(set(rebuilt) - {text})
            labels = dict(zip(distinct, self._labels(distinct, batch), strict=True))
        flips = sum(labels.get(candidate, label) != label for candidate in rebuilt)
        return Outcome(flips / (len(words) * k), len(distinct), count, 1)

    @property
    def _mask_id(self) -> int:
        return int(self._mlm_tokenizer.mask_token_id)

    def _words(self, text: str) -> list[tuple[tuple[str, str], list[int]]]:
        """For each word that the victim reads: the text on either side, and its token indices."""
        encoded = self._victim_tokenizer(text, truncation=True, return_offsets_mapping=True)
        spans = [(at, *span) for at, span in enumerate(encoded.offset_mapping) if span[1] > span[0]]
        found = []
        for match in re.finditer(r"\S+", text):
            tokens = [at for at, start, end in spans if start < match.end() and end > match.start()]
            if tokens:
                found.append((match, tokens))
        truncated = bool(encoded.encodings[0].overflowing)
        first, last = (found[0][0].start(), found[-1][0].end()) if truncated else (0, len(text))
        return [((text[first : m.start()], text[m.end() : last]), tokens) for m, tokens in found]

    def _label_and_gradient(self, text: str) -> tuple[int, Tensor]:
        ids = self._victim_tokenizer(text, truncation=True, return_tensors="pt").input_ids
        table, ids = self._victim.get_input_embeddings(), ids.to(self._device)
        embeddings = table(ids).requires_grad_()
        # The ids go in too, since RoBERTa numbers its positions by them.
        with table.register_forward_hook(lambda *_: embeddings):
            logits = self._victim(ids).logits
        label = logits.argmax(-1)
        # In float64, so that 1 - p survives on a confident text.
        torch.nn.functional.cross_entropy(logits.double(), label).backward()
        return int(label), embeddings.grad[0].cpu()

    def _encode_masked(self, sides: list[tuple[str, str]]) -> Any:
        tokenizer = self._mlm_tokenizer
        texts = [before + tokenizer.mask_token + after for before, after in sides]
        rows = []
        for ids in tokenizer(texts).input_ids:
            # Plain truncation would cut off a late mask.
            room, inner = tokenizer.model_max_length - 2, ids[1:-1]
            start = max(0, min(inner.index(self._mask_id) - (room - 1) // 2, len(inner) - room))
            rows.append([ids[0], *inner[start : start + room], ids[-1]])
        return tokenizer.pad({"input_ids": rows}, return_tensors="pt").to(self._device)

    def _logits_at_masks(self, sides: list[tuple[str, str]]) -> Tensor:
        encoded = self._encode_masked(sides)
        is_mask = encoded.input_ids == self._mask_id
        first_masks = (torch.arange(len(sides), device=self._device), is_mask.int().argmax(1))
        decoder = self._mlm.get_output_embeddings()
        with decoder.register_forward_pre_hook(lambda _, inputs: inputs[0][first_masks]):
            logits: Tensor = self._mlm(**encoded).logits
        return logits

    def _top_tokens(self, logits: Tensor, k: int) -> list[str]:
        best = logits.topk(k).indices.tolist()
        pieces = [self._mlm_tokenizer.decode([token]).replace(" ", "") for token in best]
        has_word_pieces = isinstance(self._mlm_tokenizer.backend_tokenizer.model, WordPiece)
        return [piece.removeprefix("##") if has_word_pieces else piece for piece in pieces]

    def _labels(self, texts: list[str], batch: int) -> list[int]:
        labels = []
        for at in range(0, len(texts), batch):
            encoded = self._victim_tokenizer(
                texts[at : at + batch], padding=True, truncation=True, return_tensors="pt"
            ).to(self._device)
            logits = self._victim(encoded.input_ids, attention_mask=encoded.attention_mask).logits
            labels += logits.argmax(-1).tolist()
        return labels


def _fit_to_the_window(tokenizer: Any, config: Any) -> None:
    window = config.max_position_embeddings
    if "roberta" in config.model_type:
        window -= config.pad_token_id + 1
    tokenizer.model_max_length = min(tokenizer.model_max_length, window)
