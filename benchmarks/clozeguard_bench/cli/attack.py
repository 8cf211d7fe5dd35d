"""`clozeguard attack`."""

import random
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from clozeguard import InputError, Reason
from clozeguard.bundle.default import open_bundle
from clozeguard.cli import console, options, say, warn
from clozeguard.errors import needs_extra
from clozeguard.models import reason_to_refuse
from clozeguard.profiles import resolve_settings
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard.runtime import Hardware, check_runtime
from clozeguard.runtime.function import Function
from clozeguard_bench.attacks.attacker import Aim, Attacker, Plan, Recipe
from clozeguard_bench.attacks.graybox import Exploration
from clozeguard_bench.attacks.resources import DEFAULT_ENCODER, Resources
from clozeguard_export.attacks import Result, Sees
from clozeguard_export.convert.sources.wordnet import SYSTEM_FOLDER
from clozeguard_export.measures import in_words

WordNetOption = Annotated[
    Path, Option(envvar="WNSEARCHDIR", help="A WordNet to read in place of the one installed.")
]
SynonymsOption = Annotated[
    Path | None,
    Option("--synonyms", help="JSON that maps a word to its neighbours, nearest first."),
]
EncoderOption = Annotated[
    str, Option("--encoder", help="The model for sentence similarity and word vectors.")
]


@options.with_flags(hardware=options.hardware_flags, function=options.function_flags)
def attack(
    function: Function | None,
    hardware: Hardware,
    recipe: Annotated[Recipe, Option()],
    input_file: Annotated[Path, Option("--input", "-i", help="A text or JSONL file.")],
    output: Annotated[Path, Option("--output", "-o", help="The JSONL file of pairs.")],
    bundle: options.BundleOption = None,
    block: options.BlockOption = None,
    goal: Annotated[
        Aim, Option(help="Change the label; also reach --confidence; also pass --profile.")
    ] = Aim.FLIP,
    sees: Annotated[
        Sees | None, Option(help="Attack the guard too, and see this much of its answers.")
    ] = None,
    confidence: Annotated[float, Option(min=0, max=1, help="For far.")] = Plan.confidence,
    profile: options.ProfileOption = Plan.profile,
    budget: Annotated[int, Option(min=1, help="Queries for each text.")] = Plan.budget,
    limit: Annotated[int | None, Option(min=1, help="Try a random sample.")] = None,
    seed: int = Plan.seed,
    gray_box: Annotated[
        bool, Option(help="Seed a black-box recipe with a white-box attack.")
    ] = False,
    probes: Annotated[int, Option(min=1, help="A black-box recipe's.")] = Exploration.probes,
    r_min: Annotated[float, Option(help="Its least radius.")] = Exploration.r_min,
    r_max: Annotated[float, Option(help="Its greatest radius.")] = Exploration.r_max,
    words: Annotated[
        int, Option(min=1, help="The most that a white- or black-box recipe changes.")
    ] = Exploration.words,
    noise: Annotated[
        float | None, Option(min=0, help="White-box: move words this far at random.")
    ] = None,
    wordnet: WordNetOption = SYSTEM_FOLDER,
    synonyms: SynonymsOption = None,
    encoder: EncoderOption = DEFAULT_ENCODER,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Attack a bundle's classifier, and write the pairs that fool it. Run it again to resume."""
    with needs_extra("export"):
        from clozeguard_bench.attacks.campaign import run_campaign, summarise

    resolve_settings(profile)
    probing = Exploration(probes, r_min, r_max, words)
    if sees and goal is Aim.FAR:
        raise InputError("--sees is for the goal adaptive. Leave out --goal far.")
    goal = Aim.ADAPTIVE if sees else goal
    seen = sees or Sees.SCORE
    plan = Plan(recipe, goal, confidence, profile, budget, seed, probing, gray_box, noise, seen)
    check_runtime(hardware)
    options.check_output_file(output)
    texts = list(dict.fromkeys(read_texts(input_file, column, file_format)))
    if invalid := [text for text in texts if reason_to_refuse(text) is Reason.INVALID_TEXT]:
        raise InputError(f"{input_file} has a text that is not valid Unicode: {invalid[0]!r:.80}")
    if limit:
        # Shuffled whole, so that a higher limit goes on from a lower one.
        texts = random.Random(seed).sample(texts, len(texts))[:limit]

    resources = Resources(wordnet, synonyms, encoder)
    opened = open_bundle(bundle, function)
    if opened.manifest.victim.guarded_side:
        raise InputError("This classifier takes pairs, which only 'clozeguard protect' attacks.")
    with Attacker(opened, resources, hardware, block or ()) as attacker:
        warn(attacker.graphs.device.note)
        shown = with_progress(texts, len(texts), "Attacking")
        outcomes = run_campaign(attacker, plan, shown, output)

    counts, summary = Counter(each.result for each in outcomes), summarise(outcomes)
    results = ", ".join(f"{counts[result]} {result}" for result in Result if counts[result])
    console().print(f"{recipe.full_name}, goal {goal}, on {len(texts)} distinct texts: {results}.")
    if counts[Result.BROKEN]:
        console().print(
            f"On average {summary['mean_queries']:.0f} queries, "
            f"{summary['mean_words_changed']:.1f} words changed, BLEU {summary['mean_bleu']:.2f}."
        )
    for name, figures in summary.get("against_the_guard", {}).items():
        broken, queries = figures["broken"], figures["median_queries"]
        console().print(
            f"{name.replace('_', ' the ').capitalize()}: {in_words(broken)} broken"
            + (f", in {queries:g} queries at the median." if queries else ".")
        )
    say(f"The pairs are in {output}")
