"""Parquet, gzip and xlsx, in and out, and rows that must neither merge nor shift."""

import csv
import gzip
import io
import json
import re
import subprocess
import sys
from contextlib import nullcontext
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from clozeguard import Detection, InputError, Verdict
from clozeguard.readers import lines
from clozeguard.readers import parquet as parquet_reader
from clozeguard.readers.records import read_pairs, read_records, read_texts
from clozeguard.scan import checkpoint
from clozeguard.scan.job import Scan, Source
from clozeguard.scan.on_ray import count_actors
from helpers import SENTENCES, clozeguard, clozeguard_process, write_jsonl

TEXTS = [*SENTENCES[:3], "=1+1", "two\nlines, \x1b[2J _x0041_"]
NAMES = ["a.parquet", "a.xlsx", "a.csv.gz", "a.tsv.gz", "a.JSONL.GZ"]


def save_sheets(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.fixture
def scan(guard):
    def scan(source, output, examiner=guard.detect_stream, identity=None, overwrite=False):
        Scan(Source(source, "text", None), output).run(
            lambda: nullcontext(examiner), identity or {}, overwrite
        )
        return output

    return scan


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "in.jsonl", [{"id": n, "text": t} for n, t in enumerate(TEXTS)])


@pytest.mark.parametrize("name", NAMES)
def test_each_format_is_written_and_read_back(scan, source, guard, tmp_path, name):
    rows = list(read_records(scan(source, tmp_path / name)))
    expected = [*TEXTS[:3], "'=1+1", "two\nlines, \\x1b[2J _x0041_"] if "sv" in name else TEXTS
    assert [row.texts[0] for row in rows] == expected
    assert [float(row.fields["score"]) for row in rows] == pytest.approx(
        [each.score for each in guard.detect_many(TEXTS)]
    )
    assert (tmp_path / name).read_bytes()[:2] in (b"PA", b"PK", b"\x1f\x8b")
    assert sorted(path.name for path in tmp_path.glob("a.*")) == [name, f"{name}.progress"]


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_packed_scan_resumes_and_is_never_done_twice(
    scan, source, guard, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(checkpoint, "_SAVE_EVERY_SECONDS", 0)
    output, asked = tmp_path / name, []

    def interrupted(texts):
        yield from guard.detect_many(texts)[:3]
        raise KeyboardInterrupt

    def counting(texts):
        return guard.detect_stream(asked.append(text) or text for text in texts)

    def cut_short(_scan, _spool, file, _added):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    with pytest.raises(KeyboardInterrupt):
        scan(source, output, interrupted)
    with monkeypatch.context() as full_disk, pytest.raises(InputError, match="No space left"):  # noqa: PT012
        full_disk.setattr(Scan, "_pack", cut_short)
        scan(source, output, counting)
    for _ in range(2):
        assert len(read_texts(scan(source, output, counting))) == len(TEXTS)
    assert asked == TEXTS[3:]
    (tmp_path / f"mine.{name}").write_text("mine")
    with pytest.raises(InputError, match="not a scan that can be resumed"):
        scan(source, tmp_path / f"mine.{name}")


def test_parquet_keeps_its_types_and_the_place_of_a_null(scan, tmp_path):
    columns = {
        "Text": ["a film", None, "good"],
        "when": [datetime(2020, 1, 2)] * 3,
        "price": [Decimal("1.50")] * 3,
        "tags": [[float("nan")], [], None],
    }
    parquet.write_table(given := pyarrow.table(columns), tmp_path / "in.parquet", row_group_size=2)
    written = parquet.read_table(scan(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert written.schema.types[:4] == parquet.read_schema(tmp_path / "in.parquet").types
    assert written["when"] == given["when"]
    assert written["reason"].to_pylist() == [None, "invalid_text", None]
    first = scan(tmp_path / "in.parquet", tmp_path / "out.jsonl").read_text().splitlines()[0]
    assert '"when": "2020-01-02T00:00:00", "price": "1.50", "tags": ["nan"]' in first


def test_mixed_json_fields_lose_nothing_in_parquet(scan, tmp_path):
    rows = [
        {"text": "a", "n": 1, "id": 2**60, "any": 1},
        {"text": "\ud800", "n": 0.5, "id": 1, "any": [True]},
    ]
    written = parquet.read_table(
        scan(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out.parquet")
    )
    assert [written[name].to_pylist() for name in ("n", "id", "any")] == [
        [1, 0.5],
        [2**60, 1],
        ["1", "[true]"],
    ]


def test_a_workbook_is_read_as_people_save_it(tmp_path):
    rows = [
        ["Export"],
        [],
        ["id", " Text "],
        [1, "one"],
        [],
        [2, 42, "a note"],
        ["id", "Text"],
        [3],
    ]
    path = save_sheets(tmp_path / "a.xlsx", notes=[["hello"]], posts=rows)
    records = list(read_records(path))
    assert [(each.line, *each.texts) for each in records] == [(4, "one"), (6, "42"), (8, "")]
    assert records[1].fields["(column 3)"] == "a note"
    with pytest.raises(InputError, match="'one' and 'two' each have 'text'"):
        read_texts(save_sheets(path, one=rows, two=rows))
    assert read_pairs(save_sheets(path, a=[["original", "adversarial"], ["a", "b"]])) == [
        ("a", "b")
    ]


def test_what_a_sheet_cannot_hold_is_refused_before_the_scan(scan, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "a" * 32_768}])
    with pytest.raises(InputError, match="a cell 32,767 characters"):
        scan(source, tmp_path / "out.xlsx", examiner=None)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.parquet", b"text\nhello\n", "as Parquet"),
        ("a.xlsx", b"text\nhello\n", "as an xlsx workbook"),
        ("a.txt.gz", b"hello\n", "Not a gzipped file"),
        ("a.txt.gz", gzip.compress(b"hello\n")[:-6], "ended before"),
        ("a.txt", gzip.compress(b"hello\n", mtime=0), "is gzip"),
        ("a.csv", b"PAR1\x15\x04", "is Parquet"),
        ("a.csv.zst", b"", "does not know"),
        ("a.xls", b"", "does not know"),
    ],
    ids=range(8),
)
def test_a_file_that_is_not_what_it_is_named_is_never_scanned_as_text(
    tmp_path, name, content, cause
):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_texts(tmp_path / name)


