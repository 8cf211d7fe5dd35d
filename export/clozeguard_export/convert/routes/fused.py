"""The fast route, for the encoders whose layers the graph writers know."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from clozeguard.bundle.manifest import Graphs, VictimSpec
from clozeguard_export.convert.graphs import models
from clozeguard_export.convert.graphs.activations import products_for
from clozeguard_export.convert.graphs.builder import GraphBuilder, WeightsFile
from clozeguard_export.convert.graphs.exits import exit_layers, write_with_exits
from clozeguard_export.convert.graphs.products import FloatProducts
from clozeguard_export.convert.routes import route
from clozeguard_export.convert.routes.torch_classifier import TorchClassifier
from clozeguard_export.convert.sources.architectures import read_classifier
from clozeguard_export.convert.sources.pretrained import Pretrained


@dataclass(frozen=True)
class FusedRoute(TorchClassifier):
    pretrained: Pretrained

    def write(self, folder: Path, precision: str) -> tuple[VictimSpec, Graphs]:
        classifier = read_classifier(self.model, self.spec.takes_segments)
        products = products_for(precision, self.pretrained, masked=False)
        weights = WeightsFile(folder / route.VICTIM_WEIGHTS)
        label = route.VICTIM_GRAPH if precision == "fp32" else route.LABEL_GRAPH
        # The label and the gradient stay in fp32. They are one row a text, which leaves a GPU
        # waiting on launches, and in half precision small gradients would round to zero.
        graphs = {
            name: GraphBuilder(weights, half=precision == "fp16" and name == route.VICTIM_GRAPH)
            for name in (label, route.VICTIM_GRAPH, route.GRADIENT_GRAPH, route.STATES_GRAPH)
        }
        # A GPU runs a whole text about as fast as a part of it.
        caches = products.is_for_cpu
        if label != route.VICTIM_GRAPH:
            models.write_classifier(graphs[label], classifier, FloatProducts(), caches)
        models.write_classifier(graphs[route.VICTIM_GRAPH], classifier, products, caches)
        models.write_gradient(graphs[route.GRADIENT_GRAPH], classifier, products, self.spec)
        models.write_states(graphs[route.STATES_GRAPH], classifier, FloatProducts(), caches)
        rough = route.ROUGH_GRAPH if precision == "int8" else None
        if rough:
            graphs[rough] = GraphBuilder(weights)
            models.write_states(graphs[rough], classifier, products, caches)
        for name, graph in graphs.items():
            graph.save(folder / name)
        files = (route.GRADIENT_GRAPH, None, route.VICTIM_GRAPH, route.STATES_GRAPH)
        spec = replace(self.spec, state_size=models.state_size(classifier))
        return spec, Graphs(label, *files, rough)

    def write_for_edge(self, folder: Path) -> tuple[VictimSpec, Graphs]:
        classifier = read_classifier(self.model, self.spec.takes_segments)
        products = products_for("int8", self.pretrained, masked=False, edge=True)
        graph, layers = (
            GraphBuilder(WeightsFile(folder / route.VICTIM_WEIGHTS)),
            exit_layers(classifier),
        )
        (write_with_exits if layers else models.write_classifier)(graph, classifier, products)
        graph.save(folder / route.VICTIM_GRAPH)
        return replace(self.spec, exit_layers=layers, ranking="occlusion"), route.ONE_GRAPH
