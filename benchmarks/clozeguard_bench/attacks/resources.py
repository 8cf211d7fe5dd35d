"""What the recipes know of language. Each part is loaded when it is first needed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from clozeguard.errors import InputError, needs_extra
from clozeguard_export.convert.sources.wordnet import WordNet, open_wordnet

if TYPE_CHECKING:
    from clozeguard_bench.attacks.meaning import Encoder

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_MOST_NEIGHBOURS, _LEAST_COSINE = 50, 0.6


@dataclass
class Resources:
    wordnet_folder: Path | None = None
    synonyms_file: Path | None = None
    encoder_name: str = DEFAULT_ENCODER
    _neighbours: dict[str, list[str]] = field(default_factory=dict, init=False)

    @property
    def wordnet(self) -> WordNet:
        return open_wordnet(self.wordnet_folder)

    @cached_property
    def encoder(self) -> "Encoder":
        with needs_extra("export"):
            from clozeguard_bench.attacks.meaning import Encoder

        return Encoder(self.encoder_name)

    @cached_property
    def listed_synonyms(self) -> dict[str, list[str]]:
        if self.synonyms_file is None:
            return {}
        try:
            content = self.synonyms_file.read_text(encoding="utf-8-sig")
            listed = msgspec.json.decode(content, type=dict[str, list[str]])
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise InputError(
                f"Cannot read {self.synonyms_file}: {error}. "
                "It must be UTF-8 JSON that maps each word to a list of words."
            ) from error
        # A word that is listed in lower case keeps that entry.
        return {word.lower(): others for word, others in listed.items()} | listed

    def neighbours(self, word: str) -> list[str]:
        """Nearest first."""
        word = word.lower()
        if self.synonyms_file:
            return self.listed_synonyms.get(word, [])
        if word not in self._neighbours:
            # An encoder puts opposites close together, and they would change the true label.
            opposites = self.wordnet.opposites(word)
            near = self.encoder.space.neighbours(word, _MOST_NEIGHBOURS, _LEAST_COSINE)
            self._neighbours[word] = [
                other for other in near if opposites.isdisjoint(self.wordnet.base_forms(other))
            ]
        return self._neighbours[word]
