"""What the report says where the user has labelled their texts."""

import pytest

from clozeguard import Detection, Step, Verdict
from clozeguard_export.measures import paired_gain, rate
from clozeguard_export.protect.advice import advice
from clozeguard_export.protect.findings import ALL_KINDS
from clozeguard_export.protect.recovery import abuse_by_text, recovery

CAUGHT = {
    "fooled": rate([True] * 50),
    "caught": rate([True] * 50),
    "caught_by_threshold": rate([False] * 50),
    "gain_over_threshold": paired_gain([[1]] * 50),
}
FIGURES = {
    "attacks": {ALL_KINDS: CAUGHT},
    "false_alarms": rate([False] * 500),
    "unchecked": rate([False] * 500),
    "adaptive": {},
}


def labelled(disguised, mild):
    """With one blocked abusive post, and two harmless ones that the guard holds."""
    posts = [(True, "clean", 0.9), (False, "adversarial", 0.01), (False, "unchecked", 0.01)]
    posts += [(True, "adversarial", 0.01)] * disguised + [(True, "clean", 0.4)] * mild
    posts += [(False, "clean", 0.3 - at / 100) for at in range(20)]
    examined = {
        str(at): Detection(
            verdict=Verdict(verdict),
            probabilities={"toxic": chance},
            decided_by=Step.BLOCKED if chance > 0.5 else None,
        )
        for at, (_, verdict, chance) in enumerate(posts)
    }
    return recovery(examined, {str(at): post[0] for at, post in enumerate(posts)}, ["toxic"])


@pytest.mark.parametrize(
    ("disguised", "mild", "is_worth_it", "opening"),
    [
        (7, 7, None, "It adds nothing"),
        (0, 0, None, "It adds nothing"),
        (3, 1, None, "It adds little"),
        (12, 1, True, "Worth deploying"),
    ],
)
def test_the_headline_comes_from_the_labels(disguised, mild, is_worth_it, opening):
    abuse = labelled(disguised, mild)
    assert abuse["stopped"]["guard"] == {"abuse": 1 + disguised, "harmless": 2}
    assert abuse["stopped"]["stricter"] == {"abuse": 1 + mild, "harmless": 2}
    verdict, sentences = advice(FIGURES | {"labelled_abuse": abuse}, 0.01)
    assert (verdict, sentences.startswith(opening)) == (is_worth_it, True)
    assert "As insurance, against generated attacks: it catches 100%" in sentences


def test_a_blank_label_is_harmless_only_where_no_row_says_so():
    assert abuse_by_text({"a": 1, "b": None}, ["toxic"]) == {"a": True, "b": False}
    assert abuse_by_text({"a": "Toxic", "b": "", "c": 0}, ["toxic"]) == {"a": True, "c": False}
