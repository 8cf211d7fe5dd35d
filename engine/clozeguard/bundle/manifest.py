"""The bundle: a folder of graphs and tokenizers, and the manifest that vouches for them."""

import hashlib
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import msgspec
from tokenizers import Tokenizer

from clozeguard.bundle.storage import file_digest, read_record, unreadable
from clozeguard.errors import BundleError, DamagedFileError, InputError
from clozeguard.runtime import Function
from clozeguard.runtime.batching import Batching

FORMAT_VERSION = 3
"""A bundle is written in the oldest format that can describe it."""
MANIFEST = "manifest.json"
VICTIM_TOKENIZER = "victim.tokenizer.json"
MLM_TOKENIZER = "mlm.tokenizer.json"
LEXICON = "lexicon.txt"

EXPORT_AGAIN = "Copy the bundle again, or rebuild it with 'clozeguard export'."

Role = Literal["label", "gradient", "states", "rough", "victim", "mlm", "chooser"]
Side = Literal["left", "right"]
PairSide = Literal["first", "second"]


class Source(msgspec.Struct, frozen=True):
    name: str
    revision: str | None
    fingerprint: str
    """SHA-256 of the source model's weights and tokenizer."""

    @property
    def public_name(self) -> str:
        """Where a model lies, or is served, is nobody else's business."""
        if "://" in self.name:
            return "an endpoint"
        # It reads the paths of every system.
        path = PureWindowsPath(self.name)
        return path.name if path.root else self.name


class VictimSpec(msgspec.Struct, frozen=True):
    source: Source
    labels: list[str]
    """The name of each logit."""
    head: Literal["softmax", "sigmoid"]
    max_tokens: int
    truncation_side: Side
    state_size: int | None = None
    """The numbers for each token that the states graph gives."""
    thresholds: list[Annotated[float, msgspec.Meta(gt=0, lt=1)]] = []
    """For a sigmoid head, the probability from which each label applies."""
    route: Literal["fused", "traced", "onnx", "function"] = "fused"
    ranking: Literal["gradient", "occlusion"] = "gradient"
    batching: Batching = "padded"
    min_tokens: int = 1
    """Shorter rows are filled up with `padding_id`."""
    padding_id: int = 0
    reads_pairs: bool = False
    takes_segments: bool = False
    """The graphs tell the two texts of a pair apart by `token_type_ids`."""
    guarded_side: PairSide | None = None
    """For a classifier of pairs, the text that is examined."""
    keeps_rows_apart: bool = False
    """Export saw that no bit of a row's outputs depends on its batch. Fused graphs are built so."""
    rounding_error: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """The most that int8 moved a margin at export, in logits."""
    exit_layers: list[int] = []
    """Those after which the graph lets a text leave."""
    original_answers: list[list[float]] = []
    """Where only int8 is kept, the source model's probabilities for the built-in texts."""

    def __post_init__(self) -> None:
        if len(self.thresholds) != (len(self.labels) if self.head == "sigmoid" else 0):
            raise ValueError("a sigmoid head takes a threshold for each label, and a softmax none")


class MlmSpec(msgspec.Struct, frozen=True):
    source: Source
    max_tokens: int
    vocabulary_size: int
    prefix_ids: list[int]
    suffix_ids: list[int]
    mask_id: int
    mask_takes_space_before: bool
    mask_takes_space_after: bool
    candidates: int = 0
    """How many given tokens the chooser weighs for each mask."""
    planted_examples: int = 0
    """How many examples the chooser's planted-word head learnt from. With none, it has no head."""


