"""`clozeguard feedback`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clozeguard.bundle import Bundle
from clozeguard.bundle.feedback import Correction, Lesson, read_checks, read_lessons, write_lessons
from clozeguard.calibrate.teaching import Teacher
from clozeguard.cli import options, terminal
from clozeguard.cli.functions import function_named
from clozeguard.cli.terminal import console, say, warn
from clozeguard.detection import Action
from clozeguard.detector import Detector
from clozeguard.errors import InputError
from clozeguard.load_options import LoadOptions
from clozeguard.progress import with_progress
from clozeguard.readers.corrections import read_corrections
from clozeguard.runtime import Hardware

Groups = Mapping[str, Sequence[Correction]]


@options.with_flags(hardware=options.hardware_flags)
def feedback(
    hardware: Hardware,
    file: Annotated[
        Path | None, Argument(help="Rows with text, should (allow or block), and perhaps meant.")
    ] = None,
    bundle: options.BundleOption = None,
    undo: Annotated[bool, Option(help="Forget the last file that was taught.")] = False,
    function: options.FunctionOption = None,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Teach a guard from moderators' corrections. A running server takes them in by itself."""
    if undo == (file is not None):
        raise InputError("Give a file of corrections, or --undo.")
    if file is None:
        _undo(Bundle.open(bundle) if bundle else LoadOptions().open())
        return
    rows = {row.line: Correction(*row[1:]) for row in read_corrections(file, column, file_format)}
    load = LoadOptions(bundle, hardware=hardware, function=function_named(function))
    folder = load.open().folder
    earlier = read_lessons(folder)
    groups = _groups(list(rows.values()), earlier, read_checks(folder))
    with Detector(load) as detector:
        if detector.threshold is None:
            raise InputError(f"{folder} gives no verdicts yet. Run 'clozeguard calibrate' first.")
        before, teacher = _count_right(detector, groups), Teacher(detector._engine, earlier)
        for line, row in with_progress(rows.items(), len(rows), "Learning"):
            if shortfall := teacher.learn(row):
                warn(f"{file}, line {line}: {shortfall}.")
        # Read again, in case someone else has taught it meanwhile.
        write_lessons(folder, [*read_lessons(folder), teacher.lesson])
        detector.reload_feedback()
        after = _count_right(detector, groups)
    _describe(teacher.lesson)
    table = terminal.table("\nRight", "Rows", "Before", "After")
    for name, own in groups.items():
        table.add_row(name, *(f"{each[name]} of {len(own)}" for each in (before, after)))
    console().print(table)
    if any(after[name] < before[name] for name in groups):
        warn("Warning: some rows that were right are now wrong. --undo goes back.")


def _undo(bundle: Bundle) -> None:
    if not (lessons := read_lessons(bundle.folder)):
        raise InputError(f"{bundle.folder} has no feedback to undo.")
    write_lessons(bundle.folder, lessons[:-1])
    say(f"Forgot what was taught on {lessons[-1].date}. Rows: {len(lessons[-1].corrections)}.")


def _groups(
    rows: Sequence[Correction], earlier: Sequence[Lesson], checks: Sequence[Correction]
) -> Groups:
    taught = {row.text: row for lesson in earlier for row in lesson.corrections}
    new = {row.text for row in rows}
    groups = {
        f"{name}, to {should}": [row for row in own if row.should == should]
        for name, own in (
            ("These rows", rows),
            ("Earlier feedback", [row for row in taught.values() if row.text not in new][-200:]),
            ("Stored checks", [row for row in checks if row.text not in new]),
        )
        for should in ("allow", "block")
    }
    return {name: own for name, own in groups.items() if own}


def _count_right(detector: Detector, groups: Groups) -> dict[str, int]:
    """A text that should be blocked is right if it is held for review too."""
    return {
        name: sum(
            (found.action is Action.ALLOW) == (row.should == "allow")
            for row, found in zip(own, detector.detect_stream(row.text for row in own), strict=True)
        )
        for name, own in groups.items()
    }


def _describe(lesson: Lesson) -> None:
    for key in lesson.harmless:
        say(f'"{key}" is harmless.')
    for key, meant in lesson.readings.items():
        say(f'"{key}" reads as "{meant}"' + ", where that fits" * (key in lesson.contexts) + ".")
    for key in lesson.banned:
        say(f'"{key}" is an evasion.')
    if not (lesson.harmless or lesson.readings or lesson.banned):
        say("There was nothing to learn. The rows are kept as checks.")
