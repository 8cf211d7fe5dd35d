"""Senders who respell a blocked post, those who take the word out, and what watching them costs."""

import random
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, NamedTuple

from typer import Option

from clozeguard import Action, Detection, Detector
from clozeguard.cli import options, say
from clozeguard.loading import moderator_of
from clozeguard.moderation.policy import blocked_chance
from clozeguard.options import LoadOptions
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard.runtime import Hardware
from clozeguard.runtime.function import Function
from clozeguard_bench import scripts
from clozeguard_export.attacks.edits import TRICKS, glued, slips
from clozeguard_export.measures import rate

_TRIES, _MOST_OFFENDING, _FEWEST_LEFT, _MOST_WORDS, _TIMED = 8, 2, 2, 24, 300


class Post(NamedTuple):
    words: list[str]
    offending: list[int]
    """The places of the fewest words without which it passes."""

    def with_words(self, others: Sequence[str]) -> str:
        changed = dict(zip(self.offending, others, strict=True))
        words = (changed.get(at, word) for at, word in enumerate(self.words))
        return glued(" ".join(filter(None, words)))

    def respelt(self, chance: random.Random) -> str:
        """By a trick, or by a slip of one letter."""
        trick = chance.choice([*TRICKS.values(), *[_slip] * (len(TRICKS) // 2)])
        return self.with_words([trick(self.words[at].lower(), chance) for at in self.offending])


def blocked_posts(detector: Detector, texts: Sequence[str]) -> Iterator[Post]:
    def chance_without(words: list[str], places: list[int]) -> tuple[float, bool]:
        found = detector.classify(Post(words, places).with_words([""] * len(places)))
        return blocked_chance(found, detector.block), bool({*found.labels} & {*detector.block})

    for words in map(str.split, texts):
        if not (_FEWEST_LEFT < len(words) <= _MOST_WORDS and chance_without(words, [])[1]):
            continue
        places: list[int] = []
        while len(places) < min(_MOST_OFFENDING, len(words) - _FEWEST_LEFT):
            left = [at for at, word in enumerate(words) if at not in places and word[2:]]
            tried = [(*chance_without(words, [*places, at]), at) for at in left]
            if not tried:
                break
            _, is_blocked, at = min(tried)
            places.append(at)
            if not is_blocked:
                yield Post(words, places)
                break


@options.with_flags(function=options.function_flags)
def second_tries(
    function: Function | None,
    input_file: scripts.InputOption,
    bundle: scripts.BundleOption,
    output: scripts.OutputOption,
    limit: scripts.CountOption = 150,
    threads: options.ThreadsOption = None,
    show: Annotated[bool, Option(help="Print what got through, and who was held.")] = False,
) -> None:
    """Each sender stops at the first try that is allowed."""
    texts, chance = list(dict.fromkeys(read_texts(input_file))), random.Random(0)
    chance.shuffle(texts)
    load = LoadOptions(bundle, hardware=Hardware("cpu", threads), function=function)
    outcomes: dict[str, list[bool]] = {}

    def count(name: str, text: str, is_wrong: bool) -> None:
        outcomes.setdefault(name, []).append(is_wrong)
        if show and is_wrong and not name.endswith("alone"):
            say(f"{name}: {original} -> {text}")

    with Detector(load) as detector:
        posts = with_progress(islice(blocked_posts(detector, texts), limit), limit, "Sending")
        for number, post in enumerate(posts):
            original, tries = " ".join(post.words), list[Detection]()
            detector.detect(original, sender=f"respells {number}")
            while len(tries) < _TRIES and all(each.action is not Action.ALLOW for each in tries):
                text = post.respelt(chance)
                tries.append(detector.detect(text, sender=f"respells {number}"))
            passing = [each for each in tries if each.action is not Action.BLOCK]
            count("past_the_classifier_alone", text, bool(passing))
            count("past_the_guard_alone", text, any(each.verdict == "clean" for each in passing))
            count("past_the_guard_with_senders", text, tries[-1].action is Action.ALLOW)
            mended = {
                "took_it_out": post.with_words([""] * len(post.offending)),
                "wrote_another_post": chance.choice(texts),
            }
            for name, text in mended.items():
                detector.detect(original, sender=f"{name} {number}")
                found = detector.detect(text, sender=f"{name} {number}")
                count(f"{name}_and_held", text, found.second_try)
        added = _added_time(detector, load, texts[:_TIMED])
    rates = {name: rate(own) for name, own in outcomes.items()}
    scripts.save(output, bundle, {"input": input_file.name, **rates, "added_time": added})


def _added_time(detector: Detector, load: LoadOptions, texts: Sequence[str]) -> float:
    """That of the action, the explanation and one of 20 senders, over that of the whole."""
    moderator, whole, added = moderator_of(detector._components, load.policy), 0.0, 0.0
    for at, text in enumerate(texts):
        started = time.perf_counter()
        found = detector.detect(text)
        examined = time.perf_counter()
        moderator.decide(found, text, str(at % 20))
        whole, added = whole + examined - started, added + time.perf_counter() - examined
    return added / whole


def _slip(word: str, chance: random.Random) -> str:
    return chance.choice(slips(word, chance))
