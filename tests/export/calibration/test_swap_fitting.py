import json
import re
import shutil
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from clozeguard import Detector
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import calibration_path, load_calibration
from clozeguard.bundle.manifest import LEXICON, MANIFEST
from clozeguard.bundle.parameters import WORD_TRAITS, installed_search
from clozeguard.profiles import PROFILES
from clozeguard.readers.records import read_pairs, read_texts
from clozeguard.text.fingerprints import digest
from clozeguard_export.attacks.edits import add_typos
from clozeguard_export.calibration.folds import FOLDS, ExampleKind, folds_of
from clozeguard_export.calibration.probe import planted_words
from clozeguard_export.calibration.regression import fit_head
from clozeguard_export.calibration.swap_fitting import make_examples
from clozeguard_export.cli.trade_offs import precision
from helpers import (
    ORDINARY,
    SENTENCES,
    clozeguard,
    snapshot,
    stored_search,
    write_jsonl,
)


@pytest.fixture
def own_guarded(guarded, tmp_path):
    return shutil.copytree(guarded, tmp_path / "guarded")


def stored(bundle):
    return load_calibration(Bundle.open(bundle), PROFILES["guard"])


def flagged(detector, texts):
    found = detector.detect_many(texts)
    return sum(detection.verdict == "adversarial" for detection in found) / len(found)


@given(st.sampled_from(ORDINARY), st.integers(1, 3), st.integers(0, 99))
def test_each_typo_is_one_edit_in_a_word_of_its_own(text, count, seed):
    typed = add_typos(text, count, seed)
    edits = [OSA.distance(*words) for words in zip(text.split(), typed.split(), strict=True)]
    assert set(edits) <= {0, 1}
    assert sum(edits) == min(count, sum(len(word) >= 4 for word in text.split()))
    assert typed == add_typos(text, count, seed)


def test_planted_words_survive_a_split_word():
    assert planted_words("a stunning and funny film", "a stun ning and droll film") == [
        False,
        True,
        True,
        False,
        True,
        False,
    ]


def test_a_text_and_its_variants_share_a_fold(guard_files):
    folds = defaultdict(set)
    examples = make_examples(
        pairs := read_pairs(guard_files["--pairs"]), ORDINARY, folds_of(pairs, ORDINARY)
    )
    for example in examples:
        folds[example.original].add(example.fold)
    assert {len(own) for own in folds.values()} == {1}
    assert len({(example.kind, example.fold) for example in examples}) == len(ExampleKind) * FOLDS


def test_a_head_is_stored_on_the_features_own_scale():
    rows = [{"margin": 1000.0 + step} for step in range(100)]
    head = fit_head(["margin"], rows, [step < 50 for step in range(100)])
    assert head(rows[0]) > 0.9 > 0.1 > head(rows[-1])


def test_precision_of_a_known_case():
    # Of 1,000 texts, 8 of 10 attacks and 99 of 990 others are flagged.
    assert precision(caught=0.8, false_alarms=0.1, attack_share=0.01) == pytest.approx(8 / 107)


def test_the_lexicon_holds_words_and_no_pieces(bundles):
    words = (bundles["int8"] / LEXICON).read_text().split()
    assert "film" in words
    assert all(word.isalpha() and word == word.lower() for word in words)


def test_the_fit_keeps_its_rate_and_tells_attacks_from_typos(guarded, guard, guard_files):
    clean, calibration = read_texts(guard_files["--clean"]), stored(guarded)
    assert 0 < flagged(guard, clean) == calibration.figures["clean_flagged"] <= 0.2
    evidence, threshold = calibration.evidence, calibration.threshold
    typos = sum(row.score > threshold for row in evidence.typos) / len(evidence.typos)
    assert calibration.figures["attacks_caught"] > typos + 0.2
    assert not {row.digest for row in evidence.clean} & {row.digest for row in evidence.fitted}


def test_no_text_is_stored(guarded, guard_files):
    content = calibration_path(Bundle.open(guarded), PROFILES["guard"]).read_text()
    assert not any(text in content for text in ORDINARY)


@pytest.mark.parametrize("repeat_the_files", [False, True])
def test_another_rate_runs_no_model(own_guarded, guard_files, repeat_the_files):
    before = stored(own_guarded)
    (own_guarded / "mlm.weights").rename(own_guarded / "away")
    files = [part for option in guard_files.items() for part in option] * repeat_the_files
    done = clozeguard("calibrate", "--bundle", own_guarded, *files, "--fpr", 0.05)
    assert done.code == 0, done.err
    after = stored(own_guarded)
    assert after.figures["clean_flagged"] <= 0.05 < before.figures["clean_flagged"]
    assert after.swap_search == before.swap_search
    assert after.exit_thresholds[0] > before.exit_thresholds[0]
    for name in ("clean", "attacks"):
        old, new = (
            [row.step_scores for row in getattr(each.evidence, name)] for each in (before, after)
        )
        assert old == new
    for shown in ("Harmless typos", "0.1% attacks", "1.0% attacks", "Label ", "1 to 10 words"):
        assert shown in done.out
    assert f"{after.figures['attacks_caught']:.1%} of" in done.out


