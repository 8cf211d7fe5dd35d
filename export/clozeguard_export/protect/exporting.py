"""The part of making a bundle that takes PyTorch."""

import random
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import torch

from clozeguard.bundle.manifest import Bundle, VictimSpec
from clozeguard.loading import open_classifier
from clozeguard.models import parted
from clozeguard.models.pairs import in_order
from clozeguard.progress import report, with_time_limit
from clozeguard.text.word_lists import ENGLISH
from clozeguard_export.convert.routes.route import Route
from clozeguard_export.convert.sources.pretrained import Pretrained
from clozeguard_export.convert.sources.wordnet import open_wordnet
from clozeguard_export.exporter import export_bundle, export_for_function
from clozeguard_export.measures import Rate, rate
from clozeguard_export.planted.examples import make_examples
from clozeguard_export.planted.head import StoredHead
from clozeguard_export.planted.training import train_head
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.task import Exported, Task

_COMPARING, _MOST_COMPARED, _FEWEST_COMPARED = 0.08, 1000, 50
# Of the time that is left.
_TEACHING = 0.2
_FEWEST_EXAMPLES = 1000
_ROUNDS_OF_TRAFFIC, _SENTENCES_A_TEXT, _FEWEST_WORDS = 3, 8, 7


def _teach(task: Task, clock: Clock, mlm: Pretrained) -> StoredHead | None:
    """A planted-word head, from some of the traffic and from WordNet's own sentences."""
    wordnet, chance = open_wordnet(), random.Random(0)
    sentences = [each for each in wordnet.sentences if len(each.split()) >= _FEWEST_WORDS]
    own = [parted(text)[0] for text in task.traffic.for_head] * _ROUNDS_OF_TRAFFIC
    count = min(len(sentences), _SENTENCES_A_TEXT * len(task.traffic.calibrating))
    texts = own[:count] + chance.sample(sentences, count)
    chance.shuffle(texts)
    examples = list(make_examples(texts, [cache(wordnet.synonyms)]))
    head = train_head(mlm, examples, clock.share(_TEACHING))
    if head.examples < min(_FEWEST_EXAMPLES, len(examples) // 2):
        report("There was no time to teach it, so it gets no planted-word head. Raise --minutes.")
        return None
    return head


def export_models(task: Task, folder: Path, clock: Clock, function: VictimSpec | None) -> Exported:
    if task.hardware.threads:
        torch.set_num_threads(task.hardware.threads)
    # The head serves the search for swapped words, which is English.
    teach = partial(_teach, task, clock) if ENGLISH in task.languages else None
    choices, differing = task.choices, list[Rate]()
    if function:
        assert choices["mlm"]
        settings = choices["mlm"], choices["precision"], report, teach
        return Exported(export_for_function(folder, function, *settings))

    def compare(draft: Bundle, original: Route) -> None:
        if draft.manifest.edge:
            differing.append(rate(_differences(task, clock, draft, original)))

    bundle = export_bundle(
        folder,
        task.model,
        on_step=report,
        train_head=teach,
        force=True,
        on_written=compare,
        **choices,
    )
    return Exported(bundle, *differing)


def _differences(task: Task, clock: Clock, draft: Bundle, original: Route) -> Iterator[bool]:
    """For held-out texts, whether int8 decides otherwise than the model that it came from."""
    texts, until = (
        [own[0] for own in task.traffic.held_out[:_MOST_COMPARED]],
        clock.share(_COMPARING),
    )
    side = draft.manifest.victim.guarded_side
    with open_classifier(draft, task.hardware, task.block) as rounded:
        for at, text in enumerate(with_time_limit(texts, until, "Comparing int8 with fp32")):
            if until.has_passed and at >= _FEWEST_COMPARED:
                break
            exact = original.logits(*in_order(text, side)) if side else original.logits(text)
            yield rounded.rule.flips(exact, rounded.classify([text])[0])
