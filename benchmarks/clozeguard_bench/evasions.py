"""A guard beside what a deployer could do for free: `python -m clozeguard_bench.evasions`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from clozeguard import Detector, InputError, Verdict
from clozeguard.bundle import Bundle, write_record
from clozeguard.calibrate.thresholds import lowered_cut
from clozeguard.cli import options
from clozeguard.cli.main import run
from clozeguard.models import Blocking, Logits, rule_for
from clozeguard.progress import with_progress
from clozeguard.readers.records import read_pairs, read_texts
from clozeguard_bench.correctors import stock_correctors
from clozeguard_bench.results import rate, result_header

Flags = Callable[[str], bool]


class Contest:
    """Each text is classified once, and examined once."""

    def __init__(self, bundle: Bundle, detector: Detector) -> None:
        self.rule = rule_for(bundle.manifest.victim, detector.block)
        self.detect, self._classify = cache(detector.detect), cache(detector.classify)

    def logits(self, text: str) -> Logits:
        return np.array(list(self._classify(text).logits.values()), np.float32)

    def is_blocked(self, text: str) -> bool:
        return isinstance(self.rule, Blocking) and self.rule.blocks(self.logits(text))

    def evades(self, original: str, attack: str) -> bool:
        """Also whether `original`, as a repair, undoes `attack`."""
        flips = self.rule.flips(self.logits(original), self.logits(attack))
        return flips and not self.is_blocked(attack)

    def lead(self, text: str) -> float:
        """How near a text is to the other decision. A blocked one is over 0."""
        margin = self.rule.margin(self.logits(text), self.logits(text))
        return margin if self.is_blocked(text) else -margin

    def guard(self, text: str) -> bool:
        """What it leaves unchecked counts as flagged, among attacks and false alarms alike."""
        return self.detect(text).verdict is not Verdict.CLEAN

    def lowered(self, clean: Sequence[str], share: float) -> Flags:
        cut = lowered_cut(list(map(self.lead, clean)), share)
        return lambda text: cut < self.lead(text) < 0

    def corrected(self, correct: Callable[[str], str]) -> Flags:
        return lambda text: not self.is_blocked(text) and self.evades(correct(text), text)


def evasions(
    pairs: Annotated[list[Path], typer.Argument(help="A JSONL file of pairs for each kind.")],
    bundle: Annotated[Path, typer.Option(help="A calibrated bundle.")],
    clean: Annotated[Path, typer.Option(help="Ordinary texts that fitted nothing.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    threads: options.ThreadsOption = None,
) -> None:
    """Evasions caught by the guard, by a lower threshold, and by a spelling corrector in front."""
    opened, ordinary = Bundle.open(bundle), read_texts(clean)
    given = {path.stem: read_pairs(path) for path in pairs}
    with Detector.load(bundle, device="cpu", threads=threads) as detector:
        if detector.threshold is None:
            raise InputError(f"{bundle} is not calibrated for guard.")
        contest = Contest(opened, detector)
        attacks = {
            name: [pair[1] for pair in with_progress(own, len(own), name) if contest.evades(*pair)]
            for name, own in given.items()
        }
        guard = _figures("guard", contest.guard, attacks, ordinary)
        # Set on the very texts that it is measured on, and at the higher rate: both favour it.
        share = max(guard["false_alarms"]["share"], detector.false_alarm_rate or 0)
        rivals = {
            "lower_threshold": contest.lowered(ordinary, share),
            **{name: contest.corrected(each) for name, each in stock_correctors().items()},
        }
        caught = list(filter(contest.guard, chain(*attacks.values())))
        repairs = [(contest.detect(text).repaired_text, text) for text in caught]
        result = {
            **result_header(opened),
            "block": detector.block,
            "threshold": detector.threshold,
            "clean": {"file": clean.name, "blocked": rate(map(contest.is_blocked, ordinary))},
            "guard": {
                **guard,
                "repair_undoes_it": rate(
                    bool(new and contest.evades(new, old)) for new, old in repairs
                ),
                "decided_by": Counter(str(contest.detect(text).decided_by) for text in caught),
            },
            **{name: _figures(name, flags, attacks, ordinary) for name, flags in rivals.items()},
        }
    write_record(output, result)


def _figures(
    name: str, flags: Flags, attacks: Mapping[str, Sequence[str]], clean: Sequence[str]
) -> dict[str, Any]:
    texts = list(dict.fromkeys(chain(*attacks.values(), clean)))
    flagged = {text: flags(text) for text in with_progress(texts, len(texts), name)}
    return {
        "caught": rate(flagged[text] for text in chain(*attacks.values())),
        "caught_by_file": {
            file: rate(flagged[text] for text in own) for file, own in attacks.items()
        },
        "false_alarms": rate(flagged[text] for text in clean),
    }


if __name__ == "__main__":
    run({"evasions": evasions}, "python -m clozeguard_bench.evasions")
