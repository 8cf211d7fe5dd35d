"""The GradMLMD paper's grid, and its ablations on one cell."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from clozeguard import InputError
from clozeguard.bundle import MANIFEST, Bundle, save_calibration, write_whole
from clozeguard.bundle.private import located
from clozeguard.profiles import PROFILES
from clozeguard.progress import report
from clozeguard_bench.attacks.attacker import Plan, Recipe
from clozeguard_bench.attacks.campaign import summarise
from clozeguard_bench.evaluation.lineup import FINETUNED, Lineup
from clozeguard_bench.evaluation.page import render_page
from clozeguard_bench.evaluation.run import Comparison, run_evaluation
from clozeguard_bench.reproduction.corpora import read_corpus
from clozeguard_bench.reproduction.workbench import Workbench, is_right
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.recalibrate import Texts, fit_calibration
from clozeguard_export.exporter import export_bundle
from clozeguard_export.finetuning import finetune_masked_model
from clozeguard_export.measures import Pair, rate

_OTHER_MASKED_MODELS = ("google-bert/bert-base-uncased", "albert/albert-base-v2")
_FALSE_ALARM_RATE = 0.05


def grid(bench: Workbench, corpus: str, victim: str, recipes: Sequence[Recipe]) -> None:
    """One victim's cells. The guard is fitted on all their pairs, and scored out of fold."""
    bundle = bench.bundle(corpus, victim)
    pairs, clean, facts = _attacks(bench, corpus, victim, recipes)
    if "guard" in (bench.detectors or ["guard"]):
        calibrator = Calibrator(bundle, PROFILES["guard"], bench.hardware)
        every_pair = [pair for each in pairs.values() for pair in each]
        save_calibration(
            bundle, fit_calibration(calibrator, Texts(clean, every_pair), _FALSE_ALARM_RATE)
        )
    training = [row.text for row in read_corpus(bench.data, corpus, "train")]
    lineup = Lineup(bench.detectors, training, bench.resources)
    plan = Comparison(pairs, clean, lineup, PROFILES["mlmd"].k, bench.timed, len(clean) // 2)
    _evaluate(bench, f"{corpus}-{victim}", bundle, plan, facts)


def ablation(bench: Workbench) -> None:
    """On SST-2, DistilBERT and TextFooler: the masked models, k, and the oracle."""
    bundle = bench.bundle("sst2", "distilbert")
    pairs, _, facts = _attacks(bench, "sst2", "distilbert", [Recipe.TEXTFOOLER])
    training = [row.text for row in read_corpus(bench.data, "sst2", "train")]
    tuned = bench.folder / "sst2-finetuned"
    record = finetune_masked_model(tuned, training[: bench.finetuning_texts], bench.mlm)
    models = {f"gradmlmd@{Path(name).name}": name for name in _OTHER_MASKED_MODELS}
    rivals = {}
    for name, mlm in {**models, FINETUNED: str(tuned)}.items():
        folder = bundle.folder.with_name(f"{bundle.folder.name}-{Path(mlm).name}")
        if not (folder / MANIFEST).exists():
            export_bundle(folder, located(bundle).victim.source.name, mlm, on_step=report)
        rivals[name] = Bundle.open(folder)
    lineup = Lineup(["mlmd", "oracle", "gradmlmd"], rivals=rivals)
    plan = Comparison(pairs, lineup=lineup, timed_texts=bench.timed)
    _evaluate(bench, "ablation", bundle, plan, {**facts, "finetuning": record})


def _attacks(
    bench: Workbench, corpus: str, victim: str, recipes: Sequence[Recipe]
) -> tuple[dict[str, list[Pair]], list[str], dict[str, Any]]:
    """The clean texts are unfiltered. Of the others, those that it gets right are attacked."""
    rows = bench.test_rows(corpus)
    clean, targets = rows[: bench.clean], rows[bench.clean :]
    if not targets:
        raise InputError(f"{corpus} has {len(rows)} test texts, which --clean would use up.")
    pairs, summaries = {}, {}
    with bench.attacker(bench.bundle(corpus, victim)) as attacker:
        right = cache(partial(is_right, attacker.victim))
        for recipe in recipes:
            texts = (row.text for row in targets if right(row))
            name = f"{corpus}-{victim}-{recipe}"
            outcomes = bench.campaign(attacker, Plan(recipe), name, texts, bench.pairs)
            found = [(each.original, each.adversarial) for each in outcomes if each.adversarial]
            pairs[recipe.full_name], summaries[recipe.full_name] = found, summarise(outcomes)
        accuracy = rate(map(right, rows[: max(bench.clean, bench.pairs) * 3]))
    facts = {"most_words": bench.most_words, "accuracy": accuracy, "attacks": summaries}
    return pairs, [row.text for row in clean], facts


def _evaluate(
    bench: Workbench, name: str, bundle: Bundle, plan: Comparison, facts: dict[str, Any]
) -> None:
    evaluation = run_evaluation(bundle, plan, bench.hardware, bench.cache_file)
    bench.save(name, {**evaluation.result, **facts})
    write_whole(bench.folder / "pages" / f"{name}.html", render_page(evaluation).encode())
    bench.show(evaluation.result)
