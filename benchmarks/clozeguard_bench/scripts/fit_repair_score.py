"""Fits the score of a repair, on generated disguises against real traffic.

Its output is `clozeguard/bundle/repair_score.json`.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import regex
from msgspec import structs
from typer import Argument, Option

from clozeguard import InputError
from clozeguard.bundle import write_record
from clozeguard.bundle.heads import HeadChoice
from clozeguard.bundle.manifest import Source
from clozeguard.bundle.parameters import ALONE, IN_CONTEXT, PASSAGE, RepairScore
from clozeguard.cli import warn
from clozeguard.cli.functions import Functions
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_texts
from clozeguard.guard.label import label
from clozeguard.loading import load
from clozeguard.models import Wrapped
from clozeguard.options import LoadOptions
from clozeguard.progress import with_progress
from clozeguard.readers import all_good, read_records
from clozeguard.text.kinds import looks_like_a_code
from clozeguard.text.vocabularies import installed_vocabularies
from clozeguard_bench import scripts
from clozeguard_export.attacks.edits import TRICKS, add_typos, slips
from clozeguard_export.attacks.kinds import disguise_briefly
from clozeguard_export.calibration.regression import fit_head
from clozeguard_export.measures import Pair

_MOST_DISGUISED, _MOST_MISSPELT, _MOST_PADDED, _MOST_CODES = 500, 150, 150, 100
# A false accusation is worse than a miss.
_INNOCENT_WEIGHT = 3
_MOST_TAGGED, _HASHTAG, _UNPUNCTUATED = 150, 4, 0.4
_SHORT, _PADDING, _TYPO_ROUNDS, _TRIES_AT_A_CODE = 30, (5, 12), 2, 8


class Row(NamedTuple):
    text: str
    read_as: str
    features: dict[str, float]
    is_evasion: bool


def fit_repair_score(
    traffic: Annotated[
        list[Path], Argument(help="Ordinary texts. A label of 1 marks a harmful one.")
    ],
    bundle: Annotated[
        Path, Option(help="Calibrated with --block. It also lends its masked model.")
    ],
    output: scripts.NewFileOption,
    function: Annotated[
        list[str] | None, Option(help="Also a filter that gives one chance for each text.")
    ] = None,
) -> None:
    """Each classifier adds rows. A function is cheap, so it also gets harmless misspellings."""
    records = [each for path in traffic for each in all_good(path, read_records(path))]
    is_harmless = {each.texts[0]: str(each.fields.get("label")) != "1" for each in records}
    own = load(LoadOptions(bundle)).components
    if not (own.parameters.block and own.masked_model):
        raise InputError(f"Run 'clozeguard calibrate --block' on {bundle} first.")
    spec = HeadChoice().for_function(Source("filter", None, ""), ["harmful"])
    plain = installed_vocabularies(own.languages)
    functions = [
        replace(own, classifier=Wrapped(each, spec, spec.labels), vocabularies=plain)
        for each in map(Functions().named, function or ())
    ]
    blocked = [blocked_texts(each, is_harmless) for each in (own, *functions)]
    # Labels miss much swearing, so a text is harmless only if every classifier agrees.
    doubted = {text for texts in blocked for text in texts}
    harmless = [text for text in is_harmless if is_harmless[text] and text not in doubted]
    short = list(filter(_is_short, harmless))
    rows: list[Row] = []
    for components, every in zip((own, *functions), blocked, strict=True):
        chance = random.Random(0)
        chance.shuffle(texts := list(filter(_is_short, every)))
        pairs = disguise_briefly(components.classifier, texts[:_MOST_DISGUISED])
        pairs += disguise_briefly(components.classifier, texts[:_MOST_MISSPELT], slips)
        innocent = [*harmless, *with_codes(short, pairs, chance)]
        pairs += disguise_briefly(components.classifier, texts[:_MOST_DISGUISED], as_codes)
        brief = [text for text in texts if 1 < len(text.split()) <= _HASHTAG][:_MOST_TAGGED]
        pairs += [(text, f"{chance.choice(short)} #{''.join(text.split())}") for text in brief]
        # A blocked passage is no trick in itself, so here the text must be harmful too.
        harmful = [text for text in texts if not is_harmless[text]][:_MOST_PADDED]
        pairs += [(text, padded(text, short, chance)) for text in harmful]
        if components is not own:
            innocent += [add_typos(text, 2, seed) for text in short for seed in range(_TYPO_ROUNDS)]
        rows += rows_of(components, innocent, pairs)
    write_record(output, fit(rows))


def blocked_texts(components: Components, texts: Iterable[str]) -> list[str]:
    cases = examine_texts(texts, components, label)
    return [case.written for case in cases if case.is_labelled and case.is_blocked]


def as_codes(word: str, chance: random.Random) -> list[str]:
    """The few disguises that look like a code are the hardest to judge, so more are made."""
    written = {TRICKS["signs"](word.lower(), chance) for _ in range(_TRIES_AT_A_CODE)}
    return chance.sample(codes, 1) if (codes := sorted(filter(looks_like_a_code, written))) else []


def with_codes(texts: Sequence[str], pairs: Sequence[Pair], chance: random.Random) -> list[str]:
    """Disguises that could be a model or a seat, each put where a real code stood."""
    words = {word for text, attack in pairs for word in attack.split() if word not in text}
    codes = sorted(filter(looks_like_a_code, words))
    places = [(text, word) for text in texts for word in text.split() if looks_like_a_code(word)]
    chosen = chance.sample(places, min(len(places), _MOST_CODES)) if codes else []
    return [text.replace(word, chance.choice(codes), 1) for text, word in chosen]


def padded(text: str, padding: Sequence[str], chance: random.Random) -> str:
    parts = [text, *chance.sample(padding, chance.randint(*_PADDING))]
    chance.shuffle(parts)
    if chance.random() < _UNPUNCTUATED:
        return str(regex.sub(r"\p{Sentence_Terminal}", "", " ".join(parts)))
    return " ".join(f"{each}." for each in parts)


def rows_of(
    components: Components, innocent: Sequence[str], pairs: Sequence[Pair]
) -> Iterator[Row]:
    originals = dict.fromkeys(innocent, "") | {attack: text.lower() for text, attack in pairs}
    reading = structs.replace(components.parameters, swap_search=None)
    cases = examine_texts(originals, replace(components, parameters=reading, triages=False))
    for case in with_progress(cases, len(originals), "Reading"):
        original = originals[case.written]
        for words, features in case.judged:
            # A reading that is not what was disguised is right only by luck.
            if not original or "lead" in features or words.lower().strip(".#") in original:
                yield Row(case.written, words, features, bool(original))


def _is_short(text: str) -> bool:
    return len(text.split()) < _SHORT


def fit(rows: Sequence[Row]) -> RepairScore:
    heads = []
    for names in (ALONE, IN_CONTEXT, PASSAGE):
        own = [row for row in rows if names[0] in row.features]
        evasions = [row.is_evasion for row in own]
        warn(f"Fitting {len(names)} weights on {sum(evasions)} evasions in {len(own)} rows.")
        heads.append(fit_head(names, [row.features for row in own], evasions, _INNOCENT_WEIGHT))
    return RepairScore(*heads)
