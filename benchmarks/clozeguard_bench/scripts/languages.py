"""`Detector.wrap` in other languages, round a TF-IDF filter for each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import psutil
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from typer import Argument, Option

from clozeguard import Detection, Detector
from clozeguard.bundle import Bundle, write_record
from clozeguard.cli import say
from clozeguard.models import MaskedModel
from clozeguard.readers import all_good, read_pairs, read_records
from clozeguard.text.word_lists import ENGLISH
from clozeguard_bench.scripts import OutputOption, ShowOption
from clozeguard_bench.scripts.rivals import side_by_side, times_over
from clozeguard_export import measures
from clozeguard_export.results import run_header

_HELD_OUT_TWEETS, _REPORTED_TWEETS = 600, 300
_LOADED_TOGETHER = 5


def languages(
    folders: Annotated[list[Path], Argument(help="Each is named by its language's code.")],
    output: OutputOption,
    bundle: Annotated[
        list[Path] | None, Option(help="Also with this one's masked model. May be repeated.")
    ] = None,
    show: ShowOption = False,
) -> None:
    """A folder has `spelling` pairs, and either `plain` and `tweets`, or `train` and `comments`."""
    codes, process = [folder.name for folder in folders], psutil.Process()
    filters = [fit_filter(folder) for folder in folders]
    _guard(filters[0][0], [ENGLISH]).detect("A text that loads all that is shared.")
    result = {}
    # Apart from the rest, which would leave each list loaded already.
    for code, (predict, ordinary) in zip(codes, filters, strict=True):
        before = process.memory_info().rss
        _guard(predict, [code]).detect_many(ordinary)
        result[code] = {"added_mb": (process.memory_info().rss - before) / 1e6}
    for folder, (predict, ordinary) in zip(folders, filters, strict=True):
        several = list(dict.fromkeys([folder.name, *codes]))[:_LOADED_TOGETHER]
        arms = {"own": [folder.name], "five": sorted(several), "english": [ENGLISH]}
        guards = {name: _guard(predict, own) for name, own in arms.items()}
        for each in map(Bundle.open, bundle or ()):
            guards[each.manifest.require_mlm().source.name] = _with_context(
                predict, folder.name, each
            )
        pairs = read_pairs(folder / "spelling.jsonl")
        blocked = (predict([text for pair in pairs for text in pair])[:, 1] > 0.5).reshape(-1, 2)
        fooling = [pair for pair, (old, new) in zip(pairs, blocked, strict=True) if old and not new]
        for name, guard in guards.items():
            result[folder.name][name] = _measure(guard, fooling, ordinary, show and name == "own")
        with_n_grams, _ = fit_filter(folder, n_grams=True)
        passing = [text for text in ordinary if predict([text])[0, 1] <= 0.5]
        allowed = max(result[folder.name]["own"]["false_alarms"]["share"], 0.01)
        rival = {"character_n_grams": partial(_lead, with_n_grams)}
        result[folder.name] |= side_by_side(
            rival, passing, {"spelling": [new for _, new in fooling]}, allowed
        )
        # Each guard has forgotten these texts' words, as for traffic that is new.
        for guard in guards.values():
            for vocabulary in guard._components.vocabularies.values():
                vocabulary.forget()
        timed = {name: _guard(predict, arms[name]).detect for name in ("own", "five")}
        result[folder.name]["passes"] = times_over(
            partial(_lead, predict), {**timed, **rival}, ordinary
        )
    write_record(output, {**run_header(), "languages": result})


def _lead(predict: Any, text: str) -> float:
    return float(predict([text])[0, 1] - 0.5)


def fit_filter(folder: Path, n_grams: bool = False) -> tuple[Any, list[str]]:
    """With harmless texts that it did not learn from."""
    if (folder / "train.jsonl").exists():
        rows = _labelled(folder / "train.jsonl")
        ordinary = [text for text, label in _labelled(folder / "comments.jsonl") if not label]
    else:
        harmless = [text for text, sentiment in _labelled(folder / "tweets.jsonl") if sentiment]
        rows = _labelled(folder / "plain.jsonl")
        rows += [(text, 0) for text in harmless[_HELD_OUT_TWEETS:]]
        ordinary = harmless[:_REPORTED_TWEETS]
    model = LogisticRegression(C=10, class_weight={0: 3, 1: 1}, max_iter=1000)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5))
    features = make_union(TfidfVectorizer(), characters) if n_grams else TfidfVectorizer()
    pipeline = make_pipeline(features, model).fit(*zip(*rows, strict=True))
    return pipeline.predict_proba, ordinary


def _labelled(path: Path) -> list[tuple[str, int]]:
    records = all_good(path, read_records(path))
    return [(each.texts[0], int(str(each.fields["label"]))) for each in records]


def _guard(predict: Any, codes: Sequence[str]) -> Detector:
    return Detector.wrap(predict, ["ok", "abuse"], ["abuse"], languages=codes, on_probing="off")


def _with_context(predict: Any, code: str, bundle: Bundle) -> Detector:
    guard = _guard(predict, [code])
    mlm = MaskedModel(bundle, guard._engine.graphs, 1, to_choose=True)
    guard._engine.components = replace(guard._components, masked_model=mlm)
    return guard


def _measure(
    guard: Detector, pairs: Sequence[tuple[str, str]], ordinary: Sequence[str], show: bool
) -> dict[str, Any]:
    attacks, found = guard.detect_many(new for _, new in pairs), guard.detect_many(ordinary)
    if show:
        for (old, new), each in zip(pairs, attacks, strict=True):
            say(f"{each.verdict}: {old} > {new} => {each.repaired_text}")
        for text, each in zip(ordinary, found, strict=True):
            if measures.is_false_alarm(each):
                say(f"false alarm: {text} => {each.repaired_text}")

    def chance(each: Detection) -> float:
        return each.probabilities["abuse"]

    alarms = measures.false_alarms(found)
    passing = list(map(chance, filter(measures.gets_through, found)))
    cut = measures.lowered_cut(passing, max(alarms["share"], 0.01))
    repairs, mlm = zip(pairs, attacks, strict=True), guard._components.masked_model
    return {
        "caught": measures.caught(attacks),
        "caught_by_lower_threshold": measures.rate(chance(each) > cut for each in attacks),
        "repair_is_the_original": measures.rate(
            old.lower() == each.repaired_text.lower()
            for (old, _), each in repairs
            if each.repaired_text
        ),
        "false_alarms": alarms,
        "masked_model_ms": 1000 * mlm.graph.seconds / len(pairs) if mlm else 0,
        "language_is_unclear": measures.rate(each.language is None for each in found),
        "taken_for_unread": measures.rate(each.unread_language for each in found),
    }
