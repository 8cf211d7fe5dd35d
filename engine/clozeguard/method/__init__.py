"""The method. Start with `profiles`, then `pipeline`."""

from clozeguard.method.cases import Case, Kit, Stage, Work, require_finite
from clozeguard.method.pipeline import examine, examine_texts
from clozeguard.method.profiles import (
    DEFAULT_PROFILE,
    GRADMLMD,
    GUARD,
    PAPER_PROFILES,
    PROFILES,
    STAGES,
    resolve_settings,
)
from clozeguard.method.scoring import flip_score, keyword_count, top_keywords
