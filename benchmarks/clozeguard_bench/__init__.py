"""Measures clozeguard: against PyTorch, other detectors, and the papers' attacks."""

from pathlib import Path

# Each script runs as `python -m clozeguard_bench.NAME`.
__path__.append(str(Path(__file__).parent / "scripts"))
