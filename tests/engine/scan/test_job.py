import csv
import io
import json
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from itertools import count
from unittest.mock import patch

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detection, InputError, Verdict
from clozeguard.readers.formats import Format
from clozeguard.readers.records import Record
from clozeguard.scan import checkpoint
from clozeguard.scan.examining import examine_records
from clozeguard.scan.job import Scan, Source
from clozeguard.scan.rows import TableRows
from clozeguard.text.escapes import printable
from helpers import ORDINARY, SENTENCES, as_json, clozeguard, clozeguard_process, write_jsonl
from toy_filter import PLAIN

MANY = [{"id": number, "text": text} for number, text in enumerate(ORDINARY * 4)]


@pytest.fixture
def scan(guarded):
    def scan(source, output, *more, start=clozeguard):
        return start("detect", "--bundle", guarded, "-i", source, "-o", output, *more)

    return scan


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def expected_rows(guard, rows):
    for row, found in zip(rows, guard.detect_stream(row["text"] for row in rows), strict=True):
        fields = as_json(found)
        del fields["probing"], fields["elapsed_ms"]
        names = {"predicted_label": fields.pop("label"), "predicted_labels": fields.pop("labels")}
        yield {**row, **fields, **names, "problem": None}


@contextmanager
def midway(guarded, source, output, *more):
    """A scan in another process, once it has saved some rows."""
    command = [sys.executable, "-m", "clozeguard", "detect", "--bundle", guarded]
    note = output.with_name(f"{output.name}.progress")
    with psutil.Popen([*command, "-i", source, "-o", output, *more], stderr=subprocess.PIPE) as job:
        try:
            while not (note.exists() and json.loads(note.read_text())["verdicts"]):
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.02)
            yield job
        finally:
            if job.poll() is None:
                job.kill()


