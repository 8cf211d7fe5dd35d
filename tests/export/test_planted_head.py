"""The head that tells which word was planted."""

import random
import shutil
from contextlib import closing

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detector
from clozeguard.bundle import Bundle, load_calibration
from clozeguard.models import MaskedModel
from clozeguard.profiles import PROFILES
from clozeguard.runtime import CpuDevice, GraphSet
from clozeguard_export.convert.sources.pretrained import load_masked_model
from clozeguard_export.convert.sources.wordnet import open_wordnet
from clozeguard_export.exporter import export_bundle
from clozeguard_export.planted.examples import make_examples
from clozeguard_export.planted.head import shipped_head
from clozeguard_export.planted.training import train_head
from clozeguard_export.protect.task import hold_out
from helpers import ORDINARY, clozeguard, run_module, write_jsonl

WORDS = ["The", "film", "was", "zany,", "and", "the", "room", "was", "cold."]


def to_zany(word):
    return ["zany"]


@pytest.fixture(scope="module")
def head(mlm_folder):
    return train_head(load_masked_model(mlm_folder), list(make_examples(ORDINARY * 8, [to_zany])))


@pytest.fixture(scope="module")
def taught(tmp_path_factory, victim_folder, mlm_folder, head):
    def export(precision):
        folder = tmp_path_factory.mktemp("taught") / precision
        return export_bundle(
            folder, victim_folder, mlm_folder, precision, train_head=lambda _: head
        )

    return {precision: export(precision) for precision in ("int8", "fp16", "fp32")}


def planted(bundle, *texts):
    with closing(GraphSet(CpuDevice())) as graphs:
        mlm = MaskedModel(bundle, graphs, k=1, to_choose=True)
        return mlm.planted(list(map(mlm.unmasked, texts)))


@given(st.sampled_from(ORDINARY))
def test_an_example_marks_exactly_the_words_that_were_changed(text):
    for words, swapped, misspelt in make_examples([text.lower()] * 5, [to_zany]):
        changed = {at for at, old in enumerate(text.lower().split()) if words[at] != old}
        assert (swapped | misspelt, swapped & misspelt) == (changed, set())
        assert all("zany" in words[at] for at in swapped)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-3), ("fp16", 0.03), ("int8", 0.1)])
def test_the_graph_gives_what_the_head_gives_in_pytorch(taught, head, mlm_folder, precision, error):
    tokenizer = transformers.AutoTokenizer.from_pretrained(mlm_folder)
    pieces = [tokenizer(f" {word}", add_special_tokens=False).input_ids for word in WORDS]
    ids = [tokenizer.bos_token_id, *np.concatenate(pieces), tokenizer.eos_token_id]
    with torch.no_grad():
        model = transformers.AutoModelForMaskedLM.from_pretrained(mlm_folder)
        layers = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    by_token = torch.cat([layers[1], layers[2], layers[2]], -1)[0, 1:-1]
    # A token that is only a space is in no word.
    space = tokenizer.convert_tokens_to_ids("Ġ")
    by_word = zip(pieces, by_token.split(list(map(len, pieces))), strict=True)
    states = torch.stack([each[int(own[0] == space) :].mean(0) for own, each in by_word])
    own = head.unpacked()
    hidden = ((states - own.centre) / own.spread @ own.hidden + own.hidden_bias).relu()
    expected = (hidden @ own.output + own.output_bias).tolist()
    assert planted(taught[precision], WORDS) == [pytest.approx(expected, abs=error)]


def test_it_learns_which_word_was_planted_whatever_the_company(taught):
    [alone], (_, together) = (
        planted(taught["int8"], WORDS),
        planted(taught["int8"], WORDS * 2, WORDS),
    )
    assert WORDS[np.argmax(alone)] == "zany,"
    assert alone == together


def test_words_past_the_window_or_of_any_form_do_no_harm(taught):
    [odd, long] = planted(taught["int8"], ["<mask>", "\u200b", "x" * 500, "\U0001f600"], WORDS * 9)
    assert np.isfinite(odd).all()
    assert 0 < len(long) < len(WORDS) * 9


def test_the_masked_model_reads_only_what_the_gate_passes_on(taught, guard_files, tmp_path):
    bundle = shutil.copytree(taught["int8"].folder, tmp_path / "bundle")
    files = [part for option in guard_files.items() for part in option]
    assert clozeguard("calibrate", "--bundle", bundle, *files, "--fpr", 0.05).code == 0
    found = Detector.load(bundle).detect_many(ORDINARY)
    cleared = [each.queries.mlm for each in found if each.decided_by == "gate"]
    assert cleared.count(0) > cleared.count(1) > 0
    assert set(cleared) == {0, 1}


def test_a_fit_is_not_carried_over_to_a_masked_model_without_its_head(
    taught, guard_files, victim_folder, mlm_folder, tmp_path
):
    folder = shutil.copytree(taught["int8"].folder, tmp_path / "bundle")
    assert clozeguard("calibrate", "--bundle", folder, "--clean", guard_files["--clean"]).code == 0
    assert load_calibration(Bundle.open(folder), PROFILES["guard"])
    assert not load_calibration(
        export_bundle(folder, victim_folder, mlm_folder, force=True), PROFILES["guard"]
    )


def test_the_shipped_head_is_for_one_masked_model_only(bundles):
    spec = Bundle.open(bundles["int8"]).manifest.mlm
    assert (shipped_head(spec.source.fingerprint), spec.planted_examples) == (None, 0)


def test_the_command_makes_the_same_head_each_time(mlm_folder, tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in ORDINARY])
    for name in "ab":
        command = ("clozeguard_bench", "fit-planted-head", texts, "--mlm", mlm_folder)
        assert run_module(*command, "-o", tmp_path / name).code == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_texts_that_teach_the_head_have_no_other_part():
    chance = random.Random(0)
    texts = ["".join(chance.choices("abcdefghijklmnopqrst ", k=40)) for _ in range(400)]
    traffic = hold_out(texts, [], 0.1, teaches=True)
    parts = [traffic.for_head, traffic.calibrating, *traffic.held_out]
    assert sorted(text for part in parts for text in part) == sorted(texts)
    assert len(traffic.for_head) == 60
    assert hold_out(texts, [], 0.05, teaches=True).for_head == []


def test_a_synonym_keeps_the_meaning_only_in_its_own_commonest_sense():
    wordnet = open_wordnet()
    assert "mark" in wordnet.synonyms("fool")
    assert "mark" not in wordnet.plain_synonyms("fool")
    assert "imbecile" in wordnet.plain_synonyms("idiot")
