"""Studies of the attacks themselves: their strength, and what a detector costs them."""

from clozeguard.bundle.default import open_bundle
from clozeguard_bench.attacks.attacker import Aim, Plan, Recipe
from clozeguard_bench.attacks.campaign import summarise
from clozeguard_bench.reproduction.workbench import Workbench, is_right
from clozeguard_export.measures import rate
from clozeguard_export.results import result_header

_RECIPES = (Recipe.PWWS, Recipe.DEEPWORDBUG)


def strength(bench: Workbench) -> None:
    """As TextAttack counts: a text that the victim gets wrong was given, but is not broken."""
    bundle, rows = bench.bundle("sst2", "distilbert"), bench.test_rows("sst2")[bench.clean :]
    given, results = rows[: bench.texts], {}
    with bench.attacker(bundle) as attacker:
        right = [row.text for row in given if is_right(attacker.victim, row)]
        for recipe in _RECIPES:
            name = f"sst2-distilbert-{recipe}"
            outcomes = bench.campaign(attacker, Plan(recipe), name, right)
            broken = {each.original for each in outcomes if each.adversarial}
            of_given = rate(row.text in broken for row in given)
            results[recipe.full_name] = {"broken_of_given": of_given, **summarise(outcomes)}
    bench.save("strength", {**result_header(bundle), "recipes": results})


def adaptive(bench: Workbench) -> None:
    """Against the default bundle as it ships. The attacker sees the detector's scores."""
    bundle, rows = open_bundle(None), bench.test_rows("sst2")[bench.clean :]
    results: dict[str, dict[str, object]] = {}
    with bench.attacker(bundle) as attacker:
        texts = [row.text for row in rows[: bench.texts] if is_right(attacker.victim, row)]
        for recipe in _RECIPES:
            plans = {"undefended": Plan(recipe)}
            plans |= {own: Plan(recipe, Aim.ADAPTIVE, profile=own) for own in ("gradmlmd", "guard")}
            for defence, plan in plans.items():
                outcomes = bench.campaign(attacker, plan, f"adaptive-{recipe}-{defence}", texts)
                results.setdefault(recipe.full_name, {})[defence] = summarise(outcomes)
    bench.save("adaptive", {**result_header(bundle), "recipes": results})
