"""Writing that is known by its form, and so is no word in disguise. All is in lower case."""

import regex

from clozeguard.text.unicode import is_letters, scripts_of

_LINK = (
    r"(?:https?://|www\.).+"
    r"|[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?:[\w-]+\.)+(?:com|org|net|edu|gov|io|co|uk|de|ly)(?:/.*)?"
)
_NO_WORD = regex.compile(
    rf"{_LINK}"
    # Numbers with their units, signs alone, and flags.
    r"|\p{Sc}?\d[\d.,:/%+x-]*(?:st|nd|rd|th|'?s|[ap]m|[kmgt]b?|[bdp]|[ckm]m|kg|mph|hrs?|yrs?|min)?"
    r"|[^\p{L}\d\U0001F1E6-\U0001F1FF]*"
    r"|([\U0001F1E6-\U0001F1FF]{2})\1*"
)
_WHOLE_LINK, _MENTION = regex.compile(_LINK), regex.compile(r"@\w+")
_NEVER_A_WORD = regex.compile(
    # Hashes and long serial numbers.
    r"(?=.*\d.*\d)[0-9a-f]{7,}|(?=(?:.*\d){5})[\w-]+"
    # Mentions, paths, calls and settings.
    r"|id\d+\|.*|@[!&]?\d+>?|/?[ur]/\w+|\w+#\d{4}|.*\w{2}(?:::|\(|=|\[|->)\W*\w{2}.*|[\w.~]*(?:/[\w.-]{2,}){2,}/?"
    r"|\w+\(\w+=.*"
    # Scores, and sizes.
    r"|\d+(?:vs?|x|on)\d+"
    # Flags, and emoticons.
    r"|[\U0001F1E6-\U0001F1FF]+"
    r"|([\w@$*])[_.-]+\1|[x:;=8][-']?[dpo3]+"
    # Laughter, and other sounds.
    r"|[abmw]*(?:[hjx]+[aeiou]+){2,}[hjxs]*|(?:l+[ou]+){2,}l*|(\w)\2{2,}|[mnw]?[aeou]{3,}[hw]*"
)
_CASELESS = regex.compile(r"\p{Lo}[\p{Lo}\p{Lm}\p{M}\p{P}\p{Cf}]*")
# Either a model, a seat, a road or a flight, or else a word with digits for its letters.
_CODE = regex.compile(r"\p{L}{1,3}-?\d+|\d+-?\p{L}{1,2}|(?=.*\d)\w+(?:-\w*\d\w*)+")
# ISO 3166-1, and the regions that Unicode adds. Any other pair is shown as two letters.
_REGIONS = {
    pair[0] + second
    for pair in """
    acdefgilmoqrstuwxz babdefghijlmnoqrstvwyz cacdfghiklmnopqruvwxyz degjkmoz eaceghrstu fijkmor
    gabdefghilmnpqrstuwy hkmnrtu icdelmnoqrst jemop keghimnprwyz labcikrstuvy
    macdefghklmnopqrstuvwxyz nacefgilopruz om paefghklmnrstwy qa reosuw sabcdeghijklmnorstvxyz
    tacdfghjklmnortvwz uagmnsyz vaceginu wfs xk yet zamw
    """.split()  # noqa: SIM905
    for second in pair[1:]
}


def is_link(written: str) -> bool:
    """Or an email address."""
    return bool(_WHOLE_LINK.fullmatch(written))


def is_link_or_number(written: str) -> bool:
    return bool(_NO_WORD.fullmatch(written[:300]))


def is_mention(written: str) -> bool:
    return bool(_MENTION.fullmatch(written))


def is_undisguised(written: str) -> bool:
    """It could be a word of some language: letters alone, of one script."""
    if written.isascii():
        return written.replace("'", "").isalpha()
    return is_letters(written.replace("'", "")) and len(scripts_of(written)) == 1


def is_never_a_word(written: str) -> bool:
    return bool(_NEVER_A_WORD.fullmatch(written[:80]))


def is_in_a_caseless_script(written: str) -> bool:
    """Such as Chinese, Arabic or Thai."""
    return bool(_CASELESS.fullmatch(written))


def looks_like_a_code(written: str) -> bool:
    return any(map(_CODE.fullmatch, written[:80].split()))


def is_flags(letters: str) -> bool:
    return all(letters[at : at + 2] in _REGIONS for at in range(0, len(letters), 2))
