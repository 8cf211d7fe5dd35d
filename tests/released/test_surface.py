"""All that a release offered is still offered. Adding passes; removing or renaming fails."""

import json
from pathlib import Path

import pytest

from released.surface import PARTS

RELEASES = sorted((Path(__file__).parent / "surfaces").glob("*.json"))


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_nothing_that_was_released_is_gone(part):
    surfaces = [json.loads(path.read_text()) for path in RELEASES]
    released = {fact for surface in surfaces for fact in surface.get(part.__name__, [])}
    assert released
    assert sorted(released - set(part())) == []
