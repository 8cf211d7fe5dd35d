"""`clozeguard feedback`."""

from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Exit, Option

from clozeguard.bundle import Bundle, load_calibration
from clozeguard.bundle.feedback import Batch, Feedback, Kind, Lesson, Rows, write_feedback
from clozeguard.bundle.migrate import changing, read_feedback_with_rows
from clozeguard.bundle.private import Correction
from clozeguard.cli import options, terminal
from clozeguard.cli.terminal import console, say, warn
from clozeguard.errors import InputError
from clozeguard.feedback.corrections import read_corrections
from clozeguard.feedback.learning import Learner, Learnt
from clozeguard.loading import load
from clozeguard.moderation.explanations import quoted
from clozeguard.options import LoadOptions
from clozeguard.runtime import Hardware
from clozeguard.runtime.function import Function
from clozeguard.text.words import phrase_key

_SENTENCES = {
    Kind.HARMLESS: "{words} is harmless",
    Kind.READING: "{words} reads as {meant}",
    Kind.BAN: "{words} is an evasion",
    Kind.BLOCKED_POST: "The post {words} is held, however it is spelt",
    Kind.ALLOWED_POST: "The post {words} is allowed",
}


@options.with_flags(hardware=options.hardware_flags, function=options.function_flags)
def feedback(
    function: Function | None,
    hardware: Hardware,
    file: Annotated[
        Path | None, Argument(help="Rows with text, should (allow or block), and perhaps meant.")
    ] = None,
    bundle: options.OwnBundleOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change, and stop.")] = False,
    list_lessons: Annotated[bool, Option("--list", help="List the lessons.")] = False,
    remove: Annotated[
        list[str] | None, Option(metavar="LESSON", help="Forget it. May be repeated.")
    ] = None,
    confirm: Annotated[
        list[str] | None,
        Option(metavar="LESSON", help="Put one that waits into force. May be repeated."),
    ] = None,
    undo: Annotated[bool, Option(help="Forget the last file that was taught.")] = False,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Teach a guard from moderators' corrections. A running server takes them in by itself."""
    if sum(map(bool, [file, list_lessons, remove or confirm, undo])) != 1:
        raise InputError("Give a file of corrections, or --list, --remove, --confirm or --undo.")
    folder = Bundle.open(options.own_bundle(bundle)).folder
    given, left_out = read_corrections(file, column, file_format) if file else ([], 0)
    only_reads = dry_run or list_lessons
    with nullcontext() if only_reads else changing(folder):
        taught, rows = read_feedback_with_rows(folder)
        if file:
            loading = LoadOptions(folder, hardware=hardware, function=function)
            corrections = {row.line: Correction(*row[1:]) for row in given}
            learnt = _learn(loading, corrections, taught, rows)
            taught.batches.append(learnt.batch)
            rows[learnt.batch.id] = learnt.rows
        elif undo:
            _undo(taught, rows)
        elif list_lessons:
            _list(taught.batches, rows)
        else:
            _change(taught, rows, remove or [], confirm or [])
        if not only_reads:
            write_feedback(folder, taught, rows)
    if file:
        _report(file, learnt)
    if dry_run:
        say("This was a dry run, so nothing was changed.")
    raise Exit(int(left_out > 0))


def _learn(
    loading: LoadOptions, given: Mapping[int, Correction], taught: Feedback, rows: dict[str, Rows]
) -> Learnt:
    with closing(load(loading)) as engine:
        fit = load_calibration(loading.open(), loading.settings)
        if fit is None or engine.components.threshold_in_force is None:
            raise InputError(
                f"{loading.bundle} gives no verdicts. Run 'clozeguard calibrate' first."
            )
        return Learner(engine, fit, taught, rows).learn(given)


def _report(file: Path, learnt: Learnt) -> None:
    for line, remarks in sorted(learnt.remarks.items()):
        warn(f"{file}, line {line}: {'; '.join(remarks)}.")
    _list([learnt.batch], {learnt.batch.id: learnt.rows})
    table = terminal.table("\nRight", "Texts", "Before", "After")
    for name, (*right, count) in learnt.counts.items():
        table.add_row(name, *(f"{each} of {count}" for each in right))
    console().print(table)


def _list(batches: Iterable[Batch], rows: Mapping[str, Rows]) -> None:
    lessons = [(batch, each) for batch in batches for each in batch.lessons]
    for batch, lesson in sorted(lessons, key=lambda each: bool(each[1].waits)):
        say(_described(batch, lesson, rows))
    if waiting := sum(bool(lesson.waits) for _, lesson in lessons):
        say(f"Lessons that wait: {waiting}. Pass each to --confirm or to --remove.")
    elif not lessons:
        say("There is no lesson.")


def _described(batch: Batch, lesson: Lesson, rows: Mapping[str, Rows]) -> str:
    words = _words_of(batch, lesson, rows)
    named = quoted(words) if words else "(in the private folder, which is missing)"
    sentence = _SENTENCES[lesson.kind].format(words=named, meant=quoted(lesson.meant))
    fits = ", where that fits" * (lesson.beside is not None)
    waits = f" It waits, as {lesson.waits}." * bool(lesson.waits)
    return f"{lesson.id}  {batch.date}  {sentence}{fits}.{waits}"


def _words_of(batch: Batch, lesson: Lesson, rows: Mapping[str, Rows]) -> str:
    return rows.get(batch.id, Rows()).words.get(lesson.id, "")


def _change(
    taught: Feedback, rows: Mapping[str, Rows], remove: list[str], confirm: list[str]
) -> None:
    """Each lesson is named by its id, or by its words."""
    changed = []
    for name in (*remove, *confirm):
        named = [
            (batch, each)
            for batch in taught.batches
            for each in batch.lessons
            if name == each.id or "" != phrase_key(name) == phrase_key(_words_of(batch, each, rows))
        ]
        if not named:
            raise InputError(f"There is no lesson {name!r}. --list gives their ids.")
        for batch, lesson in named:
            at, confirmed = batch.lessons.index(lesson), replace(lesson, waits="")
            batch.lessons[at : at + 1] = [] if name in remove else [confirmed]
            done = "Removed" if name in remove else "In force"
            changed.append(f"{done}: {_described(batch, confirmed, rows)}")
    for line in changed:
        say(line)


def _undo(taught: Feedback, rows: dict[str, Rows]) -> None:
    if not taught.batches:
        raise InputError("The bundle has no feedback to undo.")
    last = taught.batches.pop()
    rows.pop(last.id, None)
    say(f"Forgot what was taught on {last.date}. Lessons: {len(last.lessons)}.")
