import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detector, InputError
from clozeguard.models.decisions import Sigmoid, Softmax
from clozeguard_export.exporter import export_bundle
from helpers import LABELS, ORDINARY, SENTENCES, clozeguard, detect_in_every_profile, set_threshold
from tiny_models import save_victim

LOGITS = st.lists(st.floats(-30, 30, width=32), min_size=3, max_size=3).map(np.float32)


def logits(*chances):
    return torch.tensor(chances).logit().numpy()


def chances(folder, texts):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    encoded = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding=True
    ).convert_to_tensors("pt")
    return model(encoded.input_ids, encoded.attention_mask).logits.sigmoid().detach().numpy()


def test_falling_under_the_threshold_is_a_flip_even_for_the_largest_output():
    rule = Sigmoid(["toxic", "threat"], [0.5, 0.2])
    before, after = logits(0.9, 0.1), logits(0.3, 0.1)
    assert (rule.label(before), rule.label(after)) == ("toxic", "no label")
    assert rule.margin(before, after) < 0 < rule.margin(before, before)
    assert rule.label(logits(0.9, 0.25)) == "toxic+threat"
    assert rule.likeliest_other(after, [after, before]) == "toxic"
    assert rule.likeliest_other(after, [after, logits(0.3, 0.19)]) == "threat"


@pytest.mark.parametrize("rule", [Softmax(LABELS), Sigmoid(LABELS, [0.5, 0.1, 0.9])])
@given(own=LOGITS, other=LOGITS)
def test_the_margin_is_negative_just_where_the_decision_changes(rule, own, other):
    margin = rule.margin(own, other)
    assert margin == 0 or (margin < 0) == (rule.label(own) != rule.label(other))
    assert rule.likeliest_other(own, [own, other]) != rule.label(own)
    assert 0 <= rule.confidence(own) <= 1


def test_multi_label_flips_are_counted_at_the_users_thresholds(tmp_path, mlm_folder):
    victim = save_victim(tmp_path / "victim", problem_type="multi_label_classification")
    # In the thick of each label's probabilities, so that refills cross them.
    cuts = dict(zip(LABELS, np.median(chances(victim, ORDINARY), axis=0).tolist(), strict=True))
    flags = [f"--threshold={label}={cut}" for label, cut in cuts.items()]
    options = ("--mlm", mlm_folder, "--precision", "fp32", "-o", tmp_path / "out")
    done = clozeguard("export", victim, *flags, *options)
    assert f"spam from {cuts['spam']:g}" in done.out, done.err

    found = detect_in_every_profile(tmp_path / "out")["gradmlmd"]
    for text, each in zip(SENTENCES, found, strict=True):
        rebuilt = [
            text[: word.start] + refill + text[word.end :]
            for word in each.keywords
            for refill in word.refills
        ]
        probabilities = chances(victim, [text, *rebuilt])
        decisions = probabilities >= list(cuts.values())
        assert list(each.probabilities.values()) == pytest.approx(probabilities[0], abs=1e-5)
        assert each.labels == tuple(np.compress(decisions[0], LABELS))
        assert sum(word.flips for word in each.keywords) == (decisions != decisions[0]).any(1).sum()
    assert len({each.labels for each in found}) > 2
    watching = Detector.load(tmp_path / "out", threshold=0.5, watch_labels=["spam"])
    watched = [each.reason is None for each in watching.detect_many(SENTENCES)]
    assert watched == ["spam" in each.labels for each in found]


def test_a_single_logit_gives_its_label_or_not(tmp_path, mlm_folder):
    victim = save_victim(tmp_path / "victim", id2label={0: "spam"})
    expected = chances(victim, SENTENCES)[:, 0]
    cut = float(np.median(expected))
    export_bundle(tmp_path / "out", victim, mlm_folder, thresholds=cut)
    found = detect_in_every_profile(tmp_path / "out")["guard"]
    assert [each.label for each in found] == ["spam" if p >= cut else "not spam" for p in expected]


def test_a_calibration_is_not_applied_to_other_thresholds(tmp_path, victim_folder, mlm_folder):
    arguments = (tmp_path / "out", victim_folder, mlm_folder)
    export_bundle(*arguments, head="sigmoid")
    set_threshold(tmp_path / "out", "mlmd", 0.1)
    export_bundle(*arguments, head="sigmoid", thresholds={"spam": 0.7}, force=True)
    assert Detector.load(tmp_path / "out", "mlmd").threshold is None


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"thresholds": 0.7}, "takes no thresholds"),
        ({"head": "sigmoid", "thresholds": {"toxic": 0.7}}, "no label 'toxic'"),
        ({"head": "sigmoid", "thresholds": 70}, "between 0 and 1"),
        ({"head": "sigmoid", "thresholds": float("nan")}, "between 0 and 1"),
        ({"head": "tanh"}, "softmax or sigmoid"),
    ],
)
def test_a_head_that_makes_no_sense_is_refused(tmp_path, victim_folder, mlm_folder, choice, cause):
    with pytest.raises(InputError, match=cause):
        export_bundle(tmp_path / "out", victim_folder, mlm_folder, **choice)


def test_a_sentence_pair_is_unchecked_with_the_reason(detector):
    assert detector.detect(("a premise", "a hypothesis")).reason == "sentence_pair"
