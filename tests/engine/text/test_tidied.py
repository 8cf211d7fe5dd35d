import pytest

from clozeguard.text.tidied import Tidied


@pytest.mark.parametrize(
    ("written", "changed", "expected"),
    [
        ("  You\u200b are a  CL0WN, Sam", "you are a clown, sam", "  You\u200b are a  CLOWN, Sam"),
        ("Such a\nC l o w n today", "such a clown today", "Such a\nClown today"),
        ("Go\tHomeclown now", "go home clown now", "Go\tHome clown now"),
        ("Fine. You ARE  a clown. Bye.", "you are a clown.", "You ARE  a clown."),
        ("Lunch at one ", "lunch at one you clown", "Lunch at one you clown "),
    ],
)
def test_a_repair_leaves_the_rest_as_it_was_written(written, changed, expected):
    tidied = Tidied.of(written, lambda char: "" if char == "\u200b" else char.lower())
    assert tidied.as_written(changed) == expected
