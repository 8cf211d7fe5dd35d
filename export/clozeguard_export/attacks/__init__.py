"""The attacks that a guard is fitted on and checked with. They need no PyTorch."""

from clozeguard_export.attacks.kinds import Attacks
from clozeguard_export.attacks.outcomes import (
    Outcome,
    Result,
    Sees,
    outcome_of,
    with_and_without_guard,
)
from clozeguard_export.attacks.search import quick
from clozeguard_export.attacks.trial import Changes, Goal, Trial