def test_clean_text_alone_keeps_a_fitted_guard(own_guarded, guarded, guard_files, tmp_path):
    texts = [f"{text} today" for text in ORDINARY[:50]] + read_texts(guard_files["--fit-clean"])[:9]
    path = write_jsonl(tmp_path / "new.jsonl", [{"text": text} for text in texts])
    done = clozeguard("calibrate", "--bundle", own_guarded, "--clean", path, "--fpr=0.1", "--force")
    assert done.code == 0, done.err
    assert stored(own_guarded).swap_search == stored(guarded).swap_search
    evidence = stored(own_guarded).evidence
    clean, exits = ({row.digest for row in rows} for rows in (evidence.clean, evidence.exits))
    assert (clean | exits, clean & exits) == (set(map(digest, texts)), set())
    assert exits >= set(map(digest, texts[-9:]))


def test_texts_that_were_fitted_on_set_no_threshold(own_guarded, guard_files):
    done = clozeguard("calibrate", "--bundle", own_guarded, "--clean", guard_files["--fit-clean"])
    assert (done.code, "the guard was fitted on them" in done.err) == (1, True)
    assert "which is 4 more" in done.err


def test_pairs_made_from_the_texts_for_the_threshold_are_left_out(own_bundle, guard_files):
    files = ("--pairs", guard_files["--pairs"], "--clean", guard_files["--fit-clean"])
    done = clozeguard("calibrate", "--bundle", own_bundle, *files)
    assert "pairs made from texts that set the threshold" in done.err
    evidence = stored(own_bundle).evidence
    assert not {row.digest for row in evidence.clean} & {row.digest for row in evidence.fitted}


def test_clean_text_alone_calibrates_a_new_classifier(own_bundle, guard_files):
    clean = guard_files["--clean"]
    done = clozeguard("calibrate", "--bundle", own_bundle, "--clean", clean, "--fpr", 0.1)
    assert "fitted on another model" in done.err
    assert stored(own_bundle).swap_search == installed_search()
    for_threshold = {row.digest for row in stored(own_bundle).evidence.clean}
    texts = [text for text in read_texts(clean) if digest(text) in for_threshold]
    assert 0.05 < flagged(Detector.load(own_bundle), texts) <= 0.1


def test_clean_texts_are_halved_and_bad_pairs_are_counted(own_bundle, guard_files, tmp_path):
    bad = [{"original": "film", "adversarial": text} for text in ("Film", "\u200b")]
    pairs = ("--pairs", guard_files["--pairs"], "--pairs", write_jsonl(tmp_path / "b.jsonl", bad))
    done = clozeguard(
        "calibrate", "--bundle", own_bundle, *pairs, "--clean", guard_files["--clean"]
    )
    assert done.code == 0, done.err
    assert "Left out 1 pairs whose attack" in done.err
    assert "Left out 1 pairs with an unchecked text" in done.err
    evidence = stored(own_bundle).evidence
    assert len(evidence.clean) == 75
    assert not {row.digest for row in evidence.clean} & {row.digest for row in evidence.fitted}


def test_too_few_pairs_change_nothing(own_guarded, tmp_path):
    path = write_jsonl(tmp_path / "few.jsonl", [{"original": "film", "adversarial": "flim"}] * 30)
    before = snapshot(own_guarded)
    done = clozeguard("calibrate", "--bundle", own_guarded, "--pairs", path)
    assert (done.code, snapshot(own_guarded)) == (1, before)
    assert "20 texts or more, and there are 1" in done.err


def test_a_calibration_in_a_newer_format_is_not_overwritten(own_guarded, guard_files):
    path = calibration_path(Bundle.open(own_guarded), PROFILES["guard"])
    path.write_text('{"format_version": 99}')
    done = clozeguard("calibrate", "--bundle", own_guarded, "--clean", guard_files["--clean"])
    assert (done.code, path.read_text()) == (1, '{"format_version": 99}')


def test_no_gate_alone_keeps_a_fit(guarded, guard_files, tmp_path):
    bundle = shutil.copytree(guarded, tmp_path / "bundle")
    done = clozeguard(
        "calibrate", "--bundle", bundle, "--clean", guard_files["--clean"], "--no-gate"
    )
    assert "keeps its fitted gate" in done.err
    assert stored(bundle).swap_search == stored(guarded).swap_search is not None


def test_a_victim_with_no_hidden_layers_gets_a_gate_that_reads_none(own_bundle, guard_files):
    manifest = json.loads((own_bundle / MANIFEST).read_text())
    del manifest["graphs"]["states"]
    (own_bundle / MANIFEST).write_text(json.dumps(manifest))
    done = clozeguard("calibrate", "--bundle", own_bundle, "--pairs", guard_files["--pairs"])
    assert done.code == 0, done.err
    assert len(stored_search(own_bundle).probe) == WORD_TRAITS
    ours, theirs, choice = re.search(
        r"guard (.+)%, gradmlmd (.+)%.*?use (\w+)", " ".join(done.out.split())
    ).groups()
    assert choice == ("guard" if float(ours) >= float(theirs) else "gradmlmd")
    assert Detector.load(own_bundle).detect(SENTENCES[0]).reason is None


def test_a_lower_rate_costs_less_and_gives_the_scores_that_were_replayed(
    guarded, guard, guard_files, tmp_path
):
    bundle, clean = shutil.copytree(guarded, tmp_path / "b"), read_texts(guard_files["--clean"])
    assert clozeguard("calibrate", "--bundle", bundle, "--fpr", 0.02).code == 0
    loose, strict = guard.detect_many(clean), Detector.load(bundle).detect_many(clean)
    assert 2 * sum(each.queries.mlm for each in strict) < sum(each.queries.mlm for each in loose)
    stored = load_calibration(Bundle.open(bundle), PROFILES["guard"]).evidence.clean
    scores = {digest(text): each.score for text, each in zip(clean, strict, strict=True)}
    assert scores == {row.digest: row.score for row in stored}
