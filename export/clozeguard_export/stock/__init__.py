"""The calibrations that a new bundle starts with: the default models', and its forerunner's."""

from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

import msgspec

from clozeguard.bundle import Bundle, Calibration, file_digest, load_calibration
from clozeguard.bundle.calibration import (
    REVISION,
    calibrations_in_force,
    save_calibration,
)
from clozeguard.bundle.manifest import Manifest
from clozeguard.bundle.migrate import INSTALLED
from clozeguard.errors import BundleError


class StockCalibration(msgspec.Struct):
    victim_fingerprint: str
    mlm_fingerprint: str
    precisions: list[str]
    fit: Calibration


def add_stock_calibrations(bundle: Bundle) -> None:
    """Store those that were fitted for this bundle's source weights and precision."""
    manifest = bundle.manifest
    victim = manifest.victim
    if (victim.route, victim.head, victim.guarded_side) != ("fused", "softmax", None):
        return
    if manifest.edge or manifest.mlm is None:
        return
    made_from = (manifest.victim.source.fingerprint, manifest.mlm.source.fingerprint)
    for stock in read_stock():
        fitted_for = (stock.victim_fingerprint, stock.mlm_fingerprint)
        if fitted_for == made_from and manifest.precision in stock.precisions:
            save_calibration(bundle, stock.fit)


def keep_calibrations(earlier_folder: Path, bundle: Bundle) -> None:
    """Another release writes other graphs for the same models, which differ only in rounding."""
    with suppress(BundleError):
        earlier = Bundle.open(earlier_folder)
        if earlier.digest != bundle.digest and _models(earlier) != _models(bundle):
            return
        heads = {
            each.mlm and each.mlm.planted_examples for each in (earlier.manifest, bundle.manifest)
        }
        for found in calibrations_in_force(earlier):
            reads_head = found.swap_search and (
                found.revision == REVISION or found.method == INSTALLED
            )
            is_outdone = is_stock(found) and load_calibration(bundle, found.settings)
            if (len(heads) == 1 or not reads_head) and not is_outdone:
                save_calibration(bundle, found)


def refuse_to_lose_calibrations(earlier_folder: Path, bundle: Bundle) -> None:
    """A shipped one may give way to another, but not to none."""
    lost = []
    with suppress(BundleError):
        for before in calibrations_in_force(Bundle.open(earlier_folder)):
            now = load_calibration(bundle, before.settings)
            if now is None or (is_stock(now) and not is_stock(before)):
                lost.append(before)
    if lost:
        raise BundleError(
            f"{earlier_folder} gives verdicts, and its calibration does not hold for this export. "
            "Nothing was changed. Run 'clozeguard protect', name a new folder, or pass --force."
        )


def keep_word_lists(earlier_folder: Path, manifest: Manifest) -> Manifest:
    """Those of other languages are carried over, since the earlier calibrations read them."""
    with suppress(BundleError):
        earlier = Bundle.open(earlier_folder).manifest.resources
        whole = {
            name: digest
            for name, digest in earlier.items()
            if name not in manifest.resources and (earlier_folder / name).is_file()
            if file_digest(earlier_folder / name) == digest
        }
        return msgspec.structs.replace(manifest, resources=manifest.resources | whole)
    return manifest


def _models(bundle: Bundle) -> object:
    manifest, victim = bundle.manifest, bundle.manifest.victim
    head = victim.labels, victim.head, victim.thresholds
    rows = victim.max_tokens, victim.min_tokens, victim.truncation_side, victim.guarded_side
    # It fills only rows that are too short.
    filler = victim.padding_id if victim.min_tokens > 1 else None
    weights = (
        [each.fingerprint for each in manifest.sources.values()],
        manifest.precision,
        manifest.edge,
    )
    return head, rows, filler, weights, victim.route, victim.state_size


def is_stock(fit: Calibration) -> bool:
    """By its texts, and its rate. Another release may have shipped other scores for them."""

    def identity(own: Calibration) -> object:
        return own.block, own.false_alarm_rate, [row.digest for row in own.evidence.clean]

    return bool(fit.evidence.clean) and any(identity(e.fit) == identity(fit) for e in read_stock())


@cache
def read_stock() -> list[StockCalibration]:
    return [
        msgspec.json.decode(path.read_bytes(), type=StockCalibration)
        for path in files(__package__).iterdir()
        if path.name.endswith(".json")
    ]
