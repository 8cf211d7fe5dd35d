"""A pair of texts as one string, so that attacking and calibrating need know nothing of pairs.

The guarded text comes first, so an offset into the string is an offset into that text.
"""

from clozeguard.bundle.manifest import PairSide

# A noncharacter, which Unicode keeps for such private uses.
_MARK = "\ufdd1"
_SEPARATOR = f" {_MARK} "


def joined(first: str, second: str, guarded_side: PairSide) -> str:
    guarded, other = (first, second) if guarded_side == "first" else (second, first)
    return guarded + _SEPARATOR + other.replace(_MARK, "\ufffd")


def parted(text: str) -> tuple[str, str]:
    """The guarded text, and the tail that makes any variant of it a pair again."""
    guarded, separator, other = text.rpartition(_SEPARATOR)
    return (guarded, separator + other) if separator else (text, "")


def in_order(text: str, guarded_side: PairSide) -> tuple[str, str]:
    guarded, tail = parted(text)
    other = tail.removeprefix(_SEPARATOR)
    return (guarded, other) if guarded_side == "first" else (other, guarded)
