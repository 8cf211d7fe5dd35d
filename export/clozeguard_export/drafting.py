"""What every bundle has beside its models. It needs no PyTorch."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from clozeguard.bundle import file_digest, write_record
from clozeguard.bundle.manifest import (
    FORMAT_VERSION,
    LEXICON,
    MANIFEST,
    Bundle,
    Graphs,
    Manifest,
    MlmSpec,
    VictimSpec,
)
from clozeguard.bundle.private import without_places
from clozeguard.bundle.thesaurus import THESAURUS, Thesaurus
from clozeguard.models import MAX_CHARACTERS
from clozeguard.text.word_lists import WORD_LIST, installed_word_list
from clozeguard_export import stock
from clozeguard_export.convert.staging import staged

NO_GRAPHS = Graphs(None, None, None, None)


def bundle_with_no_model(output: Path, spec: VictimSpec, precision: str) -> Bundle:
    """For a function that is guarded with no masked model."""
    with staged(output) as draft:
        finish_draft(draft, describe_draft(draft, precision, spec, None, NO_GRAPHS), output, True)
    return Bundle.open(output)


def describe_draft(
    draft: Path,
    precision: str,
    victim: VictimSpec,
    mlm: MlmSpec | None,
    graphs: Graphs,
    lexicon: Sequence[str] = (),
    thesaurus: Thesaurus | None = None,
) -> Manifest:
    """It adds the word lists to the models' files that are there."""
    (draft / LEXICON).write_text("\n".join(lexicon), encoding="utf-8")
    files = {path.name: file_digest(path) for path in sorted(draft.iterdir())}
    resources = {WORD_LIST: installed_word_list()} | ({THESAURUS: thesaurus} if thesaurus else {})
    for name, record in resources.items():
        write_record(draft / name, record)
    limits = {"max_characters": MAX_CHARACTERS}
    digests = {name: file_digest(draft / name) for name in resources}
    return Manifest(FORMAT_VERSION, precision, victim, mlm, graphs, limits, {}, {}, files, digests)


def finish_draft(draft: Path, manifest: Manifest, output: Path, force: bool) -> None:
    """With what still holds of the bundle that it will replace."""
    manifest = replace(
        stock.keep_word_lists(output, manifest), format_version=manifest.oldest_format
    )
    stock.add_stock_calibrations(bundle := Bundle(draft, manifest))
    stock.keep_calibrations(output, bundle)
    if not force:
        stock.refuse_to_lose_calibrations(output, bundle)
    write_record(draft / MANIFEST, without_places(manifest, output))
