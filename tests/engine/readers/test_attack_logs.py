import csv
import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import InputError
from clozeguard.readers.attack_logs import COLUMNS, logged_pairs
from clozeguard.readers.records import read_pairs
from clozeguard.readers.tables import Table

HEADER = ["original_text", "perturbed_text", "num_queries", "result_type"]
ROWS = [
    ['a [[fine]], "calm" film', 'a [[fiine]], "calm" film', "12.0", "Successful"],
    ["too [[dull]]", "too [[drll]]", "9", "Failed"],
    ["wrong", "wrong", "1", "Skipped"],
    ["[[café]]<SPLIT>open", "[[cafè]]<SPLIT>open", "4", "Successful"],
]
PAIRS = [('a fine, "calm" film', 'a fiine, "calm" film'), ("café\nopen", "cafè\nopen")]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


LOG = table([HEADER, *ROWS], quoting=csv.QUOTE_ALL)


def read(tmp_path, content, encoding="utf-8"):
    left_out = Counter()
    (tmp_path / "log.csv").write_bytes(content.encode(encoding))
    return read_pairs(tmp_path / "log.csv", left_out), left_out


@pytest.mark.parametrize(
    "content",
    [
        LOG,
        "\ufeff" + LOG.replace("\n", "\r\n"),
        table([HEADER, *ROWS], delimiter=";"),
        table([row[::-1] for row in [HEADER, *ROWS]]),
        table([["My run"], [], [name.upper() for name in HEADER], ROWS[0], [""] * 4, *ROWS[1:]]),
        table([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    ],
)
def test_logs_as_people_save_them(tmp_path, content):
    pairs, left_out = read(tmp_path, content)
    assert pairs == PAIRS
    assert sorted(left_out.values()) == [1, 1]


def test_a_summary_pasted_at_the_end_is_counted(tmp_path):
    pairs, left_out = read(tmp_path, LOG + "\n2 / 1 / 1: 100% [00:10, 1it/s]\n| Results |\n")
    assert pairs == PAIRS
    assert left_out["lines at the end that are not results, from line 7"] == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,label\ngood,1\n", "no header names .*original_text"),
        (table([HEADER, ROWS[1]]), "no successful attack"),
        (table([HEADER, ROWS[0][:3], ROWS[0]]), "line 2: 3 cells"),
        (LOG[:-20], "line 5: not valid CSV"),
        (table([HEADER, ["[[[[A]]]]: a<SPLIT>[[[[B]]]]: b", "", "1", "Failed"]]), "sentence pair"),
    ],
)
def test_an_unusable_log_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, LOG, encoding)


@given(st.lists(st.tuples(*[st.text(',;"\n ab\\é').map(str.lstrip)] * 2), max_size=5))
def test_unmarked_texts_come_back_unchanged(pairs):
    content = table([HEADER, *([*pair, "1", "Successful"] for pair in pairs)])
    assert list(logged_pairs(Table(io.StringIO(content), COLUMNS), Counter())) == pairs
