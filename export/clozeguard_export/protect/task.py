"""What the user asked for, and which of their texts are held out to check the guard."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypedDict

from clozeguard import InputError
from clozeguard.bundle.heads import HeadType, Thresholds
from clozeguard.bundle.manifest import Bundle, PairSide
from clozeguard.runtime import Function, Hardware
from clozeguard.text.word_lists import ENGLISH
from clozeguard_export.calibration.families import Family, families_of, is_readable
from clozeguard_export.calibration.thresholds import check_rate, comfortable_count, fewest_texts
from clozeguard_export.measures import Rate

HELD_OUT_SHARE = 0.25
_SHARE_FOR_HEAD = 0.15
# No run has time for more.
_MOST_TEXTS = 50_000


class ModelChoices(TypedDict):
    """The arguments of `export_bundle` that `protect` takes too."""

    mlm: str | None
    precision: str
    head: HeadType | None
    thresholds: Thresholds
    labels: list[str] | None
    side: PairSide | None
    max_tokens: int | None
    edge: bool | None


class Traffic(NamedTuple):
    """Repeats are kept. The order is random, and the same in every run."""

    calibrating: list[str]
    held_out: list[Family]
    to_attack: list[str]
    """Further texts to attack while fitting. None is a near-copy of the traffic."""
    held_out_to_attack: list[Family]
    for_head: list[str]
    """To teach a masked model that has no planted-word head. They are in no other part."""


@dataclass(frozen=True)
class Task:
    folder: Path
    model: str
    choices: ModelChoices
    function: Function | None
    texts: list[str]
    traffic: Traffic
    block: list[str]
    rate: float
    hardware: Hardware
    languages: Sequence[str] = (ENGLISH,)
    words: Sequence[str] | None = None
    earlier_words: list[str] = field(default_factory=list)
    """Those of the folder's last calibration, which stay unless others are given."""
    is_abuse: dict[str, bool] | None = None
    """The texts that are labelled so."""
    force: bool = False


def hold_out(
    texts: Sequence[str], to_attack: Sequence[str], rate: float, teaches: bool = False
) -> Traffic:
    """`texts` must be readable."""
    check_rate(rate)
    count, needed = len(set(texts)), math.ceil(fewest_texts(rate) / (1 - HELD_OUT_SHARE))
    if count < needed:
        raise InputError(
            f"{count} distinct texts are too few for a false-alarm rate of {rate:g}. "
            f"It takes at least {needed}, and about {steady_count(rate)} to be steady. "
            "Add texts, or raise --fpr."
        )
    sample = random.Random(0).sample(sorted(texts), min(len(texts), _MOST_TEXTS))
    extra = set(filter(is_readable, to_attack)).difference(texts)
    families = families_of([*sample, *extra])
    ordinary = [
        own for family in families if (own := [text for text in family if text not in extra])
    ]
    others = list(filter(extra.issuperset, families))
    held, held_others = (own[: int(len(own) * HELD_OUT_SHARE)] for own in (ordinary, others))
    # One that is much of the traffic is needed for the threshold.
    held = [family for family in held if len(family) <= HELD_OUT_SHARE * len(sample)]
    # Only where the rate has all the texts that it wants.
    spare = min(int(len(ordinary) * _SHARE_FOR_HEAD), len(ordinary) - steady_count(rate))
    singles = [family[0] for family in ordinary[len(ordinary) // 2 :] if len(family) == 1]
    for_head = singles[: max(spare, 0)] if teaches else []
    taken = set(chain(*held, for_head))
    calibrating = [text for text in chain(*ordinary) if text not in taken]
    further = list(chain(*others[len(held_others) :]))
    return Traffic(calibrating, held, further, held_others, for_head)


def steady_count(rate: float) -> int:
    """Half of the texts that are not held out set the threshold."""
    return math.ceil(2 * comfortable_count(rate) / (1 - HELD_OUT_SHARE))


class Exported(NamedTuple):
    bundle: Bundle
    int8_differs: Rate | None = None
    """For an edge bundle, how often it decides otherwise than its source."""
