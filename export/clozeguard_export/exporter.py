"""From a classifier and a masked model to a checked bundle."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from tokenizers import Tokenizer
from torch import nn

from clozeguard.bundle import file_digest, write_record
from clozeguard.bundle import manifest as layout
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard.bundle.heads import HeadChoice, HeadType, Thresholds
from clozeguard.bundle.manifest import Bundle, Graphs, Manifest, MlmSpec, PairSide, VictimSpec
from clozeguard.bundle.private import without_places
from clozeguard.bundle.thesaurus import THESAURUS
from clozeguard.errors import InputError
from clozeguard.models import MAX_CHARACTERS
from clozeguard.runtime.session import import_onnxruntime
from clozeguard.text.word_lists import WORD_LIST, installed_word_list
from clozeguard_export.convert.checks.batch_safety import with_safe_batching
from clozeguard_export.convert.checks.parity import check_parity, measure_parity
from clozeguard_export.convert.graphs.activations import products_for
from clozeguard_export.convert.graphs.builder import (
    GraphBuilder,
    WeightsFile,
    count_fused,
    count_weights,
)
from clozeguard_export.convert.graphs.models import CANDIDATES, write_chooser, write_filler
from clozeguard_export.convert.routes.choice import route_for_module, route_for_name
from clozeguard_export.convert.routes.route import CHOOSER_GRAPH, MLM_GRAPH, Route
from clozeguard_export.convert.routes.traced import TracedRoute
from clozeguard_export.convert.sources.architectures import read_filler
from clozeguard_export.convert.sources.heads import Choices
from clozeguard_export.convert.sources.lexicon import whole_words
from clozeguard_export.convert.sources.pretrained import (
    Pretrained,
    load_masked_model,
    plain_tokenizer,
)
from clozeguard_export.convert.sources.thesaurus import build_thesaurus
from clozeguard_export.convert.staging import staged
from clozeguard_export.planted.head import StoredHead, shipped_head
from clozeguard_export.stock import (
    add_stock_calibrations,
    keep_calibrations,
    keep_word_lists,
    refuse_to_lose_calibrations,
)

PRECISIONS = ("int8", "fp16", "fp32")

Folder = str | os.PathLike[str]
Trainer = Callable[[Pretrained], StoredHead | None]


def export_bundle(
    output: Folder,
    model: Folder = DEFAULT_VICTIM,
    mlm: Folder = DEFAULT_MLM,
    precision: str = "int8",
    on_step: Callable[[str], None] = lambda step: None,
    *,
    head: HeadType | None = None,
    thresholds: Thresholds = None,
    fuse: bool = True,
    labels: Sequence[str] | None = None,
    side: PairSide | None = None,
    max_tokens: int | None = None,
    train_head: Trainer | None = None,
    force: bool = False,
) -> Bundle:
    """Export a Hugging Face name, a folder or an ONNX file.

    `labels` rename its own. `side` is the text to guard, for a classifier of pairs.
    `train_head` makes the planted-word head for a masked model that has none shipped.
    If anything fails, what was at `output` is left as it was.
    `force` replaces a bundle that gives verdicts even with one that gives none.
    """
    choices = Choices(head, thresholds, labels, side, max_tokens, fuse)
    load = partial(route_for_name, str(model), choices)
    return _export(
        Path(output), str(model), load, str(mlm), precision, on_step, force, side, train_head
    )


def export_for_function(
    output: Folder,
    spec: VictimSpec,
    mlm: Folder = DEFAULT_MLM,
    precision: str = "int8",
    on_step: Callable[[str], None] = lambda step: None,
    train_head: Trainer | None = None,
) -> Bundle:
    """A draft for `protect`, with all but the classifier, which its loader brings."""
    name = spec.source.name
    return _export(
        Path(output), name, lambda: spec, str(mlm), precision, on_step, True, None, train_head
    )


def export_module(
    output: Folder,
    module: nn.Module,
    tokenizer: Any,
    labels: Sequence[str],
    *,
    mlm: Folder = DEFAULT_MLM,
    precision: str = "int8",
    head: HeadType | None = None,
    thresholds: Thresholds = None,
    min_tokens: int = 1,
    max_tokens: int = 512,
    padding_id: int = 0,
    on_step: Callable[[str], None] = lambda step: None,
    force: bool = False,
) -> Bundle:
    """Export a module that maps token ids, one row a text, to a logit for each of `labels`.

    It is also given `attention_mask` or `lengths` if it takes them. A text is cut at `max_tokens`,
    and is padded with `padding_id` only as far as `min_tokens`.
    """
    rows = (min_tokens, max_tokens, padding_id)
    load = partial(route_for_module, module, tokenizer, labels, HeadChoice(head, thresholds), *rows)
    return _export(Path(output), type(module).__name__, load, str(mlm), precision, on_step, force)


def _export(
    output: Path,
    name: str,
    load: Callable[[], Route | VictimSpec],
    mlm: str,
    precision: str,
    on_step: Callable[[str], None],
    force: bool,
    side: PairSide | None = None,
    train_head: Trainer | None = None,
) -> Bundle:
    if precision not in PRECISIONS:
        raise InputError(
            f"Precision {precision!r} is not supported. Choose from: {', '.join(PRECISIONS)}."
        )
    # The parity check needs it, and should not be the one to find it missing.
    import_onnxruntime()
    with staged(output) as draft:
        on_step(f"Loading {name}")
        loaded = load()
        on_step(f"Loading {mlm}")
        masked_model = load_masked_model(mlm)

        if isinstance(loaded, VictimSpec):
            victim, victim_spec, graphs = None, loaded, Graphs(None, None, MLM_GRAPH, None)
        else:
            on_step("Writing the classifier")
            victim, (victim_spec, graphs) = loaded, loaded.write(draft, precision)
        if (head := shipped_head(masked_model.source.fingerprint)) is None and train_head:
            on_step("Teaching the masked model to find planted words")
            head = train_head(masked_model)
        on_step(f"Writing the masked model in {precision}")
        mlm_spec = _write_masked_model(draft, graphs, masked_model, precision, head)
        mlm_tokenizer = plain_tokenizer(masked_model.tokenizer)
        _write_vocabularies(draft, victim.tokenizer if victim else None, mlm_tokenizer)
        manifest = Manifest(
            format_version=replace(victim_spec, guarded_side=side).format_version,
            precision=precision,
            victim=victim_spec,
            mlm=mlm_spec,
            graphs=replace(graphs, chooser=CHOOSER_GRAPH),
            limits={"max_characters": MAX_CHARACTERS},
            fused_nodes={path.name: count_fused(path) for path in sorted(draft.glob("*.onnx"))},
            weight_bytes={path.name: count_weights(path) for path in sorted(draft.glob("*.onnx"))},
            parity={},
            files={path.name: file_digest(path) for path in sorted(draft.iterdir())},
        )

        write_record(draft / WORD_LIST, installed_word_list())
        write_record(draft / THESAURUS, build_thesaurus(mlm_tokenizer, CANDIDATES))
        resources = {name: file_digest(draft / name) for name in (WORD_LIST, THESAURUS)}
        manifest = replace(manifest, resources=resources)

        on_step("Checking against the original models")
        if victim and victim_spec.route != "fused":
            may_pad = isinstance(victim, TracedRoute) and victim.is_transformer
            victim_spec = with_safe_batching(Bundle(draft, manifest), victim, may_pad)
            manifest = replace(manifest, victim=victim_spec)
        parity = measure_parity(Bundle(draft, manifest), victim, masked_model)
        check_parity(parity, precision)
        # It has no limit to meet: the engine sets the band of exact=False from it.
        rounding = parity.pop("rounding_error", None)
        victim_spec = replace(victim_spec, guarded_side=side, rounding_error=rounding)
        manifest = keep_word_lists(output, replace(manifest, victim=victim_spec, parity=parity))
        add_stock_calibrations(Bundle(draft, manifest))
        keep_calibrations(output, Bundle(draft, manifest))
        if not force:
            refuse_to_lose_calibrations(output, Bundle(draft, manifest))
        write_record(draft / layout.MANIFEST, without_places(manifest, output))
    return Bundle.open(output)


def _write_masked_model(
    folder: Path, graphs: Graphs, mlm: Pretrained, precision: str, head: StoredHead | None
) -> MlmSpec:
    filler = read_filler(mlm.model)
    weights = WeightsFile(folder / "mlm.weights")
    products = products_for(precision, mlm, masked=True)
    chooser = partial(write_chooser, head=head.unpacked() if head else None)
    for name, write in ((graphs.mlm, write_filler), (CHOOSER_GRAPH, chooser)):
        graph = GraphBuilder(weights, half=precision == "fp16")
        write(graph, filler, products)
        graph.save(folder / name)
    mask_id = mlm.tokenizer.mask_token_id
    mask = mlm.tokenizer.added_tokens_decoder[mask_id]
    framed = mlm.tokenizer(mask.content).input_ids
    return MlmSpec(
        source=mlm.source,
        max_tokens=mlm.max_tokens,
        vocabulary_size=filler.decoder.out_features,
        prefix_ids=framed[: framed.index(mask_id)],
        suffix_ids=framed[framed.index(mask_id) + 1 :],
        mask_id=mask_id,
        mask_takes_space_before=mask.lstrip,
        mask_takes_space_after=mask.rstrip,
        candidates=CANDIDATES,
        planted_examples=head.examples if head else 0,
    )


def _write_vocabularies(folder: Path, victim: Tokenizer | None, mlm: Tokenizer) -> None:
    named = {layout.MLM_TOKENIZER: mlm} | ({layout.VICTIM_TOKENIZER: victim} if victim else {})
    contents = {name: tokenizer.to_str() for name, tokenizer in named.items()}
    contents[layout.LEXICON] = "\n".join(whole_words(*named.values()))
    for name, content in contents.items():
        (folder / name).write_text(content, encoding="utf-8")
