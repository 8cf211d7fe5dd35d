import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import InputError
from clozeguard.readers.formats import Format
from clozeguard.readers.records import read_pairs, read_records, read_texts

CLEAN = '{"text": "café"}\n{"text": "two"}\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n \n"),
        CLEAN.replace("\n", "\n\ufeff"),
        CLEAN.replace("text", "Text"),
        CLEAN.rstrip(),
    ],
)
def test_jsonl_as_people_save_it(tmp_path, content):
    path = tmp_path / "texts.JSONL"
    path.write_bytes(content.encode())
    assert read_texts(path) == ["café", "two"]


def test_a_text_file_keeps_a_record_for_each_line(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_bytes("\ufeffone\u2028line\r\n\r\n{two}".encode())
    assert [record.texts for record in read_records(path)] == [
        ("one\u2028line",),
        ("",),
        ("{two}",),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "not one JSON object"),
        (b'["text"]', "not one JSON object"),
        (b'{"body": "x"}', "no field 'text' among ['body']"),
        (b'{"TEXT": "x", "Text": "y"}', "no field 'text'"),
        (b'{"text": null}', "not a string"),
        (b'{"text": "caf\xe9"}', "save the file as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_a_bad_row_is_reported_with_its_line_and_the_rest_is_read(tmp_path, line, cause, caplog):
    path = tmp_path / "texts.jsonl"
    path.write_bytes(b'{"text": "one"}\n' + line + b'\n{"text": "three"}\n')
    first, bad, last = read_records(path)
    assert (first.texts, last.texts) == (("one",), ("three",))
    assert "line 2: " in bad.problem
    assert cause in bad.problem
    assert (read_texts(path), bad.problem in caplog.text) == (["one", "three"], True)


def test_no_line_of_utf16_is_misread(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_bytes("one\r\ntwo\r\n".encode("utf-16"))
    assert {"UTF-8" in record.problem for record in read_records(path)} == {True}


def test_a_table_needs_a_header_unless_it_is_read_as_text(tmp_path):
    path = tmp_path / "texts.csv"
    path.write_text("one, two\n")
    with pytest.raises(InputError, match=r"no header names 'text'.*'one, two'.*--column"):
        read_texts(path)
    assert read_texts(path, file_format=Format.TEXT) == ["one, two"]


def test_missing_and_empty_files_are_named(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_pairs(tmp_path / "pairs.jsonl")
    (tmp_path / "pairs.jsonl").touch()
    with pytest.raises(InputError, match="holds no text"):
        read_pairs(tmp_path / "pairs.jsonl")


@given(st.lists(st.text()), st.booleans())
def test_any_text_survives_jsonl(tmp_path_factory, texts, escaped):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    lines = (json.dumps({"text": text}, ensure_ascii=escaped) + "\n" for text in texts)
    path.write_bytes("".join(lines).encode())
    assert [record.texts for record in read_records(path)] == [(text,) for text in texts]
