"""The steps of every calibration: `split`, any fitting, and `finish`.

Traffic is split in two. All that is learnt or chosen comes from `fit_texts`. The other part is seen
only by `finish`, which scores it with the guard that will ship, so the rate holds for new texts.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from dataclasses import replace as with_fields
from functools import cache
from itertools import chain
from sys import maxsize

from msgspec.structs import replace

from clozeguard.bundle import Bundle, Calibration, Evidence, Parameters, Scored, Settings
from clozeguard.bundle.parameters import usual_words
from clozeguard.bundle.private import Correction
from clozeguard.bundle.word_list import vocabularies_of
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import InputError
from clozeguard.guard.case import Case
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_cases, examine_texts
from clozeguard.guard.label import label
from clozeguard.guard.triage import LONGEST_FORESEEN
from clozeguard.loading import Engine, open_engine
from clozeguard.models.classifier import Classifier
from clozeguard.models.decisions import Blocking, rule_for
from clozeguard.models.victim import Victim
from clozeguard.progress import with_progress
from clozeguard.runtime import Hardware
from clozeguard.text.fingerprints import digest
from clozeguard.text.vocabularies import Vocabularies
from clozeguard.text.vocabulary import OwnWords
from clozeguard_export.calibration.evidence import (
    FEWEST_ATTACKED_TEXTS,
    decision,
    decision_for,
    has_enough_pairs,
    scored,
)
from clozeguard_export.calibration.families import Family, apart_from, families_of, is_readable
from clozeguard_export.calibration.folds import (
    FOLDS,
    Example,
    ExampleKind,
    examine_by_fold,
    folds_of,
)
from clozeguard_export.calibration.own_words import learn_words, weigh_words, words_of
from clozeguard_export.calibration.shortcuts import NoShortcutError, Summarised, fit_shortcut
from clozeguard_export.calibration.thresholds import (
    check_enough_texts,
    choose_threshold,
    fewest_texts,
)
from clozeguard_export.measures import Pair, disguised_words, evasions_among

# Each takes about 50 kB.
_MOST_SUMMARISED = 4000


@dataclass
class Calibrator:
    bundle: Bundle
    settings: Settings
    hardware: Hardware
    parameters: Parameters = field(default_factory=Parameters)
    evidence: Evidence = field(default_factory=Evidence)
    left_out: Counter[str] = field(default_factory=Counter)
    """How many texts or pairs could not be used, by cause."""
    notes: list[str] = field(default_factory=list)
    set_aside: list[Correction] = field(default_factory=list)
    """Texts for the threshold that were evasions beyond doubt."""
    kept_traffic: list[str] = field(default_factory=list)
    """The others that the classifier lets through, with their repeats."""
    fitted_on: set[str] = field(default_factory=set)
    """The digests of texts that an earlier fit learnt from, which cannot set a threshold."""

    def __post_init__(self) -> None:
        self.fit_texts: list[str] = []
        """Distinct, and in a random order."""
        self._is_blocked: dict[str, object] = {}
        self._for_threshold: list[Family] = []
        self._words: dict[str, frozenset[str]] = {}
        self._summarised: dict[str, Summarised] = {}
        self._families: list[Family] = []
        self.no_shortcut = ""
        """Why an edge bundle's calibration has none."""
        self._needed, self._verify = 0, cache(self.bundle.verify)

    def open(self, parameters: Parameters) -> closing[Engine]:
        self._verify()
        every_layer = replace(parameters, shortcut=None)
        engine = open_engine(self.bundle, self.settings, self.hardware, every_layer)
        if self.hardware.device == "auto" and engine.graphs.device.note not in self.notes:
            self.notes.append(engine.graphs.device.note)
        return closing(engine)

    def examine(self, texts: Collection[str]) -> Iterator[Case]:
        """With the guard as it stands. With no exit thresholds, the scores serve any rate."""
        with self.open(self.parameters) as engine:
            known = {text: own.logits for text, own in self._summarised.items()}
            cases = examine_cases(
                Case(e, engine.components, given_logits=known.get(e)) for e in texts
            )
            yield from with_progress(cases, len(texts), "Scoring")

    def let_through(self, texts: Iterable[str]) -> list[str]:
        """The distinct texts that the classifier does not block."""
        distinct = dict.fromkeys(texts)
        if (
            new := [text for text in distinct if text not in self._is_blocked]
        ) and self.parameters.block:
            with self.open(Parameters(block=self.parameters.block)) as engine:
                new = self._summarise(engine.components.classifier, new)
                cases = examine_texts(new, engine.components, label)
                shown = with_progress(cases, len(new), "Reading")
                self._is_blocked.update(zip(new, map(decision, shown), strict=True))
        return [text for text in distinct if not self._is_blocked.get(text)]

    def weigh_words(self, until: Deadline = NO_DEADLINE) -> None:
        """Find the words that the classifier comes nearest to blocking, unless they are known."""
        block, words = self.parameters.block, self.parameters.words
        if block and words and not words.near_blocked:
            with self.open(Parameters(block=block)) as engine:
                classifier = engine.components.classifier
                words = weigh_words(classifier, self._vocabularies(), words, until)
            self.parameters = replace(self.parameters, words=words)

    def split(
        self, clean: Sequence[str], rate: float, fit_clean: Sequence[str] = (), most: int = maxsize
    ) -> None:
        """Set aside the texts for the threshold, and learn words from the others.

        It takes half, or all where there is `fit_clean` or nothing to learn, and at least as many
        as the rate needs. Only `most` families are used, unless the rate needs more.
        """
        families = families_of(filter(is_readable, clean))
        if refused := len(clean) - sum(map(len, families)):
            self.left_out["clean texts that are empty or cannot be read"] += refused
        seen = [own for own in families if not self.fitted_on.isdisjoint(map(digest, own))]
        families = [own for own in families if self.fitted_on.isdisjoint(map(digest, own))]
        if seen:
            self.left_out["clean texts from the threshold, as the guard was fitted on them"] += sum(
                map(len, seen)
            )
        # First, any that could break the rate by itself.
        families.sort(key=lambda own: len(own) <= max(2, rate * len(clean)))
        self._needed = needed = self._count_needed(families, rate, most) if clean else 0
        families = families[: max(needed, most)]
        others = sorted(apart_from(list(filter(is_readable, fit_clean)), clean), key=digest)
        learns = self.parameters.words is not None and not others
        count = max(needed, math.ceil((len(families) + len(seen)) / 2)) if learns else len(families)
        self._families, self._for_threshold = families, families[:count]
        if clean:
            lengths = (len(text.split()) for text in chain(*families, *seen))
            self.parameters = replace(self.parameters, usual_words=usual_words(lengths))
        self.fit_texts = list(dict.fromkeys(chain(*families[count:], *seen, others)))
        if self.parameters.words is not None:
            vocabularies = self._vocabularies()
            self.let_through(self.fit_texts)
            self._words = {text: words_of(text, vocabularies) for text in self.fit_texts}
            self.parameters = replace(self.parameters, words=self._learn_words(self.fit_texts))

    def fit_pairs(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Those that were not made from the texts for the threshold."""
        originals = apart_from(dict(pairs), list(chain(*self._for_threshold)))
        kept = [pair for pair in pairs if pair[0] in originals]
        if len(kept) < len(pairs) and not has_enough_pairs(kept):
            raise InputError(
                f"{len(pairs) - len(kept)} pairs were made from texts that set the threshold, so "
                "fitting on them would flatter the rate. Without them it takes attacks on "
                f"{FEWEST_ATTACKED_TEXTS - len(dict(kept))} more texts. Attack other texts."
            )
        if len(kept) < len(pairs):
            self.left_out["pairs made from texts that set the threshold"] += len(pairs) - len(kept)
        return kept

    @contextmanager
    def by_fold(
        self, parameters: Parameters, folds: Mapping[str, int]
    ) -> Iterator[list[Components]]:
        """Each fold knows only the others' words, so its texts are read as new ones would be."""
        with self.open(parameters) as engine:

            def without(fold: int) -> Components:
                if parameters.words is None:
                    return engine.components
                words = self._learn_words([text for text in self._words if folds[text] != fold])
                return with_fields(engine.components, vocabularies=self._vocabularies(words))

            yield list(map(without, range(FOLDS)))

    def cross_validate(self, pairs: Sequence[Pair]) -> list[Scored]:
        """Score the second text of each pair, with no word that was learnt from the first."""
        folds = folds_of(pairs, self.fit_texts)
        examples = [Example(new, old, ExampleKind.ATTACK, folds[old]) for old, new in pairs]
        with self.by_fold(self.parameters, folds) as by_fold:
            examined = examine_by_fold(examples, by_fold, "Scoring")
            return [row for _, case in examined if (row := scored(case))]

    def finish(self, rate: float | None, most: int = maxsize) -> Calibration:
        """Set the threshold, on at most `most` families unless the rate needs more."""
        if self._for_threshold:
            self._score_clean(self._for_threshold[: max(most, self._needed)])
            self._add_shortcut()
        return choose_threshold(self.settings, self.parameters, self.evidence, rate)

    def _summarise(self, classifier: Classifier, texts: list[str]) -> list[str]:
        """Label texts by the pass that a shortcut learns from. Return those that remain."""
        if not (isinstance(classifier, Victim) and classifier.spec.exit_layers):
            return texts
        short = [text for text in texts if len(text) <= LONGEST_FORESEEN and is_readable(text)]
        chosen = short[: _MOST_SUMMARISED - len(self._summarised)]
        for text in with_progress(chosen, len(chosen), "Reading"):
            self._summarised[text] = own = Summarised(*classifier.summarise(text))
            self._is_blocked[text] = decision_for(classifier.rule, own.logits)
        return [text for text in texts if text not in self._summarised]

    def _add_shortcut(self) -> None:
        """It may learn from the texts for the threshold too, since it changes no score."""
        spec, shortcut = self.bundle.manifest.victim, None
        if spec.exit_layers and self.settings.score == "guard":
            firsts = (own[0] for own in self._families)
            texts = [self._summarised[text] for text in firsts if text in self._summarised]
            try:
                if not isinstance(rule := rule_for(spec, self.parameters.block), Blocking):
                    raise NoShortcutError("it only ever allows, so it needs --block")
                if self.parameters.swap_search:
                    raise NoShortcutError("the search for swaps needs every layer's answer")
                shortcut = fit_shortcut(texts, rule, spec.exit_layers)
            except NoShortcutError as error:
                self.no_shortcut = str(error)
                self.notes.append(f"No text will leave the classifier early: {error}.")
        self.parameters = replace(self.parameters, shortcut=shortcut)

    def _vocabularies(self, own: OwnWords | None = None) -> Vocabularies:
        return vocabularies_of(self.bundle, self.parameters.languages, own)

    def _learn_words(self, texts: Sequence[str]) -> OwnWords:
        assert self.parameters.words
        words = {text: self._words[text] for text in texts}
        blocked = set(filter(self._is_blocked.get, texts))
        return learn_words(words, blocked, self._vocabularies(), self.parameters.words)

    def _count_needed(self, families: Sequence[Family], rate: float, first: int) -> int:
        """How many of the first families the rate takes, with a few to spare."""
        wanted = fewest_texts(rate) * 11 // 10 + 1
        through = set(self.let_through(chain(*families[:first])))
        passing = [
            at for at, family in enumerate(families[:first], 1) if through.intersection(family)
        ]
        if len(passing) < wanted and first < len(families):
            return self._count_needed(families, rate, 2 * first + wanted)
        check_enough_texts(len(through), rate, bool(self.parameters.block))
        return passing[wanted - 1] if len(passing) >= wanted else len(families)

    def _score_clean(self, families: Sequence[Family]) -> None:
        texts, rows, found = list(dict.fromkeys(chain(*families))), {}, {}
        for text, case in zip(texts, self.examine(texts), strict=True):
            found[text] = case.detection
            has_a_gap = case.unread_passage or found[text].unread_language
            is_scored = found[text].score is not None and not (
                has_a_gap and decision(case) is not True
            )
            if is_scored and (row := scored(case)):
                rows[text] = row
        words = {digest(word) for text in texts for word in disguised_words(text, found[text])}
        evasions = evasions_among(found) if self.parameters.repair_score else set()
        rows = {text: row for text, row in rows.items() if text not in evasions}
        self.set_aside = [
            Correction(text, "block", found[text].repaired_text)
            for text in texts
            if text in evasions
        ]
        aside = sum(text in evasions for text in chain(*families))
        self.kept_traffic = [
            text for text in chain(*families) if text in rows and not rows[text].is_blocked
        ]
        clean = []
        for family in families:
            own = [rows[text] for text in family if text in rows]
            first = next((row for row in own if not row.is_blocked), None)
            clean += [replace(row, is_near_copy=row is not first) for row in own]
        unchecked = sum(map(len, families)) - len(clean) - aside
        exits = self.parameters.exit_thresholds
        self.evidence = replace(
            self.evidence,
            clean=clean,
            unchecked=unchecked,
            least_exits=exits,
            set_aside=aside,
            flagged_words=sorted(words),
        )
