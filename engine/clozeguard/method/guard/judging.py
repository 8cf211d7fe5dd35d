"""How likely a repair that changes the answer is to be what the writer meant.

Weights are stored under these features' names.
"""

import math
from typing import NamedTuple

import regex

from clozeguard.method.asks import Ask, Work, require_finite
from clozeguard.method.cases import Case
from clozeguard.models.spelling.alphabet import mixes_scripts
from clozeguard.models.spelling.forms import looks_like_a_code
from clozeguard.models.spelling.repairs import Repair, Stretches

_MOST_RIVALS, _MOST_PIECES = 3, 8
# In logits. A smaller fall only tips a text that sat at the boundary.
_TIPPING = 0.5
_ABOUT_AS_LIKELY = 1.0
# No one measurement may decide a score alone.
_MOST_GAIN, _MOST_LEAD, _MOST_FALL, _MOST_DEPTH, _WORST_FIT = 12.0, 6.0, 6.0, 2.0, 20.0
_SPELT_OUT = 10
_OPENING = regex.compile(r"[\p{P}--[@*]]*", regex.V1)
_CLOSING = regex.compile(r"(?r)[\p{P}--[*]]*", regex.V1)


class Suspicion(NamedTuple):
    stretches: Stretches
    repair: Repair
    """The one that does most to change the answer."""
    margin: float
    """With no repair."""
    fall: float
    depth: float
    """How far past the boundary the text is when all of it is read plainly."""


def judge(case: Case, suspicion: Suspicion) -> Work[float]:
    score, has_context = case.parameters.repair_score, _has_context(case, suspicion.repair)
    assert score
    if suspicion.fall < _TIPPING and not mixes_scripts(_written(suspicion)):
        return 0.0
    rival = yield from _harmless_rival(case, suspicion)
    features = _spelling_features(case, suspicion, rival)
    if has_context:
        features |= yield from _context_features(case, suspicion, rival)
        # Whether a code is a word is for its context alone to say.
        features["code_fit"] = features["is_code"] * features["fit"]
        if features["is_word"] and features["context_gain"] < 0:
            return 0.0
    elif _needs_context(case, suspicion):
        return 0.0
    case.judged.append((suspicion.repair.words, features))
    return (score.in_context if has_context else score.alone)(features)


def fits_context(case: Case, stretches: Stretches) -> Work[bool]:
    """Whether the masked model finds the one repair about as likely there as what is written."""
    [[repair]] = stretches.repairs
    if not _has_context(case, repair):
        return False
    features = yield from _context_features(case, Suspicion(stretches, repair, 0, 0, 0), None)
    return features["context_gain"] > -_ABOUT_AS_LIKELY


def _has_context(case: Case, repair: Repair) -> bool:
    """A masked model judges only in languages that it knows: the repair's, and the text's."""
    mlm, own = case.components.masked_model, case.identified.language or repair.language
    return mlm is not None and mlm.knows(repair.language) and mlm.knows(own)


def _needs_context(case: Case, suspicion: Suspicion) -> bool:
    """Only a context could show that common words, or mostly digits, mean something else."""
    vocabulary = case.components.vocabularies[suspicion.repair.language]
    written = _written(suspicion)
    if looks_like_a_code(written) and 2 * sum(map(str.isdigit, written)) > len(written):
        return True
    return all(len(word) > 2 and vocabulary.is_common(word) for word in written.split())


def _harmless_rival(case: Case, suspicion: Suspicion) -> Work[Repair | None]:
    """The likeliest other reading of the same stretch that leaves the answer alone."""
    stretches, repair, margin, *_ = suspicion
    [own] = (each for each in stretches.repairs if each[0].start == repair.start)
    rivals = sorted((each for each in own if each != repair), key=lambda each: -each.gain)
    tries = [repair, *rivals[:_MOST_RIVALS]]
    repaired, *margins = map(
        case.margin, (yield from case.classify(stretches.repaired([each]) for each in tries))
    )
    halfway = (margin + repaired) / 2
    return next((each for each, left in zip(rivals, margins, strict=False) if left > halfway), None)


def _spelling_features(case: Case, suspicion: Suspicion, rival: Repair | None) -> dict[str, float]:
    repair = suspicion.repair
    vocabulary = case.components.vocabularies[repair.language]
    written = _written(suspicion)
    pieces = written.split()
    new = [word for word in repair.words.lower().split() if word not in pieces]
    # Putting in spaces invents no letter.
    is_split = len(pieces) == 1 and written in repair.words.lower().replace(" ", "")
    # A sentence that is spelt out letter by letter is no more far-fetched than one such word.
    is_spelt_out = len(pieces) >= _SPELT_OUT and all(len(piece) == 1 for piece in pieces)
    words = max(len(new), 1)
    return {
        "disguise": min(repair.disguise / (words if is_spelt_out else 1), _WORST_FIT),
        "gain": min(repair.gain, _MOST_GAIN),
        "lead_over_rival": _bounded(repair.gain - rival.gain, _MOST_LEAD) if rival else _MOST_LEAD,
        "fall": math.log1p(min(suspicion.fall, _MOST_FALL)),
        "depth": _bounded(suspicion.depth, _MOST_DEPTH),
        "is_code": looks_like_a_code(written),
        "is_stub": len(written) <= 3,
        "is_plain": vocabulary.alphabet.letters.issuperset(written),
        "is_word": all(len(piece) > 1 and vocabulary.knows(piece) for piece in pieces),
        "is_split": is_split,
        "new_words": 0 if is_split or is_spelt_out else math.log(words),
    }


def _context_features(
    case: Case, suspicion: Suspicion, rival: Repair | None
) -> Work[dict[str, float]]:
    """What the masked model makes of the repair, the writing and the rival, each in its place."""
    mlm, stretches, repair = case.components.masked_model, suspicion.stretches, suspicion.repair
    assert mlm
    # The context is read too, or a disguise in every word would leave none.
    others = [each for each in stretches.likeliest(1)[0] if each.start != repair.start]
    marked = stretches.repaired([*others, repair._replace(words="\0")]).lower()
    before, _, after = marked.partition("\0")
    written = stretches.text[repair.start : repair.end]
    forms = [each.lower() for each in (repair.words, written, *([rival.words] if rival else []))]
    # Punctuation round the repair belongs to the context.
    opening, _, closing = _parts(forms[0])
    cores = [each.removeprefix(opening).removesuffix(closing) or each for each in forms]
    before += opening.strip("#")
    clozes = [mlm.pieces(before, core, closing + after, _MOST_PIECES) for core in cores]
    asked = list(dict.fromkeys(cloze for own in clozes for cloze in own))
    case.spend(sum(len(cloze.ids) for cloze in asked))
    surprisals = yield Ask(mlm.surprisals, asked)
    case.count(mlm=len(asked))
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


def _written(suspicion: Suspicion) -> str:
    """What the repair replaces, without the punctuation round it."""
    repair = suspicion.repair
    return _parts(suspicion.stretches.text[repair.start : repair.end].lower())[1]


def _parts(written: str) -> tuple[str, str, str]:
    """The punctuation before, the words, and the punctuation after."""
    start = _OPENING.match(written).end()
    end = _CLOSING.match(written, start).start()
    return written[:start], written[start:end], written[end:]


def _bounded(value: float, most: float) -> float:
    return max(-most, min(value, most))
