"""Adaptive attacks with and without the watch for probing, and its alarms on ordinary traffic."""

import random
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from clozeguard import Detector, ProbingWatch
from clozeguard.bundle import Bundle
from clozeguard.cli import options
from clozeguard.loading import open_classifier
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard.runtime import Hardware
from clozeguard_bench import scripts
from clozeguard_bench.attacks.attacker import Plan
from clozeguard_export.attacks import Changes, Goal, Trial, quick
from clozeguard_export.attacks.kinds import EVERY_SOURCE
from clozeguard_export.attacks.outcomes import Outcome, Sees, outcome_of, with_and_without_guard
from clozeguard_export.measures import rate


class _Overheard(Trial):
    """It keeps all that the attacker sends, in order."""

    sent: list[str]

    def margins(self, variants: Sequence[Changes]) -> list[float]:
        self.sent += map(self.changed, variants)
        return super().margins(variants)


def probing(
    input_file: scripts.InputOption,
    bundle: scripts.BundleOption,
    output: scripts.OutputOption,
    traffic: Annotated[
        list[Path] | None, Option(help="Replayed in order. May be repeated.")
    ] = None,
    limit: scripts.CountOption = 100,
    threads: options.ThreadsOption = None,
) -> None:
    """An attack passes the watch if the text that won was not refused when it was first sent.

    That favours the attacker, who would not even have got the answers that led to it.
    """
    every = list(dict.fromkeys(read_texts(input_file)))
    texts, opened = random.Random(0).sample(every, min(limit, len(every))), Bundle.open(bundle)
    outcomes: dict[Sees, list[Outcome]] = {sees: [] for sees in Sees}
    unrefused: dict[Sees, list[bool]] = {sees: [] for sees in Sees}
    watches = {sees: ProbingWatch() for sees in Sees}
    with (
        Detector.load(bundle, device="cpu", threads=threads, on_probing="off") as detector,
        open_classifier(opened, Hardware("cpu", threads), detector.block) as victim,
    ):
        for text in with_progress(texts, len(texts), "Attacking"):
            detect, known = lru_cache(None)(detector.detect), dict[Any, Any]()
            for sees, watch in watches.items():
                goal = Goal(0, detect, sees is Sees.SCORE)
                trial = _Overheard(victim, text, goal, Plan.budget, 0, known=known)
                trial.sent = [text]
                outcomes[sees].append(outcome_of(trial, lambda own: quick(own, *EVERY_SOURCE)))
                answered = [each for each in trial.sent if not watch.sees(each)]
                unrefused[sees].append(outcomes[sees][-1].adversarial in answered)
    attackers = {sees: with_and_without_guard(outcomes[sees]) for sees in Sees}
    for sees, own in attackers.items():
        own["with_probing_refused"] = rate(unrefused[sees])
    alarms = {path.name: rate(map(ProbingWatch().sees, read_texts(path))) for path in traffic or []}
    result = {"input": input_file.name, "false_alarm_rate": detector.false_alarm_rate}
    scripts.save(output, bundle, {**result, "attackers": attackers, "ordinary_marked": alarms})
