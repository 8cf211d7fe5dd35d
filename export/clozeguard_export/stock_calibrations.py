"""Calibrations that were fitted once for the default models, so that their bundle works at once."""

from importlib.resources import files

import msgspec

from clozeguard.bundle import Bundle, Fit
from clozeguard.bundle.calibration import save_calibration


class StockCalibration(msgspec.Struct):
    victim_fingerprint: str
    mlm_fingerprint: str
    precision: str
    fit: Fit


def add_stock_calibrations(bundle: Bundle) -> None:
    """Store those that were fitted for this bundle's source weights and precision."""
    manifest = bundle.manifest
    if (manifest.victim.route, manifest.victim.head) != ("fused", "softmax"):
        return
    made_from = (manifest.victim.source.fingerprint, manifest.mlm.source.fingerprint)
    for stock in read_stock():
        fitted_for = (stock.victim_fingerprint, stock.mlm_fingerprint)
        if fitted_for == made_from and stock.precision == manifest.precision:
            save_calibration(bundle, stock.fit)


def read_stock() -> list[StockCalibration]:
    return [
        msgspec.json.decode(path.read_bytes(), type=StockCalibration)
        for path in files("clozeguard_export").joinpath("stock").iterdir()
        if path.name.endswith(".json")
    ]
