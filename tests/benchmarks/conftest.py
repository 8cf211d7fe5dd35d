import pytest

from clozeguard.bundle import Bundle
from clozeguard.runtime.hardware import Hardware
from clozeguard_bench.attacks.attacker import Attacker
from clozeguard_bench.attacks.resources import Resources
from tiny_wordnet import write_wordnet


@pytest.fixture(scope="session")
def resources(tmp_path_factory, victim_folder):
    """The tiny victim stands in for the sentence encoder."""
    return Resources(write_wordnet(tmp_path_factory.mktemp("wordnet")), None, victim_folder)


@pytest.fixture(scope="session")
def resource_flags(resources):
    return ("--wordnet", resources.wordnet_folder, "--encoder", resources.encoder_name)


@pytest.fixture(scope="session")
def attacker(guarded, resources):
    with Attacker(Bundle.open(guarded), resources, Hardware("cpu")) as loaded:
        yield loaded
