"""Each op of a composite description, against NumPy."""

import json
import re

import numpy as np
import pytest
from composite_op_cases import CASES, ROW, A, W, Z, fractal
from descriptions import NZ, description, like, literal, op, random, single, tensor

import ferrule


def close(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, expected)
    tolerance = 1e-3 if expected.dtype == "float16" else 1e-5
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "operands", "expected", "attributes"), CASES, ids=[case[0] for case in CASES]
)
def test_an_op(name, operands, expected, attributes):
    source, inputs = single(name, operands, expected, **attributes)
    close(*ferrule.compile_kernel(source).run(inputs), expected)


def test_the_manual_lists_the_ops_and_each_is_tested(root):
    sources = "".join(p.read_text() for p in (root / "src/import/composite/operators").iterdir())
    defined = set(re.findall(r'\{"([A-Z]\w+)", \d', sources))
    table = (root / "docs/kernels.md").read_text().partition("| Ops | Notes |")[2].split("\n\n")[0]
    first_cells = "".join(row.split("|")[1] for row in table.splitlines()[2:])
    assert set(re.findall(r"`(\w+)", first_cells)) == defined
    assert defined - {case[0] for case in CASES} == {"Assign", "InplaceAssign", "Conv2D"}


@pytest.mark.parametrize(
    ("stride", "dilation", "pads", "groups"),
    [(2, 1, [0, 0, 0, 0], 1), (1, 2, [2, 1, 0, 3], 1), (2, 1, [1, 1, 1, 1], 2)],
)
def test_convolution(stride, dilation, pads, groups):
    x, weights = random(2, 7, 8, 4), random(6, 3, 2, 4 // groups)
    padded = np.pad(x, [(0, 0), pads[:2], pads[2:], (0, 0)])
    reach = (2 * dilation + 1, dilation + 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    parts = zip(np.split(windows, groups, 3), np.split(weights, groups), strict=True)
    expected = np.concatenate([np.einsum("nyxchw,ohwc->nyxo", *pair) for pair in parts], 3)
    settings = {"stride": [1, 1, stride, stride], "dilation": [1, 1, dilation, dilation]}
    source, inputs = single(
        "Conv2D", [x, weights], expected, pad_list=pads, group=groups, **settings
    )
    close(*ferrule.compile_kernel(source).run(inputs), expected)


def test_fractal_operands():
    a, b, column = random(20, 32), random(32, 40), random(20, 1)
    product = fractal(a @ b)
    inputs = [like("a", fractal(a), NZ), like("b", fractal(b), NZ), like("column", column)]
    ops = [
        op("MatMul", inputs[:2], like("product", product, NZ)),
        op("Mul", [like("product", product, NZ), inputs[2]], like("y", product, NZ)),
    ]
    (y,) = ferrule.compile_kernel(description(inputs, ops)).run([fractal(a), fractal(b), column])
    close(y, fractal(a @ b * column))


def test_declared_shapes_win():
    ops = [op("Add", [tensor("x", [19, 1]), tensor("x", [1, 19])], tensor("y", [2, 19, 19]))]
    source = description([like("x", ROW)], ops, [tensor("y", [722])])
    close(*ferrule.compile_kernel(source).run([ROW]), np.tile((ROW[:, None] + ROW).ravel(), 2))


def test_float16_arithmetic_is_rounded_only_by_a_cast_or_a_store():
    x, total, cast, y, z = (tensor(n, [1], "float16") for n in ("x", "total", "cast", "y", "z"))
    ops = [
        op("Add", [x, literal(1, "float16")], total),
        op("Cast", [total], cast),
        op("Sub", [total, x], y),
        op("Sub", [cast, x], z),
    ]
    kernel = ferrule.compile_kernel(description([x], ops, [total, y, z]))
    assert [item[0] for item in kernel.run([np.array([2048], "float16")])] == [2048, 1, 0]


def test_later_ops_see_an_assigned_float16_rounded():
    x, total, same, y = (tensor(n, [1], "float16") for n in ("x", "total", "same", "y"))
    ops = [
        op("Add", [x, literal(1, "float16")], total),
        op("Assign", [x, total], same),
        op("Sub", [x, literal(2048, "float16")], y),
    ]
    assert ferrule.compile_kernel(description([x], ops)).run([np.array([2048], "float16")]) == [0]


@pytest.mark.parametrize(("name", "function"), [("Mul", np.multiply), ("RealDiv", np.divide)])
def test_complex_arithmetic_is_rounded_once(name, function):
    expected = function(Z, W, dtype="complex128").astype("complex64")
    source, inputs = single(name, [Z, W], expected)
    np.testing.assert_array_equal(ferrule.compile_kernel(source).run(inputs)[0], expected)


def test_a_test_of_float16_sees_its_overflow():
    x, square = tensor("x", [2], "float16"), tensor("square", [2], "float16")
    ops = [op("Mul", [x, x], square), op("IsInf", [square], tensor("y", [2], "bool"))]
    kernel = ferrule.compile_kernel(description([x], ops))
    assert kernel.run([np.array([255, 256], "float16")])[0].tolist() == [False, True]


def test_ops_see_an_argument_before_and_after_its_assignment():
    x, y, before, turned, kept, after = (tensor(name, [19, 19]) for name in "xybtka")
    ops = [
        op("Sub", [x, y], before),
        op("Transpose", [x], turned, perm=[1, 0]),
        op("Assign", [x, turned], tensor("same", [19, 19])),
        op("InplaceAssign", [y, before, y], kept, fake_output=False),
        op("Mul", [x, y], after),
    ]
    a, b = random(19, 19), random(19, 19, seed=1)
    inputs = [a.copy(), b.copy()]
    outputs = ferrule.compile_kernel(description([x, y], ops, [after, kept, x, after])).run(inputs)
    product = a.T * (a - b)
    for got, expected in zip(inputs + outputs, [a.T, a - b, product, b, a.T, product], strict=True):
        close(got, expected)


def test_a_fusion_chain():
    x, zeros, mask, y = (tensor(name, A.shape) for name in ("x", "zeros", "mask", "y"))
    ops = [
        op("ZerosLike", [x], zeros, fusion="SelectGT_000"),
        op("Greater", [x, literal(0)], mask, fusion="SelectGT_001"),
        op("Select", [mask, x, zeros], y, fusion="SelectGT_000_end"),
    ]
    close(*ferrule.compile_kernel(description([x], ops)).run([A]), np.maximum(A, 0))


def test_no_inputs():
    source, _ = single("BroadcastTo", [literal(7, "int32")], np.full(3, 7, "int32"))
    kernel = ferrule.compile_kernel(json.dumps(source | {"input_desc": None}))
    assert kernel.run([])[0].tolist() == [7, 7, 7]
