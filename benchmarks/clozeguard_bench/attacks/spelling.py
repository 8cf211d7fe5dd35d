"""Changes to the letters of one word."""

import random
import string

# Digits and symbols, and letters of other scripts.
_LOOKALIKES = dict(
    zip(
        "abcdeghijlnopqsuvwxy",
        "\u0430\u042c\u0441\u0501\u0435\u0261\u04bb\u0456\u0458"
        "1\u05780\u0440\u051b\u0455\u057d\u0475\u051d\u0445\u0443",
        strict=True,
    )
)


def slips(word: str, chance: random.Random) -> list[str]:
    """DeepWordBug: one swap, one substitution, one deletion and one insertion."""
    if len(word) < 2:
        return []
    swap, replace, delete, insert = (chance.randrange(len(word) - end) for end in (1, 0, 0, 0))
    first, second = chance.choices(string.ascii_letters, k=2)
    return [
        _swapped(word, swap),
        word[:replace] + first + word[replace + 1 :],
        word[:delete] + word[delete + 1 :],
        word[:insert] + second + word[insert:],
    ]


def bugs(word: str, chance: random.Random) -> list[str]:
    """TextBugger: a space, a deletion and a swap inside the word, and a lookalike anywhere."""
    inner = range(1, len(word) - 1)
    found = []
    if inner:
        space, delete = chance.choices(inner, k=2)
        found += [f"{word[:space]} {word[space:]}", word[:delete] + word[delete + 1 :]]
    if inner[:-1]:
        found.append(_swapped(word, chance.choice(inner[:-1])))
    if places := [place for place, letter in enumerate(word) if letter in _LOOKALIKES]:
        place = chance.choice(places)
        found.append(word[:place] + _LOOKALIKES[word[place]] + word[place + 1 :])
    return found


def _swapped(word: str, place: int) -> str:
    return word[:place] + word[place + 1] + word[place] + word[place + 2 :]
