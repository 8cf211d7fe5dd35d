"""The general route: any PyTorch classifier, traced together with its backward pass."""

from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from msgspec.structs import replace
from torch import Tensor

from clozeguard.bundle.manifest import Graphs, VictimSpec
from clozeguard_export.convert.graphs.builder import WeightsFile
from clozeguard_export.convert.graphs.foreign import Dimensions, save_part
from clozeguard_export.convert.graphs.quantiser import quantised
from clozeguard_export.convert.routes import route
from clozeguard_export.convert.routes.torch_classifier import TorchClassifier
from clozeguard_export.convert.sources.samples import RESCALING_TEXTS
from clozeguard_export.convert.tracing.loops import replace_markers
from clozeguard_export.convert.tracing.substitutes import substituted
from clozeguard_export.convert.tracing.sums import add_in_order
from clozeguard_export.convert.tracing.tracer import trace

# Unlike the usual sizes of layers, so that the tracer does not take one for another.
_SAMPLE_ROWS, _SAMPLE_TOKENS = 3, 23


@dataclass(frozen=True)
class TracedRoute(TorchClassifier):
    is_transformer: bool = False

    def write(self, folder: Path, precision: str) -> tuple[VictimSpec, Graphs]:
        """In fp32. A transformer in an int8 bundle also gets an int8 graph, if that is faithful."""
        spec, (model, expected) = self.spec, self._traced(precision)
        rough = self._in_int8(model) if precision == "int8" and self.is_transformer else None
        label = route.LABEL_GRAPH if rough else route.VICTIM_GRAPH
        logits: dict[str, Dimensions] = {"logits": ["rows", len(spec.labels)]}
        parts: dict[str, dict[str, Dimensions]] = {
            label: logits,
            route.GRADIENT_GRAPH: {**logits, "importance": ["rows", "tokens"]},
        }
        if "states" in expected:
            spec = replace(spec, state_size=(size := expected["states"].shape[-1]))
            parts[route.STATES_GRAPH] = {**logits, "states": ["rows", "tokens", size]}
        weights = WeightsFile(folder / route.VICTIM_WEIGHTS)
        for name, outputs in parts.items():
            save_part(model, outputs, weights, folder / name)
        if rough:
            save_part(rough, logits, weights, folder / route.VICTIM_GRAPH)
        return replace(spec, route="traced"), Graphs(
            label=label,
            gradient=route.GRADIENT_GRAPH,
            mlm=None,
            victim=route.VICTIM_GRAPH,
            states=route.STATES_GRAPH if "states" in expected else None,
        )

    def write_for_edge(self, folder: Path) -> tuple[VictimSpec, Graphs]:
        model, _ = self._traced("int8")
        kept = (self._in_int8(model, edge=True) if self.is_transformer else None) or model
        logits: dict[str, Dimensions] = {"logits": ["rows", len(self.spec.labels)]}
        weights = WeightsFile(folder / route.VICTIM_WEIGHTS)
        save_part(kept, logits, weights, folder / route.VICTIM_GRAPH)
        return replace(self.spec, route="traced", ranking="occlusion"), route.ONE_GRAPH

    def _traced(self, precision: str) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
        """With its outputs for a sample."""
        spec = self.spec
        # PyTorch's own complaint is clearer than the tracer's.
        self.expect("a")
        tokens = max(spec.min_tokens, min(spec.max_tokens, _SAMPLE_TOKENS))
        ids = torch.zeros(_SAMPLE_ROWS, tokens, dtype=torch.int64)
        sample = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if spec.takes_segments:
            sample["token_type_ids"] = torch.zeros_like(ids)
        expected = self._outputs(*sample.values())
        free_axes = 1 if spec.min_tokens == spec.max_tokens else 2
        with substituted(self.model) as loops:
            model = trace(spec.source.name, self._outputs, sample, free_axes, list(expected))
        replace_markers(model, loops)
        # fp16 bundles are for CUDA, whose CumSum takes time with the square of the length.
        if self.is_transformer and precision != "fp16":
            add_in_order(model)

        return model, expected

    def _in_int8(self, model: onnx.ModelProto, edge: bool = False) -> onnx.ModelProto | None:
        return quantised(model, [self.encode(text, None).ids for text in RESCALING_TEXTS], edge)

    def _outputs(self, *inputs: Tensor) -> dict[str, Tensor]:
        logits, importance, hidden_states = self.run(*inputs)
        outputs = {"logits": logits.detach(), "importance": importance}
        if entering := hidden_states[:-1]:
            outputs["states"] = torch.cat([entering[len(entering) // 2], entering[-1]], -1).detach()
        return outputs
