import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from clozeguard import BundleError, Detector, InputError, Queries
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import calibration_path
from clozeguard.bundle.parameters import LogisticHead
from clozeguard.models.masked_model import MaskedModel
from clozeguard.models.victim import Victim
from clozeguard.profiles import PROFILES
from clozeguard.readers.records import read_pairs
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from helpers import ORDINARY, SENTENCES, clozeguard, set_threshold, stored_search

ALWAYS, NEVER = LogisticHead({}, 9), LogisticHead({}, -9)


@pytest.fixture(scope="module")
def pairs(guard_files):
    return read_pairs(guard_files["--pairs"])


@pytest.fixture
def guard_with(own_bundle, guarded):
    """Its search has this head at every step, and its gate clears what scores less."""

    def load(head, clears_below=0.0):
        search = replace(stored_search(guarded), heads=[head] * 5)
        set_threshold(own_bundle, "guard", 0.5, search, [clears_below])
        return Detector.load(own_bundle)

    return load


def test_the_gate_clears_in_one_pass_and_never_accuses(guard_with, batches):
    guard = guard_with(ALWAYS, clears_below=1)
    batches.clear()
    cleared = guard.detect(SENTENCES[1])
    assert (cleared.verdict, cleared.decided_by, cleared.score) == ("clean", "gate", 0)
    assert (cleared.queries, len(batches)) == (Queries(victim=1), 1)
    assert guard_with(NEVER).detect(SENTENCES[3]).verdict == "clean"


@pytest.mark.lengthy
def test_the_original_label_is_mostly_right_among_three(guard_with, pairs):
    guard = guard_with(ALWAYS)
    before, after = (guard.detect_many(side) for side in zip(*pairs, strict=True))
    right = [old.label == new.original_label for old, new in zip(before, after, strict=True)]
    assert np.mean(right) > 0.8
    assert all(found.original_label != found.label for found in after)
    assert guard_with(NEVER).detect(SENTENCES[0]).original_label is None


def test_a_disguise_is_certain_only_where_it_changes_the_label(guard_with):
    guard = guard_with(NEVER, clears_below=1)
    plain = [text.lower() for text in ORDINARY if len(text.split()) < 7][:40]
    found = guard.detect_many(text.replace("e", "\u0435").replace("a", "\u0430") for text in plain)
    for before, after in zip(guard.detect_many(plain), found, strict=True):
        if after.label == before.label:
            assert after.decided_by != "normalised_form"
        else:
            assert (after.verdict, after.decided_by) == ("adversarial", "normalised_form")
            assert after.original_label == before.label
    assert len({detection.verdict for detection in found}) == 2


def test_a_long_text_costs_no_more_rows_than_a_short_one(guard_with, batches):
    guard = guard_with(NEVER)
    batches.clear()
    detection = guard.detect(" ".join(" ".join(ORDINARY).split()[:45]))
    assert (detection.word_count, detection.truncated) == (45, False)
    assert (len(detection.keywords), 0 < detection.queries.mlm <= 3) == (3, True)
    assert detection.queries.victim <= 1 + 1 + 3 * 2
    assert sum(map(len, batches)) == detection.queries.victim + detection.queries.mlm


def test_the_masked_model_sees_only_a_window(tiny):
    with closing(GraphSet(CpuDevice())) as graphs:
        masked_model = MaskedModel(Bundle.open(tiny), graphs, k=1, context_tokens=10)
        cloze = masked_model.mask("film " * 40, " film" * 40)
    assert (len(cloze.ids), cloze.mask_position) == (13, 6)


@pytest.mark.parametrize("profile", ["guard", "gradmlmd"])
def test_only_watched_labels_are_examined(guarded, profile):
    everything = Detector.load(guarded, profile).detect_many(ORDINARY[:40])
    label = everything[0].label
    found = Detector.load(guarded, profile, watch_labels=[label]).detect_many(ORDINARY[:40])
    for full, watched in zip(everything, found, strict=True):
        if full.label == label:
            assert watched == full
        else:
            assert (watched.verdict, watched.reason) == ("unchecked", "not_watched")
            assert (watched.label, watched.queries.mlm) == (full.label, 0)
    assert any(detection.reason for detection in found)


@pytest.mark.parametrize("labels", [[], ["ham", "eggs"], "eggs"])
def test_a_label_that_the_classifier_lacks_is_refused(guarded, labels):
    with pytest.raises(InputError, match=r"among \['ham', 'spam', 'abuse'\]"):
        Detector.load(guarded, watch_labels=labels)


def test_the_command_takes_labels_and_a_deadline(guarded, guard):
    other = next(label for label in ("ham", "spam") if label != guard.detect("a film").label)
    detect = ("detect", "--bundle", guarded, "--json", "a film")
    assert clozeguard(*detect, "--watch-label", other).rows[0]["reason"] == "not_watched"
    assert clozeguard(*detect, "--deadline-ms", 0).rows[0]["reason"] == "deadline"


def test_a_deadline_after_the_first_pass_keeps_the_label(guard_with, monkeypatch, batches):
    guard = guard_with(NEVER)
    batches.clear()
    answered, answer = [], Victim.answer
    monkeypatch.setattr(Victim, "answer", lambda *a: (answer(*a), answered.append(True))[0])
    monkeypatch.setattr("clozeguard.deadline.time.monotonic", lambda: 1000.0 * len(answered))
    detection = guard.detect(SENTENCES[0], deadline_ms=500_000)
    assert (detection.verdict, detection.reason, detection.score) == ("unchecked", "deadline", None)
    assert len(batches) == 1
    assert detection.label == guard.detect(SENTENCES[0]).label


def test_a_result_does_not_depend_on_its_company(guard, pairs):
    texts = [*ORDINARY[:20], *(attack for _, attack in pairs[:20]), "s p a c e d o u t"]
    alone = [guard.detect(text) for text in texts]
    assert guard.detect_many(texts) == alone
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(guard.detect, texts * 3)) == alone * 3


def test_with_no_calibration_it_needs_no_gradient_and_gives_a_score(tiny):
    found = Detector.load(tiny).detect_many(SENTENCES)
    assert {(each.reason, each.queries.gradient) for each in found} == {("uncalibrated", 0)}
    assert len({each.score for each in found}) == len(SENTENCES)


@pytest.mark.parametrize(
    "damage",
    [
        lambda fit: fit["swap_search"]["heads"][1]["weights"].update(colour=1),
        lambda fit: fit["swap_search"]["heads"].pop(),
        lambda fit: fit["swap_search"]["probe"].pop(),
        lambda fit: fit.update(exit_thresholds=[2]),
        lambda fit: fit.update(words=None),
    ],
)
def test_damaged_parts_are_named_with_the_cure(guarded, tmp_path, damage):
    bundle = shutil.copytree(guarded, tmp_path / "bundle")
    path = calibration_path(Bundle.open(bundle), PROFILES["guard"])
    calibration = json.loads(path.read_text())
    damage(calibration)
    path.write_text(json.dumps(calibration))
    with pytest.raises(BundleError, match=rf"{path.name} is damaged.*clozeguard calibrate"):
        Detector.load(bundle)
