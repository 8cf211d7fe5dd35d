"""What is stored: a bundle and its calibrations."""

from clozeguard.bundle.manifest import Bundle

__all__ = ["Bundle"]
