"""A WordNet in the real file format, whose noun synsets are arbitrary groups of the test words."""

from helpers import ORDINARY

_LICENCE = "  1 This line stands for the licence.\n"
_ADJECTIVES = """\
00000001 00 a 01 good 0 002 ! 00000002 a 0101 & 00000003 s 0000 | a gloss
00000002 00 a 01 bad 0 002 ! 00000001 a 0101 & 00000004 s 0000 | a gloss
00000003 00 s 03 superb 0 Splendid(a) 0 top_notch 0 001 & 00000001 a 0000 | a gloss
00000004 00 s 01 awful 0 001 & 00000002 a 0000 | a gloss
"""
_VERBS = "00000001 00 v 02 go 0 travel 0 001 @ 00000002 v 0000 01 + 02 00 | a gloss\n"


def write_wordnet(folder):
    words = sorted({word.lower() for text in ORDINARY for word in text.split()})
    groups = [words[start::30] for start in range(30)]
    nouns = "".join(
        f"{offset:08} 00 n {len(group):02x} {' 0 '.join(group)} 0 000 | a gloss\n"
        for offset, group in enumerate(groups)
    )
    for part, content in {"noun": nouns, "verb": _VERBS, "adj": _ADJECTIVES, "adv": ""}.items():
        (folder / f"data.{part}").write_text(_LICENCE + content)
        (folder / f"{part}.exc").write_text("went go\n" if part == "verb" else "")
    return folder
