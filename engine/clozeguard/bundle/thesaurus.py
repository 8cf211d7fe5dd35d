"""For each word, the words that it may have been put in place of."""

import msgspec

from clozeguard.bundle.manifest import EXPORT_AGAIN, Bundle
from clozeguard.bundle.storage import read_record

FORMAT_VERSION = 1
THESAURUS = "thesaurus.json"


class Thesaurus(msgspec.Struct, frozen=True):
    format_version: int = FORMAT_VERSION
    credit: str = ""
    entries: dict[str, str] = {}
    """Synonyms that the masked model has one token for, commonest first, between spaces."""

    def synonyms(self, word: str) -> list[str]:
        return self.entries.get(word.lower(), "").split()


def read_thesaurus(bundle: Bundle) -> Thesaurus:
    if THESAURUS not in bundle.manifest.resources:
        return Thesaurus()
    return read_record(bundle.folder / THESAURUS, Thesaurus, FORMAT_VERSION, EXPORT_AGAIN)
