"""The general route: any PyTorch classifier, traced together with its backward pass."""

from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor

from clozeguard.bundle import VictimSpec
from clozeguard.bundle.manifest import Graphs
from clozeguard_export.graphs.builder import WeightsFile
from clozeguard_export.graphs.foreign import Dimensions, save_part
from clozeguard_export.routes import route
from clozeguard_export.routes.torch_classifier import TorchClassifier
from clozeguard_export.tracing.loops import replace_markers
from clozeguard_export.tracing.substitutes import substituted
from clozeguard_export.tracing.tracer import trace

# Unlike the usual sizes of layers, so that the tracer does not take one for another.
_SAMPLE_ROWS, _SAMPLE_TOKENS = 3, 23


@dataclass(frozen=True)
class TracedRoute(TorchClassifier):
    def write(self, folder: Path, precision: str) -> tuple[VictimSpec, Graphs]:
        """In fp32, whatever the bundle's precision."""
        spec = self.spec
        # PyTorch's own complaint is clearer than the tracer's.
        self.expect("a")
        tokens = max(spec.min_tokens, min(spec.max_tokens, _SAMPLE_TOKENS))
        ids = torch.zeros(_SAMPLE_ROWS, tokens, dtype=torch.int64)
        sample = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        expected = self._outputs(*sample.values())
        free_axes = 1 if spec.min_tokens == spec.max_tokens else 2
        with substituted(self.model) as loops:
            model = trace(spec.source.name, self._outputs, sample, free_axes, list(expected))
        replace_markers(model, loops)

        logits: dict[str, Dimensions] = {"logits": ["rows", len(spec.labels)]}
        parts: dict[str, dict[str, Dimensions]] = {
            route.VICTIM_GRAPH: logits,
            route.GRADIENT_GRAPH: {**logits, "importance": ["rows", "tokens"]},
        }
        if "states" in expected:
            spec = replace(spec, state_size=(size := expected["states"].shape[-1]))
            parts[route.STATES_GRAPH] = {**logits, "states": ["rows", "tokens", size]}
        weights = WeightsFile(folder / route.VICTIM_WEIGHTS)
        for name, outputs in parts.items():
            save_part(model, outputs, weights, folder / name)
        return replace(spec, route="traced"), Graphs(
            label=route.VICTIM_GRAPH,
            gradient=route.GRADIENT_GRAPH,
            mlm=route.MLM_GRAPH,
            victim=route.VICTIM_GRAPH,
            states=route.STATES_GRAPH if "states" in expected else None,
        )

    def _outputs(self, input_ids: Tensor, attention_mask: Tensor) -> dict[str, Tensor]:
        logits, importance, hidden_states = self.run(input_ids, attention_mask)
        outputs = {"logits": logits.detach(), "importance": importance}
        if entering := hidden_states[:-1]:
            outputs["states"] = torch.cat([entering[len(entering) // 2], entering[-1]], -1).detach()
        return outputs
