"""`clozeguard protect`."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from clozeguard.bundle.default import DEFAULT_MLM, MULTILINGUAL_MLM
from clozeguard.bundle.manifest import Bundle, Manifest
from clozeguard.bundle.private import REPORT, SET_ASIDE, private_folder
from clozeguard.cli import console, options, say, warn
from clozeguard.cli.functions import Functions, names_a_function
from clozeguard.errors import BundleError, InputError, needs_extra
from clozeguard.readers import Format, all_good, read_records
from clozeguard.readers.records import field_of, with_column
from clozeguard.readers.word_lists import read_words
from clozeguard.runtime import Hardware, check_runtime
from clozeguard.text.language import main_languages
from clozeguard.text.word_lists import ENGLISH, checked_languages
from clozeguard_export.calibration.families import is_readable
from clozeguard_export.calibration.saving import earlier_guard
from clozeguard_export.cli import export
from clozeguard_export.measures import in_words
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.recovery import abuse_by_text
from clozeguard_export.protect.task import ModelChoices, Task, hold_out, steady_count

# Past this share of the budget, an overrun is worth a line.
_LATE = 1.05
_RATE = 0.01
_MINUTES = {False: 10, True: 2.95}


@options.with_flags(
    hardware=options.hardware_flags,
    choices=export.model_flags,
    functions=options.function_limit_flags,
)
def protect(
    functions: Functions,
    hardware: Hardware,
    choices: ModelChoices,
    model: Annotated[
        str,
        Argument(
            help="A Hugging Face name, a folder, an ONNX file, package.module:function, or a URL."
        ),
    ],
    texts: Annotated[Path, Option(help="Your ordinary texts. They need no labels.")],
    output: Annotated[Path, Option("--output", "-o", help="The bundle folder to write.")],
    block: options.BlockOption = None,
    unblock: options.UnblockOption = False,
    fpr: Annotated[
        float | None,
        Option(help=f"The false-alarm rate to allow. By default the bundle's, or else {_RATE}."),
    ] = None,
    minutes: Annotated[
        float | None,
        Option(help="The time to take, export included. By default 10, or with --edge under 3."),
    ] = None,
    volume: Annotated[int | None, Option(min=1, help="Your texts a day, for the report.")] = None,
    column: options.ColumnOption = "text",
    second_column: options.SecondColumnOption = None,
    file_format: options.FormatOption = None,
    attack_texts: options.AttackTextsOption = None,
    language: options.LanguageOption = None,
    words: options.WordsOption = None,
    label_column: Annotated[
        str | None, Option(help="A column that says which texts are abuse, for the report.")
    ] = None,
    force: options.ForceOption = False,
) -> None:
    """Export, attack, fit and check a guard for your classifier. Run it again to resume."""
    function = functions.named(model) if names_a_function(model) else None
    present = _present_manifest(output)
    if choices["edge"] is None and present and present.edge and not function:
        warn("It stays an edge bundle. --no-edge changes that.")
        choices["edge"] = True
    clock = Clock(_MINUTES[bool(choices["edge"])] if minutes is None else minutes)
    check_runtime(hardware)
    if block and unblock:
        raise InputError("Give --block or --unblock, not both.")
    if (earlier := earlier_guard(output)) and earlier.block and not (block or unblock):
        block = earlier.block
        warn(f"It goes on blocking: {', '.join(block)}. --block or --unblock changes that.")
    if fpr is None:
        fpr = earlier.figures.get("target_false_alarm_rate", _RATE) if earlier else _RATE
    given, *extra = (
        options.read_inputs(path, (column, second_column), file_format, choices["side"])
        for path in (texts, *(attack_texts or ()))
    )
    listed = sorted({word for path in words or [] for word in read_words(path, column)})
    is_abuse = _labels(texts, column, label_column, file_format, block) if label_column else None
    readable = list(filter(is_readable, given))
    languages = checked_languages(language) if language else main_languages(readable)
    if earlier and earlier.words and not language:
        languages = list(dict.fromkeys([*earlier.languages, *languages]))
    warn(f"It will read: {', '.join(languages)}." + " --language changes that." * (not language))
    is_lean = choices["edge"] or (function and block and not (present and present.mlm))
    if not (choices["mlm"] or is_lean):
        choices["mlm"] = DEFAULT_MLM if languages == [ENGLISH] else MULTILINGUAL_MLM
    teaches = choices["mlm"] not in (None, DEFAULT_MLM) and ENGLISH in languages
    traffic = hold_out(readable, list(chain(*extra)), fpr, teaches)
    if left_out := len(given) - len(readable):
        warn(f"Left out {left_out} texts that are empty, or cannot be read.")
    if (count := len(set(readable))) < steady_count(fpr):
        warn(
            f"Warning: {count} distinct texts are few for a rate of {fpr:g}, so the real "
            f"rate may be far from it. About {steady_count(fpr)} are better."
        )
    labels = sorted(set(block or ()))
    task = Task(
        output, model, choices, function, readable, traffic, labels, fpr, hardware, languages
    )
    task = replace(task, words=listed if words else None, is_abuse=is_abuse, force=force)
    if earlier and earlier.words:
        task = replace(task, earlier_words=earlier.words.listed)
    with needs_extra("export"):
        from threadpoolctl import threadpool_limits

        from clozeguard_export.protect import run

    with threadpool_limits(hardware.threads):
        result = run.protect(task, clock, volume)
    _summarise(result)
    say(f"The bundle is {output}. Its report is {private_folder(output) / REPORT}")
    say("That folder holds your texts. Keep it, and do not ship it with the bundle.")
    if clock.spent > _LATE * 60 * clock.minutes:
        warn(f"It took {clock.spent / 60:.1f} minutes: the export and threshold cannot be hurried.")


def _present_manifest(folder: Path) -> Manifest | None:
    with suppress(BundleError):
        return Bundle.open(folder).manifest
    return None


def _labels(
    path: Path, column: str, label_column: str, file_format: Format | None, block: list[str] | None
) -> dict[str, bool]:
    if not block:
        raise InputError("--label-column measures what gets past a block, so it needs --block.")
    records = all_good(
        path,
        with_column(
            path, read_records(path, [column], file_format, others=[label_column]), label_column
        ),
    )
    return abuse_by_text(
        {each.texts[0]: field_of(each.fields, label_column) for each in records}, block
    )


def _summarise(result: dict[str, Any]) -> None:
    out = console()
    out.print(result["advice"])
    if reason := result["fitting"]["no_swaps"]:
        out.print(f"It does not look for swapped words: {reason}.")
    if reason := result["fitting"].get("no_shortcut"):
        out.print(f"No text leaves the classifier early: {reason}.")
    if count := result["fitting"].get("set_aside"):
        out.print(f"Texts set aside as evasions beyond doubt: {count}. Review them in {SET_ASIDE}.")
    for row in result["labelled_abuse"]["rows"] if result["labelled_abuse"] else ():
        out.print(
            "Labelled abuse found in {reviews} reviews: {guard} by the guard, {stricter} by a "
            "stricter threshold, and {both} by both.".format(**row)
        )
    rates = {"False alarms": result["false_alarms"]}
    if result["block"]:
        rates = {
            "False alarms, of the texts that the model lets through": result["false_alarms"],
            "False alarms, of all texts": result["false_alarms_of_all_texts"],
        }
    if len(by_language := result["languages"]["false_alarms"]) > 1:
        rates |= {f"False alarms in {name}": own for name, own in by_language.items()}
    rates["Texts in languages that it cannot read"] = result["languages"]["unread"]
    if result["int8_differs"]:
        rates["Decisions of the int8 model that differ from fp32's"] = result["int8_differs"]
    if shortcut := result["shortcut"]:
        rates["Texts that leave the classifier early"] = shortcut["taken"]
        rates["Blocks lost to that"] = shortcut["blocks_lost"]
    for sees, run in result["adaptive"].items():
        rates["Adaptive attacks that pass the model alone"] = run["without_guard"]["broken"]
        rates[f"Those that also pass the guard, seeing its {sees}"] = run["with_guard"]["broken"]
    for name, each in rates.items():
        out.print(f"{name}: {in_words(each)}")
