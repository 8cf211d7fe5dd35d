"""What `/info` says."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from clozeguard.loading import Engine
from clozeguard.models import MAX_CHARACTERS
from clozeguard.moderation.policy import DEFAULT_ACTIONS
from clozeguard.server.config import ServerConfig


def describe(profile: str, config: ServerConfig, engine: Engine) -> dict[str, Any]:
    """First text-embeddings-inference's fields, then our own."""
    bundle = engine.bundle
    assert bundle
    manifest, victim, device = bundle.manifest, bundle.manifest.victim, engine.graphs.device
    settings, threshold = asdict(config), engine.components.threshold_in_force
    del settings["api_key"], settings["policy"]
    ids = {label: index for index, label in enumerate(victim.labels)}
    return {
        "version": version("clozeguard"),
        "model_id": victim.source.public_name,
        "served_model_name": victim.source.public_name,
        "model_sha": victim.source.revision,
        # That of the scores which a client gets.
        "model_dtype": "int8" if manifest.edge else "float32",
        "model_type": {"classifier": {"id2label": dict(enumerate(victim.labels)), "label2id": ids}},
        "max_input_length": victim.max_tokens,
        "max_client_batch_size": settings.pop("max_batch"),
        "max_concurrent_requests": config.max_queue,
        "max_batch_tokens": device.limits.tokens,
        "tokenization_workers": 2,
        **dict.fromkeys(["max_batch_requests", "sha", "docker_label"]),
        "max_characters": MAX_CHARACTERS,
        "reads_pairs": victim.reads_pairs,
        "guarded_side": victim.guarded_side,
        "masked_model": manifest.mlm and manifest.mlm.source.public_name,
        "edge": manifest.edge,
        "bundle_digest": bundle.digest,
        "precision": manifest.precision,
        "device": device.name,
        "profile": profile,
        "block": engine.components.parameters.block,
        "languages": list(engine.components.languages),
        "actions": {**DEFAULT_ACTIONS, **config.policy.actions},
        "review_above": config.policy.review_above,
        "calibrated": threshold is not None,
        "threshold": None if config.withhold_evidence else threshold,
        "false_alarm_rate": engine.false_alarm_rate,
        **settings,
    }
