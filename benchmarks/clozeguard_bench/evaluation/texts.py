"""The texts of an evaluation, sorted into pairs that fool the classifier, clean texts and typos."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from clozeguard import InputError
from clozeguard.calibrate.evidence import Pair, folds_by_original, usable_pairs
from clozeguard.models import reason_to_refuse
from clozeguard.progress import with_progress
from clozeguard_bench.evaluation.models import Models
from clozeguard_export.fitting.typos import REPORT_SEED, add_typos

POOLED = "all"


@dataclass(frozen=True)
class Texts:
    pairs: dict[str, list[Pair]]
    """By the name of their file."""
    clean: list[str]
    typos: dict[str, str]
    """Each is a clean text with one typo that leaves its label alone, mapped to that text."""
    labels: dict[str, str | None]
    folds: dict[str, int]
    """Of each original and each clean text."""
    left_out: dict[str, Counter[str]]

    @property
    def every_pair(self) -> list[Pair]:
        return list(chain(*self.pairs.values()))

    @property
    def ordinary(self) -> list[str]:
        """The texts that cost is reported on."""
        return self.clean or list(self.folds)

    def distinct(self) -> list[str]:
        return list(dict.fromkeys(chain(*self.every_pair, self.clean, self.typos)))


def sort_texts(
    models: Models,
    pairs: Mapping[str, Sequence[Pair]],
    clean: Sequence[str],
    typo_count: int | None,
    left_out: dict[str, Counter[str]],
) -> Texts:
    to_mistype = [text for text in clean[:typo_count] if not reason_to_refuse(text)]
    typos = {add_typos(text, 1, REPORT_SEED): text for text in to_mistype}
    texts = list(dict.fromkeys(chain(*chain(*pairs.values()), clean, typos)))
    labels = {text: _label(models, text) for text in with_progress(texts, len(texts), "Reading")}
    usable = {
        name: usable_pairs(given, labels, left_out.setdefault(name, Counter()))
        for name, given in pairs.items()
    }
    if not any(usable.values()):
        count = sum(map(len, pairs.values()))
        raise InputError(f"None of the {count} pairs changes this classifier's label.")
    readable = [text for text in clean if labels[text] is not None]
    if unchecked := len(clean) - len(readable):
        left_out["clean"] = Counter({"texts that are unchecked": unchecked})
    harmless = {
        typo: text
        for typo, text in typos.items()
        if typo != text and labels[text] is not None and labels[typo] == labels[text]
    }
    kept = {name: each for name, each in usable.items() if each}
    folds = folds_by_original(chain(*kept.values()), readable)
    return Texts(kept, readable, harmless, labels, folds, left_out)


def _label(models: Models, text: str) -> str | None:
    if reason_to_refuse(text) or not models.victim.read(text).words:
        return None
    return models.victim.rule.label(*models.victim.classify_exactly([text]))
