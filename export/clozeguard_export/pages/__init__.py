"""HTML pages that need no other file, and in which a user's text stays text."""

from pathlib import Path

import jinja2

from clozeguard.text.changes import differences
from clozeguard.text.escapes import printable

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
    stretches, copied = list[tuple[str, str]](), 0
    for was, now in [*differences(before, after), (slice(len(before), None), slice(0))]:
        kept = " ".join(before[copied : was.start])
        stretches += filter(any, [(kept, kept), (" ".join(before[was]), " ".join(after[now]))])
        copied = was.stop
    return stretches + [("…", "…")] * (len(attack.split()) > _MOST_SAMPLE_WORDS)
