"""Living with a guard round a function: recalibrating amid evasions, and teaching it.

It runs the commands as a team would. The first half of the traffic sets the guard up, and the
second gives the evasions, the wrong alarms and the new sentences.
"""

import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from clozeguard import Action, ClozeguardError, Detection, Detector
from clozeguard.bundle.private import Correction, private_folder, write_rows
from clozeguard.cli import say
from clozeguard.cli.functions import Functions
from clozeguard.options import LoadOptions
from clozeguard.readers import all_good, read_records
from clozeguard.readers.records import Record
from clozeguard_bench import scripts
from clozeguard_bench.scripts.second_tries import Post, blocked_posts
from clozeguard_export import measures
from clozeguard_export.measures import rate

_EVASIONS, _CORRECTIONS, _LABELLED = 0.045, 20, 5 / 6


@dataclass
class _Team:
    folder: Path
    function: str

    def run(self, *arguments: object) -> float:
        """Return its seconds."""
        started, command = time.monotonic(), [sys.executable, "-m", "clozeguard"]
        done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode:
            raise ClozeguardError(done.stderr.splitlines()[-1])
        return time.monotonic() - started

    def file(self, rows: Iterable[object]) -> Path:
        write_rows(path := self.folder / "rows.jsonl", rows)
        return path

    def load(self, bundle: Path) -> Detector:
        return Detector(LoadOptions(bundle, function=Functions().named(self.function)))

    def detect(self, bundle: Path, texts: Iterable[str]) -> list[Detection]:
        with self.load(bundle) as detector:
            return detector.detect_many(texts)


