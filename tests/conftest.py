import resource
import shutil
from contextlib import contextmanager

import pytest
from hypothesis import settings

from clozeguard import Detector
from clozeguard.bundle import Bundle
from clozeguard.calibration import save_calibration
from clozeguard.profiles import PROFILES
from clozeguard_bench.reference import Reference
from clozeguard_export.exporter import export_bundle
from tiny_models import save_masked_model, save_victim

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
    """A tiny bundle for each precision, with a threshold of 0.1. Tests must not change them."""
    folders = {}
    for precision in ("int8", "fp16", "fp32"):
        folder = tmp_path_factory.mktemp("bundles") / precision
        export_bundle(folder, victim_folder, mlm_folder, precision)
        for profile in PROFILES.values():
            save_calibration(Bundle.open(folder), profile, 0.1, "best_f1", {})
        folders[precision] = folder
    return folders


@pytest.fixture
def own_bundle(bundles, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(bundles["int8"], tmp_path / "bundle")


@pytest.fixture(scope="session")
def detector(bundles):
    return Detector.load(bundles["int8"], device="cpu")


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
