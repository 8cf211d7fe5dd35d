import json
import random
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA, Levenshtein

from clozeguard import Detector, InputError, Verdict
from clozeguard.bundle import Bundle
from clozeguard.runtime import Hardware
from clozeguard_bench.attacks.attacker import WORD_RECIPES, Aim, Attacker, Plan, Recipe
from clozeguard_bench.attacks.campaign import run_campaign
from clozeguard_bench.attacks.graybox import Exploration
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.victims import WordCnn, word_tokenizer
from clozeguard_export.attacks import edits
from clozeguard_export.attacks.outcomes import Result
from clozeguard_export.attacks.stop_words import STOP_WORDS
from clozeguard_export.attacks.trial import Standing
from clozeguard_export.convert.sources.wordnet import WordNet
from clozeguard_export.exporter import export_module
from helpers import ORDINARY, clozeguard, run, write_jsonl

TEXTS = ORDINARY[:24]
FEW_PROBES = Exploration(probes=15)


def wins(attacker, plan, texts=TEXTS):
    outcomes = [attacker.attack(text, plan) for text in texts]
    found = [each for each in outcomes if each.result is Result.BROKEN]
    assert found
    return found


@pytest.mark.parametrize("recipe", Recipe)
@pytest.mark.slow
def test_each_recipe_fools_the_classifier_and_repeats_itself(attacker, guard, recipe):
    plan = Plan(recipe, probing=FEW_PROBES)
    found = wins(attacker, plan)
    for each in found:
        labels = [guard.detect(text).label for text in (each.original, each.adversarial)]
        assert labels == [each.original_label, each.adversarial_label]
        assert labels[0] != labels[1]
    assert attacker.attack(found[-1].original, plan) == found[-1]


@pytest.mark.parametrize("recipe", [Recipe.PWWS, Recipe.TEXTFOOLER, Recipe.DEEPWORDBUG])
def test_stop_words_and_punctuation_are_left_alone(attacker, recipe):
    texts = [f"The {text}, and it is!" for text in ORDINARY[:60]]
    for each in wins(attacker, Plan(recipe), texts):
        before, after = each.original.split(), each.adversarial.split()
        changed = [old for old, new in zip(before, after, strict=True) if old != new]
        assert len(changed) == each.words_changed
        assert not STOP_WORDS.intersection(word.lower() for word in changed)
        assert each.adversarial.endswith(", and it is!")


def test_pwws_swaps_only_for_synonyms(attacker, resources):
    for each in wins(attacker, Plan(Recipe.PWWS)):
        for old, new in zip(each.original.split(), each.adversarial.split(), strict=True):
            assert old == new or new.lower() in resources.wordnet.synonyms(old)


def test_deepwordbug_stops_at_thirty_edits():
    judged = []
    # Every change helps, and none wins.
    trial = SimpleNamespace(
        words=["abcdef"] * 50,
        chance=random.Random(0),
        victim=SimpleNamespace(unknown_token=""),
        margins=lambda variants: [-1.0 - len(changes) for changes in variants],
        judge=lambda changes: judged.append(changes) or Standing(0.0, -len(changes)),
    )
    assert WORD_RECIPES[Recipe.DEEPWORDBUG](trial, None) is None
    edits = [sum(Levenshtein.distance("abcdef", new) for new in each.values()) for each in judged]
    assert max(edits) == 30


def test_a_swap_that_changes_the_meaning_is_refused(attacker, monkeypatch):
    [first, *_] = wins(attacker, Plan(Recipe.TEXTBUGGER))
    monkeypatch.setattr(attacker.resources.encoder, "similarity", lambda *texts: 0.79)
    assert attacker.attack(first.original, Plan(Recipe.TEXTBUGGER)).result is Result.HELD