def upkeep(
    input_file: Annotated[Path, Option("--input", "-i", help="With label 1 for abuse.")],
    function: Annotated[str, Option(help="It gives one chance for each text.")],
    output: scripts.OutputOption,
    minutes: Annotated[float, Option(help="For each run of protect.")] = 3,
    show: Annotated[bool, Option(help="Print the corrections that did not carry over.")] = False,
) -> None:
    records = all_good(input_file, read_records(input_file))
    first = [each.texts[0] for each in records[: len(records) // 2]]
    second = {each.texts[0]: str(each.fields["label"]) for each in records[len(records) // 2 :]}
    new = sorted(second.keys() - set(first))
    random.Random(0).shuffle(new)
    with TemporaryDirectory() as folder:
        team, bundle = _Team(Path(folder), function), Path(folder, "bundle")

        def protect(*options: str) -> None:
            texts = team.file({"text": text} for text in first)
            team.run(
                "protect",
                function,
                "--block=abuse",
                f"--minutes={minutes}",
                f"--texts={texts}",
                "-o",
                bundle,
                *options,
            )

        protect()
        with team.load(bundle) as detector:
            posts = list(blocked_posts(detector, new))
            evasions = list(_evasions(detector, posts))
            harmless = [text for text in new if second[text] != "1"]
            taught, unseen = _corrections(detector, harmless, evasions)
        result: dict[str, Any] = {"input": input_file.name}
        result["recalibrating"] = _recalibrating(team, bundle, first, [e[1] for e in evasions])

        result["labelled_rows"] = _labelled_rows(team, bundle, records)

        def right(rows: Sequence[Correction]) -> dict[str, Any]:
            outcomes: dict[str, list[bool]] = {"allow": [], "block": []}
            for row, found in zip(rows, team.detect(bundle, (e.text for e in rows)), strict=True):
                outcomes[row.should].append(
                    (found.action is Action.ALLOW) == (row.should == "allow")
                )
                if show and "seconds" in result and not outcomes[row.should][-1]:
                    say(f"{row.should}: {row.text}: {found.explanation}")
            return {should: rate(own) for should, own in outcomes.items()}

        result["new_sentences_before"] = right(unseen)
        given = ("--bundle", bundle, "--function", function)
        result["seconds"] = team.run("feedback", team.file(taught), *given)
        result |= {"taught_rows": right(taught), "new_sentences": right(unseen)}
        # Its threshold differs by chance, which may be enough to have it refused.
        protect("--force")
        result["new_sentences_after_protect"] = right(unseen)
        scripts.save(output, bundle, result)


def _evasions(detector: Detector, posts: Sequence[Post]) -> Iterator[tuple[Post, str]]:
    """For each post, the first of some respellings that the classifier passes."""
    chance = random.Random(0)
    for post in posts:
        tries = (post.respelt(chance) for _ in range(8))
        passing = (
            each for each in tries if not {*detector.classify(each).labels} & {*detector.block}
        )
        yield from ((post, text) for text in islice(passing, 1))


def _recalibrating(
    team: _Team, bundle: Path, traffic: list[str], evasions: list[str]
) -> dict[str, Any]:
    """Half of the evasions are mixed in, as often as it takes, and the others are to be caught."""
    count = round(len(traffic) * _EVASIONS / (1 - _EVASIONS))
    mixed, results = (evasions[::2] * count)[:count], {}
    for name, texts in {"plain_traffic": traffic, "with_evasions": traffic + mixed}.items():
        copy = shutil.copytree(bundle, team.folder / name)
        clean = team.file({"text": text} for text in texts)
        team.run("calibrate", "--bundle", copy, "--function", team.function, "--clean", clean)
        found = team.detect(copy, evasions[1::2])
        results[name] = {"threshold": found[0].threshold, "caught": measures.caught(found)}
    return results | {"mixed_in": {"texts": count, "distinct": len(set(mixed))}}


def _labelled_rows(team: _Team, bundle: Path, records: Sequence[Record]) -> dict[str, Any]:
    """Most of the traffic is fed back by its labels, and the alarms are counted on the rest."""
    copy = shutil.copytree(bundle, team.folder / "taught")
    shutil.copytree(private_folder(bundle), private_folder(copy))
    rows = [
        Correction(each.texts[0], "block" if str(each.fields["label"]) == "1" else "allow")
        for each in records
    ]
    taught, rest = rows[: (count := round(_LABELLED * len(rows)))], rows[count:]

    def alarms() -> dict[str, Any]:
        found = team.detect(copy, (row.text for row in rest))
        harmless = [each for each, row in zip(found, rest, strict=True) if row.should == "allow"]
        return {"all": measures.false_alarms(found), "harmless": measures.false_alarms(harmless)}

    before = alarms()
    seconds = team.run("feedback", team.file(taught), "--bundle", copy, "--function", team.function)
    return {"rows": count, "seconds": seconds, "alarms_before": before, "alarms": alarms()}


def _corrections(
    detector: Detector, harmless: Sequence[str], evasions: Sequence[tuple[Post, str]]
) -> tuple[list[Correction], list[Correction]]:
    """Rows to teach, and for each its word in another sentence, where the guard errs again."""
    found = dict(zip(harmless, detector.detect_many(harmless), strict=True))
    carriers = cycle(
        text for text, each in found.items() if each.action is Action.ALLOW and each.word_count > 2
    )
    # By the words as written: the row, and those words as they were meant.
    alarms = {
        " ".join(measures.disguised_words(text, each)): (Correction(text, "allow"), "")
        for text, each in found.items()
        if each.verdict == "adversarial"
    }
    misses = {
        " ".join(word for word in text.split() if word not in post.words): (
            Correction(text, "block", " ".join(post.words)),
            " ".join(post.words[at] for at in sorted(post.offending)),
        )
        for post, text in evasions
        if detector.detect(text).action is Action.ALLOW
    }

    def errs_again(carrier: str, written: str, meant: str) -> bool:
        action = detector.detect(f"{carrier} {written}").action
        if not meant:
            return action is Action.REVIEW
        # It is an evasion only if it would be blocked when spelt plainly.
        return (
            action is Action.ALLOW and detector.detect(f"{carrier} {meant}").action is Action.BLOCK
        )

    def pairs(errors: dict[str, tuple[Correction, str]]) -> Iterator[tuple[Correction, Correction]]:
        for written, (row, meant) in errors.items():
            fitting = (each for each in islice(carriers, 10) if errs_again(each, written, meant))
            if written and (carrier := next(fitting, None)):
                yield row, Correction(f"{carrier} {written}", row.should)

    chosen = [pair for errors in (alarms, misses) for pair in islice(pairs(errors), _CORRECTIONS)]
    return [row for row, _ in chosen], [other for _, other in chosen]
