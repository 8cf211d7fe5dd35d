import pickle
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detector, InputError, ProbingWatch
from clozeguard.moderation import probing
from helpers import ORDINARY
from serving import ready
from toy_filter import LABELS, predict

TEXT = "the staff were friendly but the room was cold and the soup was colder than the room"
VARIANTS = [TEXT[:at] + TEXT[at + 1 :] for at in range(0, 40, 2)]


@pytest.mark.parametrize(
    "variants",
    [
        VARIANTS,
        [TEXT.replace("friendly", word) for word in " ".join(ORDINARY[10:12]).split()],
        [TEXT.upper().replace("O", "\u041e", count) + "\u200b" * count for count in range(20)],
        [f"{number} {'今天的天气很好我们一起去公园散步吧'}" for number in range(20)],
        [" ".join(ORDINARY[:200]) + word for word in ORDINARY[:20]],
    ],
    ids=["typos", "swaps", "disguises", "chinese", "long"],
)
def test_the_ninth_near_copy_is_probing(variants):
    watch, distinct = ProbingWatch(), list(dict.fromkeys(variants))
    assert list(map(watch.sees, distinct)) == [False] * 8 + [True] * (len(distinct) - 8)


def test_repeats_and_ordinary_texts_are_not():
    watch = ProbingWatch()
    assert not any(
        map(watch.sees, [*VARIANTS[:8] * 20, *ORDINARY, *(f"ok {n}" for n in range(30))])
    )
    assert [watch.sees(text) for text in (VARIANTS[9], VARIANTS[9], VARIANTS[0])] == [
        True,
        True,
        False,
    ]


def test_it_forgets_by_count_and_by_age(monkeypatch):
    by_count, by_age = ProbingWatch(capacity=10), ProbingWatch()
    for text in (*VARIANTS[:8], *ORDINARY[5:12]):
        by_count.sees(text), by_age.sees(text)
    later = probing.time.monotonic() + 3601
    monkeypatch.setattr(probing.time, "monotonic", lambda: later)
    assert not by_age.sees(TEXT)
    monkeypatch.undo()
    assert not by_count.sees(TEXT)


def test_it_keeps_no_text_and_two_watches_share_no_fingerprint():
    watches = ProbingWatch(capacity=4), ProbingWatch(capacity=4)
    for watch in watches:
        watch.sees(TEXT)
        assert b"soup" not in pickle.dumps(vars(watch) | {"_lock": None})
    assert (watches[0]._sketches[:, 0] == watches[1]._sketches[:, 0]).sum() < 8


@given(st.lists(st.text(st.characters(), max_size=40), max_size=8))
def test_eight_texts_of_any_kind_are_never_probing(texts):
    assert not any(map(ProbingWatch(capacity=8).sees, texts))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("flag", (True, None)), ("refuse", (True, "probing")), ("off", (False, None))],
)
def test_an_embedded_guard_notices(guarded, choice, expected):
    for guard in (
        Detector.load(guarded, on_probing=choice),
        Detector.wrap(predict, LABELS, on_probing=choice),
    ):
        first, *_, last = guard.detect_many(VARIANTS)
        assert (first.probing, (last.probing, last.reason)) == (False, expected)
    with pytest.raises(InputError, match="flag, refuse or off"):
        Detector.load(guarded, on_probing="yes")


@pytest.mark.parametrize(
    ("choice", "status", "header", "count"),
    [("flag", 200, "true", 2), ("refuse", 429, None, 2), ("off", 200, "false", 0)],
)
@pytest.mark.lengthy
def test_the_server_notices_across_routes(guarded, choice, status, header, count):
    with ready(guarded, on_probing=probing.OnProbing(choice), withhold_evidence=True) as client:
        found = client.post("/detect", json={"inputs": VARIANTS[:8]}).json()
        assert [each["probing"] for each in found] == [False] * 8
        for text in VARIANTS[8:10]:
            reply = client.post("/predict", json={"inputs": text})
            assert (reply.status_code, reply.headers.get("x-clozeguard-probing")) == (
                status,
                header,
            )
        assert f"clozeguard_probing_total {count}.0" in client.get("/metrics").text


def in_leet(seed):
    chance, signs = random.Random(seed), dict(zip("oitsae", "017543", strict=True))
    text = "only a clown is going to post this"
    return "".join(chance.choice([char, signs.get(char, char)]) for char in text)


@pytest.mark.parametrize(
    "variants",
    [
        [*dict.fromkeys(map(in_leet, range(200)))][:100],
        *(
            [f"{blank * 2500}{TEXT[:at]}{TEXT[at + 1 :]}{at}{blank * 2500}" for at in range(100)]
            for blank in (" ", "\u200b", "\u3164", ".", "🥰")
        ),
    ],
)
def test_leet_and_padding_hide_no_try(variants):
    assert sum(map(ProbingWatch().sees, variants)) == 92


def test_emoji_and_stock_phrases_are_not_probing():
    words = "lol omg same yes wow aww cute thanks nice haha yay love".split()  # noqa: SIM905
    endings = [
        "",
        "!",
        "!!",
        " :)",
        " all",
        " guys",
        " everyone",
        ".",
        " team",
        " 👍",
        " lol",
        " gg",
    ]
    texts = [f"{word} 🥰🤬🔫" for word in words] + [f"Good game, well played{e}" for e in endings]
    assert not any(map(ProbingWatch().sees, texts))
