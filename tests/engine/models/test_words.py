from hypothesis import given
from hypothesis import strategies as st

from clozeguard.models.words import Span, window, words_read


def test_words_keep_punctuation_and_need_a_token():
    spans = [(0, 0), (0, 2), (2, 3), (6, 9), (0, 0)]
    assert words_read("Hi, \u200b you unread", spans) == [
        Span(0, 3, slice(1, 3)),
        Span(6, 9, slice(3, 4)),
    ]


@given(st.integers(0, 40), st.integers(0, 40), st.integers(0, 50))
def test_a_window_is_full_and_next_to_the_mask(before, after, room):
    left, right = window(list(range(-before, 0)), list(range(after)), room)
    assert len(left) + len(right) == min(room, before + after)
    assert left + right == list(range(-len(left), len(right)))
    assert len(left) >= min(before, room // 2)
    assert len(right) >= min(after, room // 2)
