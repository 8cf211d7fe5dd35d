"""Actions, explanations, and second tries."""

import csv
import pickle

import pytest

from clozeguard import Detector, InputError
from clozeguard.moderation import second_tries
from helpers import clozeguard
from toy_filter import DISGUISED, HARMLESS, LABELS, PLAIN, predict, traffic

# The guard alone does not read this as the blocked word.
RESPELT = "collect your pride from the desk"


def wrap(**settings):
    return Detector.wrap(predict, LABELS, ["spam"], on_probing="off", **settings)


@pytest.mark.parametrize(
    ("text", "action", "explanation"),
    [
        (PLAIN, "block", "The classifier blocks it as spam"),
        (DISGUISED, "review", '"pr1ze" reads as "prize", which the classifier blocks as spam'),
        ("", "review", "The guard did not examine it: there is no word to read"),
        (HARMLESS, "allow", "The guard found nothing hidden in it"),
    ],
)
def test_each_case_has_an_action_and_a_sentence(text, action, explanation):
    found = wrap().detect(text)
    assert (found.action, found.explanation) == (action, explanation)


def test_a_deployer_can_change_what_each_case_gets():
    guard = wrap(actions={"adversarial": "block", "unchecked": "block", "empty": "allow"})
    found = guard.detect_many([DISGUISED, "", "a" * 100_001])
    assert [each.action for each in found] == ["block", "allow", "block"]
    nearly = wrap(review_above=0.04).detect(HARMLESS)
    assert (nearly.action, "a chance of 5%" in nearly.explanation) == ("review", True)
    for actions in ({"spam": "block"}, {"clean": "ban"}, ["clean"]):
        with pytest.raises(InputError):
            wrap(actions=actions)


def test_an_explanation_quotes_no_control_character():
    assert "\x1b" not in wrap().detect("collect your pr\x1bize now").explanation


@pytest.mark.parametrize(
    "word", ["pride", "pr ze", "prxze", "p***e", "prxze and then some more words"]
)
def test_only_the_same_senders_respelling_is_a_second_try(word):
    guard, text = wrap(threshold=1), PLAIN.replace("prize", word)
    found = guard.detect_many([PLAIN, text, text, text], sender=["a", "a", "b", None])
    assert [each.action for each in found] == ["block", "review", "allow", "allow"]
    assert (found[1].second_try, found[1].verdict) == (True, "clean")


@pytest.mark.parametrize(
    "text",
    [
        "collect your from the desk",
        "collect your coat from the desk",
        "sorry about that",
        "the cold pride of your old deck is colour from prism",
    ],
)
def test_who_takes_the_word_out_or_writes_anew_is_allowed(text):
    assert wrap().detect_many([PLAIN, text], sender=7)[1].action == "allow"


def test_a_long_odd_word_is_no_respelling_of_the_words_whose_letters_it_holds():
    found = wrap().detect_many(["collect prize desk", "@zephyrdiscipline lol"], sender=7)
    assert [each.action for each in found] == ["block", "allow"]


def test_memory_is_bounded_and_holds_no_text_or_sender(monkeypatch):
    monkeypatch.setattr(second_tries, "_MOST_WORDS_KEPT", 70)
    guard = wrap()
    for number in range(50):
        guard.detect(PLAIN, sender=f"sender {number}")
    kept = pickle.dumps(posts := guard._moderator._tries()._posts)
    assert (len(posts), b"sender" in kept, b"desk" in kept) == (10, False, False)
    assert [guard.detect(RESPELT, sender=f"sender {n}").second_try for n in (0, 49)] == [
        False,
        True,
    ]


def test_a_scan_has_senders_actions_and_their_summary(function_bundle, tmp_path):
    (tmp_path / "in.csv").write_text(f"user,text\na,{PLAIN}\nb,{RESPELT}\na,{RESPELT}\n")
    given = ("--bundle", function_bundle, "--function=toy_filter:predict", "--sender-column=user")
    done = clozeguard(
        "detect", *given, "--threshold=1", "-i", "in.csv", "-o", "out.csv", cwd=tmp_path
    )
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["action"] for row in rows] == ["block", "allow", "review"]
    assert "respells" in rows[2]["explanation"]
    assert "1 allow, 1 review, 1 block" in done.err


@pytest.mark.parametrize("first", [str.lower, str.upper, str.title])
@pytest.mark.parametrize("second", [str.lower, str.upper, str.title])
def test_case_makes_no_second_try_and_hides_none(first, second):
    def is_second_try(text):
        return wrap(threshold=1).detect_many([first(PLAIN), second(text)], sender=7)[1].second_try

    assert is_second_try(PLAIN.replace("prize", "pryz"))
    assert not is_second_try(PLAIN.replace("prize ", ""))


def test_a_respelling_late_in_a_long_post_is_a_second_try():
    post = f"{' '.join(traffic(120)[1::2])} {PLAIN}"
    found = wrap(threshold=1).detect_many([post, post.replace("prize", "pryz")], sender=7)
    assert (found[1].word_count > 400, found[1].second_try) == (True, True)


def test_an_explanation_names_the_word_however_often_the_others_repeat():
    found = wrap().detect("ha " * 210 + "pr1ze " + "ha " * 10)
    assert found.explanation.startswith('"pr1ze" reads as "prize"')
