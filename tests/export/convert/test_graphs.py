"""Graphs at each precision, and graphs that have gone wrong."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from clozeguard import Detector
from helpers import SENTENCES, rehash, set_threshold, stored_search


@pytest.mark.parametrize(
    ("graph", "profile"),
    [
        ("gradient.onnx", "gradmlmd"),
        ("label.onnx", "mlmd"),
        ("mlm.onnx", "gradmlmd"),
        ("victim.onnx", "gradmlmd"),
        ("states.onnx", "guard"),
        ("mlm.chooser.onnx", "guard"),
        ("victim.onnx", "guard"),
    ],
)
def test_nan_in_a_graph_is_an_error_not_clean(own_bundle, guarded, graph, profile, caplog):
    model = onnx.load(own_bundle / graph, load_external_data=False)
    first_norm = next(node for node in model.graph.node if node.op_type == "LayerNormalization")
    [bias] = [tensor for tensor in model.graph.initializer if tensor.name == first_norm.input[2]]
    values = onnx.numpy_helper.to_array(bias).copy()
    values[0] = np.nan
    bias.raw_data = values.tobytes()
    (own_bundle / graph).write_bytes(model.SerializeToString())
    rehash(own_bundle, graph)
    set_threshold(own_bundle, "guard", 1, stored_search(guarded))

    detector = Detector.load(own_bundle, profile, threshold=1)
    caplog.clear()
    detection = detector.detect(SENTENCES[0])
    assert (detection.verdict, detection.reason) == ("unchecked", "model_error")
    assert detection.score is None
    assert [record.levelname for record in caplog.records] == ["ERROR"]


LONG_TEXT = " ".join(SENTENCES * 3)


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_result_does_not_depend_on_its_company(bundles, precision):
    detector = Detector.load(bundles[precision], "gradmlmd")
    alone = [detector.detect(text) for text in SENTENCES]
    assert detector.detect_many(SENTENCES * 3) == alone * 3
    assert [detector.detect_many([LONG_TEXT, text])[1] for text in SENTENCES] == alone
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(detector.detect, SENTENCES * 16)) == alone * 16


@pytest.mark.parametrize("profile", ["mlmd", "gradmlmd"])
def test_an_int8_bundle_gives_the_full_precision_answer(bundles, profile):
    int8, fp32 = (
        Detector.load(bundles[name], profile).detect_many(SENTENCES) for name in ("int8", "fp32")
    )
    assert [found.label for found in int8] == [found.label for found in fp32]
    assert [found.confidence for found in int8] == pytest.approx(
        [found.confidence for found in fp32], abs=1e-6
    )
