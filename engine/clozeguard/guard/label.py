"""The first step of every method: the classifier's own answer."""

from collections.abc import Callable

from clozeguard.detection import Reason
from clozeguard.errors import InputError, ModelError, UnavailableError
from clozeguard.guard.asks import Ask, UncheckedError, Work, require_finite
from clozeguard.guard.case import Case

TOO_MANY_TOKENS = 'An input has too many tokens. Send "truncate": true to cut it.'


def label(case: Case, foresee: Callable[[Case], list[str]] | None = None) -> Work[None]:
    """One pass at full precision. `foresee` gives variants to send in the same batch."""
    case.deadline.check()
    _encode(case)
    classifier = case.classifier
    variants = list(map(classifier.read, foresee(case))) if foresee else []
    ask = Ask(classifier.answer, [case.encoded, *variants], classifier.shares_batches)
    try:
        answers = yield ask
    except ModelError as error:
        if not variants or isinstance(error, UnavailableError):
            raise
        # A variant that the classifier fails on must not cost the text its label.
        answers = yield ask._replace(queries=[case.encoded])
    for encoded, answer in zip([case.encoded, *variants], answers, strict=False):
        case.queries["victim" if answer.importances is None else "gradient"] += answer.passes
        require_finite("classifier", answer.logits)
        case.logits[encoded.ids or encoded.text] = answer.logits
    case.answer, case.own_logits = answers[0], answers[0].logits
    case.deadline.bring_forward(case.callers_deadline)
    require_finite("classifier", case.answer.importances, case.answer.word_states)

    if watched := case.components.watch_labels:
        names = case.rule.labels(case.own_logits) or [case.rule.label(case.own_logits)]
        if watched.isdisjoint(names):
            raise UncheckedError(Reason.NOT_WATCHED)
    # What the classifier blocks is settled, however late it is.
    if not case.is_blocked:
        case.deadline.check()
        yield from _confirm_function(case)


def _encode(case: Case) -> None:
    if isinstance(text := case.classifier.text_of(case.given), Reason):
        raise UncheckedError(text)
    case.written, encoded = text, case.classifier.read(text)
    if not encoded.words:
        raise UncheckedError(Reason.EMPTY)
    if encoded.truncated and not case.may_cut:
        raise InputError(TOO_MANY_TOKENS)
    case.encoded, case.is_truncated = encoded, encoded.truncated


def _confirm_function(case: Case) -> Work[None]:
    """It asks only if the function was down when the guard was loaded."""
    if (sameness := case.components.sameness) and sameness.has_changed is None:
        logits = yield Ask(case.classifier.classify_exactly, sameness.stored.texts)
        sameness.compare(case.rule, logits)
