"""Makes the bundle, for a model or for a function."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from clozeguard import BundleError, Endpoint, InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.heads import HeadChoice
from clozeguard.bundle.manifest import Source, VictimSpec
from clozeguard.deadline import NO_DEADLINE
from clozeguard.errors import ModelError, OutageError
from clozeguard.models import parted, rule_for
from clozeguard.models.outputs import ROUNDING, by_name, probabilities_in, refuse_top_label, rows_of
from clozeguard.models.served import for_head
from clozeguard.progress import report
from clozeguard.runtime.function import Caller, Function
from clozeguard.text.fingerprints import digest
from clozeguard.text.word_lists import ENGLISH
from clozeguard_export.convert.sources.pretrained import Pretrained
from clozeguard_export.convert.sources.wordnet import open_wordnet
from clozeguard_export.exporter import export_bundle, export_for_function
from clozeguard_export.planted.examples import make_examples
from clozeguard_export.planted.head import StoredHead
from clozeguard_export.planted.training import train_head
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.task import ModelChoices, Task

_TRIED_TEXTS, _FIRST_WAIT = 16, 2
# Of the time that is left.
_TEACHING = 0.2
_FEWEST_EXAMPLES = 1000
_ROUNDS_OF_TRAFFIC, _SENTENCES_A_TEXT, _FEWEST_WORDS = 3, 8, 7


def export(task: Task, folder: Path, clock: Clock) -> Bundle:
    task = replace(task, choices=_with_earlier_head(task))
    if task.hardware.threads:
        torch.set_num_threads(task.hardware.threads)
    # The head serves the search for swapped words, which is English.
    teach = partial(_teach, task, clock) if ENGLISH in task.languages else None
    if not task.function:
        choices = task.choices
        return export_bundle(
            folder, task.model, on_step=report, train_head=teach, force=True, **choices
        )
    rule_for(spec := _describe(task, task.function), task.block)
    mlm, precision = task.choices["mlm"], task.choices["precision"]
    return export_for_function(folder, spec, mlm, precision, report, teach)


def _with_earlier_head(task: Task) -> ModelChoices:
    """For the same model, its labels and their thresholds stay unless they are given."""
    choices, given = task.choices.copy(), Path(task.model)
    name = Source(str(given.resolve()) if given.exists() else task.model, None, "").public_name
    with suppress(BundleError):
        if (spec := Bundle.open(task.folder).manifest.victim).source.public_name == name:
            choices["head"] = choices["head"] or spec.head
            choices["labels"] = labels = choices["labels"] or spec.labels
            if choices["thresholds"] is None and choices["head"] == spec.head == "sigmoid":
                choices["thresholds"] = dict(zip(labels, spec.thresholds, strict=False))
    return choices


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


def _describe(task: Task, function: Function) -> VictimSpec:
    """From its answers to a few texts."""
    chosen, predict = task.choices, function.predict
    if chosen["side"] or chosen["max_tokens"]:
        raise InputError("A function takes whole single texts, so no --side or --max-tokens.")
    # A wrong name or key should show at once, and not after a wait for the classifier to recover.
    caller = Caller(for_head(replace(function, patience=_FIRST_WAIT), chosen["head"]), rows_of)
    try:
        rows = caller.run(task.traffic.calibrating[:_TRIED_TEXTS], NO_DEADLINE)
    except (ModelError, OutageError) as error:
        raise ModelError(f"{error} {error.__cause__ or ''}".strip()) from error
    labels = chosen["labels"] or _own_labels(predict, rows, task.block)
    chances = probabilities_in(rows, labels, task.block)
    adds_up = np.allclose(chances.sum(axis=1), 1, 0, ROUNDING)
    head = chosen["head"] or ("softmax" if adds_up and labels[1:] else "sigmoid")
    name = predict.name if isinstance(predict, Endpoint) else task.model
    spec = HeadChoice(head, chosen["thresholds"]).for_function(
        Source(name, None, digest(name)), labels
    )
    report(f"{name} gives a {head} over: {', '.join(labels)}.")
    return spec


def _own_labels(predict: object, rows: Sequence[Any], block: Sequence[str]) -> Sequence[str]:
    """Those that it names, or scikit-learn's classes, or else numbers."""
    if named := {label for row in rows for label in by_name(row) or ()}:
        if [*named] != block:
            refuse_top_label(rows[0])
        return sorted(named)
    if np.size(rows[0]) == len(block) == 1:
        return block
    classes = getattr(getattr(predict, "__self__", None), "classes_", range(np.size(rows[0])))
    return list(map(str, classes))
