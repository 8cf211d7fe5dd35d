"""The language model that fills in a masked word."""

from collections.abc import Sequence
from typing import NamedTuple

from clozeguard.bundle import Bundle
from clozeguard.bundle.manifest import MLM_TOKENIZER
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import InputError
from clozeguard.lazy import lazy
from clozeguard.models.words import window, words_read
from clozeguard.runtime.batching import RowLayout
from clozeguard.runtime.graph import GraphSet, Outputs, Row
from clozeguard.text.word_lists import ENGLISH, common_words

# Text further from a mask than this many characters a token cannot reach its window.
_CHARACTERS_A_TOKEN = 32
# On each side of a repair that is judged.
_CONTEXT_TOKENS = 12
_MOST_UNMASKED_TOKENS = 128
# A model knows a language if it has a token for this share of these many words.
_WHOLE_WORDS, _PROBING_WORDS = 0.5, 200


class Cloze(NamedTuple):
    """Tokens with one mask."""

    ids: tuple[int, ...]
    mask_position: int
    word_id: int
    """The first token of the word under the mask."""


class Filling(NamedTuple):
    refills: tuple[str, ...]
    surprisal: float
    """Of the masked word. It is not finite if any logit is NaN or infinitely high."""


class Choice(NamedTuple):
    cloze: Cloze
    words: tuple[str, ...]
    """To choose among. Each is one token."""


class Chosen(NamedTuple):
    filling: Filling
    word: str | None
    surprisal: float
    """Of the chosen word."""


class Unmasked(NamedTuple):
    ids: tuple[int, ...]
    word_numbers: tuple[int, ...]
    """Of each token, from 1. Those in no word have 0."""
    starts: tuple[int, ...]
    """The first token of each word that was read."""


