"""What the operator decides."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ServerConfig:
    api_key: str | None = field(default=None, repr=False)
    max_body_bytes: int = 2_000_000
    max_batch: int = 32
    max_queue: int = 32
    """With this many texts waiting or being examined, further requests are refused."""
    deadline_ms: float | None = None
    auto_truncate: bool = False
    withhold_evidence: bool = False
