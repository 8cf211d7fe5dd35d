"""What the user asks of the hardware."""

from dataclasses import dataclass, field

from clozeguard.errors import InputError


@dataclass(frozen=True, kw_only=True)
class CudaOptions:
    """Settings that apply on a GPU."""

    capture: bool = False
    """Record a CUDA graph for each shape bucket at load, and replay it."""
    memory_mb: int = 6144
    """The cap on weights, activations and buffers together, in MiB."""
    pinned: bool = True
    """False gives pageable host buffers, to measure what pinning buys."""

    def __post_init__(self) -> None:
        if not (isinstance(self.memory_mb, int) and self.memory_mb >= 1):
            raise InputError(f"memory_mb must be a whole number from 1 up, not {self.memory_mb!r}.")


@dataclass(frozen=True)
class Hardware:
    device: str = "auto"
    threads: int | None = None
    cuda: CudaOptions = field(default_factory=CudaOptions)
