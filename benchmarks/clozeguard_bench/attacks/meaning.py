"""How alike two texts or two words are, by a sentence encoder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from clozeguard import InputError

Vectors = NDArray[np.float32]

_BATCH = 512
_SHORTEST_WORD = 3


class Encoder:
    def __init__(self, name: str) -> None:
        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
            self._model = transformers.AutoModel.from_pretrained(name, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the sentence encoder {name}: {str(error).splitlines()[0]} "
                "Download it once while online, or give --encoder a folder."
            ) from error

    def similarity(self, first: str, second: str) -> float:
        """The cosine."""
        one, other = self._encode([first, second])
        return float(one @ other)

    @cached_property
    def space(self) -> "WordSpace":
        """The words that the encoder knows whole, each encoded by itself."""
        vocabulary = sorted(self._tokenizer.get_vocab().values())
        tokens = (self._tokenizer.decode([token]).strip() for token in vocabulary)
        words = [
            word
            for word in dict.fromkeys(tokens)
            if word.isalpha() and word.islower() and len(word) >= _SHORTEST_WORD
        ]
        batches = [self._encode(words[at : at + _BATCH]) for at in range(0, len(words), _BATCH)]
        return WordSpace(words, np.concatenate(batches))

    @torch.inference_mode()
    def _encode(self, texts: list[str]) -> Vectors:
        longest = self._model.config.max_position_embeddings
        encoded = self._tokenizer(
            texts, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        states = self._model(encoded.input_ids, encoded.attention_mask).last_hidden_state
        summed = (states * encoded.attention_mask[..., None]).sum(1)
        vectors: Vectors = torch.nn.functional.normalize(summed).numpy()
        return vectors


class WordSpace:
    """Words as vectors of length 1."""

    def __init__(self, words: list[str], vectors: Vectors) -> None:
        self.words = words
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        self._places = {word: place for place, word in enumerate(words)}

    def __contains__(self, word: str) -> bool:
        return word.lower() in self._places

    def of(self, words: Sequence[str]) -> Vectors:
        found: Vectors = self.vectors[[self._places[word.lower()] for word in words]]
        return found

    def nearest(self, points: NDArray[Any]) -> list[str]:
        places = (points.astype(np.float32) @ self.vectors.T).argmax(axis=1)
        return [self.words[place] for place in places]

    def neighbours(self, word: str, count: int, least_cosine: float) -> list[str]:
        if word not in self:
            return []
        cosines = self.vectors @ self.of([word])[0]
        near = np.flatnonzero(cosines >= least_cosine)
        return [self.words[place] for place in near[np.argsort(-cosines[near])][1 : count + 1]]
