"""Finds which rows of a traced or ready-made graph can share a batch."""

from contextlib import closing

import numpy as np

from clozeguard.bundle import Bundle
from clozeguard.errors import BundleError, ExportError
from clozeguard.models import Victim
from clozeguard.runtime.batching import Batching
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from clozeguard_export.routes.route import Route
from clozeguard_export.sources.samples import PARITY_TEXTS

_ROUNDING = 1e-4
_TOLERANCE = 1e-3
_CHECKED_TOKENS = 12
_LONGEST_CHECKED_WORDS = 512


def safe_batching(bundle: Bundle, original: Route) -> Batching:
    """Never padded, since nothing says that the model ignores padding.

    One scale for a whole batch, as in dynamic quantisation, rules out batches altogether.
    """
    try:
        with closing(GraphSet(CpuDevice())) as graphs:
            victim = Victim(bundle, graphs, "gradient")
            _check_extreme_lengths(victim, original)
            rows = [victim.prepare(text)[:_CHECKED_TOKENS] for text in PARITY_TEXTS]
            rows = [row for row in rows if len(row) == max(map(len, rows))]
            alone = [logits for row in rows for logits in victim.classify([row])]
            together = victim.classify(rows)
    except ExportError:
        raise
    except (BundleError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise ExportError(f"The classifier's graph does not run: {cause}") from error
    return "same_length" if np.allclose(alone, together, 0, _ROUNDING) else "single"


def _check_extreme_lengths(victim: Victim, original: Route) -> None:
    """A trace follows one branch of the code, which may hold for some lengths only."""
    words = " ".join(PARITY_TEXTS).split() * 3
    for count in (1, _LONGEST_CHECKED_WORDS):
        reading = victim.read(" ".join(words[:count]))
        expected = original.expect(reading.text).logits
        if not np.allclose(victim.classify_exactly([reading.text])[0], expected, 0, _TOLERANCE):
            raise ExportError(
                f"The graph and the classifier differ on {len(reading.ids)} tokens. "
                "Its code may branch on the length."
            )
