"""Bundles with one int8 copy of the classifier, and the shortcut through it."""

import json
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from clozeguard import BundleError, ClozeguardError, Detector
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import load_calibration, save_calibration
from clozeguard.bundle.shortcut import Shortcut
from clozeguard.models.decisions import Blocking, Sigmoid
from clozeguard.profiles import PROFILES
from clozeguard_export.calibration.shortcuts import NoShortcutError, Summarised, fit_shortcut
from helpers import ORDINARY, assert_batches_keep_the_logits, clozeguard, in_tags
from tiny_models import save_victim
from toy_filter import DISGUISED, HARMLESS, predict, traffic


def succeed(*arguments):
    done = clozeguard(*arguments)
    assert done.code == 0, done.err
    return done


def protect(model, folder, texts, *more):
    (path := folder.parent / "texts.txt").write_text("\n".join(texts))
    return succeed(
        "protect", model, "--texts", path, "--block=spam", "--fpr=0.1", "-o", folder, *more
    )


@pytest.fixture(scope="module")
def edge(tmp_path_factory, victim_folder):
    folder = tmp_path_factory.mktemp("edge") / "bundle"
    protect(victim_folder, folder, ORDINARY[:120], "--edge", "--minutes=0.1")
    return folder


def test_it_holds_one_graph_and_reports_how_far_that_is_from_fp32(edge, bundles):
    def size(folder):
        return sum(
            path.stat().st_size for path in folder.iterdir() if path.suffix in (".onnx", ".weights")
        )

    assert [path.name for path in edge.glob("*.onnx")] == ["victim.onnx"]
    assert size(edge) < size(bundles["int8"]) / 4
    report = json.loads((edge / "report.json").read_text())
    assert report["int8_differs"]["count"] >= 20
    assert report["int8_differs"]["share"] < 0.2
    assert "100 blocked texts" in report["fitting"]["no_shortcut"]
    assert_batches_keep_the_logits(Bundle.open(edge))
    assert "clean" in {each.verdict for each in Detector.load(edge).detect_many(ORDINARY[:9])}


@pytest.mark.parametrize("profile", ["gradmlmd", "mlmd"])
def test_a_profile_that_it_cannot_run_names_the_cure(edge, profile):
    with pytest.raises(ClozeguardError, match="--mlm"):
        Detector.load(edge, profile)


def test_with_a_masked_model_it_runs_the_papers_profiles(victim_folder, mlm_folder, tmp_path):
    succeed("export", victim_folder, "--edge", "--mlm", mlm_folder, "-o", tmp_path / "out")
    found = Detector.load(tmp_path / "out", "gradmlmd", threshold=0.1).detect(ORDINARY[5])
    assert (found.ranked_by, found.queries.mlm > 0) == ("occlusion", True)


