import sys

import pytest

from helpers import clozeguard, run


@pytest.mark.lengthy
def test_help_lists_every_subcommand_and_loads_none():
    script = """
import atexit, sys
ours = lambda name: name.startswith("clozeguard") and ".cli." in name
atexit.register(lambda: print(sorted(filter(ours, sys.modules))))
import clozeguard.__main__
"""
    *listing, loaded = run(sys.executable, "-c", script, "--help").out.splitlines()
    assert loaded == "['clozeguard.cli.main', 'clozeguard.cli.terminal']"
    assert "reproduce" in "".join(listing)
    assert "--fpr" in clozeguard("calibrate", "--help").out
