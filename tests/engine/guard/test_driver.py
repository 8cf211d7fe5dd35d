"""The seams of the method."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from clozeguard import InputError, ModelError
from clozeguard.bundle import Bundle
from clozeguard.guard.driver import examine_texts
from clozeguard.loading import open_engine, unfitted
from clozeguard.models.classifier import Classifier
from clozeguard.models.decisions import Softmax
from clozeguard.models.victim import Victim
from clozeguard.profiles import PROFILES
from clozeguard.runtime.hardware import Hardware
from helpers import SENTENCES


class SpotsAWord(Classifier):
    """It has no tokens, no gradient and no hidden states."""

    rule = Softmax(["ham", "spam"])

    def classify(self, texts, deadline):
        return [np.float32([1, 3 * ("voucher" in text.split())]) for text in texts]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_classifier_of_texts_alone_goes_through_every_profile(tiny, profile):
    bundle, settings = Bundle.open(tiny), PROFILES[profile]
    engine = open_engine(bundle, settings, Hardware("cpu"), unfitted(settings))
    own = replace(engine.components, classifier=SpotsAWord())
    texts = ["claim your free voucher right now", "claim your free lunch right now"]
    with closing(engine):
        hanging, firm = (case.detection for case in examine_texts(texts, own))
        between = replace(own, threshold=(hanging.score + firm.score) / 2)
        judged = [case.detection for case in examine_texts(texts, between)]
    assert [(each.label, each.verdict) for each in judged] == [
        ("spam", "adversarial"),
        ("ham", "clean"),
    ]
    first, *others = sorted(hanging.keywords, key=lambda word: -word.flips)
    assert (first.word, first.flips) == ("voucher", len(first.refills))
    assert first.importance == 3 or hanging.ranked_by != "occlusion"
    assert not any(word.flips for word in others)


@pytest.mark.parametrize("step", ["read", "answer", "prepare", "classify"])
def test_one_texts_fault_spares_the_others_and_is_logged_without_it(
    detector, monkeypatch, caplog, step
):
    texts = [SENTENCES[0], "$ $ $ $ $ secret", SENTENCES[1]]
    expected, sound = detector.detect_many(texts), getattr(Victim, step)
    dollar = detector._components.classifier.prepare("$")[1]

    def breaks(victim, given, *rest):
        rows = given if isinstance(given, list) else [given]
        rows = [victim.encode(row)[0] if isinstance(row, str) else row for row in rows]
        if any(list(getattr(row, "ids", row)).count(dollar) > 2 for row in rows):
            raise KeyError(texts[1])
        return sound(victim, given, *rest)

    monkeypatch.setattr(Victim, step, breaks)
    before, broken, after = detector.detect_many(texts)
    assert [before, after] == expected[::2]
    assert (broken.verdict, broken.reason, broken.score) == ("unchecked", "model_error", None)
    assert "KeyError" in caplog.text
    assert "secret" not in caplog.text


def test_each_text_of_a_batch_has_its_own_deadline(detector, batches):
    late, *others = detector.detect_many(SENTENCES[:3], deadline_ms=[0, None, 1e6])
    assert (late.reason, late.queries.mlm, len(batches[0])) == ("deadline", 0, 3)
    assert others == detector.detect_many(SENTENCES[1:3])
    with pytest.raises(InputError, match="1 deadlines for 3 texts"):
        detector.detect_many(SENTENCES[:3], deadline_ms=[5])


def test_variants_are_cut_at_the_same_end_as_their_text(detector, batches):
    detector.detect_many(["-" * 600 + " " + SENTENCES[0]], truncation_side="left")
    [text], _, *rest = batches
    refilled = [row for batch in rest for row in batch]
    # Cut on the right, each would be nothing but dashes.
    assert len(refilled) > 1
    assert text[-2] != text[1]
    assert not any(set(row[-9:-1]) == {text[1]} for row in refilled)


def test_classify_raises_where_detect_reports_a_model_error(detector, monkeypatch):
    monkeypatch.setattr(Victim, "classify_exactly", lambda *_: [np.full(3, np.nan)])
    with pytest.raises(ModelError, match="NaN"):
        detector.classify("a film")
