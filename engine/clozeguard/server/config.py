"""What the operator decides."""

from dataclasses import dataclass, field

from clozeguard.moderation.policy import Policy
from clozeguard.moderation.probing import OnProbing
from clozeguard.server.attributes import Chosen


@dataclass(frozen=True)
class ServerConfig:
    api_key: str | None = field(default=None, repr=False)
    max_body_bytes: int = 2_000_000
    max_batch: int = 32
    max_queue: int = 32
    """Texts waiting or running, for short texts and for long ones."""
    max_wait_ms: float = 800
    """0 is no limit."""
    deadline_ms: float | None = None
    keep_alive_seconds: int = 620
    """Longer than load balancers keep an idle connection."""
    shutdown_seconds: int = 8
    """For open requests. Docker allows 10 in all."""
    auto_truncate: bool = False
    withhold_evidence: bool = False
    on_probing: OnProbing = OnProbing.FLAG
    cors_allow_origin: tuple[str, ...] = ()
    policy: Policy = field(default_factory=Policy)
    attributes: Chosen = field(default_factory=dict)
    tei: bool = False
    """Behave as text-embeddings-inference does, where our own default differs."""
