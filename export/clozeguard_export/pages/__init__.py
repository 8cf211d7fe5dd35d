"""HTML pages that need no other file, and in which a user's text stays text."""

from difflib import SequenceMatcher
from pathlib import Path

import jinja2

from clozeguard.escapes import printable

FOLDER = Path(__file__).parent

_MOST_SAMPLE_WORDS = 120


def render(template: Path, **values: object) -> str:
    """A template may extend those in `FOLDER`."""
    loader = jinja2.FileSystemLoader([template.parent, FOLDER])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["printable"] = printable
    return environment.get_template(template.name).render(values)


def edits(original: str, attack: str) -> list[tuple[str, str]]:
    """Stretches of the original, each with what the attack has there."""
    before, after = (text.split()[:_MOST_SAMPLE_WORDS] for text in (original, attack))
    stretches = [
        (" ".join(before[start:end]), " ".join(after[new_start:new_end]))
        for _, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes()
    ]
    return stretches + [("…", "…")] * (len(attack.split()) > _MOST_SAMPLE_WORDS)
