"""Makes bundles of the tiny models. `make tiny-bundle` stores those for the engine's tests."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from clozeguard.bundle import write_record
from clozeguard.bundle.thesaurus import THESAURUS, Thesaurus
from clozeguard.profiles import PAPER_PROFILES
from clozeguard.text.word_lists import WORD_LIST
from helpers import ORDINARY, TINY, benchmark, clozeguard, rehash, set_threshold, write_jsonl

GUARD_FILES = {"--pairs": "pairs.jsonl", "--fit-clean": "fit.jsonl", "--clean": "clean.jsonl"}


def export_tiny(folder, victim, mlm, precision):
    from clozeguard_export.exporter import export_bundle

    export_bundle(folder, victim, mlm, precision)
    for profile in PAPER_PROFILES:
        set_threshold(folder, profile, 0.1)
    return folder


def write_guard_files(folder, bundle):
    pairs, fit, clean = (folder / name for name in GUARD_FILES.values())
    for half, path in enumerate((fit, clean)):
        write_jsonl(path, [{"text": text} for text in ORDINARY[half::2]])
    done = benchmark("greedy-attack", "--confidence=0", "--bundle", bundle, "-i", fit, "-o", pairs)
    assert done.code == 0, done.err
    return {flag: folder / name for flag, name in GUARD_FILES.items()}


def fit_guard(bundle, guard_files):
    return _calibrate(bundle, *(part for each in guard_files.items() for part in each), "--fpr=0.2")


def block_spam(bundle):
    traffic = write_jsonl(bundle.parent / "traffic.jsonl", [{"text": text} for text in ORDINARY])
    return _calibrate(bundle, "--clean", traffic, "--block=spam")


def _calibrate(bundle, *arguments):
    done = clozeguard("calibrate", "--bundle", bundle, *arguments)
    assert done.code == 0, done.err
    return bundle


def _store(scratch):
    """Without WordNet's synonyms and wordfreq's words, which are not ours to commit."""
    from tiny_models import save_masked_model, save_victim

    models = save_victim(scratch / "victim"), save_masked_model(scratch / "mlm")
    bundle = export_tiny(scratch / "bundle", *models, "int8")
    words = sorted({word.lower() for text in ORDINARY for word in text.split()})
    entries = {word: f"{words[at - 1]} {words[at - 2]}" for at, word in enumerate(words)}
    write_record(bundle / THESAURUS, Thesaurus(entries=entries | {"movie": "film story"}))
    rehash(bundle, THESAURUS)
    shutil.rmtree(TINY, ignore_errors=True)
    shutil.copytree(bundle, TINY / "bundle", ignore=shutil.ignore_patterns(WORD_LIST))
    files = write_guard_files(TINY, bundle)
    for name, fit in {"guarded": lambda own: fit_guard(own, files), "blocking": block_spam}.items():
        fitted = fit(shutil.copytree(bundle, scratch / name))
        shutil.copytree(
            fitted / "calibrations", TINY / name, ignore=shutil.ignore_patterns("flips*")
        )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        _store(Path(folder))
