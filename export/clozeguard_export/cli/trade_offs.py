"""What a deployer chooses a false-alarm rate from."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from clozeguard.bundle import Calibration, Scored
from clozeguard.bundle.private import SET_ASIDE
from clozeguard.cli import terminal
from clozeguard.text.escapes import printable
from clozeguard_export import measures
from clozeguard_export.calibration import thresholds
from clozeguard_export.calibration.evidence import FEWEST_ATTACKED_TEXTS, passing

_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
_ATTACK_SHARES = (0.001, 0.01)
_WORTHWHILE, _MUCH_UNREAD = 0.1, 0.03
_LENGTHS = (10, 20, 40, 100, 200)


def describe(fit: Calibration) -> Iterator[RenderableType]:
    evidence, families = fit.evidence, len(thresholds.one_of_each_family(fit.evidence.clean))
    clean = measures.detections(evidence.clean, fit, evidence.unchecked)
    originals, typos = (
        measures.detections(own, fit) for own in (evidence.originals, evidence.typos)
    )
    rates = {"Clean texts flagged": measures.false_alarms(clean, families)}
    if fit.block:
        rates = {
            "Flagged, of the clean texts that the classifier lets through": rates.popitem()[1],
            "Flagged, of all clean texts": measures.false_alarms_of_all(clean, families),
        }
    rates["Attacks caught"] = _caught(fit)
    rates["Their originals flagged"] = measures.false_alarms(originals)
    rates["Harmless typos flagged"] = measures.false_alarms(typos)
    yield f"Threshold {fit.threshold:.4f}. On the texts given, with 95% intervals:"
    yield from (
        f"  {name}: {measures.in_words(own)}" for name, own in rates.items() if own["count"]
    )
    for words, own in fit.long_thresholds:
        yield f"For texts of over {words} words, the threshold is {own:.4f}."
    if evidence.unchecked:
        yield f"The flagged include {evidence.unchecked} texts that could not be checked."
    if evidence.set_aside:
        yield set_aside_note(fit)
    if (lowered := fit.figures.get("caught_by_lower_threshold")) is not None:
        yield f"Lowering the classifier's own threshold to this rate would catch {lowered:.1%}."
    if fit.block and evidence.attacks and not evidence.originals:
        yield "The attacks disguise your blocked texts. Each is held out from the words learnt."
    if "f1" in fit.figures:
        yield f"  F1: {fit.figures['f1']:.3f}"
    if evidence.clean:
        yield _false_alarms(fit)
        if (table := _rates(fit)).rows:
            yield table


def set_aside_note(fit: Calibration) -> str:
    count = fit.evidence.set_aside
    share = count / (count + len(passing(fit.evidence.clean)))
    return (
        f"{count} texts were evasions beyond doubt, and had no say in the threshold. Review "
        f"them in {SET_ASIDE}, in the private folder. The rate holds for texts unlike them: if "
        f"they are innocent after all, it is up to {100 * share:.1f} points higher."
    )


def warnings(fit: Calibration) -> Iterator[str]:
    count = len(thresholds.one_of_each_family(fit.evidence.clean))
    rate = fit.figures.get("target_false_alarm_rate")
    if rate and count < (steady := thresholds.comfortable_count(rate)):
        yield (
            f"{count} clean texts are few for a rate of {rate:g}, so the real rate may be far from "
            f"it. About {steady} would be steady, not counting copies or those that it learns from."
        )
    clean = fit.evidence.clean
    unread = Counter(row.language for row in clean if row.language not in (None, *fit.languages))
    if fit.words and unread.total() > _MUCH_UNREAD * len(clean):
        yield (
            f"{unread.total() / len(clean):.0%} of the texts are in languages that it was not "
            f"set up for, most of them in {unread.most_common(1)[0][0]}. See --language."
        )
    if not fit.block:
        return
    if len(fit.evidence.attacks) < FEWEST_ATTACKED_TEXTS:
        yield (
            f"only {len(fit.evidence.attacks)} evasions could be tried, so what it catches is "
            "unknown. Give texts that the classifier blocks as --attack-texts, or give --pairs."
        )
    elif (
        fit.figures["attacks_caught"]
        < fit.figures.get("caught_by_lower_threshold", -1) + _WORTHWHILE
    ):
        yield "it catches little more than lowering the classifier's threshold, which is free."


def advice(guard: Calibration, gradmlmd: Calibration) -> str:
    """Which profile to use, where the guard has no probe and may not be the better one."""
    by_f1 = guard.method == "best_f1" and "f1" in guard.figures
    name, meaning = ("f1", "F1") if by_f1 else ("attacks_caught", "Attacks caught at this rate")
    ours, theirs = guard.figures[name], gradmlmd.figures[name]
    choice = "guard" if ours >= theirs else "gradmlmd: calibrate again with --profile gradmlmd"
    return f"{meaning}: guard {ours:.1%}, gradmlmd {theirs:.1%}. On these texts, use {choice}."


def precision(caught: float, false_alarms: float, attack_share: float) -> float:
    """The share of alarms that are real, when `attack_share` of all traffic is attacks."""
    real = caught * attack_share
    return real / (real + false_alarms * (1 - attack_share))


def _rates(fit: Calibration) -> Table:
    clean, attacks = fit.evidence.clean, fit.evidence.attacks
    chosen = fit.figures.get("target_false_alarm_rate")
    columns = ["--fpr", "Threshold"]
    if attacks:
        columns += ["Attacks caught", *(f"Precision at\n{s:.1%} attacks" for s in _ATTACK_SHARES)]
    table = terminal.table("\nOther rates: pass --fpr alone to switch, with no model run", *columns)
    for rate in sorted({*_RATES, chosen or _RATES[0]}):
        if thresholds.distinct_passing(clean) < thresholds.fewest_texts(rate):
            continue
        other = thresholds.choose_threshold(fit.settings, fit.parameters, fit.evidence, rate)
        cells = [f"{rate:g}", f"{other.threshold:.4f}"]
        if attacks:
            caught = other.figures["attacks_caught"]
            cells.append(measures.in_words(_caught(other)))
            # At the rate allowed: the rate seen on these texts is under it by construction.
            cells += [f"{precision(caught, rate, share):.1%}" for share in _ATTACK_SHARES]
        table.add_row(*cells)
    return table


def _false_alarms(fit: Calibration) -> Table:
    clean, languages = fit.evidence.clean, fit.languages
    by_label: dict[str, list[Scored]] = defaultdict(list)
    by_length: dict[str, list[Scored]] = defaultdict(list)
    by_language: dict[str, list[Scored]] = defaultdict(list)
    for row in sorted(passing(clean), key=lambda row: row.word_count):
        if row.language in languages and languages[1:]:
            by_language[f"In {row.language}"].append(row)
        by_label[f"Label {printable(row.label)}"].append(row)
        by_length[_length_name(row.word_count)].append(row)
    table = terminal.table("\nFalse alarms", "Clean texts", "Flagged")
    for name, rows in [*sorted(by_label.items()), *by_length.items(), *sorted(by_language.items())]:
        flagged = measures.false_alarms(measures.detections(rows, fit))
        table.add_row(name, measures.in_words(flagged))
    return table


def _length_name(words: int) -> str:
    band = bisect_left(_LENGTHS, words)
    if band == len(_LENGTHS):
        return f"Over {_LENGTHS[-1]} words"
    return f"{_LENGTHS[band - 1] + 1 if band else 1} to {_LENGTHS[band]} words"


def _caught(fit: Calibration) -> measures.Rate:
    attacked = len({row.digest for row in fit.evidence.originals})
    return measures.caught(measures.detections(fit.evidence.attacks, fit), attacked)
