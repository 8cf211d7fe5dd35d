"""From a classifier and a masked model to a checked bundle."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from clozeguard import bundle as layout
from clozeguard.bundle import Bundle, Graphs, Manifest, MlmSpec, VictimSpec
from clozeguard.default_bundle import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard.errors import InputError
from clozeguard.runtime.session import import_onnxruntime
from clozeguard.words import MAX_CHARACTERS
from clozeguard_export.activations import record_inputs
from clozeguard_export.architectures import Encoder, read_classifier, read_filler
from clozeguard_export.graphs.builder import GraphBuilder, WeightsFile, count_fused
from clozeguard_export.graphs.models import (
    state_size,
    write_classifier,
    write_filler,
    write_gradient,
    write_states,
)
from clozeguard_export.graphs.products import FloatProducts, Int8Products, Products
from clozeguard_export.lexicon import whole_words
from clozeguard_export.parity import check_parity, measure_parity
from clozeguard_export.sources import Pretrained, load_masked_model, load_victim, plain_tokenizer
from clozeguard_export.staging import staged
from clozeguard_export.stock_calibrations import add_stock_calibrations

PRECISIONS = ("int8", "fp16", "fp32")


def export_bundle(
    output: str | os.PathLike[str],
    model: str = DEFAULT_VICTIM,
    mlm: str = DEFAULT_MLM,
    precision: str = "int8",
    on_step: Callable[[str], None] = lambda step: None,
) -> Bundle:
    """Write a bundle. If anything fails, what was at `output` is left as it was."""
    if precision not in PRECISIONS:
        raise InputError(
            f"Precision {precision!r} is not supported. Choose from: {', '.join(PRECISIONS)}."
        )
    # The parity check needs it, and should not be the one to find it missing.
    import_onnxruntime()
    with staged(Path(output)) as draft:
        on_step(f"Loading {model}")
        victim = load_victim(model)
        on_step(f"Loading {mlm}")
        masked_model = load_masked_model(mlm)

        graphs = Graphs(
            label="victim.onnx" if precision == "fp32" else "label.onnx",
            gradient="gradient.onnx",
            mlm="mlm.onnx",
            victim="victim.onnx",
            states="states.onnx",
        )
        on_step(f"Writing the classifier and its gradient in {precision}")
        victim_spec = _write_victim(draft, graphs, victim, precision)
        on_step(f"Writing the masked model in {precision}")
        mlm_spec = _write_masked_model(draft, graphs, masked_model, precision)
        words = whole_words(plain_tokenizer(masked_model), plain_tokenizer(victim))
        (draft / layout.LEXICON).write_text("\n".join(words), encoding="utf-8")
        manifest = Manifest(
            format_version=layout.FORMAT_VERSION,
            precision=precision,
            victim=victim_spec,
            mlm=mlm_spec,
            graphs=graphs,
            limits={"max_characters": MAX_CHARACTERS},
            fused_nodes={path.name: count_fused(path) for path in sorted(draft.glob("*.onnx"))},
            parity={},
            files={path.name: layout.file_digest(path) for path in sorted(draft.iterdir())},
        )

        on_step("Checking against PyTorch")
        parity = measure_parity(Bundle(draft, manifest), victim, masked_model)
        check_parity(parity, precision)
        layout.write_record(draft / layout.MANIFEST, replace(manifest, parity=parity))
        add_stock_calibrations(Bundle(draft, manifest))
    return Bundle.open(output)


def _write_victim(folder: Path, graphs: Graphs, victim: Pretrained, precision: str) -> VictimSpec:
    classifier = read_classifier(victim.model)
    max_tokens = _max_tokens(victim, classifier.encoder)
    products = _products(precision, victim, max_tokens, masked=False)
    weights = WeightsFile(folder / "victim.weights")
    writers = {
        graphs.label: (write_classifier, FloatProducts()),
        graphs.victim: (write_classifier, products),
        graphs.gradient: (write_gradient, products),
    }
    if graphs.states:
        writers[graphs.states] = (write_states, FloatProducts())
    for name, (write, graph_products) in writers.items():
        # The label and the gradient stay in fp32. They are one row a text, which leaves a GPU
        # waiting on launches, and in half precision small gradients would round to zero.
        graph = GraphBuilder(weights, half=precision == "fp16" and name == graphs.victim)
        write(graph, classifier, graph_products)
        graph.save(folder / name)
    _write_tokenizer(folder / layout.VICTIM_TOKENIZER, victim)
    config = victim.model.config
    return VictimSpec(
        source=victim.source,
        labels=[str(config.id2label[index]) for index in range(config.num_labels)],
        head="softmax",
        max_tokens=max_tokens,
        truncation_side=victim.tokenizer.truncation_side,
        state_size=state_size(classifier),
    )


def _write_masked_model(folder: Path, graphs: Graphs, mlm: Pretrained, precision: str) -> MlmSpec:
    filler = read_filler(mlm.model)
    max_tokens = _max_tokens(mlm, filler.encoder)
    graph = GraphBuilder(WeightsFile(folder / "mlm.weights"), half=precision == "fp16")
    write_filler(graph, filler, _products(precision, mlm, max_tokens, masked=True))
    graph.save(folder / graphs.mlm)
    _write_tokenizer(folder / layout.MLM_TOKENIZER, mlm)
    mask_id = mlm.tokenizer.mask_token_id
    mask = mlm.tokenizer.added_tokens_decoder[mask_id]
    framed = mlm.tokenizer(mask.content).input_ids
    return MlmSpec(
        source=mlm.source,
        max_tokens=max_tokens,
        vocabulary_size=filler.decoder.out_features,
        prefix_ids=framed[: framed.index(mask_id)],
        suffix_ids=framed[framed.index(mask_id) + 1 :],
        mask_id=mask_id,
        mask_takes_space_before=mask.lstrip,
        mask_takes_space_after=mask.rstrip,
    )


def _write_tokenizer(path: Path, pretrained: Pretrained) -> None:
    path.write_text(plain_tokenizer(pretrained).to_str(), encoding="utf-8")


def _max_tokens(pretrained: Pretrained, encoder: Encoder) -> int:
    return int(min(pretrained.tokenizer.model_max_length, encoder.max_tokens))


def _products(precision: str, pretrained: Pretrained, max_tokens: int, masked: bool) -> Products:
    if precision != "int8":
        return FloatProducts()
    return Int8Products(record_inputs(pretrained, max_tokens, masked))
