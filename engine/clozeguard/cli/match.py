"""`clozeguard match`."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from clozeguard.cli import options, terminal
from clozeguard.cli.terminal import console, say, warn
from clozeguard.errors import InputError
from clozeguard.guard.driver import examine_texts
from clozeguard.loading import Engine, moderator_of
from clozeguard.loading import load as load_engine
from clozeguard.models import MAX_CHARACTERS
from clozeguard.options import LoadOptions
from clozeguard.progress import with_progress
from clozeguard.readers import all_good, read_records
from clozeguard.readers.records import Record, field_of, with_column
from clozeguard.server.attributes import labels_for
from clozeguard.server.rulings import (
    NOTHING_BLOCKED,
    Ruling,
    examine_and_read,
    pieces_of,
    ruling_on,
)

_OLD_THRESHOLDS = (0.5, 0.7, 0.8, 0.9)
_FEW_FLAGGED = 30


@options.with_flags(load=options.load_flags)
def match(
    load: LoadOptions,
    file: Annotated[Path, Argument(help="Texts, each with the score that the old service gave.")],
    old_threshold: Annotated[
        list[float] | None, Option(min=0, max=1, help="The one that you use now. May be repeated.")
    ] = None,
    attribute: Annotated[
        str, Option(help="The attribute, category or label that the scores are for.")
    ] = "TOXICITY",
    column: options.ColumnOption = "text",
    score_column: Annotated[str, Option(help="The column that holds the old score.")] = "score",
    file_format: options.FormatOption = None,
) -> None:
    """Find the threshold on our scores that flags as many texts as your old one does."""
    records = with_column(
        file, read_records(file, [column], file_format, others=[score_column]), score_column
    )
    rows = all_good(file, (_with_score(file, each, score_column) for each in records))
    with closing(load_engine(load)) as engine:
        names = engine.components.classifier.spec.labels
        if not (labels := labels_for(attribute, names, {})):
            raise InputError(
                f"Name the label for {attribute} with --attribute: {', '.join(names)}."
            )
        rulings = _rulings([each.texts[0] for each in rows], engine, load)
        pairs = [
            (float(row.texts[1]), max(map(ruling.scores.__getitem__, labels)))
            for row, ruling in zip(rows, rulings, strict=True)
            if ruling.scores
        ]
    if not pairs:
        raise InputError(
            f"None of the texts of {file} could be checked. They are blank or in a language "
            "that the guard cannot read, or the bundle is not calibrated."
        )
    if len(pairs) < len(rows):
        warn(f"Left out {len(rows) - len(pairs)} texts that could not be checked.")
    old, new = np.array(pairs).T
    table = terminal.table(
        f"Of {len(old)} texts", "Old threshold", "Flags", "Ours", "Flags", "Both flag"
    )
    for threshold in old_threshold or _OLD_THRESHOLDS:
        before = old >= threshold
        ours = matching_threshold(new, int(before.sum()))
        counts = [str(each.sum()) for each in (before, new >= ours, before & (new >= ours))]
        table.add_row(f"{threshold:g}", counts[0], f"{ours:.6g}", *counts[1:])
    console().print(table)
    if (old >= max(old_threshold or _OLD_THRESHOLDS)).sum() < _FEW_FLAGGED:
        say(f"A threshold that flags under {_FEW_FLAGGED} texts is a rough guess. Give more texts.")


def matching_threshold(scores: np.ndarray, count: int) -> float:
    """Midway between the last score that is flagged and the first that is not."""
    ranked = [1.0, *sorted(scores.tolist(), reverse=True), 0.0]
    return float(f"{(ranked[count] + ranked[count + 1]) / 2:.6g}")


def _with_score(path: Path, record: Record, column: str) -> Record:
    if record.problem:
        return record
    # Some spreadsheets write a decimal comma.
    written = str(field_of(record.fields, column)).replace(",", ".")
    with suppress(ValueError):
        if 0 <= float(written) <= 1:
            return replace(record, texts=(*record.texts, written))
    return Record(problem=f"{path}, line {record.line}: {column!r} must be a number from 0 to 1.")


def _rulings(texts: list[str], engine: Engine, load: LoadOptions) -> Iterator[Ruling]:
    """As the server would give them."""
    if not engine.components.parameters.block:
        raise InputError(NOTHING_BLOCKED)
    components = replace(engine.components, takes_shortcut=False)
    decide = moderator_of(components, load.policy).decide
    for text in with_progress(texts, len(texts), "Scoring"):
        pieces = pieces_of(text) if len(text) <= MAX_CHARACTERS else []
        cases = examine_texts(pieces, components, examine_and_read)
        yield ruling_on([(decide(case.detection, case.guarded_text), case) for case in cases])
