"""The classifier and the masked model: texts in, numbers out."""

from clozeguard.models.classifier import Answer, Classifier, Encoded, Query, TokenIds
from clozeguard.models.decisions import Blocking, Logits, Rule, by_label, logit_cuts, rule_for
from clozeguard.models.masked_model import Choice, Cloze, Filling, MaskedModel
from clozeguard.models.pairs import parted
from clozeguard.models.victim import Victim
from clozeguard.models.words import MAX_CHARACTERS, Span, reason_to_refuse
from clozeguard.models.wrapped import Wrapped
