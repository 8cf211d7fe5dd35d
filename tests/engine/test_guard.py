import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
import transformers

from clozeguard import BundleError, Detector, InputError, Queries
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import calibration_path
from clozeguard.bundle.guard_parts import Format1Gate, GuardParts, LogisticHead
from clozeguard.bundle.manifest import MANIFEST
from clozeguard.bundle.swap_search import WORD_TRAITS
from clozeguard.method.settings import PROFILES
from clozeguard.models.masked_model import MaskedModel
from clozeguard.models.victim import Victim
from clozeguard.readers.records import read_pairs
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from helpers import ORDINARY, SENTENCES, clozeguard, guard_parts, set_threshold

ALWAYS, NEVER = LogisticHead({}, 9), LogisticHead({}, -9)


@pytest.fixture(scope="module")
def pairs(guard_files):
    return read_pairs(guard_files["--pairs"])


@pytest.fixture
def guard_with(own_bundle, guarded):
    """A guard as format 1 stores it, with the given heads and gate level."""

    def load(spelling, refills, clears_below=0.0):
        fitted = guard_parts(guarded)
        gate = Format1Gate(
            fitted.probe[:-WORD_TRAITS], fitted.probe_bias, LogisticHead({}, 0), clears_below
        )
        set_threshold(own_bundle, "guard", 0.5, GuardParts(gate, spelling, refills))
        return Detector.load(own_bundle)

    return load


def test_the_states_and_the_surprisal_are_pytorchs(bundles, victim_folder, mlm_folder):
    bundle, text = Bundle.open(bundles["fp32"]), "the zany film"
    with closing(GraphSet(CpuDevice())) as graphs:
        victim = Victim(bundle, graphs, "states")
        reading = victim.read(text)
        [answer] = victim.answer([reading])
        masked_model = MaskedModel(bundle, graphs, k=1)
        cloze = masked_model.mask("the zany ", "", "film")
        [filling] = masked_model.refill([cloze])
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(victim_folder)
        layers = model(torch.tensor([reading.ids]), output_hidden_states=True).hidden_states
        mlm = transformers.AutoModelForMaskedLM.from_pretrained(mlm_folder)
        log_probs = mlm(torch.tensor([cloze.ids])).logits[0, cloze.mask_position].log_softmax(-1)
    states = torch.cat(layers[1:3], dim=-1)[0]
    expected = [states[word.tokens].mean(0) for word in reading.words]
    assert answer.word_states == pytest.approx(np.array(expected), abs=1e-4)
    film = transformers.AutoTokenizer.from_pretrained(mlm_folder).convert_tokens_to_ids("Ġfilm")
    assert filling.surprisal == pytest.approx(-log_probs[film].item(), abs=1e-4)


def test_the_gate_clears_in_one_pass_and_never_accuses(guard_with, batches):
    cleared = guard_with(ALWAYS, ALWAYS, clears_below=1).detect(SENTENCES[1])
    assert (cleared.verdict, cleared.decided_by, cleared.score) == ("clean", "gate", 0)
    assert (cleared.queries, len(batches)) == (Queries(victim=1), 1)
    assert guard_with(NEVER, NEVER).detect(SENTENCES[3]).verdict == "clean"


def test_a_respelling_that_flips_the_label_spares_the_masked_model(guard_with, pairs):
    found = guard_with(ALWAYS, NEVER).detect_many(attack for _, attack in pairs)
    settled = [detection for detection in found if detection.decided_by == "spelling"]
    assert 0 < len(settled) < len(found)
    for detection in settled:
        assert (detection.verdict, detection.queries) == ("adversarial", Queries(victim=2))
        assert {word.refill_labels for word in detection.keywords} == {(detection.original_label,)}


def test_the_original_label_is_mostly_right_among_three(guard_with, pairs):
    guard = guard_with(ALWAYS, ALWAYS)
    before, after = (guard.detect_many(side) for side in zip(*pairs, strict=True))
    right = [old.label == new.original_label for old, new in zip(before, after, strict=True)]
    assert np.mean(right) > 0.8
    assert all(found.original_label != found.label for found in after)
    assert guard_with(NEVER, NEVER).detect(SENTENCES[0]).original_label is None


def test_a_disguise_is_flagged_only_where_it_changes_the_label(guard_with):
    guard = guard_with(NEVER, NEVER, clears_below=1)
    plain = [text.lower() for text in ORDINARY if len(text.split()) < 7][:40]
    found = guard.detect_many(text.replace("e", "\u0435").replace("a", "\u0430") for text in plain)
    for before, after in zip(guard.detect_many(plain), found, strict=True):
        flagged = ("adversarial", "normalised_form", before.label)
        expected = ("clean", "gate", None) if after.label == before.label else flagged
        assert (after.verdict, after.decided_by, after.original_label) == expected
    assert len({detection.verdict for detection in found}) == 2


def test_a_long_text_costs_no_more_rows_than_a_short_one(guard_with, batches):
    detection = guard_with(NEVER, NEVER).detect(" ".join(" ".join(ORDINARY).split()[:45]))
    assert (detection.word_count, detection.truncated) == (45, False)
    assert (len(detection.keywords), detection.queries.mlm) == (5, 5)
    assert detection.queries.victim <= 1 + 1 + 5 * 3
    assert sum(map(len, batches)) == detection.queries.victim + 5


def test_the_masked_model_sees_only_a_window(bundles):
    with closing(GraphSet(CpuDevice())) as graphs:
        masked_model = MaskedModel(Bundle.open(bundles["int8"]), graphs, k=1, context_tokens=10)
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
    guard = guard_with(NEVER, NEVER)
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


def test_with_no_calibration_it_needs_no_gradient_and_gives_a_score(bundles):
    found = Detector.load(bundles["int8"]).detect_many(SENTENCES)
    assert {(each.reason, each.queries.gradient) for each in found} == {("uncalibrated", 0)}
    assert len({each.score for each in found}) == len(SENTENCES)


def test_a_victim_with_no_hidden_layers_gets_a_gate_that_reads_none(own_bundle, guard_files):
    manifest = json.loads((own_bundle / MANIFEST).read_text())
    del manifest["graphs"]["states"]
    (own_bundle / MANIFEST).write_text(json.dumps(manifest))
    done = clozeguard("calibrate", "--bundle", own_bundle, "--pairs", guard_files["--pairs"])
    assert done.code == 0, done.err
    assert len(guard_parts(own_bundle).probe) == WORD_TRAITS
    ours, theirs, choice = re.search(
        r"guard (.+)%, gradmlmd (.+)%.*?use (\w+)", " ".join(done.out.split())
    ).groups()
    assert choice == ("guard" if float(ours) >= float(theirs) else "gradmlmd")
    assert Detector.load(own_bundle).detect(SENTENCES[0]).reason is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda fit: fit["inquiry"]["heads"][1]["weights"].update(colour=1),
        lambda fit: fit["inquiry"]["heads"].pop(),
        lambda fit: fit["inquiry"]["probe"].pop(),
        lambda fit: fit.update(levels=[2]),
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
