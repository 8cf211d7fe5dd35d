"""Tokenises a text or a pair, and cuts it to the classifier's window.

The tokenizer's own truncation builds every window that overflows, and for a pair every
combination of them. This keeps the same tokens, in time that grows only with the length.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import Encoding, Tokenizer

from clozeguard.bundle.manifest import Side, VictimSpec
from clozeguard.runtime.batching import in_second_segment

_SLOW_TO_TOKENISE = 5000
_CHARACTERS_A_TOKEN, _SPARE_TOKENS = 16, 256


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    whole: Encoding
    kept: Sequence[int]
    """The places in `whole` that `ids` are from."""

    @property
    def truncated(self) -> bool:
        return len(self.kept) < len(self.whole)

    def spans(self, part: int = 0) -> list[tuple[int, int]]:
        """Empty for each token that is not of this part of a pair."""
        offsets, parts = self.whole.offsets, self.whole.sequence_ids
        return [offsets[at] if parts[at] == part else (0, 0) for at in self.kept]


def tokenise(
    tokenizer: Tokenizer, spec: VictimSpec, side: Side, text: str, second: str | None
) -> Tokens:
    enough = _CHARACTERS_A_TOKEN * spec.max_tokens
    only_starts = side == "right" and second is None and len(text) > 2 * enough
    whole = _encoded(tokenizer, text[:enough] if only_starts else text, second)
    # The cut spoils the last tokens, so those must lie well past the window.
    if only_starts and len(whole) < spec.max_tokens + _SPARE_TOKENS:
        whole = _encoded(tokenizer, text, second)
    ids = whole.ids
    kept: Sequence[int] = range(len(ids))
    if spec.takes_segments and second is not None:
        segments = zip(ids, whole.type_ids, strict=True)
        ids = [in_second_segment(id_) if segment else id_ for id_, segment in segments]
    if len(ids) > spec.max_tokens:
        kept = _kept(whole.sequence_ids, spec.max_tokens, side)
        ids = [ids[at] for at in kept]
    return Tokens(tuple(ids), whole, kept)


def _encoded(tokenizer: Tokenizer, text: str, second: str | None) -> Encoding:
    if len(text) + len(second or "") < _SLOW_TO_TOKENISE:
        return tokenizer.encode(text, second)
    # Only this method lets other threads run meanwhile.
    return tokenizer.encode_batch([text if second is None else (text, second)])[0]


def normalised(tokenizer: Tokenizer, char: str) -> str:
    """What the tokenizer makes of a character inside a word, if that is one character or none."""
    within = tokenizer.normalizer.normalize_str(f"1{char}1") if tokenizer.normalizer else ""
    return str(within[1:-1]) if len(within) in (2, 3) and within[0] + within[-1] == "11" else char


def _kept(parts: list[int | None], window: int, side: Side) -> list[int]:
    """The longer part gives way first. Added tokens, whose part is None, all stay."""
    places: dict[int | None, list[int]] = {None: [], 0: [], 1: []}
    for at, part in enumerate(parts):
        places[part].append(at)
    kept = places.pop(None)
    room, (shorter, longer) = window - len(kept), sorted(places.values(), key=len)
    few = min(len(shorter), room // 2)
    for own, count in ((shorter, few), (longer, room - few)):
        kept += own[:count] if side == "right" else own[len(own) - count :]
    return sorted(kept)
