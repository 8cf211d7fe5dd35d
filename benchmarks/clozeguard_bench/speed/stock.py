"""The classifier as an edge team runs it today: unguarded, through onnxruntime's stock quantiser.

It imports nothing of ours, so that its start-up and its memory are its own.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_MODEL, _TOKENIZER = "model.onnx", "tokenizer.json"


def export_stock(folder: Path, name: str, revision: str | None, has_vnni: bool) -> None:
    """As onnxruntime's docs advise for a transformer: fuse, and then quantise dynamically."""
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    model = AutoModelForSequenceClassification.from_pretrained(
        name, revision=revision, attn_implementation="eager"
    )
    sample = tokenizer(["a few words", "more"], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    with TemporaryDirectory() as scratch:
        torch.onnx.export(
            model,
            tuple(map(sample.get, names)),
            path := Path(scratch, _MODEL),
            input_names=names,
            dynamic_axes={each: {0: "rows", 1: "tokens"} for each in names},
            opset_version=17,
            dynamo=False,
        )
        optimize_model(
            str(path), "bert", model.config.num_attention_heads, model.config.hidden_size
        ).save_model_to_file(str(path))
        quantize_dynamic(
            path,
            folder / _MODEL,
            per_channel=True,
            reduce_range=not has_vnni,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    tokenizer.backend_tokenizer.save(str(folder / _TOKENIZER))


def load_stock(folder: Path, max_tokens: int, threads: int | None) -> Callable[[str], Any]:
    """From a text to the seconds that it took, and its logits."""
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # The arms take turns on the same cores, which its idle threads would spin on.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(folder / _MODEL, options)
    kind = np.int32 if "int32" in session.get_inputs()[0].type else np.int64

    def logits(text: str) -> Any:
        started = time.perf_counter()
        ids = np.array([tokenizer.encode(text).ids], kind)
        [[own]] = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
        return time.perf_counter() - started, own.tolist()

    return logits


if __name__ == "__main__":
    export_stock(Path(sys.argv[1]), sys.argv[2], sys.argv[3] or None, sys.argv[4] == "True")
