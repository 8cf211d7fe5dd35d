"""The small models that say how likely a repair, or a blocked passage, is to be an evasion."""

from functools import cache
from importlib.resources import files

import msgspec

from clozeguard.bundle.guard_parts import LogisticHead

ALONE = (
    "disguise", "gain", "lead_over_rival", "fall", "depth", "is_code", "is_stub", "is_plain",
    "is_word", "is_split", "new_words",
)  # fmt: skip
IN_CONTEXT = (*ALONE, "context_gain", "context_lead_over_rival", "fit", "code_fit")
PASSAGE = ("lead",)
LEAST_THRESHOLD = 0.5
"""Where only disguises are sought, no text is accused that is likelier to be innocent."""


class RepairScore(msgspec.Struct, frozen=True):
    alone: LogisticHead
    """Where there is no masked model."""
    in_context: LogisticHead
    passage: LogisticHead

    def __post_init__(self) -> None:
        self.alone.check(ALONE)
        self.in_context.check(IN_CONTEXT)
        self.passage.check(PASSAGE)


@cache
def installed_repair_score() -> RepairScore:
    """`python -m clozeguard_bench.fit_repair_score` makes it. A calibration keeps its own copy."""
    content = files(__package__).joinpath("repair_score.json").read_bytes()
    return msgspec.json.decode(content, type=RepairScore)
