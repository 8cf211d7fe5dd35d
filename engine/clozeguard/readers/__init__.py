"""Users' files: texts, tables and attack logs."""

from clozeguard.readers.formats import Format
from clozeguard.readers.lines import STDIN
from clozeguard.readers.records import Record, all_good, read_pairs, read_records, read_texts
