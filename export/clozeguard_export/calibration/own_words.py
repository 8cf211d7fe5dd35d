"""The words that a deployer's traffic and classifier add to the bundle's."""

from collections import Counter
from collections.abc import Collection, Mapping
from heapq import merge, nlargest
from itertools import takewhile
from operator import itemgetter

from msgspec.structs import replace

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models import Blocking, Classifier
from clozeguard.progress import with_progress
from clozeguard.readers.word_lists import LONGEST_WORD
from clozeguard.text.language import identify
from clozeguard.text.reader import Reader
from clozeguard.text.tokens import Tokens
from clozeguard.text.unicode import is_letters
from clozeguard.text.vocabularies import Vocabularies
from clozeguard.text.vocabulary import OwnWords, Vocabulary
from clozeguard.text.words import Words

# One text's words are its writer's own: a typo, a disguise or a private name.
_FEWEST_TEXTS, _FEWEST_FOR_UNLISTED = 2, 3
# The share of a word's texts that are blocked, counting two more of which a quarter are.
_TRIGGER_SHARE, _PRIOR_BLOCKED, _PRIOR_TEXTS = 0.6, 0.5, 2
_WEIGHED_WORDS, _WEIGHED_WORDS_UNBATCHED, _NEAR_BLOCKED, _BATCH = 55_000, 5_000, 2_000, 256
_ONE_IN, _FEWEST_NEAR = 16, 300


def words_of(text: str, vocabularies: Vocabularies) -> frozenset[str]:
    words = Words(text)
    language = next(iter(identify(words, tuple(vocabularies)).possible or vocabularies))
    written = (
        token.core for token in Tokens(words, vocabularies[language]).rows if not token.is_rendered
    )
    return frozenset(word for word in written if is_letters(word) and len(word) <= LONGEST_WORD)


def learn_words(
    words: Mapping[str, frozenset[str]],
    blocked: Collection[str],
    vocabularies: Vocabularies,
    given: OwnWords,
) -> OwnWords:
    """`words` are each text's. What `given` has from elsewhere than traffic is kept."""
    in_all = Counter(word for own in words.values() for word in own)
    in_blocked = Counter(word for text, own in words.items() if text in blocked for word in own)
    every = vocabularies.values()
    triggers = {
        word
        for word, count in in_blocked.items()
        # Lists made from books and news lack much of the worst abuse.
        if (count >= _FEWEST_FOR_UNLISTED or any(each.knows(word) for each in every))
        and (count + _PRIOR_BLOCKED) / (in_all[word] + _PRIOR_TEXTS) >= _TRIGGER_SHARE
    }
    telling = triggers.union(given.near_blocked)
    traffic = [
        word
        for word, count in (in_all - in_blocked).items()
        if count >= _FEWEST_TEXTS and not any(each.is_common(word) for each in every)
        # A disguise does not become a word by being popular.
        if all(telling.isdisjoint(_read_as(word, each)) for each in every)
    ]
    return replace(given, traffic=sorted(traffic), triggers=sorted(triggers))


def weigh_words(
    classifier: Classifier,
    vocabularies: Vocabularies,
    given: OwnWords,
    until: Deadline = NO_DEADLINE,
) -> OwnWords:
    """Ask the classifier about each word, since traffic holds few of those that it would block."""
    count = _WEIGHED_WORDS if classifier.shares_batches else _WEIGHED_WORDS_UNBATCHED
    rule, every = classifier.rule, vocabularies.values()
    assert isinstance(rule, Blocking)
    lists = [_worth_weighing(vocabulary, count) for vocabulary in every]
    # The commonest of any language come first, and are all that is weighed if time is short.
    words = list(dict.fromkeys(word for _, word in merge(*lists, key=itemgetter(0))))
    starts = takewhile(lambda at: not (at and until.has_passed), range(0, len(words), _BATCH))
    batches = (words[at : at + _BATCH] for at in starts)
    answers = (each for batch in batches for each in classifier.classify(batch, NO_DEADLINE))
    leads = map(rule.lead, with_progress(answers, len(words), "Weighing words"))
    lead_of = {word: lead for lead, word in zip(leads, words, strict=False)}
    found, rarest = set[str](), []
    for vocabulary, own in zip(every, lists, strict=True):
        weighed = [(lead_of[word], word) for _, word in takewhile(lambda e: e[1] in lead_of, own)]
        nearest = [word for _, word in nlargest(_near_count(len(weighed)), weighed)]
        found.update(nearest, filter(vocabulary.readings.__contains__, map("{}s".format, nearest)))
        rarest += [vocabulary.zipf(word) for _, word in weighed[-1:]]
    # Others as rare as the last may not have had their turn.
    return replace(given, near_blocked=sorted(found), weighed_to=max(rarest) + 1e-6)


def _near_count(weighed: int) -> int:
    """A short list is of common words, of which fewer offend and each is met more often."""
    return min(_NEAR_BLOCKED, max(weighed // _ONE_IN, min(_FEWEST_NEAR, weighed // 2)))


def _read_as(word: str, vocabulary: Vocabulary) -> set[str]:
    return set(Reader.of(word, vocabulary).repairs.plainest().split()) - {word}


def _worth_weighing(vocabulary: Vocabulary, count: int) -> list[tuple[float, str]]:
    """With their costs, commonest first. A word and an s goes with the word, as most plurals do."""
    known = vocabulary.readings
    words = sorted((word for word in known if is_letters(word) and word[2:]), key=known.__getitem__)
    taken = set(words := words[:count])
    return [(known[word], word) for word in words if not (word[-1] == "s" and word[:-1] in taken)]
