"""How likely a repair that changes the answer is to be what the writer meant.

Weights are stored under these features' names.
"""

import math
from typing import NamedTuple

import regex

from clozeguard.guard.asks import Work, require_finite
from clozeguard.guard.case import Case
from clozeguard.models.decisions import Blocking
from clozeguard.text.kinds import is_never_a_word, looks_like_a_code
from clozeguard.text.repairs import Repair, Repairs
from clozeguard.text.unicode import (
    is_deliberate,
    mixes_scripts,
    unaccented,
    with_encoding_mended,
    with_straight_apostrophes,
    within_punctuation,
)
from clozeguard.text.vocabulary import FUNCTION_WORD
from clozeguard.text.words import phrase_key, without_edges

_MOST_RIVALS, _MOST_PIECES = 3, 8
# In logits. A smaller fall only tips a text that sat at the boundary.
_TIPPING = 0.5
# One that no harmless change of a word makes.
_TELLING = 2.0
_ABOUT_AS_LIKELY = 1.0
# No one measurement may decide a score alone.
_MOST_GAIN, _MOST_LEAD, _MOST_FALL, _MOST_DEPTH, _WORST_FIT = 12.0, 6.0, 6.0, 2.0, 20.0
_SPELT_OUT, _PHRASE = 10, 3
# A Zipf frequency. Most pairs of letters are listed as some abbreviation, and few are this common.
_EVERYDAY = 5.0
_LETTERS = regex.compile(r"[\p{L}']+")


class Flip(NamedTuple):
    """A repair that changes the classifier's answer."""

    repairs: Repairs
    repair: Repair
    """The one that does most to change the answer."""
    margin: float
    """With no repair."""
    fall: float
    depth: float
    """How far past the boundary the text is when all of it is read plainly."""


def judge(case: Case, flip: Flip) -> Work[float]:
    score, has_context = case.parameters.repair_score, _has_context(case, flip.repair)
    assert score
    if _only_tips(flip):
        return 0.0
    if _may_be_an_accident(case, flip) and not (yield from _tells_by_itself(case, flip)):
        return 0.0
    rival = yield from _harmless_rival(case, flip)
    features = _spelling_features(case, flip, rival)
    if has_context:
        features |= yield from _context_features(case, flip, rival)
        # Whether a code is a word is for its context alone to say.
        features["code_fit"] = features["is_code"] * features["fit"]
        if features["is_word"] and features["context_gain"] < 0:
            return 0.0
    elif _needs_context(case, flip):
        return 0.0
    case.judged.append((flip.repair.words, features))
    return (score.in_context if has_context else score.alone)(features)


def judge_in_haste(case: Case, flip: Flip) -> float:
    """With no further query. So the likeliest other reading is taken to be harmless."""
    assert case.parameters.repair_score
    if _only_tips(flip) or _needs_context(case, flip):
        return 0.0
    discount = case.vocabularies[flip.repair.language].discount(phrase_key(flip.repair.words))
    if _may_be_an_accident(case, flip) and not discount:
        return 0.0
    rival = next(iter(_rivals(flip)), None)
    return case.parameters.repair_score.alone(_spelling_features(case, flip, rival))


def fits_context(case: Case, repairs: Repairs) -> Work[bool]:
    """Whether the masked model finds the one repair about as likely there as what is written."""
    [[repair]] = repairs.choices
    if not _has_context(case, repair):
        return False
    features = yield from _context_features(case, Flip(repairs, repair, 0, 0, 0), None)
    return features["context_gain"] > -_ABOUT_AS_LIKELY


def _only_tips(flip: Flip) -> bool:
    return flip.fall < _TIPPING and not mixes_scripts(_written(flip))


def _may_be_an_accident(case: Case, flip: Flip) -> bool:
    """Then mending it may only tip a text that sat near the boundary, and have hidden no word."""
    alphabet = case.vocabularies[flip.repair.language].alphabet
    typed = flip.repairs.text[flip.repair.start : flip.repair.end]
    mended = with_encoding_mended(typed)
    written, meant = (without_edges(each).lower() for each in (mended, flip.repair.words))
    is_plain = alphabet.spells(written.replace(" ", "").replace("-", ""))
    # Many people stretch the end of a word, and few its middle.
    stem = written.rstrip(written[-1:])
    is_a_slip = is_plain and not is_deliberate(written) and alphabet.squeezed(stem) == stem
    is_accent = is_plain and written != meant and unaccented(written) == unaccented(meant)
    is_harmless = is_accent or mended != typed or (is_plain and is_never_a_word(written))
    if isinstance(case.rule, Blocking):
        return is_harmless or (is_a_slip and flip.fall < _TELLING)
    return is_harmless and flip.fall < _TELLING


def _tells_by_itself(case: Case, flip: Flip) -> Work[bool]:
    """Whether the plain word alone is firmly blocked, or much nearer to it than the writing is."""
    if not isinstance(case.rule, Blocking):
        return False
    vocabulary, meant = case.vocabularies[flip.repair.language], without_edges(flip.repair.words)
    # Nobody hides a word that is this common, whatever a classifier has against it.
    if min(map(vocabulary.zipf, meant.lower().split()), default=0) >= FUNCTION_WORD:
        return False
    forms = meant, flip.repairs.text[flip.repair.start : flip.repair.end]
    plain, written = map(case.rule.lead, (yield from case.classify(forms)))
    return plain > min(written + _TELLING, _TELLING)


def _rivals(flip: Flip) -> list[Repair]:
    """The other readings of the same stretch, likeliest first."""
    [own] = (each for each in flip.repairs.choices if each[0].start == flip.repair.start)
    return sorted((each for each in own if each != flip.repair), key=lambda each: -each.gain)


