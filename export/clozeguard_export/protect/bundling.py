"""Makes the bundle, for a model or for a function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from clozeguard import Endpoint, InputError
from clozeguard.bundle import Bundle, HeadChoice, Source, VictimSpec
from clozeguard.calibrate import digest
from clozeguard.deadline import NO_DEADLINE
from clozeguard.errors import ModelError
from clozeguard.method.guard.occlusion import STATE_SIZE
from clozeguard.models import rule_for
from clozeguard.models.wrapped import ROUNDING, by_name, probabilities_in
from clozeguard.progress import report
from clozeguard.runtime.function import Caller, Function
from clozeguard_export.exporter import export_bundle, export_for_function
from clozeguard_export.protect.task import Task

_TRIED_TEXTS = 16


def export(task: Task) -> Bundle:
    if task.hardware.threads:
        torch.set_num_threads(task.hardware.threads)
    if not task.function:
        return export_bundle(task.folder, task.model, on_step=report, **task.choices)
    rule_for(spec := _describe(task, task.function), task.block)
    mlm, precision = task.choices["mlm"], task.choices["precision"]
    return export_for_function(task.folder, spec, mlm, precision, report)


def _describe(task: Task, function: Function) -> VictimSpec:
    """From its answers to a few texts."""
    chosen, predict = task.choices, function.predict
    if chosen["side"] or chosen["max_tokens"]:
        raise InputError("A function takes whole single texts, so no --side or --max-tokens.")
    try:
        rows = Caller(function).run(task.traffic.calibrating[:_TRIED_TEXTS], NO_DEADLINE)
    except ModelError as error:
        raise ModelError(f"{error} {error.__cause__ or ''}".strip()) from error
    labels = chosen["labels"] or _own_labels(predict, rows[0])
    adds_up = np.allclose(probabilities_in(rows, labels).sum(axis=1), 1, 0, ROUNDING)
    head = chosen["head"] or ("softmax" if adds_up and labels[1:] else "sigmoid")
    name = predict.name if isinstance(predict, Endpoint) else task.model
    spec = HeadChoice(head, chosen["thresholds"]).for_function(
        Source(name, None, digest(name)), labels
    )
    report(f"{name} gives a {head} over: {', '.join(labels)}.")
    return replace(spec, state_size=STATE_SIZE)


def _own_labels(predict: object, row: Any) -> Sequence[str]:
    """Those that it names, or scikit-learn's classes, or else numbers."""
    classes = getattr(getattr(predict, "__self__", None), "classes_", range(np.size(row)))
    return sorted(named) if (named := by_name(row)) else list(map(str, classes))
