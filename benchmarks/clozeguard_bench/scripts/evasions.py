"""A guard beside what a deployer could do for free."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import Annotated, Any

from typer import Option

from clozeguard import Detector, InputError
from clozeguard.bundle import Bundle
from clozeguard.cli import options
from clozeguard.models import Logits, rule_for
from clozeguard.readers import read_pairs, read_texts
from clozeguard_bench import scripts
from clozeguard_bench.scripts.rivals import rivals_for, side_by_side, times_over
from clozeguard_export import measures
from clozeguard_export.measures import gets_through, is_caught, rate

_TIMED_TEXTS = 150


def evasions(
    pairs: scripts.PairsArgument,
    bundle: scripts.BundleOption,
    clean: scripts.CleanOption,
    output: scripts.OutputOption,
    threads: options.ThreadsOption = None,
    language: scripts.WrapOption = None,
    deadline_ms: Annotated[
        float | None, Option(help="Also count the catches that it loses.")
    ] = None,
) -> None:
    """Evasions caught by the guard and its rivals at equal false alarms, and the time of each."""
    ordinary, detector = read_texts(clean), Detector.load(bundle, device="cpu", threads=threads)
    if detector.threshold is None:
        raise InputError(f"{bundle} is not calibrated for guard.")
    spec = Bundle.open(bundle).manifest.victim
    if language:
        detector = scripts.wrapped(detector, spec, language)
    judge, rule = scripts.Judge(detector), rule_for(spec, detector.block)
    classifier = detector._components.classifier
    remembered = cache(lambda query: classifier.classify_exactly([query])[0])

    def logits(text: str) -> Logits:
        return remembered(classifier.prepare(text))

    def strength(classify: Callable[[str], Logits], text: str, form: str) -> float:
        return -rule.margin(logits(text), classify(form))

    def anew(text: str) -> Logits:
        return classifier.classify_exactly([text])[0]

    # First, so that the guard meets each word for the first time.
    list(map(logits, timed := ordinary[:_TIMED_TEXTS]))
    arms: dict[str, Callable[[str], object]] = {
        "guard": detector.detect,
        **rivals_for(partial(strength, anew), bool(detector.block)),
    }
    times = times_over(anew, arms, timed)
    attacks = {path.stem: [new for _, new in judge.successful(read_pairs(path))] for path in pairs}
    found, _ = judge(ordinary), judge(chain(*attacks.values()))
    passing = [text for text in ordinary if gets_through(judge.seen[text])]

    def figures(flags: Callable[[str], bool]) -> dict[str, Any]:
        by_file = {file: list(map(flags, own)) for file, own in attacks.items()}
        return {
            "caught": rate(chain(*by_file.values())),
            "caught_by_file": {file: rate(own) for file, own in by_file.items()},
            "false_alarms": rate(map(flags, passing)),
        }

    alarms = measures.false_alarms(found)
    allowed = max(alarms["share"], detector.false_alarm_rate or 0)
    rivals = rivals_for(partial(strength, logits), bool(detector.block))
    caught = [text for text in chain(*attacks.values()) if is_caught(judge.seen[text])]
    repairs = [judge.seen[text].repaired_text or text for text in caught]
    result = {
        "block": detector.block,
        "languages": detector.languages,
        "threshold": detector.threshold,
        "clean": {"file": clean.name, "blocked": rate(not gets_through(each) for each in found)},
        "guard": {
            **figures(lambda text: is_caught(judge.seen[text])),
            "false_alarms": alarms,
            "false_alarms_of_all_texts": measures.false_alarms_of_all(found),
            "repair_undoes_it": rate(map(judge.evades, repairs, caught)),
            "decided_by": Counter(str(judge.seen[text].decided_by) for text in caught),
        },
        **side_by_side(rivals, passing, attacks, allowed),
        "time": times,
    }
    if deadline_ms is not None:
        hurried = (detector.detect(text, deadline_ms) for text in caught)
        result["deadline"] = {"ms": deadline_ms, "lost": rate(not is_caught(e) for e in hurried)}
    scripts.save(output, bundle, result)
