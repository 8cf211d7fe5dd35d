"""From a classifier and a masked model to a checked bundle."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from torch import nn

from clozeguard.bundle import manifest as layout
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard.bundle.heads import HeadChoice, HeadType, Thresholds
from clozeguard.bundle.manifest import Bundle, Manifest, MlmSpec, PairSide, VictimSpec
from clozeguard.errors import InputError
from clozeguard.models.answers import BUILT_IN_TEXTS
from clozeguard.models.decisions import rule_for
from clozeguard.runtime.session import import_onnxruntime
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
from clozeguard_export.drafting import NO_GRAPHS, describe_draft, finish_draft
from clozeguard_export.planted.head import StoredHead, shipped_head

PRECISIONS = ("int8", "fp16", "fp32")

Folder = str | os.PathLike[str]
Trainer = Callable[[Pretrained], StoredHead | None]
Inspector = Callable[[Bundle, Route], None]


class _Plan(NamedTuple):
    mlm: Folder | None
    precision: str
    edge: bool = False
    side: PairSide | None = None
    train_head: Trainer | None = None
    on_written: Inspector | None = None


def export_bundle(
    output: Folder,
    model: Folder = DEFAULT_VICTIM,
    mlm: Folder | None = None,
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
    edge: bool | None = False,
    on_written: Inspector | None = None,
) -> Bundle:
    """Export a Hugging Face name, a folder or an ONNX file.

    `labels` rename its own. `side` is the text to guard, for a classifier of pairs.
    `train_head` makes the planted-word head for a masked model that has none shipped.
    With `edge` it keeps one int8 copy of the classifier, and a masked model only if one is given.
    `on_written` is given the checked draft, with the classifier that it came from.
    If anything fails, what was at `output` is left as it was.
    `force` replaces a bundle that gives verdicts even with one that gives none.
    """
    choices = Choices(head, thresholds, labels, side, max_tokens, fuse)
    load = partial(route_for_name, str(model), choices)
    plan = _Plan(
        mlm or (None if edge else DEFAULT_MLM), precision, bool(edge), side, train_head, on_written
    )
    return _export(Path(output), str(model), load, plan, on_step, force)


def export_for_function(
    output: Folder,
    spec: VictimSpec,
    mlm: Folder = DEFAULT_MLM,
    precision: str = "int8",
    on_step: Callable[[str], None] = lambda step: None,
    train_head: Trainer | None = None,
) -> Bundle:
    """A draft for `protect`, with all but the classifier, which its loader brings."""
    plan = _Plan(mlm, precision, train_head=train_head)
    return _export(Path(output), spec.source.name, lambda: spec, plan, on_step, force=True)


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
    return _export(Path(output), type(module).__name__, load, _Plan(mlm, precision), on_step, force)


def _export(
    output: Path,
    name: str,
    load: Callable[[], Route | VictimSpec],
    plan: _Plan,
    on_step: Callable[[str], None],
    force: bool,
) -> Bundle:
    if (precision := plan.precision) not in PRECISIONS:
        raise InputError(
            f"Precision {precision!r} is not supported. Choose from: {', '.join(PRECISIONS)}."
        )
    if plan.edge and precision != "int8":
        raise InputError(f"An edge bundle is in int8. Leave out --precision {precision}.")
    # The parity check needs it, and should not be the one to find it missing.
    import_onnxruntime()
    with staged(output) as draft:
        on_step(f"Loading {name}")
        loaded, masked_model, mlm_spec = load(), None, None
        if plan.mlm:
            on_step(f"Loading {plan.mlm}")
            masked_model = load_masked_model(str(plan.mlm))
        if isinstance(loaded, VictimSpec):
            victim, spec, graphs = None, loaded, NO_GRAPHS
        else:
            on_step("Writing the classifier")
            victim = loaded
            spec, graphs = (
                victim.write_for_edge(draft) if plan.edge else victim.write(draft, precision)
            )
        tokenizers = {layout.VICTIM_TOKENIZER: victim.tokenizer} if victim else {}
        if masked_model:
            mlm_spec = _write_masked_model(draft, masked_model, plan, on_step)
            graphs = replace(graphs, mlm=MLM_GRAPH, chooser=CHOOSER_GRAPH)
            tokenizers = {
                layout.MLM_TOKENIZER: plain_tokenizer(masked_model.tokenizer)
            } | tokenizers
        for file, tokenizer in tokenizers.items():
            (draft / file).write_text(tokenizer.to_str(), encoding="utf-8")
        lexicon = whole_words(*tokenizers.values()) if masked_model else []
        thesaurus = (
            build_thesaurus(tokenizers[layout.MLM_TOKENIZER], CANDIDATES) if masked_model else None
        )
        manifest = replace(
            describe_draft(draft, precision, spec, mlm_spec, graphs, lexicon, thesaurus),
            edge=plan.edge,
            fused_nodes={path.name: count_fused(path) for path in sorted(draft.glob("*.onnx"))},
            weight_bytes={path.name: count_weights(path) for path in sorted(draft.glob("*.onnx"))},
        )
        on_step("Checking against the original models")
        manifest = _checked(Bundle(draft, manifest), victim, masked_model, plan.side)
        if victim and plan.on_written:
            plan.on_written(Bundle(draft, manifest), victim)
        finish_draft(draft, manifest, output, force)
    return Bundle.open(output)


def _checked(
    draft: Bundle, victim: Route | None, mlm: Pretrained | None, side: PairSide | None
) -> Manifest:
    manifest, spec = draft.manifest, draft.manifest.victim
    if victim and spec.route != "fused":
        may_pad = isinstance(victim, TracedRoute) and victim.is_transformer
        manifest = replace(manifest, victim=(spec := with_safe_batching(draft, victim, may_pad)))
    parity = measure_parity(Bundle(draft.folder, manifest), victim, mlm)
    check_parity(parity, manifest.precision)
    # It has no limit to meet: the engine sets the band of exact=False from it.
    spec = replace(spec, guarded_side=side, rounding_error=parity.pop("rounding_error", None))
    if victim and manifest.edge:
        answers = (rule_for(spec).probabilities(victim.logits(text)) for text in BUILT_IN_TEXTS)
        spec = replace(spec, original_answers=[each.tolist() for each in answers])
    return replace(manifest, victim=spec, parity=parity)


def _write_masked_model(
    folder: Path, mlm: Pretrained, plan: _Plan, on_step: Callable[[str], None]
) -> MlmSpec:
    if (head := shipped_head(mlm.source.fingerprint)) is None and plan.train_head:
        on_step("Teaching the masked model to find planted words")
        head = plan.train_head(mlm)
    on_step(f"Writing the masked model in {plan.precision}")
    filler, precision = read_filler(mlm.model), plan.precision
    weights = WeightsFile(folder / "mlm.weights")
    products = products_for(precision, mlm, masked=True)
    chooser = partial(write_chooser, head=head.unpacked() if head else None)
    for name, write in ((MLM_GRAPH, write_filler), (CHOOSER_GRAPH, chooser)):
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