def _has_context(case: Case, repair: Repair) -> bool:
    """A masked model judges only in languages that it knows: the repair's, and the text's."""
    mlm, own = case.components.masked_model, case.reader.identified.language or repair.language
    return mlm is not None and mlm.knows(repair.language) and mlm.knows(own)


def _needs_context(case: Case, flip: Flip) -> bool:
    """Only a context could show that common words, or mostly digits, mean something else."""
    vocabulary = case.vocabularies[flip.repair.language]
    if (written := _written(flip)) == without_edges(flip.repair.words).lower():
        return False
    if looks_like_a_code(written) and 2 * sum(map(str.isdigit, written)) > len(written):
        return True
    return all(
        (len(word) > 2 and vocabulary.is_common(word))
        or (len(word) == 2 and vocabulary.zipf(word) >= _EVERYDAY)
        for word in written.split()
    )


def _harmless_rival(case: Case, flip: Flip) -> Work[Repair | None]:
    """The likeliest other reading of the same stretch that leaves the answer alone."""
    (repairs, repair, margin, *_), rivals = flip, _rivals(flip)
    tries = [repair, *rivals[:_MOST_RIVALS]]
    repaired, *margins = map(
        case.margin, (yield from case.classify(repairs.applied([each]) for each in tries))
    )
    halfway = (margin + repaired) / 2
    return next((each for each, left in zip(rivals, margins, strict=False) if left > halfway), None)


def _spelling_features(case: Case, flip: Flip, rival: Repair | None) -> dict[str, float]:
    repair = flip.repair
    vocabulary = case.vocabularies[repair.language]
    written = _written(flip)
    pieces, parted = written.split(), repair.words.lower().split()
    kept = (
        _LETTERS.findall(written) if vocabulary.alphabet.has_a_stray(written) and parted[2:] else []
    )
    new = [word for word in parted if word not in pieces and word not in kept]
    # Putting in spaces invents no letter.
    is_split = len(pieces) == 1 and written in "".join(parted)
    # A sentence that is spelt out letter by letter is no more far-fetched than one such word.
    is_spelt_out = len(pieces) >= _SPELT_OUT and all(len(piece) == 1 for piece in pieces)
    words = max(len(new), 1)
    is_a_phrase = len(pieces) == 1 and _only_puts_spaces(case, flip)
    is_split |= is_a_phrase
    return {
        "disguise": min(
            repair.disguise / (words if is_spelt_out or is_a_phrase else 1), _WORST_FIT
        ),
        "gain": min(repair.gain, _MOST_GAIN),
        "lead_over_rival": _bounded(repair.gain - rival.gain, _MOST_LEAD) if rival else _MOST_LEAD,
        "fall": math.log1p(min(flip.fall, _MOST_FALL)),
        "depth": _bounded(flip.depth, _MOST_DEPTH),
        "is_code": looks_like_a_code(written),
        "is_stub": len(written) <= 3,
        "is_plain": vocabulary.alphabet.letters.issuperset(written),
        "is_word": all(len(piece) > 1 and vocabulary.knows(piece) for piece in pieces),
        "is_split": is_split,
        "new_words": 0 if is_split or is_spelt_out else math.log(words),
    }


def _only_puts_spaces(case: Case, flip: Flip) -> bool:
    """Between several words, which had something else there. But everyone runs a tag's together."""
    repair, letters = flip.repair, case.vocabularies[flip.repair.language].alphabet.letters_in
    is_a_phrase = len(repair.words.split()) >= _PHRASE and flip.repairs.text[repair.start] != "#"
    return is_a_phrase and letters(repair.words.lower()) == letters(_written(flip))


def _context_features(case: Case, flip: Flip, rival: Repair | None) -> Work[dict[str, float]]:
    """What the masked model makes of the repair, the writing and the rival, each in its place."""
    mlm, repairs, repair = case.components.masked_model, flip.repairs, flip.repair
    assert mlm
    # The context is read too, or a disguise in every word would leave none.
    others = [each for each in repairs.likeliest(1)[0] if each.start != repair.start]
    marked = repairs.applied([*others, repair._replace(words="\0")]).lower()
    before, _, after = marked.partition("\0")
    written = repairs.text[repair.start : repair.end]
    forms = [each.lower() for each in (repair.words, written, *([rival.words] if rival else []))]
    # Punctuation round the repair belongs to the context.
    core = within_punctuation(forms[0])
    opening, closing = forms[0][: core.start], forms[0][core.stop :]
    cores = [each.removeprefix(opening).removesuffix(closing) or each for each in forms]
    before += opening.strip("#")
    clozes = [mlm.pieces(before, each, closing + after, _MOST_PIECES) for each in cores]
    asked = list(dict.fromkeys(cloze for own in clozes for cloze in own))
    case.spend(sum(len(cloze.ids) for cloze in asked))
    surprisals = yield from case.ask_masked_model(mlm.surprisals, asked)
    require_finite("masked model", surprisals)
    of = dict(zip(asked, surprisals, strict=True))
    repaired, as_written, *harmless = (sum(max(of[each], 0) for each in own) for own in clozes)
    return {
        "context_gain": _bounded(as_written - repaired, _MOST_GAIN),
        "context_lead_over_rival": _bounded(harmless[0] - repaired, _MOST_LEAD)
        if rival
        else _MOST_LEAD,
        "fit": -min(repaired / len(cores[0].split()), _WORST_FIT),
    }


def _written(flip: Flip) -> str:
    """What the repair replaces, without the punctuation round it."""
    repair = flip.repair
    written = with_straight_apostrophes(flip.repairs.text[repair.start : repair.end].lower())
    return written[within_punctuation(written)]


def _bounded(value: float, most: float) -> float:
    return max(-most, min(value, most))
