"""The classifier and the masked model: texts in, numbers out."""

from clozeguard.models.classifier import Answer, Classifier, Reading, Text, TokenIds
from clozeguard.models.decisions import Blocking, Logits, Rule, by_label, logit_cuts, rule_for
from clozeguard.models.lexicon import Lexicon
from clozeguard.models.masked_model import Choice, Cloze, Filling, MaskedModel
from clozeguard.models.pairs import parted
from clozeguard.models.spelling.languages import Identified, identify, main_languages
from clozeguard.models.spelling.vocabularies import Vocabularies, vocabularies_of
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.victim import Victim
from clozeguard.models.words import MAX_CHARACTERS, Word, reason_to_refuse
from clozeguard.models.wrapped import Wrapped
