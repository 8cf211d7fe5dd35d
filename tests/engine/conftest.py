"""The shared fixtures again, from a stored bundle, so that these tests need no PyTorch."""

import shutil

import pytest

from clozeguard import Detector
from clozeguard.bundle import write_record
from clozeguard.text.word_lists import WORD_LIST, installed_word_list
from helpers import TINY, rehash
from tiny_bundles import GUARD_FILES


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """In int8, with the paper's thresholds at 0.1. Never change it."""
    folder = shutil.copytree(TINY / "bundle", tmp_path_factory.mktemp("tiny") / "bundle")
    write_record(folder / WORD_LIST, installed_word_list())
    rehash(folder, WORD_LIST)
    return folder


@pytest.fixture
def own_bundle(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "bundle")


def with_calibration(name, tiny, tmp_path_factory):
    folder = shutil.copytree(tiny, tmp_path_factory.mktemp(name) / "bundle")
    shutil.copytree(TINY / name, folder / "calibrations", dirs_exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def guarded(tiny, tmp_path_factory):
    return with_calibration("guarded", tiny, tmp_path_factory)


@pytest.fixture(scope="session")
def blocking(tiny, tmp_path_factory):
    return with_calibration("blocking", tiny, tmp_path_factory)


@pytest.fixture(scope="session")
def guard_files():
    return {flag: TINY / name for flag, name in GUARD_FILES.items()}


@pytest.fixture(scope="session")
def detector(tiny):
    return Detector.load(tiny, "gradmlmd", device="cpu", on_probing="off")


@pytest.fixture(scope="session")
def guard(guarded):
    return Detector.load(guarded, device="cpu", on_probing="off")
