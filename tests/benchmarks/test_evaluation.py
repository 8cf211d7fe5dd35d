import json
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from clozeguard import Detector, InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import load_calibration
from clozeguard.profiles import PROFILES
from clozeguard.readers.records import read_pairs, read_texts
from clozeguard.runtime.hardware import Hardware
from clozeguard_bench.evaluation import detectors, measures, sweeps
from clozeguard_bench.evaluation.cache import QueryCache
from clozeguard_bench.evaluation.detectors import Method, Observation
from clozeguard_bench.evaluation.lineup import FINETUNED, Lineup
from clozeguard_bench.evaluation.models import Models
from clozeguard_bench.evaluation.page import render_page
from clozeguard_bench.evaluation.run import Comparison, run_evaluation
from clozeguard_bench.evaluation.scoring import score_texts
from clozeguard_bench.evaluation.subject import Subject
from helpers import ORDINARY, SENTENCES, clozeguard, write_jsonl

CPU = Hardware("cpu")


@pytest.fixture(scope="module")
def comparison(guard_files, resources, bundles):
    pairs = read_pairs(guard_files["--pairs"])[:40]
    files = {"first": [*pairs[:30], (SENTENCES[0], SENTENCES[0])], "second": pairs[20:]}
    lineup = Lineup([], ORDINARY[:20], resources, {FINETUNED: Bundle.open(bundles["fp32"])})
    return Comparison(files, read_texts(guard_files["--clean"])[:40], lineup, timed_texts=2)


@pytest.fixture(scope="module")
def cache_file(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluation") / "evidence.sqlite"


@pytest.fixture(scope="module")
def evaluation(guarded, comparison, cache_file):
    return run_evaluation(Bundle.open(guarded), comparison, CPU, cache_file)


def test_every_detector_is_measured_and_timed(evaluation):
    result = evaluation.result
    assert len(result["detectors"]) == 16
    assert result["pairs"] == {"first": 30, "second": 20}
    assert list(result["left_out"]["first"].values()) == [1]
    for name, figures in result["detectors"].items():
        assert len(set(evaluation.scored[name].pairs["all"].attacks)) > 1, name
        assert figures["latency"]["mean_ms"] > 0
        assert figures["attacks"]["first"]["caught"]["0.05"]
        # Forty clean texts cannot set a threshold for 1%.
        assert figures["attacks"]["first"]["caught"]["0.01"] is None


@pytest.mark.parametrize("profile", ["mlmd", "gradmlmd"])
def test_scores_and_queries_are_the_engines(guarded, profile):
    method = detectors.built_in_methods()[profile]
    expected = Detector.load(guarded, profile, "cpu").detect_many(SENTENCES)
    with closing(Models(Bundle.open(guarded), CPU, QueryCache(None), 3)) as models:
        found = [method.observe(Subject(models, text)) for text in SENTENCES]
    assert found == [([each.score], each.queries, each.repaired_text) for each in expected]


def test_the_sweeps_meet_the_detectors(evaluation):
    def f1(name):
        return evaluation.result["detectors"][name]["attacks"]["all"]["f1"]

    swept = evaluation.result["sweeps"]
    assert swept["r"][2]["f1"] == swept["k"][2]["f1"] == f1("gradmlmd")
    assert swept["r"][-1]["f1"] == f1("mlmd")
    assert swept["gamma"][1]["f1"] == f1("oracle")


@pytest.mark.slow
def test_a_second_run_asks_no_model(guarded, comparison, evaluation, cache_file, batches):
    again = run_evaluation(
        Bundle.open(guarded), replace(comparison, timed_texts=0), CPU, cache_file
    )
    assert not batches
    assert again.result["sweeps"] == evaluation.result["sweeps"]


def test_the_guard_gives_held_out_scores_to_what_it_was_fitted_on(guarded, guard, evaluation):
    stored = load_calibration(Bundle.open(guarded), PROFILES["guard"]).evidence.attacks
    scores = evaluation.scored["guard"]
    assert set(scores.pairs["all"].attacks) <= {row.score for row in stored}
    assert scores.clean.tolist() == [
        each.score for each in guard.detect_many(evaluation.texts.clean)
    ]


def test_a_learner_never_scores_a_text_that_it_learnt_from(evaluation):
    texts = evaluation.texts
    observed = {text: Observation([number], None) for number, text in enumerate(texts.distinct())}
    memoriser = Method(None, lambda rows, is_attack: lambda row: float(row in rows))
    scores = score_texts(memoriser, observed, texts).pairs["all"]
    assert not scores.attacks.any()
    assert not scores.originals.any()


def test_the_oracles_share_and_overlap():
    flips = np.array([[1, 1, 1], [0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]], bool)
    table = {"attack": sweeps.WordFlips(flips, 5), "original": sweeps.WordFlips(flips & False, 5)}
    found = sweeps.sweep(table, [("original", "attack")], 1.0, 3, lambda scores: scores)
    assert found["gamma"][1] == {
        "gamma": 1,
        "attack": 5 / 15,
        "original": 0,
        "non_keyword_share": 3 / 5,
        "overlap_with_gradient": 2 / 3,
    }


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 2, st.integers(1, 3)), min_size=1, max_size=20))
def test_auroc_is_scikit_learns(rows):
    originals, attacks, weights = np.array(rows, float).T
    targets = np.repeat([0, 1], len(rows))
    expected = roc_auc_score(targets, [*originals, *attacks], sample_weight=[*weights, *weights])
    assert measures.auroc(originals, attacks, weights[None])[0] == pytest.approx(expected)


