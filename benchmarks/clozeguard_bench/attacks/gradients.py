"""What a white-box attacker holds: the classifier's embeddings, and whole gradients over them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import helper, numpy_helper

from clozeguard import InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.manifest import LEXICON, VICTIM_TOKENIZER
from clozeguard.deadline import NO_DEADLINE
from clozeguard.models import Victim
from clozeguard.runtime import GraphSet
from clozeguard_bench.attacks.meaning import Vectors, WordSpace

_SQUARING = {"ReduceL2", "Pow", "Mul"}


class Gradients:
    def __init__(self, bundle: Bundle, graphs: GraphSet, victim: Victim) -> None:
        if not bundle.has_graph("gradient"):
            raise InputError(
                "A white-box attack needs a gradient, and this classifier came as ONNX with none. "
                "Export it from PyTorch, or choose a black-box recipe."
            )
        model = onnx.load(bundle.graph("gradient"))
        self.table = _embedding_table(model.graph)
        _expose_gradient(model.graph, self.table.shape[1])
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            path = Path(scratch, "gradient.onnx")
            onnx.save(model, path, save_as_external_data=True, location="weights")
            self._graph = graphs.open(path, victim.layout, weights=bundle.weights("gradient"))

        tokenizer = bundle.tokenizer(VICTIM_TOKENIZER)
        words = bundle.path(LEXICON).read_text(encoding="utf-8").split()
        encodings = tokenizer.encode_batch([f" {word}" for word in words], add_special_tokens=False)
        unknown = tokenizer.token_to_id(victim.unknown_token)
        whole = {
            word: each.ids[0]
            for word, each in zip(words, encodings, strict=True)
            if len(each.ids) == 1 and each.ids[0] != unknown
        }
        self.embeddings = self.table[list(whole.values())]
        self.space = WordSpace(list(whole), self.embeddings)

    def of(self, ids: tuple[int, ...]) -> Vectors:
        """The gradient of the loss for each token."""
        [output] = self._graph.run([ids], NO_DEADLINE)
        gradient: Vectors = output["gradient"]
        if not np.allclose(np.linalg.norm(gradient, axis=1), output["importance"], rtol=1e-3):
            raise _unreadable()
        return gradient


def _embedding_table(graph: onnx.GraphProto) -> Vectors:
    weights = {each.name: each for each in graph.initializer}
    ids = {"input_ids"}
    tables = []
    for node in graph.node:
        if node.op_type in ("Transpose", "Cast", "Identity") and node.input[0] in ids:
            ids.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in ids and node.input[0] in weights:
            tables.append(weights[node.input[0]])
    if len(tables) != 1:
        raise _unreadable()
    return numpy_helper.to_array(tables[0]).astype(np.float32)


def _expose_gradient(graph: onnx.GraphProto, width: int) -> None:
    """A bundle gives only the gradient's norm. Go back from that to what was squared."""
    makers = {name: node for node in graph.node for name in node.output}
    node, axes = makers["importance"], [0, 1, 2]
    while node.op_type not in _SQUARING:
        if node.op_type == "Transpose":
            axes = [1, 0, 2]
        node = makers[node.input[0]]
    graph.node.append(helper.make_node("Transpose", node.input[:1], ["gradient"], perm=axes))
    shape: list[str | int] = ["rows", "tokens", width]
    graph.output.append(helper.make_tensor_value_info("gradient", onnx.TensorProto.FLOAT, shape))


def _unreadable() -> InputError:
    return InputError("A white-box attack needs a classifier with one table of word embeddings.")
