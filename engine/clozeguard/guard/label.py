"""The first step of every method: the classifier's own answer."""

from collections.abc import Callable

from clozeguard.detection import Reason, Step
from clozeguard.errors import InputError, ModelError, UnavailableError
from clozeguard.guard.asks import Ask, UncheckedError, Work, require_finite
from clozeguard.guard.case import Case
from clozeguard.guard.window import may_be_cut
from clozeguard.models.classifier import Answer

TOO_MANY_TOKENS = 'An input has too many tokens. Send "truncate": true to cut it.'


def label(case: Case, foresee: Callable[[Case], list[str]] | None = None) -> Work[None]:
    """One pass at full precision. `foresee` gives variants to send in the same batch."""
    case.deadline.check()
    _encode(case)
    if case.given_logits is not None and _needs_only_logits(case):
        case.answer = Answer(case.given_logits, passes=0)
    else:
        case.given_logits = None
        case.answer = yield from _ask(case, foresee(case) if foresee else [])
    case.own_logits = case.answer.logits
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


def _ask(case: Case, foreseen: list[str]) -> Work[Answer]:
    classifier = case.classifier
    batch = [case.encoded, *(classifier.read(each + case.encoded.tail) for each in foreseen)]
    try:
        answers: list[Answer] = yield Ask(classifier.answer, batch, classifier.shares_batches)
    except ModelError as error:
        if not foreseen or isinstance(error, UnavailableError):
            raise
        # A variant that the classifier fails on must not cost the text its label.
        answers = yield Ask(classifier.answer, batch[:1], classifier.shares_batches)
    for encoded, answer in zip(batch, answers, strict=False):
        case.queries["victim" if answer.importances is None else "gradient"] += answer.passes
        require_finite("classifier", answer.logits)
        case.logits[encoded.ids or encoded.text] = answer.logits
    return answers[0]


def _needs_only_logits(case: Case) -> bool:
    """Not the gradient or the hidden states, nor a function's very digits, to compare with."""
    parameters = case.parameters
    compares = parameters.swap_search or may_be_cut(case, case.written)
    is_guard = case.components.settings.score == "guard"
    return is_guard and not (parameters.has_probe or (case.classifier.is_opaque and compares))


def check_given_label(case: Case) -> Work[None]:
    """A repair shows nothing if this copy of the classifier gives its answer without it too."""
    if case.given_logits is not None and case.finding and case.finding.step is not Step.FEEDBACK:
        [logits] = yield from case.classify([case.encoded.text], exact=True)
        if case.rule.flips(case.own_logits, logits):
            case.finding = case.hurried_finding = None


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
