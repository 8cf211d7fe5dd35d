"""Errors that name a cause the user can fix. Each also inherits the fitting built-in."""

from collections.abc import Iterator
from contextlib import contextmanager


class ClozeguardError(Exception):
    """Base of every error that clozeguard raises on purpose."""


class BundleError(ClozeguardError, OSError):
    """A bundle is missing, damaged, too new, or cannot be written."""


class DamagedFileError(BundleError):
    """A file of a bundle is there, but is not what was written."""


class InputError(ClozeguardError, ValueError):
    """A setting or an input file cannot be used."""


class ExportError(ClozeguardError, RuntimeError):
    """A model cannot be turned into a faithful bundle."""


class DeviceError(ClozeguardError, RuntimeError):
    """The device that was asked for cannot be used."""


class MemoryCapError(DeviceError):
    """The GPU's work does not fit in the memory that it was allowed."""


class ModelError(ClozeguardError, RuntimeError):
    """A model failed, or gave NaN or infinity."""


class UnavailableError(ModelError):
    """Someone else's classifier is down or busy, whatever the text."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """In seconds."""


class BusyError(UnavailableError):
    """It says so itself, or cannot be reached, and either may soon pass."""


class OutageError(ClozeguardError, RuntimeError):
    """It stayed so for longer than a long job waits."""


class NotPicklableError(ClozeguardError, TypeError):
    """A detector was to be copied to another process."""


class MissingExtraError(ClozeguardError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, module: str | None, extra: str) -> None:
        super().__init__(
            f"{module} is not installed. It comes with the '{extra}' extra: "
            f"run pip install '.[{extra}]' in a clone of clozeguard."
        )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(error.name, extra) from error
