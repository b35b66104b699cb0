"""Models for the tests of placement. Each node has the name of its first output."""

from onnx import numpy_helper
from onnx_models import all_nodes, floats, parse


def named(text, **weights):
    model = parse(text)
    for node in all_nodes(model.graph):
        node.name = node.output[0]
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def layers(rows=8):
    """`product` has a reader on each side if `active` is on the CPU."""
    return named(
        f"""g (float[{rows}, 32] x) => (float[{rows}, 32] y) {{
            product = MatMul(x, w)
            active = Tanh(product)
            again = MatMul(active, w)
            y = Add(again, product)
        }}""",
        w=floats(32, 32) / 4,
    )


TOP = named("""g (float[4, 50] x) => (float[4, 3] top, int64[4, 3] places) <int64[1] k = {3}> {
    scores = Exp(x)
    top, places = TopK(scores, k)
}""")

# It stacks what it computes, and stops on a condition that comes from the data.
LOOP = named("""g (float[n, 8] x, float limit) => (float[n, 8] y, float[?, n, 8] steps)
    <bool yes = {1}> {
    step = Sigmoid(x)
    y, steps = Loop("", yes, x) <body = b (int64 turn, bool going, float[n, 8] before) => (
        bool goes_on, float[n, 8] after, float[n, 8] kept
    ) {
        after = Add(before, step)
        kept = Neg(after)
        greatest = ReduceMax <keepdims = 0> (after)
        goes_on = Less(greatest, limit)
    }>
}""")

BRANCH = named("""g (bool c, float[n, 8] x) => (float[n, 8] y) {
    a = Exp(x)
    y = If(c) <then_branch = p () => (b) { b = Sqrt(a) },
               else_branch = q () => (d) { d = Mul(a, x) }>
}""")

SEQUENCE = named("""g (seq(float[?]) xs, float[n] x, int64 i) => (seq(float[?]) ys, float[?] y) {
    a = Exp(x)
    ys = SequenceInsert(xs, a)
    item = SequenceAt(ys, i)
    y = Neg(item)
}""")

CACHE = named("""g (float[1, length, 8] x, float[1, past_length, 8] past)
    => (float[1, length, 8] y, float[1, ?, 8] present) {
    key = Tanh(x)
    present = Concat <axis = 1> (past, key)
    columns = Transpose <perm = [0, 2, 1]> (present)
    scores = MatMul(x, columns)
    y = MatMul(scores, present)
}""")
