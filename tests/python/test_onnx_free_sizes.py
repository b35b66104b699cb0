"""One compiled model serves every size and every value of its operands, as ONNX Runtime does."""

import itertools
import random

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from onnx_models import (
    Case,
    assert_close,
    assert_same,
    f32,
    floats,
    i64,
    loosened,
    model_of,
    onnx_runtime,
    parse,
    sample,
)
from onnxruntime.capi import onnxruntime_pybind11_state as oracle

import ferrule

ORACLE_REFUSALS = (oracle.Fail, oracle.InvalidArgument, oracle.RuntimeException)


class Draw(random.Random):
    def size(self, least=0):
        return max(self.choice([0, 1, 1, 2, 3, 5, 8, 9, 17, 35]), least)

    def shape(self, rank, least=0):
        return [self.size(least) for _ in range(rank)]

    def floats(self, *shape):
        return floats(*shape, seed=self.randrange(99))

    def integers(self, low, high, *shape):
        return np.random.default_rng(self.randrange(99)).integers(low, high + 1, shape)

    def thinned(self, shape):
        return [self.choice([extent, extent, 1]) for extent in shape]


def broadcast(draw):
    shape = draw.shape(3)
    a, b = draw.floats(*draw.thinned(shape)), draw.floats(*draw.thinned(shape[1:]))
    return Case("Where", draw.floats(*draw.thinned(shape)) > 0, a, b)


def matmul(draw):
    batch, rows, depth, columns = draw.shape(4)
    (left,), (right,) = draw.thinned([batch]), draw.thinned([batch])
    return Case("MatMul", draw.floats(left, rows, depth), draw.floats(right, depth, columns))


def gemm(draw):
    rows, depth, columns = draw.shape(3, least=1)
    c = draw.floats(*draw.thinned([rows, columns]))
    return Case("Gemm", draw.floats(rows, depth), draw.floats(columns, depth), c, transB=1)


def convolution(draw):
    depth, filters = draw.shape(2, least=1)
    x = draw.floats(draw.randrange(3), 2 * depth, *draw.shape(2, least=2))
    weights = draw.floats(2 * filters, depth, 3, 2) / 4
    return Case("Conv", x, weights, floats(2 * filters), group=2, pads=[1, 0, 0, 1], strides=[2, 1])


def transposed_convolution(draw):
    x = draw.floats(draw.randint(1, 2), *draw.shape(2, least=1))
    return Case("ConvTranspose", x, draw.floats(x.shape[1], draw.size(1), 3), strides=[2])


def pool(operator, **attributes):
    return lambda draw: Case(
        operator, draw.floats(*draw.shape(3, least=1)), kernel_shape=[3], strides=[2], **attributes
    )


def reshape(allowzero):
    def case(draw):
        a, b, c = draw.shape(3, least=1 - allowzero)
        shape = draw.choice([[a * b, 1, c], [c, b, a], [1, b * c, a], [a, b, c]])
        if not allowzero:
            shape = [0 if n == own else n for n, own in zip(shape, [a, b, c], strict=True)]
        if draw.random() < 0.5 and a * b * c > 0:
            shape[draw.randrange(3)] = -1
        return Case("Reshape", draw.floats(a, b, c), i64(shape), allowzero=allowzero)

    return case


def slicing(draw):
    bounds = [-(2**63), -40, -3, -1, 0, 1, 2, 8, 40]
    starts, ends = draw.choices([*bounds, 2**63 - 1], k=2), draw.choices(bounds, k=2)
    steps = draw.choices([1, 1, 2, -1, -3, 2**40], k=2)
    return Case("Slice", draw.floats(*draw.shape(2)), i64(starts), i64(ends), None, i64(steps))


def padding(mode):
    def case(draw):
        shape = draw.shape(2, least=0 if mode == "constant" else 1)
        # ONNX Runtime repeats an axis at most once, and crops only for constants.
        low, high = (-1, 4) if mode == "constant" else (0, min(shape) - 1)
        pads = [draw.randint(low if n > 2 else 0, high) for n in shape * 2]
        return Case("Pad", draw.floats(*shape), i64(pads), draw.floats(), mode=mode)

    return case


def split(draw):
    lengths = draw.shape(3)
    return Case("Split", draw.floats(draw.size(), sum(lengths)), i64(lengths), outputs=3, axis=1)


def expand(draw):
    shape = draw.shape(3, least=1)
    return Case("Expand", draw.floats(*draw.thinned(shape[1:])), i64(draw.thinned(shape)))


