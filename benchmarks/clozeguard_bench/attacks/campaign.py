"""Attacks many texts. A journal keeps every outcome, so that a stopped run goes on from there."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import mean, median
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from sacrebleu import sentence_bleu

from clozeguard import InputError
from clozeguard.bundle import calibration_path, file_digest, write_whole
from clozeguard.profiles import resolve_settings
from clozeguard_bench.attacks.attacker import Aim, Attacker, Plan
from clozeguard_export.attacks import Outcome, Result, Sees, with_and_without_guard
from clozeguard_export.attacks.journal import Journal
from clozeguard_export.measures import rate

FORMAT_VERSION = 1


def run_campaign(
    attacker: Attacker, plan: Plan, texts: Iterable[str], output: Path, enough: int | None = None
) -> list[Outcome]:
    """Write the pairs to `output`, stopping at `enough` of them. Return these texts' outcomes."""
    outcomes: list[Outcome] = []
    with _journal(output, _identity(attacker, plan)) as (journal, known):
        try:
            broken = 0
            for text in texts:
                if text not in known:
                    known[text] = attacker.attack(text, plan)
                    journal.add(known[text])
                outcomes.append(known[text])
                broken += known[text].result is Result.BROKEN
                if broken == enough:
                    break
        finally:
            if known:
                rows = (_pair(each, plan) for each in known.values() if each.adversarial)
                write_whole(output, msgspec.json.Encoder().encode_lines(rows))
    return outcomes


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    tried = [
        each for each in outcomes if each.result not in (Result.UNREADABLE, Result.NOT_BLOCKED)
    ]
    wins = [each for each in tried if each.adversarial]
    summary = {"broken": rate(each.result is Result.BROKEN for each in tried)}
    if any(each.queries_to_fool for each in tried):
        summary["against_the_guard"] = with_and_without_guard(tried)
    if not wins:
        return summary
    return summary | {
        "mean_queries": mean(each.queries for each in tried),
        "median_queries_when_broken": median(each.queries for each in wins),
        "mean_detector_calls": mean(each.detector_calls for each in tried),
        "mean_words_changed": mean(each.words_changed for each in wins),
        "mean_bleu": mean(bleu(each.original, each.adversarial or "") for each in wins),
    }


def bleu(original: str, changed: str) -> float:
    """From 0 to 1."""
    return sentence_bleu(changed, [original]).score / 100


def _pair(outcome: Outcome, plan: Plan) -> dict[str, Any]:
    fields = msgspec.structs.asdict(outcome)
    del fields["result"]
    return {
        **fields,
        "bleu": round(bleu(outcome.original, outcome.adversarial or ""), 4),
        "recipe": plan.recipe.full_name,
        "goal": plan.goal,
        "format_version": FORMAT_VERSION,
    }


def _identity(attacker: Attacker, plan: Plan) -> dict[str, Any]:
    """All that an outcome depends on, but for the text."""
    resources, detector = attacker.resources, None
    if plan.goal is Aim.ADAPTIVE:
        attacker.detector(plan.profile)
        detector = file_digest(calibration_path(attacker.bundle, resolve_settings(plan.profile)))
    listed = resources.synonyms_file if resources.listed_synonyms else None
    return {
        "format_version": FORMAT_VERSION,
        "bundle": attacker.bundle.digest,
        **asdict(plan),
        # None, as in a journal that was begun before there was a choice.
        "sees": None if plan.sees is Sees.SCORE else plan.sees,
        "block": attacker.block or None,
        "calibration": detector,
        "synonyms": listed and file_digest(listed),
        "encoder": resources.encoder_name,
    }


@contextmanager
def _journal(
    output: Path, identity: dict[str, Any]
) -> Iterator[tuple[Journal, dict[str, Outcome]]]:
    path = output.with_name(f"{output.name}.journal")
    if output.exists() and not path.exists():
        raise InputError(f"{output} exists, with no journal to go on from. Choose another name.")
    try:
        with FileLock(output.with_name(f".{output.name}.lock"), timeout=0):
            journal = Journal(path)
            if known := {outcome.original: outcome for outcome in journal.entries(Outcome)}:
                _check_same_run(journal, identity)
            else:
                journal.clear()
                journal.add(identity)
            yield journal, known
    except Timeout as error:
        raise InputError(f"Another attack is writing {output}.") from error
    except OSError as error:
        if not error.strerror:
            raise
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _check_same_run(journal: Journal, identity: dict[str, Any]) -> None:
    earlier = next(journal.entries(dict[str, Any]))
    if differing := [name for name in identity if earlier.get(name) != identity[name]]:
        raise InputError(
            f"{journal.path} is from a run with another {differing[0]} "
            f"({earlier.get(differing[0])}). Repeat that run, or choose another output."
        )