def test_an_endless_line_is_one_bad_row(tmp_path):
    (tmp_path / "a.gz").write_bytes(
        gzip.compress(b"a" * (2 * lines.LONGEST_LINE + 5) + b"\nnext\n", 1)
    )
    bad, good = read_records(tmp_path / "a.gz")
    assert ("line 1: over 10,000,000" in bad.problem, good.texts) == (True, ("next",))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [['1|"one', "2|two, too", '3|three"'], ['1|"one|5', '2|two"|4'], ['ham|"one', 'spam|two"']],
)
def test_two_stray_quotes_merge_no_rows(tmp_path, delimiter, rows):
    header = "|".join(["id", "text", "stars"][: rows[0].count("|") + 1])
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]).replace("|", delimiter))
    first, *others = read_records(tmp_path / "a.csv")
    assert len(others) == len(rows) - 1
    # Plain TSV has no quoting.
    assert first.texts == ('"one',) if delimiter == "\t" else "line 2: " in first.problem


@pytest.mark.parametrize(
    ("content", "is_doubtful"),
    [
        ('id,text\n1,"Hi\nthere,you"', True),
        ('text\n"one\ntwo"', True),
        ('id,text\n1,"one\ntwo"', False),
    ],
)
def test_a_cell_of_several_lines_stays_whole_and_is_named_if_in_doubt(
    tmp_path, caplog, content, is_doubtful
):
    (tmp_path / "a.csv").write_text(content)
    assert read_texts(tmp_path / "a.csv") == [content.split('"')[1]]
    assert ("lines 2 to 3" in caplog.text) == is_doubtful


@pytest.mark.lengthy
def test_a_lone_carriage_return_shifts_no_verdict(guarded, guard, tmp_path):
    (tmp_path / "a.txt").write_bytes(content := b"one\rline\r\ngood\n")
    assert read_texts(tmp_path / "a.txt") == ["one\rline", "good"]
    rows = clozeguard_process("detect", "--bundle", guarded, "--json", stdin=content).rows
    assert [row["word_count"] for row in rows] == [2, 1]