def test_held_out_f1_does_not_see_its_own_fold():
    # Each fold is separable, but at a threshold that fails the other.
    folds = np.array([0, 1])
    pairs = measures.PairScores(np.array([0.1, 0.6]), np.array([0.2, 0.7]), folds, folds)
    assert measures.pair_measures(pairs, np.array([]))["f1"]["value"] == 0.5


def test_the_page_keeps_text_as_text_and_needs_no_other_file(evaluation):
    nasty = "<script>alert(1)</script>\u202e"
    texts = replace(evaluation.texts, labels=dict.fromkeys(evaluation.texts.labels, nasty))
    marked = {
        name: [(old, f"{nasty} {new}") for old, new in each] for name, each in texts.pairs.items()
    }
    texts.labels.update({new: nasty for each in marked.values() for _, new in each})
    result = {**evaluation.result, "notes": [nasty]}
    page = render_page(replace(evaluation, result=result, texts=replace(texts, pairs=marked)))
    assert "<script" not in page
    assert "\u202e" not in page
    assert "<ins>&lt;script&gt;" in page
    assert page.count("<svg") == 3
    assert not re.search(r'(src|href)="[^#]', page)


@pytest.mark.parametrize(
    ("name", "cause"), [("fgws", "--train"), (FINETUNED, "--finetuned"), ("nope", "Choose from")]
)
def test_a_detector_that_cannot_run_names_its_cure(guarded, name, cause):
    with pytest.raises(InputError, match=cause):
        Lineup([name]).chosen(Bundle.open(guarded))


def test_a_damaged_cache_names_its_cure(tmp_path):
    (tmp_path / "cache").write_text("not a database " * 20)
    with pytest.raises(InputError, match="delete it"):
        QueryCache(tmp_path / "cache")


def test_the_command_works_on_a_single_pair(bundles, comparison, tmp_path):
    original, attack = comparison.pairs["first"][0]
    one = write_jsonl(tmp_path / "one.jsonl", [{"original": original, "adversarial": attack}])
    none = write_jsonl(tmp_path / "all.jsonl", [{"original": original, "adversarial": original}])
    shared = ("evaluate", "--bundle", bundles["int8"], "-o", tmp_path / "out", "--pairs")
    done = clozeguard(*shared, one, none)
    assert done.code == 0, done.err
    assert "Left out wdr" in done.err
    assert "left out 1 pairs whose attack does not change" in done.err
    result = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert result["detectors"]["guard"]["attacks"]["one"]["f1"] is None
    assert "Sample detections" in (tmp_path / "out/report.html").read_text()
    assert "None of the 1 pairs" in clozeguard(*shared, none).err
