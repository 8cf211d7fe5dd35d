from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from clozeguard.models import pairs
from clozeguard.models.tokens import tokenise
from helpers import ORDINARY, TINY

SAVED = (TINY / "bundle/victim.tokenizer.json").read_text()
TEXTS = st.lists(st.sampled_from([*ORDINARY[11].split(), "[SEP]", "qqq"]), max_size=20).map(
    " ".join
)


@pytest.mark.parametrize("adds_tokens", [True, False])
@given(TEXTS, st.none() | TEXTS, st.integers(8, 30), st.sampled_from(["left", "right"]))
def test_it_keeps_what_the_tokenizer_would(adds_tokens, text, second, window, side):
    tokenizer = Tokenizer.from_str(SAVED)
    if not adds_tokens:
        tokenizer.post_processor = None
    spec = SimpleNamespace(max_tokens=window, takes_segments=True)
    ours, whole = tokenise(tokenizer, spec, side, text, second), tokenizer.encode(text, second)
    tokenizer.enable_truncation(window, direction=side)
    theirs = tokenizer.encode(text, second)
    assert [max(id_, ~id_) for id_ in ours.ids] == theirs.ids
    assert [id_ < 0 for id_ in ours.ids] == theirs.type_ids
    assert ours.truncated == (len(whole) > window)


@given(st.text("a \ufdd1"), st.text("a "), st.sampled_from(["first", "second"]))
def test_no_guarded_text_can_pass_for_part_of_the_other(guarded, other, side):
    pair = (guarded, other) if side == "first" else (other, guarded)
    assert pairs.in_order(pairs.joined(*pair, side), side) == pair


@given(TEXTS, st.sampled_from(["", " ", " " * 400]), st.integers(0, 200))
@pytest.mark.lengthy
def test_a_very_long_text_keeps_the_same_tokens(text, gap, repeats):
    tokenizer, text = Tokenizer.from_str(SAVED), (text + gap) * repeats + "a!" * repeats * 9
    spec = SimpleNamespace(max_tokens=64, takes_segments=False)
    ours, whole = tokenise(tokenizer, spec, "right", text, None), tokenizer.encode(text)
    tokenizer.enable_truncation(64)
    assert (list(ours.ids), ours.truncated) == (tokenizer.encode(text).ids, len(whole) > 64)
