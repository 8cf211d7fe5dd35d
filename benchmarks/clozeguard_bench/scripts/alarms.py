"""A guard's alarms on each file of texts, among those that the classifier lets through."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from clozeguard import Detection, Detector
from clozeguard.cli import options, say
from clozeguard.readers import all_good, read_records
from clozeguard_bench import scripts
from clozeguard_export import measures


def alarms(
    files: Annotated[list[Path], Argument(help="Texts with a label of 1 are left out as harmful.")],
    bundle: scripts.BundleOption,
    output: scripts.OutputOption,
    show: scripts.ShowOption = False,
    threads: options.ThreadsOption = None,
) -> None:
    """A row whose verdict is `adversarial` should be caught. Any other should not be flagged."""
    detector = Detector.load(bundle, device="cpu", threads=threads)
    judge, result = scripts.Judge(detector), {}
    every: list[Detection] = []
    for path in files:
        rows = [
            each
            for each in all_good(path, read_records(path))
            if str(each.fields.get("label")) != "1"
        ]
        attacks = [each.texts[0] for each in rows if each.fields.get("verdict") == "adversarial"]
        ordinary = [each.texts[0] for each in rows if each.texts[0] not in attacks]
        every += (found := judge(ordinary))
        result[path.stem] = {
            "caught": measures.caught(judge(attacks)),
            "false_alarms": measures.false_alarms(found),
            "unchecked": _unchecked(found),
        }
        for text, each in zip(ordinary, found, strict=True):
            if show and measures.is_false_alarm(each):
                say(f"{each.score or each.reason}: {text} => {each.repaired_text}")
    pooled = {
        "threshold": detector.threshold,
        "false_alarms": measures.false_alarms(every),
        "unchecked": _unchecked(every),
    }
    scripts.save(output, bundle, {**pooled, "files": result})


def _unchecked(found: list[Detection]) -> measures.Rate:
    """The part of the false alarms that accuses nobody."""
    return measures.rate(bool(each.reason) for each in filter(measures.gets_through, found))
