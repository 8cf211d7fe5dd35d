import os
import resource
import shutil
from contextlib import contextmanager

import pytest
from hypothesis import settings

from clozeguard import Detector
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.word_lists import installed_word_list
from helpers import (
    RELEASED,
    recorded_batches,
)
from tiny_bundles import block_spam, export_tiny, fit_guard, write_guard_files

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
    # Here, so that the engine's tests need no PyTorch.
    from tiny_models import save_victim

    return save_victim(tmp_path_factory.mktemp("victim"))


@pytest.fixture(scope="session")
def mlm_folder(tmp_path_factory):
    from tiny_models import save_masked_model

    return save_masked_model(tmp_path_factory.mktemp("mlm"))


@pytest.fixture(scope="session")
def reference(victim_folder, mlm_folder):
    from clozeguard_bench.reference import Reference

    return Reference(victim_folder, mlm_folder)


@pytest.fixture(scope="session")
def bundles(tmp_path_factory, victim_folder, mlm_folder):
    """A tiny bundle for each precision, with the paper's thresholds at 0.1. Never change one."""

    return {
        precision: export_tiny(
            tmp_path_factory.mktemp("bundles") / precision, victim_folder, mlm_folder, precision
        )
        for precision in ("int8", "fp16", "fp32")
    }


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
    return write_guard_files(tmp_path_factory.mktemp("texts"), bundles["int8"])


@pytest.fixture(scope="session")
def guarded(tmp_path_factory, bundles, guard_files):
    """An int8 bundle with a fitted guard, for 20% false alarms. Never change it."""
    folder = shutil.copytree(bundles["int8"], tmp_path_factory.mktemp("guarded") / "bundle")
    return fit_guard(folder, guard_files)


@pytest.fixture(scope="session")
def guard(guarded):
    return Detector.load(guarded, device="cpu", on_probing="off")


@pytest.fixture(scope="session")
def blocking(tmp_path_factory, bundles):
    """A bundle that keeps out `spam`, calibrated from traffic alone. Never change it."""
    folder = shutil.copytree(bundles["int8"], tmp_path_factory.mktemp("blocking") / "bundle")
    return block_spam(folder)


@pytest.fixture
def function_bundle(tmp_path):
    """The toy filter's, as a release made it. A test may change it."""
    return shutil.copytree(RELEASED / "v2/function", tmp_path / "function")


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
