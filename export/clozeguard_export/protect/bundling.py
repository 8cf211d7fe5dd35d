"""Makes the bundle, for a model or for a function."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clozeguard import BundleError, Endpoint, InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.heads import HeadChoice
from clozeguard.bundle.manifest import Source, VictimSpec
from clozeguard.deadline import NO_DEADLINE
from clozeguard.errors import ModelError, OutageError, needs_extra
from clozeguard.models import rule_for
from clozeguard.models.outputs import ROUNDING, by_name, probabilities_in, refuse_top_label, rows_of
from clozeguard.models.served import for_head
from clozeguard.progress import report
from clozeguard.runtime.function import Caller, Function
from clozeguard.text.fingerprints import digest
from clozeguard_export.drafting import bundle_with_no_model
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.task import Exported, ModelChoices, Task

_TRIED_TEXTS, _FIRST_WAIT = 16, 2


def export(task: Task, folder: Path, clock: Clock) -> Exported:
    task = replace(task, choices=_with_earlier_head(task))
    spec = _describe(task, task.function) if task.function else None
    if spec:
        rule_for(spec, task.block)
    if spec and not task.choices["mlm"]:
        return Exported(bundle_with_no_model(folder, spec, task.choices["precision"]))
    with needs_extra("export"):
        from clozeguard_export.protect.exporting import export_models

    return export_models(task, folder, clock, spec)


def is_as_published(bundle: Bundle) -> bool:
    """Whether the hub still has the revisions that a bundle was made from."""
    hosted = [each for each in bundle.manifest.sources.values() if each.revision]
    if not hosted:
        return True
    with needs_extra("export"):
        from huggingface_hub import hf_hub_download

    # Whatever stops this will stop the export too, with its own message.
    with suppress(Exception):
        configs = (Path(hf_hub_download(each.name, "config.json")) for each in hosted)
        return [each.parent.name for each in configs] == [each.revision for each in hosted]
    return False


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