def resize(by_scale, **attributes):
    def case(draw):
        x = draw.floats(1, 2, *draw.shape(2, least=2))
        if by_scale:
            scales = draw.choices([0.5, 0.7, 1, 1.5, 3], k=2)
            return Case("Resize", x, None, f32([1, 1, *scales]), **attributes)
        return Case("Resize", x, None, None, i64([1, 2, *draw.shape(2, least=1)]), **attributes)

    return case


def counting(dtype):
    def case(draw):
        start = draw.choice([0, -7, 2**40 if dtype == np.int64 else 3])
        numbers = start, start + draw.randint(-20, 20), draw.choice([1, 3, -2])
        return Case("Range", *(np.array(n, dtype) for n in numbers))

    return case


def top_k(largest):
    def case(draw):
        x = draw.floats(draw.size(1), draw.choice([1, 7, 33, 700]), draw.size(1)).round(1)
        k = draw.choice([0, 1, x.shape[1] // 9, x.shape[1]])
        return Case("TopK", x, i64([k]), outputs=2, axis=1, largest=largest)

    return case


def unique(**attributes):
    return lambda draw: Case(
        "Unique", draw.integers(0, 1, *draw.shape(2, least=1), 2), outputs=4, **attributes
    )


def compress(draw):
    x = draw.floats(*draw.shape(2))
    return Case("Compress", x, draw.floats(draw.randint(0, x.shape[1])) > 0, axis=1)


def one_hot(draw):
    depth = draw.size(1)
    indices = draw.integers(-depth - 1, depth, *draw.shape(2))
    return Case("OneHot", indices, i64(depth), f32([2, 5]), axis=1)


def elements(operator, **attributes):
    def case(draw):
        rows, columns = draw.shape(2, least=1)
        indices = draw.integers(-rows, rows - 1, draw.size(), draw.randint(1, columns))
        updates = [draw.floats(*indices.shape)] if operator == "ScatterElements" else []
        return Case(operator, draw.floats(rows, columns), indices, *updates, **attributes)

    return case


def tuples(operator, **attributes):
    def case(draw):
        rows, count, columns = draw.size(1), draw.size(), draw.size(1)
        indices = draw.integers(-rows, rows - 1, count, 1)
        updates = [draw.floats(count, columns)] if operator == "ScatterND" else []
        return Case(operator, draw.floats(rows, columns), indices, *updates, **attributes)

    return case


def reverse_sequence(draw):
    steps, batch, depth = draw.shape(3, least=1)
    return Case("ReverseSequence", draw.floats(steps, batch, depth), draw.integers(1, steps, batch))


def einsum(equation):
    def case(draw):
        sizes = {letter: draw.size(1) for letter in "bijk."}
        terms = equation.partition("->")[0].replace("...", ".").split(",")
        operands = (draw.floats(*(sizes[letter] for letter in term)) / 2 for term in terms)
        return Case("Einsum", *operands, equation=equation)

    return case


def unary(operator, *operands, least=0, **attributes):
    return lambda draw: Case(operator, draw.floats(*draw.shape(3, least)), *operands, **attributes)


def layer_norm(draw):
    x = draw.floats(draw.size(), draw.size(2))
    return Case("LayerNormalization", x, draw.floats(x.shape[1]), draw.floats(x.shape[1]))


FAMILIES = {
    "broadcast": broadcast,
    "matmul": matmul,
    "gemm": gemm,
    "convolution": convolution,
    "transposed convolution": transposed_convolution,
    "max pool": pool("MaxPool", pads=[1, 1], ceil_mode=1, outputs=2),
    "average pool": pool("AveragePool", auto_pad="SAME_LOWER"),
    "reshape": reshape(allowzero=0),
    "reshape to zeros": reshape(allowzero=1),
    "slice": slicing,
    **{f"pad {mode}": padding(mode) for mode in ("constant", "reflect", "edge", "wrap")},
    "split": split,
    "expand": expand,
    "tile": lambda draw: Case("Tile", draw.floats(*draw.shape(2)), draw.integers(0, 3, 2)),
    "concat": lambda draw: Case("Concat", *(draw.floats(3, draw.size()) for _ in "abc"), axis=1),
    "constant of shape": lambda draw: Case("ConstantOfShape", i64(draw.shape(2))),
    "nearest by scale": resize(True),
    "linear by scale": resize(True, mode="linear"),
    "cubic by size": resize(False, mode="cubic"),
    "antialiased": resize(False, mode="linear", antialias=1),
    "integer range": counting(np.int64),
    "float range": counting(np.float32),
    "nonzero": lambda draw: Case("NonZero", draw.floats(*draw.shape(3)).round()),
    "largest": top_k(1),
    "smallest": top_k(0),
    "unique": unique(),
    "unique rows": unique(axis=0),
    "unique columns as they come": unique(axis=1, sorted=0),
    "compress": compress,
    "one hot": one_hot,
    "gather elements": elements("GatherElements"),
    "scatter elements": elements("ScatterElements", reduction="add"),
    "gather tuples": tuples("GatherND"),
    "scatter tuples": tuples("ScatterND", reduction="max"),
    "reverse sequence": reverse_sequence,
    "running sum": unary("CumSum", i64(2)),
    "running sum from the end": unary("CumSum", i64(1), reverse=1, exclusive=1),
    "triangle": lambda draw: Case("Trilu", draw.floats(*draw.shape(3)), draw.integers(-3, 3)),
    "eye": lambda draw: Case("EyeLike", draw.floats(*draw.shape(2)), k=1),
    "softmax": unary("Softmax", axis=1),
    "mean": unary("ReduceMean", i64([0, 2]), least=1),
    "argmax": unary("ArgMax", least=1, axis=-1),
    "flatten": unary("Flatten", axis=2),
    "layer norm": layer_norm,
    **{text: einsum(text) for text in ("bij,bkj->bki", "...ii,ij,k->...k", "ij,jk,kb", "i,j->ji")},
}


@pytest.mark.parametrize("family", sample(list(FAMILIES), 20))
def test_one_compile_agrees_with_onnx_runtime(family):
    draw = Draw(family)
    model, _ = loosened(FAMILIES[family](draw).model)
    compiled = ferrule.compile(model)
    compared = 0
    for _ in range(40):
        case = FAMILIES[family](draw)
        inputs = case.inputs | loosened(case.model)[1]
        actual = compiled.run(inputs)
        try:
            expected = onnx_runtime(case.model, case.inputs)
        except ORACLE_REFUSALS:
            assert any(x.size == 0 for x in [*inputs.values(), *actual])
            continue
        assert_close(actual, expected, atol=1e-4)
        compared += 1
    assert compared >= 20


@pytest.mark.parametrize(("start", "end", "step"), [(1, -1, 1), (-2, 3, 2), (-1, -(2**63), -2)])
def test_a_long_chain_of_slices(start, end, step):
    names = ["x", *(f"t{i}" for i in range(30))]
    operands = ["start", "end", "", "step"]
    nodes = [make_node("Slice", [a, *operands], [b]) for a, b in itertools.pairwise(names)]
    weights = {"start": i64([start]), "end": i64([end]), "step": i64([step])}
    model = ferrule.compile(model_of(nodes, {"x": ["n"]}, [names[2], names[-1]], weights))
    for size in (0, 1, 2, 5, 70):
        chain = [floats(size)]
        for _ in nodes:
            chain.append(chain[-1][start:end:step])
        assert_same(model.run(chain[:1]), [chain[2], chain[-1]])


def test_many_free_extents_that_are_sums():
    nodes = [make_node("Pad", ["x", "pads"], ["padded"]), make_node("Flatten", ["padded"], ["y"])]
    inputs = {"x": [f"n{axis}" for axis in range(8)]}
    model = ferrule.compile(model_of(nodes, inputs, weights={"pads": i64([1] * 8 + [0] * 8)}))
    x = floats(2, *[1] * 6, 3)
    assert_same(model.run([x]), [np.pad(x, (1, 0)).reshape(3, -1)])


def test_many_parts_of_free_lengths():
    parts = {f"x{i}": floats(i % 4, seed=i) for i in range(80)}
    node = make_node("Concat", list(parts), ["y"], axis=0)
    model = ferrule.compile(model_of([node], {name: [f"{name}_length"] for name in parts}))
    assert_same(model.run(parts), [np.concatenate(list(parts.values()))])


def test_a_table_of_positions_is_cut_to_the_sequence():
    nodes = [
        make_node("Shape", ["x"], ["length"], start=1, end=2),
        make_node("Slice", ["table", "zero", "length", "one"], ["positions"]),
        make_node("Add", ["x", "positions"], ["y"], name="add"),
    ]
    table = floats(1, 8, 4)
    weights = {"table": table, "zero": i64([0]), "one": i64([1])}
    model = ferrule.compile(model_of(nodes, {"x": ["batch", "length", 4]}, weights=weights))
    assert model.outputs[0].shape == model.inputs[0].shape
    with pytest.raises(ferrule.Error, match=r"node 'add'.*cannot be broadcast"):
        model.run([floats(1, 9, 4)])
    for x in (floats(2, 8, 4), floats(1, 1, 4), floats(0, 3, 4), floats(3, 0, 4)):
        assert_same(model.run([x]), [x + table[:, : x.shape[1]]])


def test_a_causal_mask_cut_from_a_table_keeps_the_sizes_of_the_scores():
    nodes = [
        make_node("Concat", ["past", "fresh"], ["scores"], axis=1),
        make_node("Shape", ["past"], ["seen"], start=1),
        make_node("Shape", ["scores"], ["total"], start=1),
        make_node("Concat", ["seen", "zero"], ["starts"], axis=0),
        make_node("Concat", ["total", "total"], ["ends"], axis=0),
        make_node("Slice", ["table", "starts", "ends"], ["mask"]),
        make_node("Mul", ["mask", "scores"], ["y"]),
    ]
    table = np.tri(8, dtype=np.float32)
    inputs = {"past": ["steps", "seen"], "fresh": ["steps", "steps"]}
    model = ferrule.compile(model_of(nodes, inputs, weights={"table": table, "zero": i64([0])}))
    assert model.outputs[0].shape == ("steps", "seen + steps")
    with pytest.raises(ferrule.Error, match="cannot be broadcast"):
        model.run([floats(2, 7), floats(2, 2)])
    for steps, seen in [(1, 0), (3, 5), (1, 7), (0, 2)]:
        parts, total = [floats(steps, seen), floats(steps, steps)], seen + steps
        assert_same(model.run(parts), [table[seen:total, :total] * np.hstack(parts)])


def test_a_free_size_of_zero_in_a_shape_copies_the_extent():
    nodes = [make_node("Shape", ["like"], ["shape"]), make_node("Reshape", ["x", "shape"], ["y"])]
    model = ferrule.compile(model_of(nodes, {"x": [2, 6], "like": ["m", "n"]}))
    x = floats(2, 6)
    assert_same(model.run([x, floats(4, 3)]), [x.reshape(4, 3)])
    assert_same(model.run([x, floats(0, 6)]), [x])


def test_a_size_from_data_flows_into_later_shapes():
    nodes = [
        make_node("NonZero", ["x"], ["places"]),
        make_node("Transpose", ["places"], ["tuples"]),
        make_node("GatherND", ["x", "tuples"], ["found"]),
        make_node("Size", ["found"], ["count"]),
        make_node("Range", ["zero", "count", "one"], ["ranks"]),
        make_node("Cast", ["ranks"], ["factors"], to=TensorProto.FLOAT),
        make_node("Mul", ["found", "factors"], ["updates"]),
        make_node("ScatterND", ["x", "tuples", "updates"], ["y"]),
    ]
    source = model_of(nodes, {"x": ["m", "n"]}, weights={"zero": i64(0), "one": i64(1)})
    model = ferrule.compile(source)
    for x in (floats(9, 7).round(), f32([[3]]), f32([[0, 0]])):
        assert_same(model.run([x]), onnx_runtime(source, {"x": x}))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (Case("ReverseSequence", floats(3, 2), i64([0, 3])), [[4, 1], [-1, 1], [-(2**63), 1]]),
        (Case("Compress", floats(2), np.array([True, False, False])), [[False, False, True]]),
        (Case("Gather", floats(3), i64([-3, 2])), [[3], [-4], [2**63 - 1]]),
        (Case("ScatterND", floats(3, 9), i64([[-3]]), floats(1, 9)), [[[3]], [[-4]]]),
    ],
    ids=lambda value: str(value) if isinstance(value, Case) else "",
)
def test_a_model_still_runs_after_an_index_out_of_range(good, bad):
    source, moved = loosened(good.model)
    model, inputs = ferrule.compile(source), good.inputs | moved
    for values in bad:
        with pytest.raises(ferrule.Error, match="node 'n': an index is out of range"):
            model.run(inputs | {"x1": np.array(values, moved["x1"].dtype)})
    assert_same(model.run(inputs), good.run())


def test_kernels_that_differ_only_in_sizes_that_they_no_longer_use():
    model = parse("""firsts (float[n, m] x, float[k] z, int64 c, int64 d) => (int64 a, int64 b) {
        zero = Constant<value_int = 0>()
        one = Constant<value_int = 1>()
        back = Neg(one)
        many = Size(x)
        few = Size(z)
        long = Range(back, many, one)
        short = Range(back, few, one)
        first = Sub(long, c)
        second = Sub(short, d)
        a = Gather(first, zero)
        b = Gather(second, zero)
    }""")
    actual = ferrule.compile(model).run([floats(2, 3), floats(4), i64(1), i64(2)])
    assert_close(actual, [i64(-2), i64(-3)])
