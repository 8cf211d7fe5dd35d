"""One scan, from its checks to its summary."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from clozeguard.bundle import file_digest
from clozeguard.errors import InputError, OutageError
from clozeguard.progress import report, with_progress
from clozeguard.readers import STDIN, Record, read_records
from clozeguard.readers.formats import Format, format_of, is_gzipped
from clozeguard.readers.records import with_column
from clozeguard.scan.checkpoint import Checkpoint, Progress, discard, open_checkpoint
from clozeguard.scan.examining import Detect, Senders, examine_records, has_failed
from clozeguard.scan.packing import check_packable, sheet_text, to_gzip, to_parquet, to_xlsx
from clozeguard.scan.rows import JsonRows, TableRows, ValueRows, columns_in

# Excel's limit, with room for ours. JSONL rows may each bring new fields.
_MOST_TABLE_COLUMNS = 16_384 - 20

Start = Callable[[], AbstractContextManager[Detect]]


@dataclass(frozen=True)
class Source:
    path: Path
    column: str
    file_format: Format | None
    second_column: str | None = None
    sender_column: str | None = None
    sheet: str | None = None

    @property
    def resolved_format(self) -> Format:
        return self.file_format or format_of(self.path)

    def records(self, whole: bool) -> Iterator[Record]:
        """Unless they are to be `whole`, the columns that we do not read may come as None."""
        columns = [self.column, *filter(None, [self.second_column])]
        others = None if whole else list(filter(None, [self.sender_column]))
        records = read_records(
            self.path, columns, self.file_format, others=others, sheet=self.sheet
        )
        return (
            with_column(self.path, records, self.sender_column) if self.sender_column else records
        )

    def identity(self) -> dict[str, object]:
        columns = {"column": self.column, "second column": self.second_column}
        columns |= {"sender column": self.sender_column, "sheet": self.sheet}
        return {"input": file_digest(self.path), **columns, "format": self.resolved_format}


class _Survey(NamedTuple):
    rows: int
    columns: list[str]
    """Where a table is to hold them."""
    longest_cell: int


class Scan:
    def __init__(self, source: Source, output: Path) -> None:
        """Read the input through once, so that a wrong file is refused before any model loads."""
        is_pipe = source.path.exists() and not (source.path.is_file() or source.path.is_dir())
        if is_pipe or source.path == STDIN:
            raise InputError("--output takes a file as --input. For a pipe, redirect --json.")
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is no file, so a scan could not resume. Redirect --json.")
        if output.exists() and source.path.exists() and output.samefile(source.path):
            raise InputError(f"{output} is the input. Name another file for the output.")
        self._source, self._output = source, output
        self._format = format_of(output)
        # Then the input's columns go straight to the output, and never through Python.
        self._copies_columns = source.resolved_format is self._format is Format.PARQUET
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
                added = columns_in(spooled.progress.format_version)
                with checkpoint.at_once(spooled.progress) as file:
                    self._pack(spool, file, added)
            discard(spool)
        return checkpoint.progress

    def _pack(self, spool: Path, file: BinaryIO, added: Sequence[str]) -> None:
        if self._format is Format.XLSX:
            is_typed = self._source.resolved_format.is_binary
            to_xlsx(spool, file, self._columns, self._source.records(True) if is_typed else ())
        elif self._format is Format.PARQUET:
            to_parquet(spool, file, added, self._source.path if self._copies_columns else None)
        else:
            to_gzip(spool, file)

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
                records = self._source.records(not self._copies_columns)
                if self._senders and done:
                    written = rows.decode(checkpoint.lines())
                    for findings, record in zip(written, records, strict=False):
                        self._senders.recall(record, findings)
                else:
                    records = islice(records, done, None)
                examined = examine_records(examiner, records, self._senders)
                try:
                    for record, found in with_progress(examined, left, "Scanning"):
                        if record.problem:
                            report(record.problem)
                        line = rows.encode(record, found)
                        checkpoint.add(line, found, has_failed(record, found))
                except OutageError:
                    checkpoint.save()
                    raise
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
    for record in source.records(whole=output is Format.XLSX):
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
