"""Keeps users' text as text, wherever it is shown."""

import unicodedata

# Controls, format characters such as bidirectional overrides, surrogates and line separators.
_ESCAPED_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal or hide in it."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in _ESCAPED_CATEGORIES
        else char
        for char in text
    )
