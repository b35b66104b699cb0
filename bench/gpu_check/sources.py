"""The bundle's small ONNX models."""

import dataclasses
from typing import Any

import onnx


def parse(text: str) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    return model


@dataclasses.dataclass(frozen=True)
class Source:
    """A model of float inputs, the shapes of those in each run, and how it is compiled."""

    text: str
    runs: list[list[tuple[int, ...]]]
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


SPLIT = """g (float[48, 64] x, float[64, 64] w) => (float[48, 64] y, float[48, 3] top) {
    product = MatMul(x, w)
    active = Tanh(product)
    again = MatMul(active, w)
    y = Add(again, product)
    three = Constant <value = int64[1] {3}> ()
    top, places = TopK(y, three)
}"""
ATTENTION = """g (float[batch, 4, length, 32] x) => (float[batch, 4, length, 32] y) {
    keys = Transpose <perm = [0, 1, 3, 2]> (x)
    scores = MatMul(x, keys)
    weights = Softmax(scores)
    y = MatMul(weights, x)
}"""
LOOP = """g (float[rows, 40] x) => (float[rows, 40] y, float[?, rows, 40] steps) {
    yes = Constant <value = bool {1}> ()
    y, steps = Loop("", yes, x) <body = b (int64 turn, bool going, float[rows, 40] before) => (
        bool goes_on, float[rows, 40] after, float[rows, 40] step
    ) {
        after = Add(before, before)
        step = Sin(before)
        greatest = ReduceMax <keepdims = 0> (after)
        limit = Constant <value = float {20}> ()
        goes_on = Less(greatest, limit)
    }>
}"""
SPLIT_SHAPES: list[tuple[int, ...]] = [(48, 64), (64, 64)]
MODELS = {
    "split-graph": Source(SPLIT, [SPLIT_SHAPES], {"placement": {"active": "cpu"}}),
    "split-vm": Source(SPLIT, [SPLIT_SHAPES], {"placement": {"active": "cpu"}, "executor": "vm"}),
    "free-sizes": Source(ATTENTION, [[(1, 4, 1, 32)], [(2, 4, 37, 32)], [(1, 4, 200, 32)]]),
    "loop": Source(LOOP, [[(3, 40)], [(70, 40)]]),
}

AXES = "first = Constant <value = int64[1] {0}> () last = Constant <value = int64[1] {1}> ()"
HUGE = f"""g (uint8[rows, columns] x) => (
    uint8[rows, columns] twice, uint8[columns, rows] turned, uint8[rows] across, uint8[columns] down
) {{
    {AXES}
    twice = Add(x, x)
    turned = Transpose(x)
    across = ReduceMax <keepdims = 0> (x, last)
    down = ReduceMax <keepdims = 0> (x, first)
}}"""
DOUBLE = "g (float[n] x) => (float[n] y) { y = Add(x, x) }"
BANDWIDTH = {
    "relu": "g (float[m, n] x) => (float[m, n] z) { z = Relu(x) }",
    "multiply-add": "g (float[m, n] x, float[m, n] y) => (float[m, n] z) "
    "{ p = Mul(x, y) z = Add(p, x) }",
    "row-sums": f"g (float[m, n] x) => (float[m] z) {{ {AXES} "
    "z = ReduceSum <keepdims = 0> (x, last) }",
    "column-sums": f"g (float[m, n] x) => (float[n] z) {{ {AXES} "
    "z = ReduceSum <keepdims = 0> (x, first) }",
    "total": "g (float[m, n] x) => (float z) { z = ReduceSum <keepdims = 0> (x) }",
}