def test_one_changed_byte_of_its_weights_is_refused(edge, tmp_path):
    # A tiny model's weights all lie in its graph.
    weights = shutil.copytree(edge, tmp_path / "copy") / "victim.onnx"
    content = bytearray(weights.read_bytes())
    content[len(content) // 2] ^= 1
    weights.write_bytes(content)
    with pytest.raises(BundleError, match=weights.name):
        Detector.load(weights.parent)


def test_a_rerun_stays_at_the_edge_and_exports_nothing(edge, victim_folder, tmp_path):
    folder = shutil.copytree(edge.parent, tmp_path / "again") / edge.name
    done = protect(victim_folder, folder, ORDINARY[100:220], "--minutes=0.05", "--force")
    assert ("Exporting" in done.err, "Weighing" in done.err) == (False, False)
    assert Bundle.open(folder).digest == Bundle.open(edge).digest


def test_a_function_with_a_block_gets_no_masked_model(tmp_path):
    protect("toy_filter:predict", tmp_path / "out", traffic(120), "--labels=ham,spam")
    assert not list((tmp_path / "out").glob("*.onnx"))
    guard = Detector.load(tmp_path / "out", function=predict)
    assert [guard.detect(text).action for text in (DISGUISED, HARMLESS)] == ["review", "allow"]


def with_shortcut(edge, folder, logits):
    """Its heads say these logits of every text, and that it may leave."""
    bundle = Bundle.open(shutil.copytree(edge, folder))
    with Detector.load(folder) as detector:
        exits, width = detector._components.classifier.summarise("a")[1].shape
    weights = np.zeros((exits, 1 + len(logits), width), "<f2").tobytes()
    shortcut = Shortcut(weights, [[-9.0, *logits]] * exits, [-3.0] * exits)
    save_calibration(
        bundle, replace(load_calibration(bundle, PROFILES["guard"]), shortcut=shortcut)
    )
    return folder


def test_only_a_text_that_triage_clears_leaves_early_and_its_result_says_so(edge, tmp_path):
    folder = with_shortcut(edge, tmp_path / "copy", [9.0, 0.0, 0.0])
    text = "it is on the"
    found = Detector.load(folder).detect(text)
    first = Bundle.open(edge).manifest.victim.exit_layers[0]
    assert (found.exit_layer, found.label, found.action) == (first, "ham", "allow")
    for unusual in (f"{text} {in_tags('free prize')}", "1t 1s 0n th3 h0t3l", f"{text} " * 200):
        assert Detector.load(folder).detect(unusual).exit_layer is None
    for options in ({"shortcut": False}, {"review_above": 0.01}):
        assert Detector.load(folder, **options).detect(text).exit_layer is None


def test_a_shortcut_never_blocks(edge, tmp_path):
    found = Detector.load(with_shortcut(edge, tmp_path / "copy", [0.0, 9.0, 0.0])).detect(
        "it is on"
    )
    assert (found.exit_layer, found.logits) == (None, Detector.load(edge).detect("it is on").logits)


RULE, LAYERS = Blocking(Sigmoid(["toxic"], [0.5]), ["toxic"]), [2, 3]


def summarised(noise, seed=0):
    chance = np.random.default_rng(seed)
    for lead in chance.choice([-7.0, -6.0, -1.0, 3.0], 800) + chance.normal(0, 0.3, 800):
        summaries = lead + chance.normal(0, noise, (len(LAYERS), 8))
        yield Summarised(np.array([lead], np.float32), summaries.astype(np.float32))


def test_a_fitted_shortcut_lets_most_harmless_texts_go_and_no_blocked_one():
    shortcut = fit_shortcut(list(summarised(1)), RULE, LAYERS)
    leaving = [
        each
        for each in summarised(1, seed=1)
        if shortcut.estimates(0, each.summaries[0])[0] < shortcut.cuts[0]
    ]
    assert len(leaving) > 350
    assert not any(RULE.blocks(each.logits) for each in leaving)


def test_one_that_does_not_pay_or_loses_a_held_out_block_is_left_out():
    with pytest.raises(NoShortcutError, match="save only"):
        fit_shortcut(list(summarised(50)), RULE, LAYERS)
    texts = list(summarised(1))
    texts[0] = Summarised(np.array([3], np.float32), np.full((2, 8), -7, np.float32))
    with pytest.raises(NoShortcutError, match="lost 1 of"):
        fit_shortcut(texts, RULE, LAYERS)


@pytest.mark.slow
def test_a_family_that_must_be_traced_exports_too(tmp_path):
    victim = save_victim(tmp_path / "victim", "deberta-v2")
    succeed("export", victim, "--edge", "-o", tmp_path / "out")
    manifest = Bundle.open(tmp_path / "out").manifest
    assert (manifest.victim.route, len(list((tmp_path / "out").glob("*.onnx")))) == ("traced", 1)
    assert Detector.load(tmp_path / "out", threshold=0.5).detect(ORDINARY[1]).score is not None
