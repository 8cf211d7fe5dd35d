"""The steps of GradMLMD, each for one text. Equation numbers are the paper's."""

from collections.abc import Iterable

from clozeguard.detection import Reason, Step
from clozeguard.method.asks import Ask, Work, require_finite
from clozeguard.method.cases import Case
from clozeguard.method.verdict import classification, decide, keywords_of
from clozeguard.models import Blocking


def read(case: Case) -> None:
    """Find the words that the victim reads."""
    if isinstance(text := case.classifier.text_of(case.given), Reason):
        case.note(reason=text)
        return
    case.text = case.written = text
    case.reading = reading = case.classifier.read(text)
    if reading.words:
        case.note(word_count=len(reading.words), truncated=reading.truncated)
        case.identify_language()
    else:
        case.note(reason=Reason.EMPTY)


def label(case: Case) -> Work[None]:
    """One pass at full precision, which also gives what the ranker needs."""
    [answer] = yield Ask(case.classifier.answer, [case.reading], case.classifier.shares_batches)
    case.count(**{"victim" if answer.importances is None else "gradient": answer.passes})
    case.answer = answer
    case.logits[case.reading.ids or case.text] = case.own_logits = logits = answer.logits
    own = classification(case.rule, logits, case.reading.truncated)
    case.note(**vars(own), confidence=case.rule.confidence(logits))
    case.start_deadline()
    require_finite("classifier", answer.importances, answer.word_states)
    names = case.detection.labels or [case.detection.label]
    if case.components.watch_labels is not None and case.components.watch_labels.isdisjoint(names):
        case.note(reason=Reason.NOT_WATCHED)


def pass_blocked(case: Case) -> None:
    """A text that is kept out anyway evades nothing."""
    if isinstance(case.rule, Blocking) and case.rule.blocks(case.own_logits):
        decide(case, 0.0, Step.BLOCKED)


def rank(case: Case) -> Work[None] | None:
    return case.components.ranker(case)


def mask(case: Case, weigh_word: bool = False) -> None:
    """Each keyword alone. The flip count has no use for the word, so more clozes are alike."""
    mlm = case.components.masked_model
    assert mlm
    for suspect in case.suspects[len(case.clozes) :]:
        case.deadline.check()
        word = suspect.text if weigh_word else ""
        case.clozes.append(mlm.mask(*case.reading.around(suspect.word), word))


def unmask(case: Case) -> Work[None]:
    assert case.components.masked_model
    clozes = case.clozes[len(case.fillings) :]
    case.fillings += yield Ask(case.components.masked_model.refill, clozes)
    case.count(mlm=len(set(clozes)))
    require_finite("masked model", [filling.surprisal for filling in case.fillings])


def classify(case: Case, most: int | None = None) -> Work[None]:
    """The text with each of the top k refills in its keyword's place."""
    tries = [
        (suspect, refill)
        for suspect, filling in zip(case.suspects, case.fillings, strict=True)
        for refill in filling.refills[len(suspect.refills) : most or case.settings.k]
    ]
    texts = [case.reading.replacing([(suspect.word, refill)]) for suspect, refill in tries]
    answers = yield from case.classify(texts)
    for (suspect, refill), logits in zip(tries, answers, strict=True):
        suspect.refills.append((refill, logits))


def score(case: Case) -> None:
    """By the share of refills that flip the label (Eq. 3), or by their margins (Eq. 5)."""
    if scorer := case.parameters.classifier:
        decide(case, scorer(case.refill_margins()), Step.REFILLS)
    else:
        flips = [keyword.flips for keyword in keywords_of(case)]
        decide(case, flip_score(flips, len(case.reading.words), case.settings.k), Step.REFILLS)


def flip_score(flips: Iterable[int], word_count: int, k: int) -> float:
    """Eq. 3."""
    return sum(flips) / (word_count * k)
