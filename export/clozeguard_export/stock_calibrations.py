"""Thresholds that were fitted once for the default models, so that their bundle works at once."""

from importlib.resources import files

import msgspec

from clozeguard.bundle import Bundle
from clozeguard.calibration import save_calibration
from clozeguard.profiles import Settings


class StockCalibration(msgspec.Struct):
    victim_fingerprint: str
    mlm_fingerprint: str
    precision: str
    settings: Settings
    threshold: float
    method: str
    figures: dict[str, float]


def add_stock_calibrations(bundle: Bundle) -> None:
    """Store those that were fitted for this bundle's source weights and precision."""
    manifest = bundle.manifest
    made_from = (manifest.victim.source.fingerprint, manifest.mlm.source.fingerprint)
    for stock in read_stock():
        fitted_for = (stock.victim_fingerprint, stock.mlm_fingerprint)
        if fitted_for == made_from and stock.precision == manifest.precision:
            save_calibration(bundle, stock.settings, stock.threshold, stock.method, stock.figures)


def read_stock() -> list[StockCalibration]:
    content = files("clozeguard_export").joinpath("stock_calibrations.json").read_bytes()
    return msgspec.json.decode(content, type=list[StockCalibration])
