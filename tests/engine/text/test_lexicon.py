import pytest

from clozeguard.text.lexicon import Lexicon

LEXICON = Lexicon(["a", "is", "this", "film", "firm", "it", "bad", "terrible", "his", "scam"])


@pytest.mark.parametrize(
    ("word", "respelling"),
    [
        ("terible", "terrible"),
        ("terrbile", "terrible"),
        ("terr1ble", "terrible"),
        ("t\u0435rrible", "terrible"),
        ('"Terribble!"', '"Terrible!"'),
        ("FLIM", "FILM"),
        ("bad-flim", "bad-film"),
        ("fixm", "film"),
        ("firm", None),
        ("trribl", None),
        ("2024", None),
        ("?!", None),
        ("x" * 100_000, None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_typo_is_mended_to_the_commonest_word_one_edit_away(word, respelling):
    assert LEXICON.respell(word) == respelling
