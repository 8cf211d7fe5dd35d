"""What the studies share: their settings, their folders, and victims that are built once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clozeguard.bundle import MANIFEST, Bundle, write_record
from clozeguard.models import Classifier
from clozeguard.progress import report
from clozeguard.runtime import Hardware
from clozeguard_bench.attacks.attacker import Attacker, Plan
from clozeguard_bench.attacks.campaign import run_campaign
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.reproduction.corpora import Labelled, read_corpus
from clozeguard_bench.reproduction.training import build_victim
from clozeguard_export.attacks import Outcome
from clozeguard_export.results import check_result_file


@dataclass(frozen=True)
class Workbench:
    data: Path
    folder: Path
    hardware: Hardware
    resources: Resources
    mlm: str
    pairs: int
    """Wanted in each cell."""
    clean: int
    texts: int
    """For each point of the studies that only attack."""
    most_words: int | None
    finetuning_texts: int
    detectors: Sequence[str]
    timed: int
    show: Callable[[dict[str, Any]], None]
    """Given each evaluation's result."""

    @property
    def cache_file(self) -> Path:
        return self.folder / "evidence.sqlite"

    def bundle(self, corpus: str, victim: str) -> Bundle:
        folder = self.folder / "bundles" / f"{corpus}-{victim}"
        if not (folder / MANIFEST).exists():
            report(f"Building the victim {folder.name}")
            rows = read_corpus(self.data, corpus, "train")
            build_victim(folder, corpus, victim, rows, self.mlm, self.finetuning_texts)
        return Bundle.open(folder)

    def test_rows(self, corpus: str) -> list[Labelled]:
        rows = read_corpus(self.data, corpus, "test")
        return [row for row in rows if len(row.text.split()) <= (self.most_words or len(row.text))]

    def attacker(self, bundle: Bundle) -> Attacker:
        return Attacker(bundle, self.resources, self.hardware)

    def campaign(
        self,
        attacker: Attacker,
        plan: Plan,
        name: str,
        texts: Iterable[str],
        enough: int | None = None,
    ) -> list[Outcome]:
        report(f"Attacking: {name}")
        (self.folder / "pairs").mkdir(exist_ok=True)
        return run_campaign(attacker, plan, texts, self.folder / "pairs" / f"{name}.jsonl", enough)

    def save(self, name: str, result: dict[str, Any]) -> None:
        path = self.folder / "results" / f"{name}.json"
        check_result_file(path)
        write_record(path, result)
        report(f"Wrote {path}")


def is_right(victim: Classifier, row: Labelled) -> bool:
    return int(victim.classify_exactly([row.text])[0].argmax()) == row.label