class Graphs(msgspec.Struct, frozen=True):
    """The file of the graph in each role. One file may have several."""

    label: str | None
    """The classifier at full precision, or in an edge bundle in int8. A function has no graph."""
    gradient: str | None
    mlm: str | None
    victim: str | None
    """The classifier at the bundle's precision, for refills."""
    states: str | None = None
    """The classifier at full precision with two of its hidden layers, where it has any."""
    rough: str | None = None
    """The same in int8."""
    chooser: str | None = None
    """The masked model with its head cut to common tokens and to given ones."""


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    precision: str
    victim: VictimSpec
    mlm: MlmSpec | None
    graphs: Graphs
    limits: dict[str, int]
    fused_nodes: dict[str, dict[str, int]]
    parity: dict[str, float]
    files: dict[str, str]
    """The SHA-256 of each file of the models."""
    resources: dict[str, str] = {}
    """The same for other files. They are not in the digest, so adding one orphans nothing."""
    weight_bytes: dict[str, int] = {}
    """Of each graph, which shares its file of weights with others."""
    edge: bool = False
    """It holds one copy of the classifier, which is in int8 if that is faithful."""

    @property
    def oldest_format(self) -> int:
        if self.edge or self.mlm is None:
            return 3
        victim = self.victim
        return (
            2 if victim.route == "function" or victim.takes_segments or victim.guarded_side else 1
        )

    @property
    def sources(self) -> dict[str, Source]:
        return {"victim": self.victim.source} | ({"mlm": self.mlm.source} if self.mlm else {})

    def require_mlm(self) -> MlmSpec:
        if self.mlm is None:
            raise InputError(
                "This needs a masked model, and the bundle has none. Use the guard profile, or "
                "make the bundle again with --mlm FacebookAI/roberta-base."
            )
        return self.mlm


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    function: Function | None = None
    """The classifier, where that is a function. Only the loader can give it."""

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Bundle":
        """Read the manifest. `verify` checks the other files."""
        path = Path(folder)
        if not path.is_dir():
            raise BundleError(f"{path} is not a folder. Make a bundle with 'clozeguard export'.")
        return cls(path, read_record(path / MANIFEST, Manifest, FORMAT_VERSION, EXPORT_AGAIN))

    def with_function(self, function: Function | None) -> "Bundle":
        victim = self.manifest.victim
        if function and victim.route != "function":
            raise InputError(
                f"{self.folder} holds a classifier of its own, so it takes no function. "
                "Make a bundle for the function with 'clozeguard protect'."
            )
        if victim.route == "function" and not function:
            raise InputError(
                f"{self.folder} guards {victim.source.public_name}, and a bundle never imports "
                "code or calls a URL by itself. Pass it to Detector.load as function=, or to "
                "detect, serve, calibrate or attack as --function."
            )
        return replace(self, function=function)

    def verify(self) -> None:
        """Check every hash: a weights file full of zeros would load without complaint."""
        with ThreadPoolExecutor() as pool:
            hashes = self.manifest.files | self.manifest.resources
            list(pool.map(self._verify_file, hashes, hashes.values()))

    @property
    def digest(self) -> str:
        """Identifies all that a score depends on. Calibrations carry it, so it cannot change."""
        victim = self.manifest.victim
        reading = (victim.max_tokens, victim.truncation_side, victim.min_tokens, victim.padding_id)
        identity = [self.manifest.files, reading, victim.labels, victim.thresholds]
        if victim.guarded_side or victim.route == "function":
            identity.append(victim.guarded_side or victim.source.fingerprint)
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()

    def path(self, name: str) -> Path:
        if name not in self.manifest.files:
            raise BundleError(f"{self.folder / MANIFEST} has no hash for {name}. {EXPORT_AGAIN}")
        return self.folder / name

    def has_graph(self, role: Role) -> bool:
        return getattr(self.manifest.graphs, role) is not None

    def graph(self, role: Role) -> Path:
        return self.path(getattr(self.manifest.graphs, role))

    def weights(self, role: Role) -> int:
        return self.manifest.weight_bytes.get(self.graph(role).name, 0)

    def weights_of(self, roles: Iterable[Role]) -> list[int]:
        """Once for each file."""
        own = filter(self.has_graph, roles)
        return list({self.graph(role): self.weights(role) for role in own}.values())

    def tokenizer(self, name: str) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_file(str(self.path(name)))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _verify_file(self, name: str, expected: str) -> None:
        path = self.folder / name
        try:
            digest = file_digest(path)
        except OSError as error:
            raise unreadable(path, error, EXPORT_AGAIN) from error
        if digest != expected:
            raise DamagedFileError(f"{path} is damaged: its SHA-256 has changed. {EXPORT_AGAIN}")
