"""A detection, for people."""

from rich.text import Text

from clozeguard.detection import Detection, Keyword, Ranking, Reason, Step, Verdict
from clozeguard.moderation.explanations import WHY_UNCHECKED
from clozeguard.text.escapes import printable

_COLOURS = {Verdict.CLEAN: "green", Verdict.ADVERSARIAL: "red", Verdict.UNCHECKED: "yellow"}
# An attack that went far may have no word whose refills flip the label.
_SHOWN_WITHOUT_FLIPS = 2
_SHOWN_OF_REFUSED_TEXT = 80


def render(text: str, detection: Detection) -> Text:
    """The verdict and label, the text with its suspect words marked, and their refills."""
    suspects = [keyword for keyword in detection.keywords if keyword.flips]
    if detection.verdict is Verdict.ADVERSARIAL and not suspects:
        suspects = list(detection.keywords[:_SHOWN_WITHOUT_FLIPS])
    if detection.reason is Reason.TOO_LONG:
        text = text[:_SHOWN_OF_REFUSED_TEXT] + "..."
    lines = [_headline(detection), _highlighted(text, suspects)]
    lines += [_refills(keyword, detection.label) for keyword in suspects]
    if detection.decided_by is Step.NORMALISED_FORM:
        lines.append(Text("    The label changes when disguised letters are read plainly."))
    if detection.repaired_text is not None:
        is_part = detection.decided_by is Step.PASSAGE or detection.reason is Reason.TRUNCATED
        lead_in = "the passage" if is_part else "read as"
        lines.append(Text(f"    {lead_in}: {printable(detection.repaired_text)}"))
    lines.append(Text.assemble("    ", (detection.action, "bold"), f": {detection.explanation}"))
    return Text("\n").join(lines) + "\n"


def _headline(detection: Detection) -> Text:
    parts = []
    if detection.reason:
        parts.append(f"{detection.reason}: {WHY_UNCHECKED[detection.reason]}")
    if detection.label is not None:
        parts.append(f"label {printable(detection.label)} ({detection.confidence:.1%})")
    if detection.verdict is Verdict.ADVERSARIAL and detection.original_label is not None:
        parts.append(f"probably {printable(detection.original_label)} before")
    if detection.score is not None:
        limit = "" if detection.threshold is None else f", threshold {detection.threshold:.3f}"
        parts.append(f"score {detection.score:.3f}{limit}")
    if detection.decided_by is Step.BLOCKED:
        parts.append("the classifier blocks it already")
    if detection.ranked_by is Ranking.OCCLUSION:
        parts.append("words ranked by occlusion")
    if detection.unread_language and detection.language:
        parts.append(f"language {detection.language}")
    if detection.truncated:
        parts.append("the classifier read only part of it")
    verdict = (detection.verdict.upper(), f"bold {_COLOURS[detection.verdict]}")
    return Text.assemble(verdict, "  ", "  ".join(parts))


def _highlighted(text: str, suspects: list[Keyword]) -> Text:
    line, shown = Text("  "), 0
    for keyword in sorted(suspects, key=lambda keyword: keyword.start):
        line.append(printable(text[shown : keyword.start]))
        # Brackets too, so that the mark survives a pipe.
        line.append(f"[{printable(keyword.word)}]", "bold red")
        shown = keyword.end
    return line.append(printable(text[shown:]))


def _refills(keyword: Keyword, label: str | None) -> Text:
    refills = [
        Text(printable(refill))
        if refill_label == label
        else Text(printable(f"{refill} ({refill_label})"), "bold")
        for refill, refill_label in zip(keyword.refills, keyword.refill_labels, strict=True)
    ]
    return Text.assemble("    ", (printable(keyword.word), "red"), " -> ", Text(", ").join(refills))