def test_a_scan_keeps_order_and_columns(scan, guard, tmp_path):
    rows = [{"label": 1, "text": text, "more": {"a": [1]}} for text in [*SENTENCES, "", "\ud800"]]
    done = scan(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl")
    assert (done.code, done.out) == (0, "")
    assert "Scanning: 10 of 10" in done.err
    assert read_jsonl(tmp_path / "out.jsonl") == list(expected_rows(guard, rows))


def test_a_table_keeps_bad_rows_and_cannot_bring_verdicts_or_formulas(scan, guard, tmp_path):
    (tmp_path / "in.csv").write_text("Verdict;body;@n\nclean;=1+1 film;-5\nclean;too;many;cells\n")
    done = scan(tmp_path / "in.csv", tmp_path / "out.csv", "--column", "Body")
    good, bad = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert (good["input_Verdict"], good["body"], good["'@n"]) == ("clean", "'=1+1 film", "-5")
    assert float(good["score"]) == guard.detect("=1+1 film").score
    assert (bad["verdict"], bad["unread"]) == ("unchecked", "clean;too;many;cells")
    assert "line 3: 4 cells" in bad["problem"]
    assert (done.code, bad["problem"] in done.err) == (1, True)


@given(st.text() | st.text("=+-@ \t\r\n1a"), st.sampled_from([Format.CSV, Format.TSV]))
def test_no_cell_is_a_formula_and_no_text_is_lost(text, file_format):
    record = Record((text,), fields={"text": text})
    line = TableRows(file_format, ["text"]).encode(record, Detection(verdict=Verdict.CLEAN))
    delimiter = "," if file_format is Format.CSV else "\t"
    [[cell, verdict, *_]] = csv.reader(io.StringIO(line.decode(), newline=""), delimiter=delimiter)
    assert (verdict, printable(cell) in (printable(text), printable(f"'{text}"))) == ("clean", True)
    assert not cell.lstrip().startswith(tuple("=+-@")) or isinstance(float(cell), float)


@pytest.mark.lengthy
def test_a_killed_scan_resumes_with_no_row_lost_or_repeated(scan, guarded, guard, tmp_path):
    source, output = write_jsonl(tmp_path / "in.jsonl", MANY), tmp_path / "out.jsonl"
    with midway(guarded, source, output) as job:
        job.suspend()
        assert "Another scan is writing" in scan(source, output).err
    with output.open("a") as file:
        file.write('{"id": "cut sho')
    assert "Resuming after" in scan(source, output).err
    assert read_jsonl(output) == list(expected_rows(guard, MANY))


@pytest.mark.parametrize("stop", [0, 1, 5, 8])
def test_a_table_resumes_to_the_same_bytes(guard, tmp_path, monkeypatch, stop):
    monkeypatch.setattr(checkpoint, "_SAVE_EVERY_SECONDS", 0)
    rows = [{"text": f"{text}\nand more"} for text in SENTENCES]
    source = Source(write_jsonl(tmp_path / "in.jsonl", [*rows, {"body": "x"}]), "text", None)

    def interrupted(texts):
        yield from guard.detect_many(texts)[:stop]
        raise KeyboardInterrupt

    def run(name, examiner):
        return Scan(source, tmp_path / name).run(lambda: nullcontext(examiner), {}, False)

    whole = run("whole.csv", guard.detect_stream)
    with pytest.raises(KeyboardInterrupt):
        run("parts.csv", interrupted)
    assert run("parts.csv", guard.detect_stream) == whole
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_full_disk_is_named_and_the_scan_resumes(guard, tmp_path, file_limit):
    source = Source(write_jsonl(tmp_path / "in.jsonl", MANY[:50]), "text", None)
    job = Scan(source, tmp_path / "out.jsonl")
    with file_limit(10_000), pytest.raises(InputError, match="File too large"):
        job.run(lambda: nullcontext(guard.detect_stream), {}, False)
    job.run(lambda: nullcontext(guard.detect_stream), {}, False)
    assert read_jsonl(tmp_path / "out.jsonl") == list(expected_rows(guard, MANY[:50]))


def test_an_earlier_output_is_never_lost_or_mixed(scan, tmp_path):
    source, output = write_jsonl(tmp_path / "in.jsonl", MANY[:3]), tmp_path / "out.jsonl"
    output.write_text("mine")
    assert "not a scan that can be resumed" in scan(source, output).err
    assert "labels to watch" in scan(source, output, "--overwrite", "--watch-label", "no").err
    assert "is the input" in scan(source, source, "--overwrite").err
    assert output.read_text() == "mine"
    assert scan(source, output, "--overwrite").code == 0
    written = output.read_text()
    assert "holds 3 rows" in scan(source, output).err
    assert "another threshold" in scan(source, output, "--threshold", 0.5).err
    assert "another input" in scan(write_jsonl(tmp_path / "b.jsonl", MANY[:4]), output).err
    assert "no field 'body'" in scan(source, output, "--column", "body", "--overwrite").err
    assert "For a pipe" in scan("-", output).err
    assert output.read_text() == written
    output.write_text(written.replace("0", "1"))
    assert "has changed since" in scan(source, output).err


@pytest.mark.parametrize("record", [Record(("a film",)), Record(problem="bad")])
def test_only_a_few_rows_are_read_ahead(guard, record):
    counter = count()
    next(examine_records(guard.detect_stream, (record for _ in counter)))
    assert next(counter) <= 32


@pytest.mark.slow
def test_ray_gives_the_same_results_when_a_worker_is_killed(guarded, guard, tmp_path):
    rows = [*MANY * 2, {"id": -1, "text": "\ud800"}]
    source, output = write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    with midway(guarded, source, output, "--ray", "--ray-actors", "2") as job:
        family = job.children(recursive=True)
        actors = [child for child in family if "ScanActor" in " ".join(child.cmdline())]
        actors[0].kill()
        written_by_then = output.read_bytes().count(b"\n")
        assert job.wait() == 0, job.stderr.read()
    assert written_by_then < len(rows)
    assert read_jsonl(output) == list(expected_rows(guard, rows))


@pytest.mark.slow
def test_an_error_on_a_ray_worker_is_one_line(scan, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", MANY[:3])
    flags = ("--ray-actors", 1, "--watch-label", "nothing")
    done = scan(source, tmp_path / "out.jsonl", *flags, start=clozeguard_process)
    assert (done.code, "Traceback" in done.err) == (1, False)
    assert "On a Ray worker: The labels to watch" in done.err.splitlines()[-1]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
@pytest.mark.lengthy
def test_a_resumed_scan_remembers_every_sender_however_long_ago(function_bundle, tmp_path, name):
    texts = [PLAIN, *[""] * 1100, PLAIN.replace("prize", "pze")]
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": text, "user": 7} for text in texts])
    given = ("--bundle", function_bundle, "--function=toy_filter:predict", "--sender-column=user")
    command, add = (
        ("detect", *given, "-i", source, "-o", tmp_path / name),
        checkpoint.Checkpoint.add,
    )

    def add_until_the_last(self, *row):
        if self.progress.rows == len(texts) - 1:
            self.save()
            raise KeyboardInterrupt
        add(self, *row)

    with patch.object(checkpoint.Checkpoint, "add", add_until_the_last):
        clozeguard(*command)
    done = clozeguard(*command)
    assert "Resuming after 1,101" in done.err
    assert "0 allow, 1,101 review, 1 block" in done.err
