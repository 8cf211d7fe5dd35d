"""The route for a classifier that is already ONNX, as Optimum writes it. It has no gradient."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from clozeguard.bundle import file_digest
from clozeguard.bundle.manifest import Graphs, Source, VictimSpec
from clozeguard.errors import BundleError, ExportError
from clozeguard.runtime.session import CPU_PROVIDER, open_session
from clozeguard_export.convert.graphs.builder import WeightsFile
from clozeguard_export.convert.graphs.foreign import save_part
from clozeguard_export.convert.routes import route
from clozeguard_export.convert.sources import pretrained as sources
from clozeguard_export.convert.sources.heads import Choices

_KNOWN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def find_onnx_file(name: str) -> Path | None:
    """The file itself, or a folder's only one where it has no safetensors."""
    path = Path(name)
    if path.suffix.lower() == ".onnx":
        return path
    files = sorted([*path.glob("*.onnx"), *path.glob("onnx/*.onnx")])
    if not files or any(path.glob("*.safetensors")):
        return None
    if len(files) > 1:
        raise ExportError(f"{name} holds several ONNX files. Name one, such as {files[0]}.")
    return files[0]


class OnnxRoute:
    def __init__(self, path: Path, choices: Choices) -> None:
        try:
            self._session = open_session(path, None, CPU_PROVIDER, {})
        except BundleError as error:
            raise ExportError(str(error)) from error
        # The hub's layout keeps the graphs in a folder of their own.
        folder = next((up for up in path.parents[:2] if (up / "config.json").exists()), None)
        if folder is None:
            raise ExportError(f"There is no config.json beside {path}, to give its labels.")
        config = sources.load_config(str(folder))
        self._encoder = sources.load_tokenizer(str(folder))
        self._path = path
        self.tokenizer = sources.plain_tokenizer(self._encoder)
        window = sources.window_of(config, self._encoder)
        needs_segments = sources.takes_segments(config, self._encoder)
        has_segments = any(each.name == "token_type_ids" for each in self._session.get_inputs())
        if choices.side and needs_segments and not has_segments:
            raise ExportError(f"{path} takes no token_type_ids, so it cannot read a pair.")
        self._spec = VictimSpec(
            source=Source(str(path.resolve()), None, file_digest(path)),
            max_tokens=min(window, choices.max_tokens or window),
            truncation_side=self._encoder.truncation_side,
            route="onnx",
            ranking="occlusion",
            reads_pairs=has_segments or not needs_segments,
            takes_segments=has_segments and needs_segments,
            **choices.for_config(str(path), config),
        )
        self._check_signature()

    def write(self, folder: Path, precision: str) -> tuple[VictimSpec, Graphs]:
        """As it is, whatever the bundle's precision."""
        weights, name = WeightsFile(folder / route.VICTIM_WEIGHTS), route.VICTIM_GRAPH
        logits: list[str | int] = ["rows", len(self._spec.labels)]
        save_part(onnx.load(self._path), {"logits": logits}, weights, folder / name)
        return self._spec, route.ONE_GRAPH

    def write_for_edge(self, folder: Path) -> tuple[VictimSpec, Graphs]:
        return self.write(folder, "int8")

    def logits(self, text: str, second: str | None = None) -> NDArray[np.float32]:
        return self.expect(text, second).logits

    def expect(self, text: str, second: str | None = None) -> route.Expected:
        encoded = self._encoder(
            [text],
            None if second is None else [second],
            truncation=True,
            max_length=self._spec.max_tokens,
            return_token_type_ids=True,
            return_attention_mask=True,
        )
        feed = {
            tensor.name: np.array(encoded[tensor.name], _element_type(tensor))
            for tensor in self._session.get_inputs()
        }
        if "token_type_ids" in feed and not self._spec.takes_segments:
            feed["token_type_ids"][:] = 0
        try:
            [logits] = self._session.run(["logits"], feed)
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise ExportError(f"{self._path} fails on a sample text: {error}") from error
        if logits.shape != (1, len(self._spec.labels)):
            raise ExportError(
                f"{self._path} gives logits of shape {logits.shape} for one text, "
                f"but its config has {len(self._spec.labels)} labels."
            )
        return route.Expected(logits[0], None)

    def _check_signature(self) -> None:
        for tensor in self._session.get_inputs():
            if tensor.name not in _KNOWN_INPUTS:
                raise ExportError(
                    f"{self._path} takes {tensor.name}. Only {', '.join(_KNOWN_INPUTS)} can be fed."
                )
            if any(isinstance(size, int) for size in tensor.shape):
                raise ExportError(
                    f"{self._path} fixes {tensor.name} at {tensor.shape}. Export it with free axes."
                )
        outputs = {tensor.name: tensor.type for tensor in self._session.get_outputs()}
        if outputs.get("logits") != "tensor(float)":
            raise ExportError(
                f"{self._path} has no fp32 output named logits. "
                "Export it for the task text-classification."
            )
        self.expect("a")


def _element_type(tensor: Any) -> str:
    return str(tensor.type).removeprefix("tensor(").removesuffix(")")
