"""Records what each linear layer is fed, which int8 rescaling needs."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from clozeguard_export.convert.graphs.products import FloatProducts, Int8Products, Products
from clozeguard_export.convert.sources.pretrained import Pretrained
from clozeguard_export.convert.sources.samples import RESCALING_TEXTS


def products_for(
    precision: str, pretrained: Pretrained, masked: bool, edge: bool = False
) -> Products:
    if precision != "int8":
        return FloatProducts()
    return Int8Products(_record_inputs(pretrained, pretrained.max_tokens, masked), edge)


def _record_inputs(
    pretrained: Pretrained, max_tokens: int, masked: bool
) -> dict[nn.Module, Tensor]:
    """Map each linear layer to its inputs on the sample texts, one row a token."""
    seen: dict[nn.Module, list[Tensor]] = defaultdict(list)
    hooks = [
        module.register_forward_pre_hook(
            lambda module, inputs: seen[module].append(inputs[0].flatten(end_dim=-2))
        )
        for module in pretrained.model.modules()
        if isinstance(module, nn.Linear)
    ]
    try:
        for number, text in enumerate(RESCALING_TEXTS):
            ids = pretrained.tokenizer(text, truncation=True, max_length=max_tokens).input_ids
            if masked:
                ids[1 + number % max(1, len(ids) - 2)] = pretrained.tokenizer.mask_token_id
            pretrained.model(torch.tensor([ids]))
    finally:
        for hook in hooks:
            hook.remove()
    return {module: torch.cat(rows) for module, rows in seen.items()}