def test_numbers_that_json_lacks_stay_valid(scan, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a", "n": [1e999, -Infinity, NaN]}\n{"text": NaN}')
    written = scan(tmp_path / "in.jsonl", tmp_path / "out.jsonl").read_text().splitlines()
    good, bad = (json.loads(line, parse_constant=pytest.fail) for line in written)
    assert (good["n"], bad["verdict"]) == (["1e999", "-Infinity", "NaN"], "unchecked")


def test_a_table_holds_nothing_that_steers_a_terminal(scan, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "a\x1b]0;b\x07\x9b\rc", "\x1b": 1}])
    written = scan(source, tmp_path / "out.csv").read_bytes().decode()
    assert list(csv.reader(io.StringIO(written)))[1][0] == r"a\x1b]0;b\x07\x9b\rc"
    assert "\x1b" not in written


def test_another_version_goes_on_and_says_so(scan, source, tmp_path, caplog):
    for version in ("0.2.0", "0.3.0"):
        scan(source, tmp_path / "out.csv", identity={"version": version})
    assert "begun with version 0.2.0, and this is 0.3.0" in caplog.text


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
@pytest.mark.parametrize("flags", [["--json"], []])
@pytest.mark.lengthy
def test_a_full_disk_on_stdout_is_one_line(guarded, flags):
    command = [sys.executable, "-m", "clozeguard", "detect", "--bundle", guarded, "--device=cpu"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*command, *flags, "a film"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (
        1,
        b"Error: Cannot use the output: No space left on device.\n",
    )


def test_ray_is_asked_only_for_actors_that_fit():
    nodes = [{"CPU": 2, "GPU": 1}, {"CPU": 2}]
    assert [count_actors(nodes, 1, 0, None), count_actors(nodes, 1, 1, 3)] == [4, 1]
    with pytest.raises(Exception, match="needs 4 CPUs"):
        count_actors(nodes, 4, 0, 1)


def test_the_version_is_printed():
    assert clozeguard("--version").out.startswith("clozeguard 0.")


@pytest.mark.parametrize("header", ["id,kind,body", ",kind,body", "id, kind, body"])
def test_a_data_row_is_never_taken_for_the_header(tmp_path, header):
    rows = [header, "1,image,a", "2,text,you cl0wn", "3,text,cold soup"]
    (table := tmp_path / "a.csv").write_text("\n".join(rows))
    for path in (table, save_sheets(tmp_path / "a.xlsx", chat=[row.split(",") for row in rows])):
        with pytest.raises(InputError, match=r"header (that )?names 'text'"):
            read_texts(path)
        assert read_texts(path, "body") == ["a", "you cl0wn", "cold soup"]


@pytest.mark.parametrize("saved", ["<v></v>", "<v>0</v>"])
def test_a_text_that_was_saved_as_a_formula_is_a_bad_row(tmp_path, saved):
    book = save_sheets(tmp_path / "plain.xlsx", a=[["text"], ["a"], ["=) you cl0wn"], [0], ["b"]])
    with ZipFile(book) as old, ZipFile(path := tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v></v>|<v ?/>", saved.encode(), old.read(name)))
    first, bad, *rest = read_records(path)
    assert [each.texts for each in (first, *rest)] == [("a",), ("0",), ("b",)]
    assert ("saved as a formula" in bad.problem, bad.fields) == (True, {"text": "=) you cl0wn"})


def test_escaped_emoji_are_joined_and_other_text_stays(tmp_path):
    book = save_sheets(tmp_path / "a.xlsx", a=[["text"], ["a _xD83D__xDE00_ _x0041_"]])
    assert read_texts(book) == ["a 😀 _x0041_"]


def test_legends_and_hidden_copies_are_passed_over_and_a_sheet_can_be_named(tmp_path):
    legend = [["column", "meaning"], ["text", "The post"]]
    sheets = {"legend": legend, "old": [["text"], ["a"]], "new": [["text"], ["b"]]}
    book = openpyxl.load_workbook(path := save_sheets(tmp_path / "a.xlsx", **sheets))
    assert [each.texts for each in read_records(path, sheet="Old")] == [("a",)]
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert read_texts(path) == ["b"]


def test_dates_stay_dates_in_a_workbook_and_no_temporary_file_stays(scan, tmp_path):
    book = save_sheets(tmp_path / "a.xlsx", a=[["at", "text"], [datetime(2024, 3, 5), "a film"]])
    (left := tmp_path / "b.xlsx.partial.d").mkdir()
    (left / "openpyxl.abc").touch()
    sheet = openpyxl.load_workbook(scan(book, tmp_path / "b.xlsx")).active
    assert (sheet["A2"].value, left.exists()) == (datetime(2024, 3, 5), False)


def test_columns_that_python_cannot_hold_pass_through(scan, tmp_path):
    columns = {
        "text": ["a film", "a room"],
        "at": pyarrow.array([1700000000123456789, None], pyarrow.timestamp("ns")),
        "day": pyarrow.array([-719528, 3_000_000], pyarrow.date32()),
        "days": pyarrow.array([[3_000_000], []], pyarrow.list_(pyarrow.date32())),
    }
    parquet.write_table(table := pyarrow.table(columns), path := tmp_path / "a.parquet")
    with patch.object(parquet_reader, "_values", wraps=parquet_reader._values) as decoded:
        written = parquet.read_table(scan(path, tmp_path / "b.parquet"))
    assert written.select(list(columns)).equals(table)
    assert {str(call.args[0].type) for call in decoded.call_args_list} == {"string"}
    first, _ = map(json.loads, scan(path, tmp_path / "b.jsonl").read_text().splitlines())
    assert (first["at"][-9:], first["day"], first["reason"]) == ("123456789", "0000-01-01", None)
    with pytest.raises(InputError, match="is a folder"):
        scan(tmp_path, tmp_path / "c.jsonl")


def test_a_bad_row_is_named_and_refuses_no_file(tmp_path, caplog):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}, {"text": None}, {"text": "b"}])
    assert read_texts(path) == ["a", "b"]
    assert ("line 2" in caplog.text, "Left out 1 of the 3 rows" in caplog.text) == (True, True)
    (path := tmp_path / "a.tsv").write_text('id\ttext\n1\t"Hello" he said\n2\t"so\n3\ta\0\n')
    assert (read_texts(path), "NUL" in caplog.text) == (['"Hello" he said', '"so'], True)