class MaskedModel:
    def __init__(
        self,
        bundle: Bundle,
        graphs: GraphSet,
        k: int,
        context_tokens: int | None = None,
        to_choose: bool = False,
    ) -> None:
        self._spec = spec = bundle.manifest.require_mlm()
        if k > spec.vocabulary_size:
            raise InputError(f"k is {k}, but the masked model has {spec.vocabulary_size} tokens.")
        self._tokenizer = bundle.tokenizer(MLM_TOKENIZER)
        # A "<mask>" or "</s>" that the user typed is plain text. Ours go in by id.
        self._tokenizer.encode_special_tokens = True
        self._piece_mark = getattr(self._tokenizer.model, "continuing_subword_prefix", None) or ""
        room = spec.max_tokens - len(spec.prefix_ids) - len(spec.suffix_ids) - 1
        self._room = min(room, context_tokens or room)
        self._shares: dict[str, float] = {}
        self._candidates = spec.candidates if to_choose else 0
        self.has_planted_head = to_choose and spec.planted_examples > 0
        path = bundle.graph("chooser" if self._candidates else "mlm")
        self.graph = graphs.open(
            path, RowLayout(spec.max_tokens), 1, {"k": k}, bundle.weights("mlm")
        )

    @lazy
    def languages(self) -> tuple[str, ...]:
        return tuple(filter(self.knows, common_words()))

    def knows(self, language: str) -> bool:
        """English, and each language whose commonest words its tokenizer mostly has whole."""
        if language == ENGLISH:
            return True
        whole = self._whole_words
        # English models have many French and Spanish words too, but none in another script.
        is_beyond_english = whole(language) > whole(ENGLISH) or whole("ru") > _WHOLE_WORDS
        return whole(language) > _WHOLE_WORDS and is_beyond_english

    def _whole_words(self, language: str) -> float:
        if language not in self._shares:
            bands = common_words().get(language, [])
            words = " ".join(band for _, band in bands).split()[:_PROBING_WORDS]
            self._shares[language] = sum(map(self._is_one_token, words)) / _PROBING_WORDS
        return self._shares[language]

    def _is_one_token(self, word: str) -> bool:
        ids = self._encode(f" {word}")
        # Not the one for all that is unknown.
        return len(ids) == 1 and len(self._tokenizer.decode(ids).strip()) > 0

    def mask(self, before: str, after: str, word: str = "") -> Cloze:
        spec, reach = self._spec, self._room * _CHARACTERS_A_TOKEN
        pieces = self._encode((" " if before else "") + word[:_CHARACTERS_A_TOKEN]) if word else []
        before = before.rstrip() if spec.mask_takes_space_before else before
        after = after.lstrip() if spec.mask_takes_space_after else after
        left, right = window(self._encode(before[-reach:]), self._encode(after[:reach]), self._room)
        ids = (*spec.prefix_ids, *left, spec.mask_id, *right, *spec.suffix_ids)
        return Cloze(ids, len(spec.prefix_ids) + len(left), pieces[0] if pieces else spec.mask_id)

    def pieces(self, before: str, words: str, after: str, most: int) -> list[Cloze]:
        """For each of the first tokens of `words` in their place, with the later ones masked."""
        spec, reach = self._spec, _CONTEXT_TOKENS * _CHARACTERS_A_TOKEN
        own = self._encode(" " * bool(before) + words[: most * _CHARACTERS_A_TOKEN])[:most]
        room = min(self._room + 1 - len(own), 2 * _CONTEXT_TOKENS)
        sides = self._encode(before[-reach:].rstrip()), self._encode(after[:reach])
        left, right = window(*sides, room)
        left, right = [*spec.prefix_ids, *left], [*right, *spec.suffix_ids]
        return [
            Cloze(
                (*left, *own[:at], *[spec.mask_id] * (len(own) - at), *right), len(left) + at, id_
            )
            for at, id_ in enumerate(own)
        ]

    def unmasked(self, words: Sequence[str]) -> Unmasked:
        spec, text = self._spec, "".join(f" {word[:_CHARACTERS_A_TOKEN]}" for word in words)
        frame = len(spec.prefix_ids) + len(spec.suffix_ids)
        room = min(spec.max_tokens, _MOST_UNMASKED_TOKENS) - frame
        encoded = self._tokenizer.encode(text, add_special_tokens=False)
        ids = (*spec.prefix_ids, *encoded.ids[:room], *spec.suffix_ids)
        spans = [(0, 0)] * len(spec.prefix_ids) + encoded.offsets[:room]
        read = {word.start: word.tokens for word in words_read(text, spans)}
        numbers, starts, at = [0] * len(ids), [], 1
        for number, word in enumerate(words, 1):
            if (tokens := read.get(at)) is None:
                break
            numbers[tokens] = [number] * len(ids[tokens])
            starts.append(tokens.start)
            at += len(word[:_CHARACTERS_A_TOKEN]) + 1
        return Unmasked(ids, tuple(numbers), tuple(starts))

    def planted(
        self, rows: Sequence[Unmasked], deadline: Deadline = NO_DEADLINE
    ) -> list[list[float]]:
        """The log-odds that each word was put in another's place."""
        numbers = [row.word_numbers for row in rows]
        outputs = self.graph.run([row.ids for row in rows], deadline, word_numbers=numbers)
        pairs = zip(rows, outputs, strict=True)
        return [output["planted"][list(row.starts)].tolist() for row, output in pairs]

    def surprisals(self, clozes: Sequence[Cloze], deadline: Deadline = NO_DEADLINE) -> list[float]:
        chosen = self.choose([Choice(cloze, ()) for cloze in clozes], deadline)
        return [each.filling.surprisal for each in chosen]

    def refill(self, clozes: Sequence[Cloze], deadline: Deadline = NO_DEADLINE) -> list[Filling]:
        """The top k tokens for each mask."""
        return list(map(self._filling, self._run(clozes, deadline)))

    def choose(self, choices: Sequence[Choice], deadline: Deadline = NO_DEADLINE) -> list[Chosen]:
        """Also the likeliest of each mask's own words, in the same run."""
        width = self._candidates
        offered = [choice.words[:width] for choice in choices]
        ids = [[self._encode(f" {word}")[0] for word in words] for words in offered]
        extra = {"candidate_ids": [row + [0] * (width - len(row)) for row in ids]} if width else {}
        outputs = self._run([choice.cloze for choice in choices], deadline, **extra)
        chosen = []
        for words, output in zip(offered, outputs, strict=True):
            word, surprisal = None, 0.0
            if words:
                log_probs = output["candidate_log_probs"][: len(words)]
                word, surprisal = words[log_probs.argmax()], -log_probs.max().item()
            chosen.append(Chosen(self._filling(output), word, surprisal))
        return chosen

    def _run(
        self, clozes: Sequence[Cloze], deadline: Deadline, **extra: Sequence[Row]
    ) -> list[Outputs]:
        return self.graph.run(
            [cloze.ids for cloze in clozes],
            deadline,
            mask_position=[cloze.mask_position for cloze in clozes],
            word_id=[cloze.word_id for cloze in clozes],
            **extra,
        )

    def _filling(self, output: Outputs) -> Filling:
        refills = tuple(map(self._decode, output["top_ids"].tolist()))
        return Filling(refills, -output["word_log_prob"].item())

    def _encode(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _decode(self, token_id: int) -> str:
        token: str = self._tokenizer.decode([token_id], skip_special_tokens=False)
        # BERT's "##ing" is the letters "ing".
        return token.replace(" ", "").removeprefix(self._piece_mark)
