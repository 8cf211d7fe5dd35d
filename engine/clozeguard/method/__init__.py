"""The method. Start with `profiles`, then `pipeline`."""

from clozeguard.method.asks import Ask, Work, require_finite
from clozeguard.method.cases import Case, Input, Stage
from clozeguard.method.components import Components
from clozeguard.method.paper import flip_score
from clozeguard.method.pipeline import examine, examine_texts
from clozeguard.method.profiles import GRADMLMD, LABELLED, stages_for
from clozeguard.method.rankers import keyword_count, top_keywords
from clozeguard.method.settings import DEFAULT_PROFILE, PAPER_PROFILES, PROFILES, resolve_settings
from clozeguard.method.verdict import classification
