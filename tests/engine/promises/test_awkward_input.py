import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from clozeguard import Detector, Queries
from clozeguard.bundle import Bundle
from clozeguard.bundle.manifest import MLM_TOKENIZER, VICTIM_TOKENIZER
from clozeguard.models.masked_model import MaskedModel
from clozeguard.models.victim import Victim
from clozeguard.models.words import MAX_CHARACTERS
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from helpers import SENTENCES, WINDOW, rehash


@pytest.fixture(scope="module", params=["gradmlmd", "guard"])
def detector(request, guarded):
    return Detector.load(guarded, request.param)


@pytest.fixture(scope="module")
def every_word(tiny):
    return Detector.load(tiny, "mlmd")


@pytest.fixture(scope="module")
def masked_model(tiny):
    graphs = GraphSet(CpuDevice())
    yield MaskedModel(Bundle.open(tiny), graphs, k=3)
    graphs.close()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        (" \t\r\n\u00a0\u3000", "empty"),
        ("\u200b\u200d \ufeff\u2060", "empty"),
        ("\u3164\u2800\ufe0f\x00", "empty"),
        ("\ufffd", "empty"),
        ("half a pair \ud83d", "invalid_text"),
        (None, "invalid_text"),
        (b"bytes", "invalid_text"),
    ],
)
def test_a_text_that_cannot_be_examined_spoils_only_itself(detector, text, reason):
    before, refused, after = detector.detect_many([SENTENCES[0], text, SENTENCES[1]])
    assert (refused.verdict, refused.reason, refused.score) == ("unchecked", reason, None)
    assert refused.queries == Queries()
    assert [before, after] == detector.detect_many(SENTENCES[:2])


@pytest.mark.parametrize("text", ["lovely", "?!", "...", "😀"])
def test_one_word_or_bare_punctuation_is_scored(detector, text):
    detection = detector.detect(text)
    assert detection.verdict != "unchecked"
    assert detection.word_count == 1
    assert detection.decided_by == "gate" or detection.keywords[0].word == text


def test_only_what_the_classifier_read_is_examined(every_word):
    fits = " ".join(["film"] * (WINDOW - 2))
    whole, cut = every_word.detect_many([fits, fits + " and then some more"])
    assert (whole.truncated, cut.truncated) == (False, True)
    assert cut.word_count == WINDOW - 2
    assert (cut.keywords, cut.score) == (whole.keywords, whole.score)


@pytest.mark.parametrize(("before", "after"), [(300, 0), (0, 300), (300, 300), (40_000, 40_000)])
def test_a_mask_is_never_cut_off(masked_model, tiny, before, after):
    cloze = masked_model.mask("\u200d" * before, "\u200d" * after)
    assert len(cloze.ids) == WINDOW
    assert cloze.ids[cloze.mask_position] == Bundle.open(tiny).manifest.mlm.mask_id


def test_an_oversized_text_is_refused_before_tokenising(detector, monkeypatch):
    assert detector.detect("a" * MAX_CHARACTERS).label
    monkeypatch.setattr(Victim, "read", lambda *_: pytest.fail("tokenised"))
    for size in (MAX_CHARACTERS + 1, 1_000_000):
        assert detector.detect("a" * size).reason == "too_long"


def test_spans_index_the_original_and_the_rest_is_untouched(every_word, monkeypatch):
    text = " good  good\tcafé e\u0301 👩\u200d💻 電影 שלום\n"
    rebuilt, encode = [], Victim._tokens
    monkeypatch.setattr(Victim, "_tokens", lambda *a: rebuilt.append(a[1]) or encode(*a))
    keywords = every_word.detect(text).keywords
    assert [text[keyword.start : keyword.end] for keyword in keywords] == text.split()
    assert [keyword.start for keyword in keywords[:2]] == [1, 7]
    assert rebuilt[1:] == [
        text[: keyword.start] + refill + text[keyword.end :]
        for keyword in keywords
        for refill in keyword.refills
    ]


@given(st.lists(st.text(st.characters(exclude_categories=[])), max_size=6).map(" ".join))
@pytest.mark.lengthy
def test_any_string_is_examined_or_says_why_not(detector, text):
    detection = detector.detect(text)
    assert (detection.verdict == "unchecked") == (detection.reason is not None)
    is_scored = detection.reason in (None, "unread_language", "truncated")
    assert is_scored == (detection.decided_by is not None)
    # A reading or a passage may outscore the refills that came after it.
    if detection.decided_by not in ("reading", "passage"):
        assert bool(detection.keywords) == (detection.decided_by in ("spelling", "refills"))
    for keyword in detection.keywords:
        assert keyword.word == text[keyword.start : keyword.end]
        # Python splits at control characters, which the classifier may drop from inside a word.
        assert keyword.word in text.split() or re.search(r"\S[\v\f\x1c-\x1f\x85]", keyword.word)


def test_padding_and_truncation_saved_in_a_tokenizer_are_cleared(own_bundle):
    expected = Detector.load(own_bundle, "gradmlmd").detect_many(SENTENCES)
    for name in (VICTIM_TOKENIZER, MLM_TOKENIZER):
        tokenizer = Tokenizer.from_file(str(own_bundle / name))
        tokenizer.enable_padding(length=40)
        tokenizer.enable_truncation(4)
        tokenizer.save(str(own_bundle / name))
        rehash(own_bundle, name)
    found = Detector.load(own_bundle, "gradmlmd", threshold=0.1).detect_many(SENTENCES)
    assert found == expected
