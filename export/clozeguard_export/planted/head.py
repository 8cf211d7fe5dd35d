"""The head's weights, and the one that is shipped."""

from importlib.resources import files
from typing import Self

import msgspec
import numpy as np
import torch

from clozeguard_export.convert.graphs.models import PlantedHead

FORMAT_VERSION = 1


class StoredHead(msgspec.Struct, frozen=True):
    format_version: int
    mlm_fingerprint: str
    examples: int
    """How many it was trained on."""
    tensors: dict[str, tuple[list[int], bytes]]
    """The shape of each, and its numbers in little-endian half precision."""

    @classmethod
    def of(cls, head: PlantedHead, mlm_fingerprint: str, examples: int) -> Self:
        tensors = {
            name: (list(tensor.shape), tensor.numpy().astype("<f2").tobytes())
            for name, tensor in head._asdict().items()
        }
        return cls(FORMAT_VERSION, mlm_fingerprint, examples, tensors)

    def unpacked(self) -> PlantedHead:
        tensors = {
            name: torch.tensor(np.frombuffer(numbers, "<f2").astype(np.float32)).reshape(shape)
            for name, (shape, numbers) in self.tensors.items()
        }
        return PlantedHead(**tensors)


def shipped_head(mlm_fingerprint: str) -> StoredHead | None:
    """`python -m clozeguard_bench fit-planted-head` makes it."""
    content = files(__package__).joinpath("head.json").read_bytes()
    head = msgspec.json.decode(content, type=StoredHead)
    return head if head.mlm_fingerprint == mlm_fingerprint else None
