"""The texts of an evaluation, sorted into pairs that fool the classifier, clean texts and typos."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle

from clozeguard import InputError
from clozeguard.models import reason_to_refuse
from clozeguard.progress import with_progress
from clozeguard_bench.evaluation.models import Models
from clozeguard_export.attacks.edits import REPORT_SEED, add_typos
from clozeguard_export.calibration.evidence import Decision, decision_for, usable_pairs
from clozeguard_export.calibration.folds import FOLDS, folds_of
from clozeguard_export.measures import Pair

POOLED = "all"


@dataclass(frozen=True)
class SortedTexts:
    pairs: dict[str, list[Pair]]
    """By the name of their file."""
    clean: list[str]
    typos: dict[str, str]
    """Each is a clean text with one typo that leaves its label alone, mapped to that text."""
    labels: dict[str, str | None]
    folds: dict[str, int]
    """Of each original and each clean text."""
    left_out: dict[str, Counter[str]]
    blocked: frozenset[str]
    """No detector examines these."""
    stand_ins: dict[str, str]
    """For a blocked original, a clean text of its fold that gets through."""

    def contrasts(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Each attack with the ordinary text that it is to be told from."""
        return [(self.stand_ins.get(original, original), attack) for original, attack in pairs]

    @property
    def originals_are_blocked(self) -> bool:
        return any(text in self.blocked for text, _ in self.contrasts(self.every_pair))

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
) -> SortedTexts:
    to_mistype = [text for text in clean[:typo_count] if not reason_to_refuse(text)]
    typos = {add_typos(text, 1, REPORT_SEED): text for text in to_mistype}
    texts = list(dict.fromkeys(chain(*chain(*pairs.values()), clean, typos)))
    answers = {text: _answer(models, text) for text in with_progress(texts, len(texts), "Reading")}
    labels = {text: label for text, (label, _) in answers.items()}
    decisions = {text: decision for text, (_, decision) in answers.items()}
    usable = {
        name: usable_pairs(given, decisions, left_out.setdefault(name, Counter()))
        for name, given in pairs.items()
    }
    if not any(usable.values()):
        count = sum(map(len, pairs.values()))
        effect = (
            "gets a blocked text through" if models.block else "changes this classifier's label"
        )
        raise InputError(f"None of the {count} pairs {effect}.")
    readable = [text for text in clean if labels[text] is not None]
    if unchecked := len(clean) - len(readable):
        left_out["clean"] = Counter({"texts that are unchecked": unchecked})
    harmless = {
        typo: text
        for typo, text in typos.items()
        if typo != text and labels[text] is not None and decisions[typo] == decisions[text]
    }
    kept = {name: each for name, each in usable.items() if each}
    folds = folds_of(chain(*kept.values()), readable)
    blocked = frozenset(text for text in texts if decisions[text] is True)
    attacked = dict.fromkeys(text for text, _ in chain(*kept.values()) if text in blocked)
    stand_ins: dict[str, str] = {}
    for fold in range(FOLDS):
        passing = [text for text in readable if folds[text] == fold and text not in blocked]
        originals = (text for text in attacked if folds[text] == fold)
        stand_ins.update(zip(originals, cycle(passing)))
    return SortedTexts(kept, readable, harmless, labels, folds, left_out, blocked, stand_ins)


def _answer(models: Models, text: str) -> tuple[str | None, Decision]:
    if reason_to_refuse(text) or not models.victim.read(text).words:
        return None, None
    rule, [logits] = models.victim.rule, models.victim.classify_exactly([text])
    return rule.label(logits), decision_for(rule, logits)