@pytest.mark.parametrize("recipe", WORD_RECIPES)
@pytest.mark.slow
def test_far_goes_on_to_the_confidence(attacker, guard, recipe):
    def confidences(goal):
        plan = Plan(recipe, goal, confidence=0.6)
        return [guard.detect(each.adversarial).confidence for each in wins(attacker, plan)]

    assert min(confidences(Aim.FLIP)) < 0.6 <= min(confidences(Aim.FAR))


@pytest.mark.parametrize("profile", ["guard", "gradmlmd"])
@pytest.mark.slow
def test_adaptive_also_passes_the_detector(attacker, profile):
    def verdicts(goal):
        found = wins(attacker, Plan(Recipe.DEEPWORDBUG, goal, profile=profile))
        return {attacker.detector(profile).detect(each.adversarial).verdict for each in found}

    assert Verdict.ADVERSARIAL in verdicts(Aim.FLIP)
    assert verdicts(Aim.ADAPTIVE) == {Verdict.CLEAN}


def test_adaptive_needs_a_calibration(bundles, resources):
    with (
        Attacker(Bundle.open(bundles["int8"]), resources, Hardware("cpu")) as uncalibrated,
        pytest.raises(InputError, match="calibrate --profile guard"),
    ):
        uncalibrated.attack(TEXTS[0], Plan(Recipe.PWWS, Aim.ADAPTIVE))


@pytest.mark.parametrize("recipe", [Recipe.PWWS, Recipe.ANCHOR_POINTS])
def test_the_budget_is_never_passed(attacker, recipe):
    outcomes = [attacker.attack(text, Plan(recipe, budget=12)) for text in TEXTS]
    assert max(each.queries for each in outcomes) <= 12
    assert Result.OUT_OF_BUDGET in {each.result for each in outcomes}


@pytest.mark.parametrize("recipe", [Recipe.ANCHOR_POINTS, Recipe.REVERSE_ENGINEERING])
def test_a_gray_box_seed_breaks_what_small_radii_cannot(attacker, recipe):
    plan = Plan(recipe, probing=Exploration(5, 0, 0))
    assert {attacker.attack(text, plan).result for text in TEXTS} == {Result.HELD}
    seeded = {each.original for each in wins(attacker, replace(plan, gray_box=True))}
    assert seeded == {each.original for each in wins(attacker, Plan(Recipe.WHITEBOX))}


@pytest.mark.parametrize("recipe", Recipe)
@pytest.mark.parametrize("text", ["!!!", "the", "x", "\u200b", "😀 日本語", "word " * 200])
def test_awkward_texts_do_not_crash(attacker, recipe, text):
    outcome = attacker.attack(text, Plan(recipe, probing=Exploration(3), budget=300))
    assert (outcome.result is Result.UNREADABLE) == (text == "\u200b")


@pytest.mark.slow
def test_the_white_box_gradient_is_pytorchs(tmp_path, mlm_folder, resources):
    tokenizer = word_tokenizer(ORDINARY)
    torch.manual_seed(0)
    module = WordCnn(tokenizer.get_vocab_size(), 2, width=8, filters=4).eval()
    bundle = export_module(tmp_path / "cnn", module, tokenizer, ["no", "yes"], mlm=mlm_folder)
    ids = tokenizer.encode("the film is a lovely surprise").ids
    logits = module(torch.tensor([ids]))[0]
    (logits.min() - logits.max()).backward()
    with Attacker(bundle, resources, Hardware("cpu")) as traced:
        found = traced.gradients.of(tuple(ids))
    known = [place for place, token in enumerate(ids) if ids.count(token) == 1]
    expected = module.embedding.weight.grad[ids].numpy()
    np.testing.assert_allclose(found[known], expected[known], atol=1e-5)


@given(st.text("abcdeZ9é", min_size=1, max_size=12), st.integers())
def test_a_misspelling_is_one_edit(word, seed):
    made = [*edits.slips(word, random.Random(seed)), *edits.bugs(word, random.Random(seed))]
    assert all(each and OSA.distance(word, each) <= 1 for each in made)


