"""The stages that every guard begins with, before any search for swapped words."""

from collections.abc import Sequence

from clozeguard.method import paper
from clozeguard.method.cases import Stage
from clozeguard.method.guard import passages, plain_reading
from clozeguard.method.guard.feedback import apply_feedback
from clozeguard.method.guard.normalised_form import compare_normalised_form
from clozeguard.method.guard.tidy import tidy, tidy_by_asking
from clozeguard.method.guard.window import notice_cut

OPENING: Sequence[Stage] = (
    paper.read,
    tidy,
    paper.label,
    paper.pass_blocked,
    tidy_by_asking,
    notice_cut,
    apply_feedback,
    compare_normalised_form,
    plain_reading.compare_readings,
    passages.classify_passages,
    plain_reading.settle_unless_searching,
)
