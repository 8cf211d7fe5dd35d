"""One scan, from its checks to its summary."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from clozeguard.bundle import file_digest
from clozeguard.errors import InputError
from clozeguard.progress import report, with_progress
from clozeguard.readers import STDIN, Record, read_records
from clozeguard.readers.formats import Format, format_of, is_gzipped
from clozeguard.readers.records import with_column
from clozeguard.scan.checkpoint import Checkpoint, Progress, discard, open_checkpoint
from clozeguard.scan.examining import Detect, Senders, examine_records, has_failed
from clozeguard.scan.packing import check_packable, pack, sheet_text
from clozeguard.scan.rows import JsonRows, TableRows, ValueRows, columns_in

# Excel's limit, with room for ours. JSONL rows may each bring new fields.
_MOST_TABLE_COLUMNS = 16_384 - 20
# On resuming, so many rows are examined again, to remember what their senders had stopped.
_ROWS_RECALLED = 1000

Start = Callable[[], AbstractContextManager[Detect]]


@dataclass(frozen=True)
class Source:
    path: Path
    column: str
    file_format: Format | None
    second_column: str | None = None
    sender_column: str | None = None

    @property
    def resolved_format(self) -> Format:
        return self.file_format or format_of(self.path)

    def records(self) -> Iterator[Record]:
        columns = [self.column, *filter(None, [self.second_column])]
        records = read_records(self.path, columns, self.file_format)
        return (
            with_column(self.path, records, self.sender_column) if self.sender_column else records
        )

    def identity(self) -> dict[str, object]:
        columns = {"column": self.column, "second column": self.second_column}
        columns["sender column"] = self.sender_column
        return {"input": file_digest(self.path), **columns, "format": self.resolved_format}


class _Survey(NamedTuple):
    rows: int
    columns: list[str]
    """Where a table is to hold them."""
    longest_cell: int


class Scan:
    def __init__(self, source: Source, output: Path) -> None:
        """Read the input through once, so that a wrong file is refused before any model loads."""
        if source.path.exists() != source.path.is_file() or source.path == STDIN:
            raise InputError("--output takes a file as --input. For a pipe, redirect --json.")
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is no file, so a scan could not resume. Redirect --json.")
        if output.exists() and source.path.exists() and output.samefile(source.path):
            raise InputError(f"{output} is the input. Name another file for the output.")
        self._source, self._output = source, output
        self._format = format_of(output)
        self._total, self._columns, longest_cell = _survey(source, self._format)
        if self._format.is_binary:
            check_packable(output, self._format, self._total, longest_cell)

    def run(
        self,
        start: Start,
        detector_identity: dict[str, object],
        overwrite: bool,
        senders: Senders | None = None,
    ) -> Progress:
        self._senders = senders
        job = self._source.identity() | detector_identity
        spool = self._output.with_name(f"{self._output.name}.partial")
        with open_checkpoint(self._output, job, overwrite) as checkpoint:
            if not (self._format.is_binary or is_gzipped(self._output)):
                return self._fill(checkpoint, start)
            if checkpoint.progress.rows < self._total:
                with open_checkpoint(spool, job, overwrite) as spooled:
                    self._fill(spooled, start, also_begin=checkpoint)
                is_parquet = self._source.resolved_format is Format.PARQUET
                added = columns_in(spooled.progress.format_version)
                with checkpoint.at_once(spooled.progress) as file:
                    pack(
                        spool, file, self._format, added, self._source.path if is_parquet else None
                    )
            discard(spool)
        return checkpoint.progress

    def _fill(
        self, checkpoint: Checkpoint, start: Start, also_begin: Checkpoint | None = None
    ) -> Progress:
        done, left = checkpoint.progress.rows, self._total - checkpoint.progress.rows
        if left:
            if done:
                report(f"Resuming after {done:,} of {self._total:,} rows.")
            rows = self._rows(checkpoint.progress.format_version)
            with start() as examiner:
                for each in filter(None, [also_begin, checkpoint]):
                    each.begin()
                if not checkpoint.progress.size:
                    checkpoint.add(rows.header)
                again = min(done, _ROWS_RECALLED) if self._senders else 0
                records = islice(self._source.records(), done - again, None)
                examined = islice(examine_records(examiner, records, self._senders), again, None)
                for record, found in with_progress(examined, left, "Scanning"):
                    if record.problem:
                        report(record.problem)
                    line = rows.encode(record, found)
                    checkpoint.add(line, found, has_failed(record, found))
                checkpoint.save()
            if file_digest(self._source.path) != checkpoint.progress.job["input"]:
                raise InputError(f"{self._source.path} changed during the scan. Scan a copy of it.")
        return checkpoint.progress

    def _rows(self, version: int) -> JsonRows | TableRows | ValueRows:
        if self._format.is_binary:
            return ValueRows(self._columns, version)
        if self._format.is_table:
            return TableRows(self._format, self._columns, version)
        return JsonRows(version)


def _survey(source: Source, output: Format) -> _Survey:
    columns: dict[str, None] = {}
    total, readable, longest, first_problem = 0, 0, 0, None
    for record in source.records():
        total, readable = total + 1, readable + (not record.problem)
        first_problem = first_problem or record.problem
        if output.is_table or output.is_binary:
            columns.update(dict.fromkeys(record.fields))
        if output is Format.XLSX:
            longest = max([longest, *map(len, map(sheet_text, record.fields.values()))])
        if len(columns) > _MOST_TABLE_COLUMNS:
            raise InputError(f"{source.path} has too many fields for a table. Write JSONL.")
    if not readable:
        raise InputError(first_problem or f"{source.path} holds no text.")
    return _Survey(total, list(columns), longest)
