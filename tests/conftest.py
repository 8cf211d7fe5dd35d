import os
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from clozeguard import Detector
from clozeguard.bundle.word_list import installed_word_list
from clozeguard.method.settings import PAPER_PROFILES
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard_bench.reference import Reference
from clozeguard_export.exporter import export_bundle
from helpers import ORDINARY, clozeguard, recorded_batches, run_module, set_threshold, write_jsonl
from tiny_models import save_masked_model, save_victim

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--core-each", action="store_true", help="Pin each xdist worker to a core.")


def pytest_configure(config):
    # Unpinned, each worker's graphs start a thread a core, and these spin against each other.
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker and config.getoption("--core-each") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % len(cores) :][:1])


def pytest_collection_modifyitems(items):
    # The longest file starts first, so that both workers finish together.
    items.sort(key=lambda item: item.path.name != "test_default_models.py")


@pytest.fixture(scope="session")
def victim_folder(tmp_path_factory):
    return save_victim(tmp_path_factory.mktemp("victim"))


@pytest.fixture(scope="session")
def mlm_folder(tmp_path_factory):
    return save_masked_model(tmp_path_factory.mktemp("mlm"))


@pytest.fixture(scope="session")
def reference(victim_folder, mlm_folder):
    return Reference(victim_folder, mlm_folder)


@pytest.fixture(scope="session")
def bundles(tmp_path_factory, victim_folder, mlm_folder):
    """A tiny bundle for each precision, with the paper's thresholds at 0.1. Never change one."""
    folders = {}
    for precision in ("int8", "fp16", "fp32"):
        folder = tmp_path_factory.mktemp("bundles") / precision
        export_bundle(folder, victim_folder, mlm_folder, precision)
        for profile in PAPER_PROFILES:
            set_threshold(folder, profile, 0.1)
        folders[precision] = folder
    return folders


@pytest.fixture
def own_bundle(bundles, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(bundles["int8"], tmp_path / "bundle")


@pytest.fixture(scope="session")
def detector(bundles):
    return Detector.load(bundles["int8"], "gradmlmd", device="cpu", on_probing="off")


@pytest.fixture(scope="session")
def guard_files(tmp_path_factory, bundles):
    """Arguments that fit the guard: real attacks on the tiny victim, and two sets of texts."""
    folder = tmp_path_factory.mktemp("texts")
    fit, clean = (
        write_jsonl(folder / f"{half}.jsonl", [{"text": text} for text in ORDINARY[half::2]])
        for half in (0, 1)
    )
    command = ("clozeguard_bench.greedy_attack", "--confidence", 0)
    done = run_module(
        *command, "--bundle", bundles["int8"], "-i", fit, "-o", folder / "pairs.jsonl"
    )
    assert done.code == 0, done.err
    return {"--pairs": folder / "pairs.jsonl", "--fit-clean": fit, "--clean": clean}


@pytest.fixture(scope="session")
def guarded(tmp_path_factory, bundles, guard_files):
    """An int8 bundle with a fitted guard, for 20% false alarms. Never change it."""
    folder = shutil.copytree(bundles["int8"], tmp_path_factory.mktemp("guarded") / "bundle")
    files = (part for option in guard_files.items() for part in option)
    done = clozeguard("calibrate", "--bundle", folder, *files, "--fpr", 0.2)
    assert done.code == 0, done.err
    return folder


@pytest.fixture(scope="session")
def guard(guarded):
    return Detector.load(guarded, device="cpu", on_probing="off")


@pytest.fixture(scope="session")
def blocking(tmp_path_factory, bundles):
    """A bundle that keeps out `spam`, calibrated from traffic alone. Never change it."""
    folder = shutil.copytree(bundles["int8"], tmp_path_factory.mktemp("blocking") / "bundle")
    traffic = write_jsonl(folder.parent / "traffic.jsonl", [{"text": text} for text in ORDINARY])
    done = clozeguard("calibrate", "--bundle", folder, "--clean", traffic, "--block", "spam")
    assert done.code == 0, done.err
    return folder


@pytest.fixture
def function_bundle(tmp_path):
    """The toy filter's, as a release made it. A test may change it."""
    return shutil.copytree(Path(__file__).parent / "released/v2/function", tmp_path / "function")


@pytest.fixture(scope="session")
def vocabulary():
    return Vocabulary(installed_word_list().english)


@pytest.fixture
def batches():
    with recorded_batches() as sent:
        yield sent


@pytest.fixture
def file_limit():
    """Makes writes fail past a size, as they do on a full disk."""

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limit
