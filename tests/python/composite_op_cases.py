"""A case or more for each op of a composite description: its operands, result and attributes."""

import numpy as np
from descriptions import NZ, literal, random

A, B, ROW = random(3, 19), random(3, 19, seed=1), random(19)
P = random(3, 19, low=0.25)
H, G = random(3, 19, dtype="float16"), random(3, 19, dtype="float16", seed=1)
N, M = random(3, 19, dtype="int32", low=-9, high=9), random(3, 19, dtype="int32", low=1, high=5)
Z, W = (A + 1j * B).astype("complex64"), (P - 1j * A).astype("complex64")
CUBE = random(2, 3, 19)
ODD = np.array([1, np.inf, -np.inf, np.nan, -0.0], "float32")
PICKS = np.array([[2, 0], [-1, 2]], "int32")


def ints(*values):
    return literal(list(values), "int64")


def fractal(x):
    """[..., M, N] as [..., N/16, M/16, 16, 16]."""
    *batch, m, n = x.shape
    result = np.zeros((*batch, -(-n // 16), -(-m // 16), 16, 16), x.dtype)
    for i, j in np.ndindex(m, n):
        result[..., j // 16, i // 16, i % 16, j % 16] = x[..., i, j]
    return result


def added_at(base, indices, updates):
    result = base.copy()
    np.add.at(result, indices, updates)
    return result


CASES = [
    ("Add", [A, ROW], A + ROW, {}),
    ("Add", [H, G], H + G, {}),
    ("Add", [A, literal(ROW.tolist())], A + ROW, {}),
    ("TensorAdd", [literal(2), A], 2 + A, {}),
    ("AddN", [A, B, P], A + B + P, {}),
    ("Sub", [N.astype("uint32"), M.astype("uint32")], (N - M).astype("uint32"), {}),
    ("Sub", [Z, W], Z - W, {}),
    ("Mul", [H, A], H * A, {}),
    ("Mul", [Z, W], Z * W, {}),
    ("Mul", [A, W], A * W, {}),
    ("RealDiv", [A, P], A / P, {}),
    ("RealDiv", [Z, W], Z / W, {}),
    ("Div", [N, M], (N / M).astype("int32"), {}),
    *[("Pow", [P, literal(e)], P**e, {}) for e in (0, 0.5, -0.5, 2, 6, -3, 1.7)],
    ("Pow", [P, A], P**A, {}),
    ("Pow", [N, M], N**M, {}),
    ("Maximum", [ODD, literal(0)], np.maximum(ODD, 0), {}),
    ("Maximum", [A, literal("-inf")], A, {}),
    ("Minimum", [A, literal(float("inf"))], A, {}),
    ("Minimum", [A, literal(float("nan"))], A * np.nan, {}),
    ("Neg", [N], -N, {}),
    ("Abs", [A], abs(A), {}),
    ("Abs", [Z], abs(Z), {}),
    ("Exp", [H], np.exp(H), {}),
    ("Log", [P], np.log(P), {}),
    ("Tanh", [A], np.tanh(A), {}),
    ("Sqrt", [P], np.sqrt(P), {}),
    ("Rsqrt", [P], P**-0.5, {}),
    ("Reciprocal", [P], 1 / P, {}),
    ("ZerosLike", [ODD], np.zeros(5, "float32"), {}),
    *[("Cast", [A], A.astype(t), {}) for t in ("float16", "int32", "bool", "float64")],
    ("Cast", [A], A.astype("int64").astype("uint32"), {}),
    ("Cast", [A > 0], (A > 0).astype("float16"), {}),
    ("Cast", [literal(2**62 + 1, "int64")], np.array([2**62 + 1]), {}),
    ("Greater", [N, M], N > M, {}),
    ("Greater", [A, B], (A > B).astype("float32"), {}),
    ("GreaterEqual", [N, M], N >= M, {}),
    ("Less", [H, G], H < G, {}),
    ("LessEqual", [ODD, literal(1)], ODD <= 1, {}),
    ("Equal", [N, M], N == M, {}),
    ("NotEqual", [ODD, ODD], ODD != ODD, {}),
    ("IsInf", [ODD.astype("float16")], np.isinf(ODD), {}),
    ("IsNan", [ODD], np.isnan(ODD), {}),
    ("LogicalAnd", [A > 0, B > 0], (A > 0) & (B > 0), {}),
    ("LogicalOr", [A > 0, B > 0], (A > 0) | (B > 0), {}),
    ("LogicalNot", [A > 0], A <= 0, {}),
    ("Select", [A > 0, H, literal(1, "float16")], np.where(A > 0, H, 1), {}),
    ("Select", [(A > 0).astype("float32"), A, B], np.where(A > 0, A, B), {}),
    ("ReduceSum", [CUBE], CUBE.sum((0, 2), keepdims=True), {"axis": [0, -1], "keep_dims": True}),
    ("ReduceSum", [CUBE], CUBE.sum().reshape(1), {"axis": []}),
    ("ReduceSum", [CUBE, ints(1)], CUBE.sum(1), {}),
    ("ReduceSum", [np.ones(5000, "float16")], np.array([5000], "float16"), {"axis": 0}),
    ("ReduceMax", [H], H.max(1), {"axis": 1}),
    ("ElemAny", [A > 1.9], np.array([(A > 1.9).any()], "float32"), {}),
    ("ElemAny", [A > 5], np.zeros(1, "float32"), {}),
    ("Reshape", [H], H.reshape(19, 3), {"shape": [-1, 3]}),
    ("BroadcastTo", [ROW], np.tile(ROW, (4, 1)), {}),
    ("BroadcastTo", [literal(0.1, "float16")], np.full((2, 9), 0.1, "float16"), {}),
    ("Transpose", [CUBE], CUBE.transpose(2, 0, 1), {"perm": [-1, 0, 1]}),
    ("Transpose", [Z, ints(1, 0)], Z.T, {}),
    ("Concat", [H, G], np.concatenate([H, G], 1), {"axis": -1}),
    ("Gather", [CUBE, PICKS], CUBE.take(PICKS, 1), {"axis": 1}),
    ("Gather", [H, PICKS, ints(0)], H.take(PICKS, 0), {}),
    (
        "OneHot",
        [PICKS, literal(5), literal(-1)],
        np.where(PICKS[:, None] == np.arange(3)[:, None], 5, -1).astype("float32"),
        {"axis": 1},
    ),
    ("TensorScatterAdd", [A, PICKS.reshape(4, 1), ROW], added_at(A, PICKS.ravel(), ROW), {}),
    ("TensorScatterAdd", [A, PICKS, ROW[:2]], added_at(A, tuple(PICKS.T), ROW[:2]), {}),
    (
        "PadAkg",
        [H],
        np.pad(H, [(1, 0), (0, 13)], constant_values=2),
        {"head": [1, 0], "tail": [0, 13], "pad_val": 2},
    ),
    ("UnPadAkg", [H], H[:2, :7], {"tail": [1, 12]}),
    ("StridedSlice", [A, ints(-1, 2), ints(-9, 2**62), ints(-1, 3)], A[-1:-9:-1, 2::3], {}),
    (
        "StridedSlice",
        [CUBE],
        CUBE[-1, :2, 4:],
        {"begin": [-1, 1, 4], "end": [0, 2, 0], "shrink_axis_mask": 1, "begin_mask": 2}
        | {"end_mask": 4},
    ),
    ("TransData", [CUBE], fractal(CUBE), {"dst_format": NZ}),
    ("TransData", [fractal(H)], H, {"src_format": NZ, "dst_format": "DefaultFormat"}),
    ("MatMul", [A, B], A.T @ B, {"transpose_a": True}),
    ("MatMul", [H, G, ROW[:3]], H.astype("float32") @ G.T + ROW[:3], {"transpose_b": True}),
    ("Complex", [A, B], Z, {}),
    ("CReal", [Z], A, {}),
    ("CImag", [Z], B, {}),
    ("Add", [A[:0], ROW], A[:0], {}),
]
