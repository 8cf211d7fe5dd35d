import pytest

from clozeguard.bundle.feedback import Kind, word_lesson
from clozeguard.guard.lessons import Lessons
from clozeguard.text.words import Words

LESSONS = Lessons([word_lesson("batch", Kind.READING, "zorp", "voucher")])


def matched(text):
    return [text[each.start : each.end] for each in LESSONS.matches(Words(text))]


@pytest.mark.parametrize(
    "written",
    [
        *("zorp😂", "**zorp**", "||zorp||", "zorp,really", "a...zorp", "zorp's", "zorp\u2019s"),
        *(
            "😂zorp😂",
            "~~zorp~~",
            "_zorp_",
            "<b>zorp</b>",
            "(zorp)",
            "you/zorp",
            "#zorp",
            "zorp!!!",
        ),
    ],
)
def test_a_taught_word_is_found_whatever_is_stuck_to_it(written):
    assert matched(f"bring your {written} home") == ["zorp"]


@pytest.mark.parametrize("written", ["zorping", "bezorp", "https://example.org/zorp"])
def test_it_is_not_found_inside_another_word_or_a_link(written):
    assert matched(f"bring your {written} home") == []
