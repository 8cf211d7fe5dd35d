"""The fixed shapes that CUDA graphs are captured for."""

from functools import cache

from clozeguard.runtime.batching import Shape

_ROWS = (1, 2, 4, 8, 16, 32, 64, 128)
# Past this length the kernels take far longer than their launches, and capture buys nothing.
_TOKENS = (16, 32, 64, 128)

_GRAPH_IDS = {
    Shape(rows, tokens): len(_ROWS) * length_index + row_index + 1
    for length_index, tokens in enumerate(_TOKENS)
    for row_index, rows in enumerate(_ROWS)
}
UNCAPTURED = -1


@cache
def buckets(max_tokens: int, batch_tokens: int) -> tuple[Shape, ...]:
    """Those that fit a graph's window and buffers, narrowest first."""
    return tuple(
        shape
        for shape in _GRAPH_IDS
        if shape.tokens <= max_tokens and shape.rows * shape.tokens <= batch_tokens
    )


def smallest_bucket(shape: Shape, max_tokens: int, batch_tokens: int) -> Shape:
    """The first bucket that holds a batch, or the batch's own shape where none does."""
    for bucket in buckets(max_tokens, batch_tokens):
        if bucket.rows >= shape.rows and bucket.tokens >= shape.tokens:
            return bucket
    return shape


def graph_id(shape: Shape) -> int:
    """onnxruntime's `gpu_graph_id` for a shape."""
    return _GRAPH_IDS.get(shape, UNCAPTURED)
