"""The stages that every guard begins with, before any search for swapped words."""

from collections.abc import Sequence

from clozeguard.method import paper
from clozeguard.method.cases import Stage
from clozeguard.method.guard import passages, plain_reading
from clozeguard.method.guard.feedback import apply_feedback, hold_blocked_post, pass_allowed_post
from clozeguard.method.guard.languages import add_languages
from clozeguard.method.guard.normalised_form import compare_normalised_form
from clozeguard.method.guard.tidy import tidy, tidy_by_asking
from clozeguard.method.guard.unread import examine_unread_part
from clozeguard.method.guard.window import notice_cut
from clozeguard.method.sameness import confirm_function

OPENING: Sequence[Stage] = (
    paper.read,
    paper.label,
    paper.pass_blocked,
    confirm_function,
    pass_allowed_post,
    tidy,
    tidy_by_asking,
    add_languages,
    notice_cut,
    apply_feedback,
    compare_normalised_form,
    plain_reading.compare_readings,
    hold_blocked_post,
    passages.classify_passages,
    examine_unread_part,
    plain_reading.settle_unless_searching,
)
