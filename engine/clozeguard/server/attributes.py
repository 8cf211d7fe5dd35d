"""Which of a classifier's labels stand for each of the hosted services' names."""

from collections.abc import Iterable, Mapping, Sequence

from clozeguard.errors import InputError

CATEGORIES = (
    "harassment", "harassment/threatening", "hate", "hate/threatening", "illicit",
    "illicit/violent", "self-harm", "self-harm/instructions", "self-harm/intent", "sexual",
    "sexual/minors", "violence", "violence/graphic",
)  # fmt: skip
"""OpenAI's. Perspective's attributes are in capitals."""

Chosen = Mapping[str, Sequence[str]]
"""The operator's own labels for some names."""

# The labels of Jigsaw's and Detoxify's models.
_USUAL = {
    "harassment": ("toxic", "toxicity", "severe_toxic", "severe_toxicity", "insult"),
    "harassment/threatening": ("threat",),
    "hate": ("identity_hate", "identity_attack"),
    "sexual": ("sexual_explicit",),
    "violence": ("threat",),
    "TOXICITY": ("toxic",),
    "SEVERE_TOXICITY": ("severe_toxic",),
    "IDENTITY_ATTACK": ("identity_hate",),
    "PROFANITY": ("obscene",),
    "SEXUALLY_EXPLICIT": ("sexual_explicit",),
}


def labels_for(name: str, labels: Sequence[str], chosen: Chosen) -> list[str]:
    if name in chosen:
        return [label for label in labels if label in chosen[name]]
    return [label for label in labels if label.lower() in (name.lower(), *_USUAL.get(name, ()))]


def read_attributes(given: Iterable[str], labels: Sequence[str]) -> dict[str, list[str]]:
    """From each NAME=LABEL."""
    chosen: dict[str, list[str]] = {}
    for name, _, label in (each.partition("=") for each in given):
        if not (name.isupper() or name in CATEGORIES):
            raise InputError(
                f"{name!r} is neither one of Perspective's attributes, which are in capitals, nor "
                "one of OpenAI's categories. Give NAME=LABEL, such as TOXICITY=offensive."
            )
        if label not in labels:
            raise InputError(
                f"There is no label {label!r} for {name}. Choose from: {', '.join(labels)}."
            )
        chosen.setdefault(name, []).append(label)
    return chosen