ROWS = [{"text": "one, [two]"}, {"text": "}{ three"}, {"text": "four"}]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\ufeff\n[\r\n" + ",\r\n".join(map(json.dumps, ROWS)) + "\r\n]",
        "[" + ",\n".join(map(json.dumps, ROWS)) + "]\n",
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        json.dumps([row["text"] for row in ROWS]),
    ],
)
def test_json_that_is_not_one_object_a_line_gives_every_row(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    assert read_texts(tmp_path / "a.json") == [row["text"] for row in ROWS]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps({"name": "chat", "messages": ROWS}, indent=1), "its rows under 'messages'"),
        (json.dumps({"data": {"items": ROWS}}), "its rows under 'data.items'"),
        (json.dumps(ROWS, indent=1)[:-2], "ends before its array does"),
        ('[\n{"text": "a"},\n{"text": b}\n]', "line 3: not valid JSON"),
    ],
)
def test_other_json_is_named_once_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        list(read_records(tmp_path / "a.json"))


def test_a_categorical_column_does_not_bloat_the_output(tmp_path):
    names = pyarrow.array(f"category {at * 7919 % 5000}" for at in range(10_000))
    table = pyarrow.table({"text": ["a"] * len(names), "kind": names.dictionary_encode()})
    parquet.write_table(table, source := tmp_path / "in.parquet")

    def clear(texts):
        return (Detection(verdict=Verdict.CLEAN) for _ in texts)

    scan = Scan(Source(source, "text", None), output := tmp_path / "out.parquet")
    scan.run(lambda: nullcontext(clear), {}, overwrite=False)
    assert parquet.read_table(output, columns=table.column_names) == table
    assert output.stat().st_size < 2 * source.stat().st_size
