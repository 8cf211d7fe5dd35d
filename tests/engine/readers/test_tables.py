import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import InputError
from clozeguard.readers.records import read_pairs, read_records, read_texts

TEXTS = ["café, then; tea", 'a "fine"\nfilm', "plain"]
ROWS = [["id", "text", "stars"], *([str(n), text, "5"] for n, text in enumerate(TEXTS))]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="texts.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        table(ROWS),
        "\ufeff" + table(ROWS, quoting=csv.QUOTE_ALL),
        table(ROWS).replace("\n", "\r\n"),
        table(ROWS, delimiter=";"),
        "sep=;\n" + table(ROWS, delimiter=";"),
        table(ROWS, delimiter="\t"),
        table(ROWS).replace("text", " TEXT "),
        table([ROWS[0], [], ["", "", ""], *ROWS[1:], [" "]]),
        table([["Reviews, with their text", "", ""], [], *ROWS]),
        table([[*row, "", ""] for row in ROWS]),
        table(ROWS[:2]) + "\ufeff" + table([ROWS[0], *ROWS[2:]]),
        table(ROWS).rstrip(),
    ],
)
def test_tables_as_people_save_them(saved, content):
    records = list(read_records(saved(content)))
    assert [record.texts for record in records] == [(text,) for text in TEXTS]
    assert [list(record.fields.values()) for record in records] == ROWS[1:]


def test_a_title_is_reported(saved, caplog):
    read_texts(saved("\nMy export\n" + table(ROWS)))
    assert "line 2: above the header" in caplog.text


def test_one_column_may_hold_unquoted_commas_and_its_own_name(saved):
    path = saved('Text\nwell, yes; no\n"quoted, too"\ntext\n')
    assert read_texts(path) == ["well, yes; no", "quoted, too", "text"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,one, two,5", "4 cells where the header has 3"),
        ("2,short", "2 cells where the header has 3"),
        ('2,"never closed,5', "not valid CSV"),
        ('2,"hello" she said,5', "not valid CSV"),
        ("2,café,5", "save the file as UTF-8"),
    ],
)
def test_a_bad_row_is_named_and_kept_and_takes_no_other_along(saved, row, cause):
    content = f'id,text,stars\n1,"two\nlines",5\n{row}\n3,third,5\n4,"fourth",5\n'
    first, bad, *rest = read_records(saved(content, encoding="cp1252"))
    assert [record.texts for record in (first, *rest)] == [("two\nlines",), ("third",), ("fourth",)]
    assert "line 4: " in bad.problem
    assert cause in bad.problem
    assert ",".join(bad.fields.values()).encode(errors="surrogateescape") == row.encode("cp1252")


@pytest.mark.parametrize(
    ("content", "encoding", "cause"),
    [
        ("", "utf-8", "it is empty"),
        ("id,body\n1,x\n", "utf-8", "starts with 'id,body'"),
        ("Text,text\na,b\n", "utf-8", "more than once"),
        ("Text\n\nid,text\n1,x\n", "utf-8", "line 1 and line 3 could each be the header"),
        ("id,text\n1,x\n", "utf-16", "UTF-8"),
    ],
)
def test_an_unusable_table_names_the_cause(saved, content, encoding, cause):
    with pytest.raises(InputError, match=cause):
        read_texts(saved(content, encoding=encoding))


def test_repeated_and_missing_names_lose_no_cell(saved):
    [record] = read_records(saved(",note,text,note\n7,a,b,c\n"))
    assert record.fields == {"(column 1)": "7", "note": "a", "text": "b", "note (column 4)": "c"}


def test_pairs_come_from_a_table_too(saved):
    path = saved("Adversarial\tOriginal\ngo0d\tgood\n", "pairs.tsv")
    assert read_pairs(path) == [("good", "go0d")]


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"))),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_table(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    rows = [["id", "text"], *enumerate(texts)]
    path.write_bytes(table(rows, delimiter=delimiter, quoting=csv.QUOTE_ALL).encode())
    assert [record.texts for record in read_records(path)] == [(text,) for text in texts]


@given(st.lists(st.text('a,;" ', min_size=1), max_size=8))
def test_no_line_with_a_letter_is_dropped(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "messy.csv"
    path.write_text("\n".join(["id,text", *lines]))
    kept = "".join(cell for record in read_records(path) for cell in record.fields.values())
    assert kept.count("a") == "".join(lines).count("a")