def test_wordnet_finds_base_forms_and_opposites(resources):
    wordnet = resources.wordnet
    assert wordnet.synonyms("Superb") == ["splendid"]
    assert {"go", "travel"} <= set(wordnet.synonyms("went")) & set(wordnet.synonyms("going"))
    assert wordnet.opposites("superb") == {"bad", "awful"}
    assert wordnet.parts_of_speech("awful") >= {"a"}


def test_a_missing_resource_names_its_cure(tmp_path):
    with pytest.raises(InputError, match="Leave out --wordnet"):
        WordNet(tmp_path)
    with pytest.raises(InputError, match="--encoder"):
        Resources(encoder_name=str(tmp_path)).encoder.similarity("a", "b")
    (tmp_path / "list.json").write_text("[1]")
    with pytest.raises(InputError, match="maps each word"):
        Resources(synonyms_file=tmp_path / "list.json").neighbours("a")


def test_listed_synonyms_replace_the_encoders(tmp_path):
    (tmp_path / "near.json").write_text(json.dumps({"Film": ["movie"]}), encoding="utf-8-sig")
    assert Resources(synonyms_file=tmp_path / "near.json").neighbours("FILM") == ["movie"]


def test_a_stopped_campaign_goes_on_to_the_same_pairs(attacker, tmp_path, batches):
    plan, whole, parts = Plan(Recipe.DEEPWORDBUG), tmp_path / "whole", tmp_path / "parts"
    run_campaign(attacker, plan, TEXTS, whole)
    run_campaign(attacker, plan, TEXTS[:9], parts)
    with (tmp_path / "parts.journal").open("ab") as journal:
        journal.write(b'{"original": "cut sh')
    run_campaign(attacker, plan, TEXTS, parts)
    assert parts.read_bytes() == whole.read_bytes()
    batches.clear()
    assert len(run_campaign(attacker, plan, TEXTS, parts)) == len(TEXTS)
    assert not batches


def test_a_campaign_overwrites_nothing(attacker, tmp_path):
    output = tmp_path / "pairs.jsonl"
    run_campaign(attacker, Plan(Recipe.DEEPWORDBUG), TEXTS, output)
    before = output.read_bytes()
    with pytest.raises(InputError, match="another seed"):
        run_campaign(attacker, Plan(Recipe.DEEPWORDBUG, seed=1), TEXTS, output)
    (tmp_path / "pairs.jsonl.journal").unlink()
    with pytest.raises(InputError, match="no journal"):
        run_campaign(attacker, Plan(Recipe.DEEPWORDBUG), TEXTS, output)
    assert output.read_bytes() == before


def test_calibrate_reads_what_the_command_writes(own_bundle, resource_flags, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in TEXTS])
    pairs, shared = tmp_path / "pairs.jsonl", ("--bundle", own_bundle)
    done = clozeguard(
        "attack", *shared, "--recipe", "pwws", "-i", texts, "-o", pairs, *resource_flags
    )
    assert done.code == 0, done.err
    count = len(pairs.read_text().splitlines())
    assert f"{count} broken" in done.out
    done = clozeguard("calibrate", *shared, "--profile", "gradmlmd", "--pairs", pairs)
    assert done.code == 0, done.err
    assert "Left out" not in done.err
    assert Detector.load(own_bundle, "gradmlmd").threshold != 0.1


@pytest.mark.parametrize("recipe", ["human", "pwws"])
@pytest.mark.slow
def test_an_attack_needs_only_what_protect_needs(bundles, tmp_path, recipe):
    (tmp_path / "texts.txt").write_text("\n".join(ORDINARY[:8]))
    absent = "import sys; sys.modules.update(matplotlib=None, psutil=None, symspellpy=None)"
    program = (sys.executable, "-c", f"{absent}; import clozeguard.__main__", "attack")
    files = ("--bundle", bundles["int8"], "-i", "texts.txt", "-o", "pairs.jsonl")
    done = run(*program, "--recipe", recipe, *files, cwd=tmp_path)
    assert (done.code, "broken" in done.out) == (0, True), done.err
