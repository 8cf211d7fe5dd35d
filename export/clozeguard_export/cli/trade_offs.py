"""What a deployer chooses a false-alarm rate from."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table

from clozeguard.bundle import Fit
from clozeguard.bundle.calibration import Scored
from clozeguard.calibrate import thresholds
from clozeguard.calibrate.calibrator import choose_threshold
from clozeguard.calibrate.evidence import FEWEST_ATTACKED_TEXTS, scores
from clozeguard.escapes import printable

_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
_ATTACK_SHARES = (0.001, 0.01)
_WORTHWHILE = 0.1
_LENGTHS = (10, 20, 40, 100, 200)


def describe(fit: Fit) -> Iterator[RenderableType]:
    evidence = fit.evidence
    yield f"Threshold {fit.threshold:.4f}. On the texts given, with 95% intervals:"
    for meaning, rows in (
        ("Clean texts flagged", evidence.clean),
        ("Attacks caught", evidence.attacks),
        ("Their originals flagged", evidence.originals),
        ("Harmless typos flagged", evidence.typos),
    ):
        if rows:
            yield f"  {meaning:<25}{_flagged(rows, fit.threshold)}"
    if (lowered := fit.figures.get("caught_by_lower_threshold")) is not None:
        yield f"Lowering the classifier's own threshold to this rate would catch {lowered:.1%}."
    if fit.block and evidence.attacks and not evidence.originals:
        yield "The attacks disguise your blocked texts. Each is held out from the words learnt."
    if "f1" in fit.figures:
        yield f"  {'F1':<25}{fit.figures['f1']:.3f}"
    if evidence.clean:
        yield _false_alarms(evidence.clean, fit.threshold)
        if (table := _rates(fit)).rows:
            yield table


def warnings(fit: Fit) -> Iterator[str]:
    if not fit.block:
        return
    if len(fit.evidence.attacks) < FEWEST_ATTACKED_TEXTS:
        yield (
            f"only {len(fit.evidence.attacks)} evasions could be tried, so what it catches is "
            "unknown. Add texts that the classifier blocks to --clean, or give --pairs."
        )
    elif (
        fit.figures["attacks_caught"]
        < fit.figures.get("caught_by_lower_threshold", -1) + _WORTHWHILE
    ):
        yield "it catches little more than lowering the classifier's threshold, which is free."


def precision(caught: float, false_alarms: float, attack_share: float) -> float:
    """The share of alarms that are real, when `attack_share` of all traffic is attacks."""
    real = caught * attack_share
    return real / (real + false_alarms * (1 - attack_share))


def _rates(fit: Fit) -> Table:
    clean, attacks = fit.evidence.clean, fit.evidence.attacks
    chosen = fit.figures.get("target_false_alarm_rate")
    columns = ["--fpr", "Threshold"]
    if attacks:
        columns += ["Attacks caught", *(f"Precision at\n{s:.1%} attacks" for s in _ATTACK_SHARES)]
    table = _table("Other rates: pass --fpr alone to switch, with no model run", columns)
    for rate in sorted({*_RATES, chosen or _RATES[0]}):
        if len(clean) < thresholds.fewest_texts(rate):
            continue
        other = choose_threshold(fit.settings, fit.fitted, fit.evidence, rate)
        cells = [f"{rate:g}", f"{other.threshold:.4f}"]
        if attacks:
            caught = other.figures["attacks_caught"]
            cells.append(f"{caught:.1%} {_interval(caught, len(attacks))}")
            # At the rate allowed: the rate seen on these texts is under it by construction.
            cells += [f"{precision(caught, rate, share):.1%}" for share in _ATTACK_SHARES]
        table.add_row(*cells)
    return table


def _false_alarms(clean: Sequence[Scored], threshold: float) -> Table:
    by_label: dict[str, list[Scored]] = defaultdict(list)
    by_length: dict[str, list[Scored]] = defaultdict(list)
    for row in sorted(clean, key=lambda row: row.word_count):
        is_blocked = row.lead is not None and row.lead >= 0
        by_label["Blocked already" if is_blocked else f"Label {printable(row.label)}"].append(row)
        by_length[_length_name(row.word_count)].append(row)
    table = _table("False alarms", ["Clean texts", "Flagged"])
    for name, rows in [*sorted(by_label.items()), *by_length.items()]:
        table.add_row(name, _flagged(rows, threshold))
    return table


def _length_name(words: int) -> str:
    band = bisect_left(_LENGTHS, words)
    if band == len(_LENGTHS):
        return f"Over {_LENGTHS[-1]} words"
    return f"{_LENGTHS[band - 1] + 1 if band else 1} to {_LENGTHS[band]} words"


def _flagged(rows: Sequence[Scored], threshold: float) -> str:
    share = thresholds.share_flagged(scores(rows), threshold)
    return f"{share:.1%} of {len(rows)} {_interval(share, len(rows))}"


def _interval(share: float, count: int) -> str:
    low, high = thresholds.wilson_interval(share, count)
    return f"({low:.1%} to {high:.1%})"


def _table(title: str, columns: list[str]) -> Table:
    return Table(
        *columns,
        title=f"\n{title}",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        min_width=len(title),
    )
