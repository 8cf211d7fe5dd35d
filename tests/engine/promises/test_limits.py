"""Work is counted here, not timed. `fuzz.py` runs under caps on time and memory."""

import json
import random
import sys
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clozeguard import Detector, InputError
from clozeguard.guard import case
from clozeguard.models import MAX_CHARACTERS, victim
from clozeguard.server.admission import count_values
from clozeguard.text import readings
from helpers import ORDINARY, TESTS, WINDOW, recorded_batches, run
from serving import ready
from toy_filter import DISGUISED, LABELS, predict

PIECES = st.sampled_from(["!", "a ", "x1 ", "\u200b", "q.", "&#97;", "é", "\n", "[SEP]", "free "])
JSON = st.recursive(
    st.none() | st.integers() | st.text('a,"[{\\'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('a,"\\'), inner),
)


@pytest.fixture(scope="module")
def client(guarded):
    with ready(guarded, auto_truncate=True) as client:
        yield client


def values_in(value):
    inner = list(
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    )
    return max(len(inner), isinstance(value, dict | list)) + sum(map(values_in, inner))


@given(JSON, st.integers(1, 20))
def test_values_are_counted_whatever_the_strings_hold(value, most):
    counted = count_values(json.dumps(value).encode(), most)
    assert min(counted, most + 1) == min(values_in(value), most + 1)


@pytest.mark.parametrize("route", ["/", "/predict", "/invocations", "/detect"])
@pytest.mark.parametrize("field", ["inputs", "other"])
@pytest.mark.parametrize("item", ["1", "[]", '"\\""', "{}"])
def test_a_body_of_many_values_is_never_parsed(client, route, field, item):
    body = f'{{"inputs": "a", "{field}": [{",".join([item] * 300_000)}]}}'
    with patch.object(json, "loads", side_effect=AssertionError):
        reply = client.post(route, content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, "too complex" in reply.text) == (422, True)


@settings(max_examples=20)
@given(PIECES, st.integers(1, 50_000))
def test_a_text_past_the_limit_is_never_tokenised(client, guard, piece, excess):
    text = (piece * 150_000)[: MAX_CHARACTERS + excess]
    with patch.object(victim, "tokenise", side_effect=AssertionError):
        assert guard.detect(text).reason == "too_long"
        assert client.post("/detect", json={"inputs": text}).json()["reason"] == "too_long"
        assert client.post("/predict", json={"inputs": ["a", text]}).status_code == 422
        with pytest.raises(InputError, match="100,000"):
            guard.fits("a", text)


def test_a_long_pair_costs_one_row(client):
    with recorded_batches() as sent:
        assert client.post("/predict", json={"inputs": ["!" * 40_000] * 2}).is_success
    assert [[len(row) for row in rows] for rows in sent] == [[WINDOW]]


@pytest.fixture(scope="module")
def blocker(blocking):
    return Detector.load(blocking)


@settings(max_examples=15)
@given(st.lists(PIECES | st.sampled_from(ORDINARY), min_size=1, max_size=5), st.integers(1, 2000))
def test_no_text_gets_more_than_its_budget(blocker, pieces, repeats):
    search = patch.object(readings, "cheapest_readings", wraps=readings.cheapest_readings)
    budgets = patch.object(readings, "MOST_SEARCHED", 100), patch.object(case, "MOST_TOKENS", 1000)
    with search as searched, budgets[0], budgets[1], recorded_batches() as sent:
        found = blocker.detect("".join(pieces) * repeats)
    assert sum(len(call.args[0]) for call in searched.call_args_list) <= 100
    assert sum(len(row) for rows in sent for row in rows) <= 1000 + WINDOW
    assert found.reason in (None, "empty", "too_long", "over_budget")


def test_a_spent_budget_is_never_clean_but_keeps_what_was_found(monkeypatch):
    monkeypatch.setattr(readings, "MOST_SEARCHED", 12)
    guard, noise = Detector.wrap(predict, LABELS, ["spam"]), "xq7zk vv0rb jj3wq"
    assert guard.detect(f"{noise} {DISGUISED} l4ter").reason == "over_budget"
    assert guard.detect(f"{DISGUISED} {noise}").verdict == "adversarial"


@pytest.mark.parametrize("rounds", [10, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.lengthy
def test_fuzzing_breaks_nothing(tmp_path, rounds):
    done = run(sys.executable, TESTS / "fuzz.py", rounds, cwd=tmp_path)
    assert (done.code, done.out) == (0, f"{rounds} rounds\n"), done.err[-2000:]


def test_a_search_is_charged_for_its_work_and_not_only_its_length():
    guard = Detector.wrap(predict, LABELS, ["spam"])
    costly = " ".join(random.Random(0).choices("st*", k=200))
    assert guard.detect(costly).reason == "over_budget"
    assert guard.detect(" ".join("pleasecollectyourprizefromthedesk")).verdict == "adversarial"
