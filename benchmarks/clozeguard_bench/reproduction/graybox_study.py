"""The gray-box paper's curves on DBPedia with a CNN, and how much of that output is detected."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from statistics import mean
from typing import Any

from clozeguard.bundle import save_calibration
from clozeguard.profiles import PROFILES
from clozeguard.progress import with_progress
from clozeguard_bench.attacks.attacker import Attacker, Plan, Recipe
from clozeguard_bench.attacks.campaign import bleu, summarise
from clozeguard_bench.attacks.graybox import Exploration
from clozeguard_bench.attacks.whitebox import perturbations
from clozeguard_bench.reproduction.workbench import Workbench, is_right
from clozeguard_export import measures
from clozeguard_export.attacks import Changes, Trial
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.recalibrate import Texts, fit_calibration
from clozeguard_export.results import result_header

_WORD_COUNTS = (1, 5, 10, 20, 30)
_RADII = ((1.0, 3.0), (2.0, 6.0), (4.0, 12.0))
_PROBES = 40
_NOISE = 4.0
_BLACK_BOX = (Recipe.ANCHOR_POINTS, Recipe.REVERSE_ENGINEERING)
_PROFILES = ("gradmlmd", "guard")
_FALSE_ALARM_RATE = 0.05


def graybox(bench: Workbench) -> None:
    bundle, rows = bench.bundle("dbpedia", "cnn"), bench.test_rows("dbpedia")
    # On clean texts alone, so neither detector has seen such an attack.
    for profile in _PROFILES:
        calibrator = Calibrator(bundle, PROFILES[profile], bench.hardware)
        clean = Texts([row.text for row in rows[: bench.clean]])
        save_calibration(bundle, fit_calibration(calibrator, clean, _FALSE_ALARM_RATE))
    with bench.attacker(bundle) as attacker:
        right = (row.text for row in rows[bench.clean :] if is_right(attacker.victim, row))
        texts = list(islice(right, bench.texts))
        result = {
            **result_header(bundle),
            "texts": len(texts),
            "clean_texts": len(clean.clean),
            "probes": _PROBES,
            "by_words": list(_by_words(attacker, texts)),
            "by_radius": list(_by_radius(attacker, texts)),
            "detected": dict(_detected(bench, attacker, texts)),
        }
    bench.save("graybox", result)


def _by_words(attacker: Attacker, texts: Sequence[str]) -> Iterator[dict[str, Any]]:
    for noise in (None, _NOISE):
        steps = [
            (trial, [{}, *perturbations(trial, attacker.gradients, noise)])
            for trial in _trials(attacker, texts, Plan(Recipe.WHITEBOX))
        ]
        for count in _WORD_COUNTS:
            made = [(trial, changes[: count + 1][-1]) for trial, changes in steps]
            yield {"noise": noise, "words": count, **_drift(made)}


def _by_radius(attacker: Attacker, texts: Sequence[str]) -> Iterator[dict[str, Any]]:
    points = list(product(_BLACK_BOX, (False, True), _RADII))
    for recipe, gray_box, (low, high) in with_progress(points, len(points), "Probing"):
        plan = Plan(recipe, probing=Exploration(_PROBES, low, high), gray_box=gray_box)
        made = [
            (trial, blend)
            for trial in _trials(attacker, texts, plan)
            for blend in attacker.explore(trial, plan).blends
        ]
        yield {"recipe": recipe, "gray_box": gray_box, "r_min": low, "r_max": high, **_drift(made)}


def _detected(
    bench: Workbench, attacker: Attacker, texts: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    plans = {"whitebox": Plan(Recipe.WHITEBOX)}
    for recipe, gray_box in product(_BLACK_BOX, (False, True)):
        name = f"{recipe}-gray-box" if gray_box else recipe
        plans[name] = Plan(recipe, probing=Exploration(_PROBES), gray_box=gray_box)
    for name, plan in plans.items():
        outcomes = bench.campaign(attacker, plan, f"dbpedia-cnn-{name}", texts)
        attacks = [each.adversarial for each in outcomes if each.adversarial]
        caught = {
            profile: measures.caught(attacker.detector(profile).detect_many(attacks))
            for profile in _PROFILES
        }
        yield name, {**summarise(outcomes), "caught": caught}


def _trials(attacker: Attacker, texts: Sequence[str], plan: Plan) -> list[Trial]:
    return [trial for text in texts if (trial := attacker.trial(text, plan))]


def _drift(made: Sequence[tuple[Trial, Changes]]) -> dict[str, float]:
    """How far the samples are from their originals, and how many keep the label."""
    changed = [(trial, trial.changed(changes)) for trial, changes in made]
    kept = [
        trial.victim.rule.margin(trial.own_logits, trial.exact_logits(text)) >= 0
        for trial, text in changed
    ]
    return {
        "samples": len(made),
        "bleu": round(mean(bleu(trial.text, text) for trial, text in changed), 4),
        "label_kept": round(mean(kept), 4),
    }
