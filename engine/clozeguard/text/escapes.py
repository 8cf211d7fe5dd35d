"""Keeps users' text as text, wherever it is shown."""

import re
import unicodedata

# Controls, format characters such as bidirectional overrides, surrogates and line separators.
_ESCAPED_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# Spreadsheets look past blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Tables get printed, and these would steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
_ESCAPED_CONTROL = re.compile(r"\\x([01][0-9a-f]|7f|[89][0-9a-f])")


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal or hide in it."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in _ESCAPED_CATEGORIES
        else char
        for char in text
    )


def for_a_table(text: str) -> str:
    """As a cell of CSV, which no spreadsheet runs and no terminal obeys."""
    text = _CONTROL.sub(lambda char: printable(char[0]), text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_before_a_table(cell: str) -> str:
    text = cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
    return _ESCAPED_CONTROL.sub(lambda escape: chr(int(escape[1], 16)), text)
