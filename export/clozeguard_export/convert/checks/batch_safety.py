"""Finds which rows of a traced or ready-made graph can share a batch."""

from contextlib import closing

import numpy as np
from msgspec.structs import replace

from clozeguard.bundle import Bundle
from clozeguard.bundle.manifest import VictimSpec
from clozeguard.deadline import NO_DEADLINE
from clozeguard.errors import BundleError, ExportError
from clozeguard.models import Victim
from clozeguard.runtime import CpuDevice, GraphSet
from clozeguard.runtime.batching import Batching
from clozeguard_export.convert.routes.route import Route
from clozeguard_export.convert.sources.samples import PARITY_TEXTS

_ROUNDING = 1e-4
_TOLERANCE, _SHARE_LOST_TO_INT8 = 1e-3, 0.25
_CHECKED_TOKENS = (3, 12)
_LONGEST_CHECKED_WORDS = 512


def with_safe_batching(bundle: Bundle, original: Route, may_pad: bool) -> VictimSpec:
    """The freest batches in which no bit changes, or else those in which only rounding does.

    One scale for a whole batch, as in dynamic quantisation, rules out batches altogether.
    """
    spec = bundle.manifest.victim
    try:
        with closing(GraphSet(CpuDevice())) as graphs:
            _check_extreme_lengths(Victim(bundle, graphs), original, bundle.manifest.edge)
        kinds: list[Batching] = ["padded", "same_length"] if may_pad else ["same_length"]
        for batching in kinds:
            spec = replace(spec, batching=batching)
            change = _most_change(Bundle(bundle.folder, replace(bundle.manifest, victim=spec)))
            if change == 0:
                return replace(spec, keeps_rows_apart=True)
    except ExportError:
        raise
    except (BundleError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise ExportError(f"The classifier's graph does not run: {cause}") from error
    return spec if change <= _ROUNDING else replace(spec, batching="single")


def _most_change(bundle: Bundle) -> float:
    """In any output of any graph, between a row alone and in a batch."""
    changes = []
    with closing(GraphSet(CpuDevice())) as graphs:
        victims = [Victim(bundle, graphs, role) for role in ("label", "states", "gradient")]
        whole = list(map(victims[0].prepare, PARITY_TEXTS[::3]))
        rows = [*whole, *(row[:count] for row in whole[:4] for count in _CHECKED_TOKENS)]
        for graph in {victims[0].refill_graph, *(each.answer_graph for each in victims)}:
            for row, together in zip(rows, graph.run(rows, NO_DEADLINE), strict=True):
                [alone] = graph.run([row], NO_DEADLINE)
                changes += [
                    np.abs(together[name][: len(own)] - own).max() for name, own in alone.items()
                ]
    return float(np.max(changes))


def _check_extreme_lengths(victim: Victim, original: Route, is_rounded: bool) -> None:
    """A trace follows one branch of the code, which may hold for some lengths only."""
    words = " ".join(PARITY_TEXTS).split() * 3
    for count in (1, _LONGEST_CHECKED_WORDS):
        reading = victim.read(" ".join(words[:count]))
        expected = original.expect(reading.text).logits
        most = _TOLERANCE + is_rounded * _SHARE_LOST_TO_INT8 * float(np.abs(expected).max())
        if not np.allclose(victim.classify_exactly([reading.text])[0], expected, 0, most):
            raise ExportError(
                f"The graph and the classifier differ on {len(reading.ids)} tokens. "
                "Its code may branch on the length."
            )
