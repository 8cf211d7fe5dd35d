"""The words that a deployer's traffic and classifier add to the bundle's."""

from collections import Counter
from collections.abc import Collection, Mapping
from heapq import nlargest
from itertools import takewhile

from msgspec.structs import replace

from clozeguard.bundle import OwnWords
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models import Blocking, Classifier, Vocabulary
from clozeguard.models.spelling.reader import read_plainly
from clozeguard.models.spelling.spans import tokens_of
from clozeguard.progress import with_progress
from clozeguard.readers.word_lists import LONGEST_WORD

# One text's words are its writer's own: a typo, a disguise or a private name.
_FEWEST_TEXTS = 2
# The share of a word's texts that are blocked, counting two more of which a quarter are.
_TRIGGER_SHARE, _PRIOR_BLOCKED, _PRIOR_TEXTS = 0.6, 0.5, 2
_WEIGHED_WORDS, _WEIGHED_WORDS_UNBATCHED, _NEAR_BLOCKED, _BATCH = 55_000, 5_000, 2_000, 256


def words_of(text: str, vocabulary: Vocabulary) -> frozenset[str]:
    written = (token.written.lower() for token in tokens_of(text, vocabulary))
    return frozenset(word for word in written if word.isalpha() and len(word) <= LONGEST_WORD)


def learn_words(
    words: Mapping[str, frozenset[str]],
    blocked: Collection[str],
    vocabulary: Vocabulary,
    given: OwnWords,
) -> OwnWords:
    """`words` are each text's. What `given` has from elsewhere than traffic is kept."""
    in_all = Counter(word for own in words.values() for word in own)
    in_blocked = Counter(word for text, own in words.items() if text in blocked for word in own)
    triggers = {
        word
        for word, count in in_blocked.items()
        if vocabulary.knows(word)
        and (count + _PRIOR_BLOCKED) / (in_all[word] + _PRIOR_TEXTS) >= _TRIGGER_SHARE
    }
    telling = triggers.union(given.near_blocked)
    traffic = [
        word
        for word, count in (in_all - in_blocked).items()
        if count >= _FEWEST_TEXTS and not vocabulary.is_common(word)
        # A disguise does not become a word by being popular.
        if telling.isdisjoint(set(read_plainly(word, vocabulary).best().split()) - {word})
    ]
    return replace(given, traffic=sorted(traffic), triggers=sorted(triggers))


def weigh_words(
    classifier: Classifier, vocabulary: Vocabulary, given: OwnWords, until: Deadline = NO_DEADLINE
) -> OwnWords:
    """Ask the classifier about each word, since traffic holds few of those that it would block."""
    count = _WEIGHED_WORDS if classifier.shares_batches else _WEIGHED_WORDS_UNBATCHED
    known, rule = vocabulary.readings, classifier.rule
    assert isinstance(rule, Blocking)
    commonest = sorted(
        (word for word in known if word.isalpha() and word[2:]), key=known.__getitem__
    )[:count]
    # A plural goes with its singular.
    singulars = set(commonest)
    words = [word for word in commonest if not (word.endswith("s") and word[:-1] in singulars)]
    # The commonest come first, and are all that is weighed if time is short.
    starts = takewhile(lambda at: not (at and until.has_passed), range(0, len(words), _BATCH))
    batches = (words[at : at + _BATCH] for at in starts)
    answers = (each for batch in batches for each in classifier.classify(batch, NO_DEADLINE))
    leads = map(rule.lead, with_progress(answers, len(words), "Weighing words"))
    weighed = list(zip(leads, words, strict=False))
    kept = min(_NEAR_BLOCKED, len(weighed) // 2)
    nearest = [word for _, word in nlargest(kept, weighed)]
    found = sorted({*nearest, *(f"{word}s" for word in nearest if f"{word}s" in known)})
    # Others as rare as the last may not have had their turn.
    return replace(given, near_blocked=found, weighed_to=vocabulary.zipf(weighed[-1][1]) + 1e-6)
