"""For each operator, how random_models.py proposes a node of it.

A recipe may propose what ONNX's checks then refuse. It must avoid what they cannot see, what the
specification leaves undefined, and what the reference evaluator is known to get wrong.
"""

import dataclasses
import enum
import math
from collections.abc import Callable

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper


class Unsuitable(Exception):
    """The node that a recipe began cannot be made."""


class Exactness(enum.Enum):
    MOVES = "its results are some of its operands' elements"
    JUMPS = "it is exact, but a rounding of its operands may change its results greatly"
    SUMS = "it is exact on short numbers"
    ROUNDS = "it rounds"
    SHARP = "it rounds, and has poles or edges"

    @property
    def is_smooth(self):
        return self not in (Exactness.JUMPS, Exactness.SHARP)

    @property
    def computes(self):
        return self not in (Exactness.MOVES, Exactness.JUMPS)


MOVES, JUMPS, SUMS, ROUNDS, SHARP = Exactness


@dataclasses.dataclass
class Recipe:
    exactness: Exactness
    propose: Callable


RECIPES = {}


def recipe(exactness, names):
    def register(propose):
        RECIPES.update({name: Recipe(exactness, propose) for name in names.split()})
        return propose

    return register


def is_float(dtype):
    return "float" in dtype.name


def is_finite(x):
    return bool(np.isfinite(x.value.astype(np.float64)).all())


def has_no_nan(x):
    return not np.isnan(x.value.astype(np.float64)).any()


def is_small(x, limit=64):
    """Whether no finite element could overflow in a short sum or a power."""
    value = x.value.astype(np.float64)
    return bool((abs(value[np.isfinite(value)]) <= limit).all())


def is_tame(x):
    return is_finite(x) and is_small(x)


def is_tame_float(x):
    return is_float(x.dtype) and is_tame(x)


def is_small_float(x):
    return is_float(x.dtype) and is_small(x)


def flag(m):
    return m.random.choice([None, 0, 1])


def real(m):
    return m.random.choice([None, 0.25, 0.5, 1.5, 2.0])


def broadcast_shape(m, shape, may_grow=True):
    """One that broadcasts with `shape`."""
    if m.one_in(3):
        return shape
    kept = shape[m.random.randint(0, len(shape)) :]
    return [(m.extent() if n == 1 and may_grow else 1) if m.one_in(3) else n for n in kept]


def pair(m, **limits):
    x = m.tensor()
    return x, m.partner(broadcast_shape(m, x.shape), x.dtype, **limits)


def nonzero(m, x):
    return m.leaf(np.where(x.value == 0, np.ones_like(x.value), x.value))


# Elementwise.


@recipe(MOVES, "Identity Relu")
@recipe(SUMS, "Abs Neg")
@recipe(JUMPS, "BitwiseNot Ceil Floor IsNaN Not Round Shape Sign Size")
@recipe(SHARP, "Acos Acosh Asin Atanh Log Sqrt")
def unary(m):
    return m.node(m.tensor())


def with_known_zeros(m, x):
    """A computed zero may have either sign."""
    return x if x.name in m.leaves or x.value.all() else nonzero(m, x)


@recipe(SHARP, "Reciprocal")
def reciprocal(m):
    return m.node(with_known_zeros(m, m.tensor()))


@recipe(ROUNDS, "Asinh Atan Cos Cosh Erf Exp Sigmoid Sin Sinh Softplus Tanh")
@recipe(SHARP, "Tan")
def elementary(m):
    return m.node(m.tensor(where=lambda x: is_float(x.dtype) and is_small(x, 10)))


@recipe(ROUNDS, "Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Selu Softsign Swish")
@recipe(SHARP, "Shrink ThresholdedRelu")
def activation(m):
    settings = {name: real(m) for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    approximate = m.random.choice([None, "tanh"])
    return m.node(m.tensor(where=is_tame_float), approximate=approximate, **settings)


@recipe(JUMPS, "IsInf")
def is_infinite(m):
    return m.node(m.tensor(), detect_negative=flag(m), detect_positive=flag(m))


@recipe(SUMS, "Add Mul Sub")
@recipe(JUMPS, "And Or Xor BitwiseAnd BitwiseOr BitwiseXor")
@recipe(JUMPS, "Equal Greater GreaterOrEqual Less LessOrEqual")
def binary(m):
    return m.node(*m.random.sample(pair(m), 2))


@recipe(MOVES, "Max Min")
@recipe(SUMS, "Sum")
@recipe(ROUNDS, "Mean")
def variadic(m):
    x = m.tensor()
    shapes = [broadcast_shape(m, x.shape, False) for _ in range(m.random.randint(0, 3))]
    return m.node(x, *(m.partner(shape, x.dtype) for shape in shapes))


@recipe(SHARP, "Div Mod")
def divide(m):
    x, y = pair(m)
    if is_float(x.dtype):
        return m.node(x, with_known_zeros(m, y), fmod=1)
    if not is_small(x) or not is_small(y):
        raise Unsuitable  # The evaluator divides some integers as floats.
    return m.node(x, nonzero(m, y), fmod=flag(m))


@recipe(SHARP, "Pow")
def power(m):
    x = with_known_zeros(m, m.tensor(where=is_small))
    shape = broadcast_shape(m, x.shape)
    if is_float(x.dtype):
        dtype = m.any_type(1) if m.opset >= 12 else x.dtype
        return m.node(x, m.fresh(shape, dtype, -2 * (dtype.kind != "u"), 2))
    return m.node(x, m.fresh(shape, np.dtype(np.int32), 0, 2))


@recipe(JUMPS, "BitShift")
def shift(m):
    return m.node(*pair(m, low=0, high=3), direction=m.random.choice(["LEFT", "RIGHT"]))


@recipe(SUMS, "PRelu")
def parametric_relu(m):
    x = m.tensor()
    return m.node(x, m.partner(broadcast_shape(m, x.shape, False), x.dtype, is_finite=True))


@recipe(MOVES, "Clip")
def clip(m):
    x = m.tensor()
    bounds = [None if m.one_in(3) else m.random.randint(*ends) for ends in ((-2, 2), (1, 4))]
    if m.opset < 11:
        if not is_finite(x):
            raise Unsuitable
        low, high = (None if bound is None else float(bound) for bound in bounds)
        return m.node(x, min=low, max=high)
    return m.node(x, *(b if b is None else m.leaf(np.array(b).astype(x.dtype)) for b in bounds))


@recipe(MOVES, "Where")
def where(m):
    condition, dtype = m.tensor(), m.any_type(1)
    if m.pool[-1].dtype in m.types(1) and m.one_in(2):
        x = m.pool[-1]
        condition, dtype = m.partner(x.shape, np.dtype(bool)), x.dtype
    shapes = condition.shape, broadcast_shape(m, condition.shape)
    return m.node(condition, *(m.partner(shape, dtype) for shape in m.random.sample(shapes, 2)))


# Conversions.


def is_defined_cast(x, dtype, opset):
    value = x.value.astype(np.float64)
    if dtype == ml_dtypes.float8_e8m0fnu:
        return bool(np.all((value > 0) & (value < 1e9))) and bool(np.all(value * 4 % 1 == 0))
    if "fnuz" in dtype.name and opset < 24:
        return not np.isinf(value).any()  # The evaluator has the rule of opset 24.
    if is_float(dtype):
        # It also clamps an integer in its own type, and rounds a float64 just once.
        return dtype.itemsize > 1 or (is_float(x.dtype) and x.itemsize in (2, 4))
    if dtype.kind == "b" or not is_float(x.dtype):
        return True
    limits = ml_dtypes.iinfo(dtype)
    return bool(np.all((value >= limits.min) & (value <= min(limits.max, 2**53))))


@recipe(JUMPS, "Cast CastLike")
def cast(m):
    dtype = m.any_type(outputs=True)
    x = m.tensor(where=lambda x: is_defined_cast(x, dtype, m.opset))
    if m.schema.name == "CastLike":
        if dtype.itemsize == 1 and is_float(dtype):
            raise Unsuitable  # The evaluator forgets the default of `saturate`.
        return m.node(x, m.fresh((1,), dtype))
    rounding = m.random.choice(["down", "nearest"])
    return m.node(
        x, to=helper.np_dtype_to_tensor_dtype(dtype), saturate=flag(m), round_mode=rounding
    )


def powers_of_two(m, shape, dtype, least=-5, most=1):
    return m.leaf(np.asarray(2.0 ** m.numbers.integers(least, most + 1, shape)).astype(dtype))


def quantised_type(m, position):
    return np.dtype(m.random.choice(["i1", "u1"])) if m.one_in(2) else m.any_type(position)


def quantisation(m, x, real_type, zero_type, may_vary=True):
    shape, settings = [], {}
    if x.ndim > 0 and m.opset >= 13 and may_vary and m.one_in(2):
        settings["axis"] = axis = m.axis(x.ndim)
        shape = [x.shape[axis]]
        if m.opset >= 21 and m.one_in(2):
            settings["block_size"] = block = m.random.randint(2, 4)
            shape = list(x.shape)
            shape[axis] = -(-shape[axis] // block)
    scale = powers_of_two(m, shape, real_type, most=-2 if zero_type.itemsize == 1 else 1)
    is_centred = is_float(zero_type) or zero_type == np.int32
    zero = m.leaf(np.zeros(shape, zero_type)) if is_centred else m.fresh(shape, zero_type)
    return m.node(x, scale, zero, **settings)


@recipe(JUMPS, "QuantizeLinear")
def quantize(m):
    x = m.tensor(where=lambda x: is_float(x.dtype) and is_finite(x) and is_small(x, 1024))
    return quantisation(m, x, x.dtype, quantised_type(m, 2), m.one_in(2))


@recipe(JUMPS, "DequantizeLinear")
def dequantize(m):
    x = m.tensor(where=lambda x: x.dtype != np.int32 or is_small(x))
    real_type = m.random.choice([dtype for dtype in m.types(1) if dtype.itemsize > 1])
    if not is_float(real_type) or m.one_in(2):
        real_type = np.dtype(np.float32)
    return quantisation(m, x, real_type, x.dtype, m.one_in(2))


# Reductions.


@recipe(MOVES, "ReduceMax ReduceMin")
@recipe(SUMS, "ReduceL1 ReduceSum ReduceSumSquare")
@recipe(ROUNDS, "ReduceL2 ReduceMean")
@recipe(SHARP, "ReduceLogSum ReduceLogSumExp ReduceProd")
def reduction(m):
    name = m.schema.name
    needs_floats = name in ("ReduceL2", "ReduceMean") or "Log" in name
    x = m.tensor(where=is_small_float if needs_floats else is_small)
    if name == "ReduceProd" and is_float(x.dtype) and x.size > 20:
        raise Unsuitable  # The order of its factors would decide whether it overflows.
    if x.dtype.kind == "b" and x.size == 0:
        raise Unsuitable  # The evaluator's greatest of no bools is true.
    if name == "ReduceLogSumExp" and not is_finite(x):
        raise Unsuitable
    axes = m.axes(x.ndim) if x.ndim > 0 and not m.one_in(4) else None
    return m.node(x, axes=axes, keepdims=flag(m), noop_with_empty_axes=flag(m))


@recipe(JUMPS, "ArgMax ArgMin Hardmax")
def position_of_extreme(m):
    x = m.tensor(range(1, 5), least=1)
    axis = m.axis(x.ndim) if m.opset >= 13 or m.schema.name != "Hardmax" else x.ndim - 1
    return m.node(x, axis=axis, keepdims=flag(m), select_last_index=flag(m))


@recipe(SUMS, "CumSum")
@recipe(SHARP, "CumProd")
def running_total(m):
    x = m.tensor(range(1, 5), where=is_small)
    axis = m.axis(x.ndim)
    if m.schema.name == "CumProd" and x.shape[axis] > 9:
        raise Unsuitable
    return m.node(x, axis=axis, exclusive=flag(m), reverse=flag(m))


@recipe(ROUNDS, "LogSoftmax Softmax")
def softmax(m):
    x = m.tensor(range(1, 5), where=is_small if m.schema.name == "Softmax" else is_tame)
    # The evaluator does not flatten the axes as the earlier opsets do.
    return m.node(x, axis=m.axis(x.ndim) if m.opset >= 13 else x.ndim - 1)


@recipe(JUMPS, "TopK")
def top(m):
    x = m.tensor(range(1, 4), least=1, where=lambda x: has_no_nan(x) and x.dtype.kind != "u")
    axis = m.axis(x.ndim)
    k = m.random.randint(1, x.shape[axis])
    return m.node(x, axis=axis, k=k, K=[k], largest=flag(m), outputs=2)


@recipe(JUMPS, "NonZero")
def find_nonzero(m):
    return m.node(m.tensor(range(1, 4)))


@recipe(JUMPS, "Unique")
def unique(m):
    x = m.tensor(range(1, 4), least=1, where=has_no_nan)
    return m.node(x, axis=m.random.choice([None, m.axis(x.ndim)]), outputs=m.random.randint(1, 4))


# Layout.


@recipe(MOVES, "Transpose")
def transpose(m):
    x = m.tensor(range(1, 6))
    return m.node(x, perm=None if m.one_in(4) else m.random.sample(range(x.ndim), x.ndim))


@recipe(MOVES, "Reshape")
def reshape(m):
    x = m.tensor()
    if x.size == 0:
        if m.opset < 14:
            raise Unsuitable
        return m.node(x, shape=m.random.sample([0, *m.shape(2)], 3), allowzero=1)
    shape, rest = [], x.size
    for _ in range(m.random.randint(0, 3)):
        shape.append(m.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    shape.insert(m.random.randint(0, len(shape)), -1 if m.one_in(2) else rest)
    return m.node(x, shape=[0 if x.shape[i : i + 1] == (n,) else n for i, n in enumerate(shape)])


@recipe(MOVES, "Flatten")
def flatten(m):
    x = m.tensor(range(1, 5))
    return m.node(x, axis=m.random.choice([m.axis(x.ndim), x.ndim]))


@recipe(MOVES, "Squeeze")
def squeeze(m):
    x = m.tensor(where=lambda x: 1 in x.shape)
    return m.node(x, axes=[axis for axis in m.axes(x.ndim) if x.shape[axis] == 1] or None)


@recipe(MOVES, "Unsqueeze")
def unsqueeze(m):
    x, count = m.tensor(), m.random.randint(1, 2)
    axes = m.axes(x.ndim + count, count)[:count]
    return m.node(x, axes=axes if m.opset >= 13 else sorted(a % (x.ndim + count) for a in axes))


@recipe(MOVES, "Expand")
def expand(m):
    x = m.tensor()
    return m.node(x, shape=broadcast_shape(m, (*m.shape(m.random.randint(0, 1)), *x.shape)))


@recipe(MOVES, "Tile")
def tile(m):
    x = m.tensor(range(1, 5))
    return m.node(x, repeats=[m.random.choice([1, 1, 1, 2, 2, 3, 0]) for _ in x.shape])


def with_extent(shape, axis, extent):
    shape = list(shape)
    shape[axis] = extent
    return shape


@recipe(MOVES, "Concat")
def concat(m):
    x = m.tensor(range(1, 5))
    axis = m.axis(x.ndim)
    extents = [
        m.random.choice([0, x.shape[axis], m.extent()]) for _ in range(m.random.randrange(3))
    ]
    parts = [x, *(m.partner(with_extent(x.shape, axis, n), x.dtype) for n in extents)]
    return m.node(*m.random.sample(parts, len(parts)), axis=axis)


@recipe(MOVES, "Split")
def split(m):
    x = m.tensor(range(1, 5))
    axis, count = m.axis(x.ndim), m.random.randint(1, 3)
    length = x.shape[axis]
    if m.one_in(2) and (length % count == 0 or (m.opset >= 18 and length > 2 * count)):
        return m.node(x, axis=axis, num_outputs=count, outputs=count)
    cuts = sorted(m.random.randint(0, length) for _ in range(count - 1))
    return m.node(x, axis=axis, split=np.diff([0, *cuts, length]).tolist(), outputs=count)


@recipe(MOVES, "Slice")
def slice_axes(m):
    x = m.tensor(range(1, 5))
    axes = m.axes(x.ndim)
    steps = [m.random.choice([1, 1, 2, 3, -1, -2]) if m.opset >= 10 else 1 for _ in axes]
    starts = [m.random.randint(-x.shape[axis], x.shape[axis] + 2) for axis in axes]
    ends = [m.random.randint(-x.shape[axis] - 2, x.shape[axis] + 2) for axis in axes]
    ends = [
        end if m.one_in(2) else s // abs(s) * (2**63 - 1)
        for end, s in zip(ends, steps, strict=True)
    ]
    return m.node(x, starts=starts, ends=ends, axes=axes, steps=steps)


@recipe(MOVES, "Pad")
def pad(m):
    mode = m.random.choice(["constant"] * 2 + ["edge", "reflect"] + ["wrap"] * (m.opset >= 19))
    x = m.tensor(range(1, 5), least=int(mode != "constant"))
    axes = m.axes(x.ndim) if m.opset >= 18 and m.one_in(2) else None
    extents = [x.shape[axis] for axis in axes or range(x.ndim)] * 2
    pads = [m.random.randint(0, min(3, n - 1) if mode == "reflect" else 3) for n in extents]
    if mode == "constant" and m.one_in(4):
        pads = [m.random.randint(-(n // 2), 2) for n in extents]
    is_filled = m.opset >= 11 and (m.one_in(2) or x.dtype == ml_dtypes.float8_e8m0fnu)
    fill = m.fresh((), x.dtype) if is_filled else None
    return m.node(x, pads=pads, mode=mode, axes=axes, constant_value=fill, value=real(m))


@recipe(MOVES, "CenterCropPad")
def centre(m):
    x = m.tensor(range(1, 4))
    axes = m.axes(x.ndim)
    return m.node(x, shape=m.shape(len(axes), 1), axes=axes)


@recipe(MOVES, "DepthToSpace SpaceToDepth")
def move_blocks(m):
    block = m.random.randint(1, 3)
    factors = (1, block**2, 1, 1) if m.schema.name == "DepthToSpace" else (1, 1, block, block)
    x = m.partner([f * m.random.randint(1, 3) for f in factors], m.any_type())
    return m.node(x, blocksize=block, mode=m.random.choice(["DCR", "CRD"]))


@recipe(MOVES, "Trilu")
def triangle(m):
    return m.node(m.tensor(range(2, 5)), k=m.random.choice([None, *range(-4, 5)]), upper=flag(m))


# Indexing.


@recipe(MOVES, "Gather")
def gather(m):
    x = m.tensor(range(1, 5))
    axis = m.axis(x.ndim)
    shape = m.shape(m.random.randint(0, 2)) if x.shape[axis] > 0 else (0,)
    return m.node(x, m.indices(shape, x.shape[axis]), axis=axis)


@recipe(MOVES, "GatherElements")
def gather_elements(m):
    x = m.tensor(range(1, 4), least=1)
    axis = m.axis(x.ndim)
    return m.node(x, m.indices(with_extent(x.shape, axis, m.extent()), x.shape[axis]), axis=axis)


def index_tuples(m, shape, extents):
    return m.leaf(np.stack([m.numbers.integers(-n, n, shape) for n in extents], axis=-1))


@recipe(MOVES, "GatherND")
def gather_tuples(m):
    x = m.tensor(range(1, 5), least=1)
    batch = m.random.randrange(x.ndim) if m.opset >= 12 else 0
    extents = x.shape[batch : m.random.randint(batch + 1, x.ndim)]
    shape = (*x.shape[:batch], *m.shape(m.random.randint(0, 2), 1))
    return m.node(x, index_tuples(m, shape, extents), batch_dims=batch)


def scatter_reduction(m, x):
    choices = ["none"] + ["add"] * (m.opset >= 16) + ["max", "min"] * (m.opset >= 18)
    return m.random.choice(choices) if is_tame(x) else "none"


@recipe(SUMS, "ScatterElements")
def scatter_elements(m):
    x = m.tensor(range(1, 4), least=1)
    axis = m.axis(x.ndim)
    shape = [m.random.randint(1, n) for n in x.shape]
    updates = m.partner(shape, x.dtype, is_finite=True)
    indices = m.indices(shape, x.shape[axis])
    return m.node(x, indices, updates, axis=axis, reduction=scatter_reduction(m, x))


@recipe(SUMS, "ScatterND")
def scatter_tuples(m):
    x = m.tensor(range(1, 5), least=1)
    depth, shape = m.random.randint(1, x.ndim), m.shape(1)
    updates = m.partner((*shape, *x.shape[depth:]), x.dtype, is_finite=True)
    indices = index_tuples(m, shape, x.shape[:depth])
    return m.node(x, indices, updates, reduction=scatter_reduction(m, x))


@recipe(MOVES, "Compress")
def compress(m):
    x = m.tensor(range(1, 4))
    axis = None if m.one_in(3) else m.axis(x.ndim)
    length = m.random.randint(0, x.size if axis is None else x.shape[axis])
    return m.node(x, m.fresh((length,), np.dtype(bool)), axis=axis)


@recipe(MOVES, "ReverseSequence")
def reverse(m):
    x, time = m.tensor(range(2, 5), least=1), m.random.randint(0, 1)
    lengths = m.numbers.integers(1, x.shape[time], x.shape[1 - time], endpoint=True)
    return m.node(x, sequence_lens=lengths, time_axis=time, batch_axis=1 - time)


@recipe(JUMPS, "OneHot")
def one_hot(m):
    depth, rank = m.extent(1), m.random.randint(1, 3)
    indices = m.leaf(m.numbers.integers(-depth if m.opset >= 11 else 0, depth, m.shape(rank)))
    values = m.fresh((2,), m.any_type(2), is_finite=True)
    return m.node(indices, m.leaf(np.int64(depth)), values, axis=m.axis(rank + 1))


# Tensors from a few numbers.


@recipe(JUMPS, "ConstantOfShape")
def fill(m):
    value = m.fresh((1,), m.any_type(outputs=True)).value
    return m.node(input=m.shape(m.random.randint(0, 3)), value=numpy_helper.from_array(value))


@recipe(JUMPS, "Range")
def steps(m):
    start, limit, delta = (m.fresh((), dtype, is_finite=True) for dtype in [m.any_type()] * 3)
    return m.node(start, limit, nonzero(m, delta))


@recipe(JUMPS, "EyeLike")
def eye(m):
    dtype = helper.np_dtype_to_tensor_dtype(m.any_type(outputs=True))
    return m.node(m.tensor([2]), k=m.random.randint(-3, 3), dtype=m.random.choice([None, dtype]))


# Products and windows. Weights are finite, since they may be regrouped and scaled.


def weights(m, shape, dtype):
    def dequantized(m):
        x = m.fresh(tuple(shape), quantised_type(m, 0), is_finite=True)
        if x.dtype == np.int32:
            raise Unsuitable
        return quantisation(m, x, dtype, x.dtype)

    is_quantised = any(node.op_type == "DequantizeLinear" for node, _, _ in m.steps)
    if len(shape) > 1 and is_float(dtype) and m.one_in(1 if is_quantised else 6):
        return m.add("DequantizeLinear", dequantized)[0]
    return m.fresh(tuple(shape), dtype, -2, 2, is_finite=True)


@recipe(SUMS, "MatMul")
def matmul(m):
    x = m.tensor(range(1, 5), where=is_small)
    if m.one_in(5):
        return m.node(x, m.partner(x.shape[-1:], x.dtype))
    if m.one_in(2):
        return m.node(x, weights(m, (x.shape[-1], m.extent()), x.dtype))
    return m.node(
        x, m.partner([*broadcast_shape(m, x.shape[:-2]), x.shape[-1], m.extent()], x.dtype)
    )


@recipe(SUMS, "Gemm")
def gemm(m):
    x, turns_a, turns_b = m.tensor([2], where=is_small_float), m.one_in(2), m.one_in(2)
    rows, depth = x.shape[:: -1 if turns_a else 1]
    columns = m.extent()
    w = weights(m, (depth, columns)[:: -1 if turns_b else 1], x.dtype)
    bias = weights(m, broadcast_shape(m, (rows, columns), False), x.dtype)
    settings = {"transA": int(turns_a), "transB": int(turns_b), "alpha": real(m), "beta": real(m)}
    return m.node(x, w, None if m.one_in(3) else bias, **settings)


@recipe(SUMS, "Einsum")
def einsum(m):
    x = m.tensor(range(1, 4), where=is_small)
    extents = dict(zip("ijkl", (*x.shape, *m.shape(4)), strict=False))
    left, right = "ijk"[: x.ndim], m.random.choices("ijkl", k=m.random.randint(1, 3))
    letters = sorted({*left, *right})
    result = m.random.sample(letters, m.random.randint(0, len(letters)))
    equation = f"{left},{''.join(right)}->{''.join(result)}"
    return m.node(
        x,
        weights(m, [extents[i] for i in right], x.dtype) if is_finite(x) else None,
        equation=equation,
    )


def window(m, x, dilates=True):
    """A window that fits the padded input, and is never wholly in the padding."""
    settings = {"kernel_shape": [], "strides": [], "dilations": [], "pads": []}
    after = []
    for extent in x.shape[2:]:
        taps = m.random.randint(1, min(extent, 4))
        fits_twice = dilates and 2 * taps <= extent + 1
        settings["kernel_shape"].append(taps)
        settings["strides"].append(m.random.choice([1, 1, 2, 3]))
        settings["dilations"].append(2 if fits_twice and m.one_in(4) else 1)
        settings["pads"].append(m.random.randrange(taps))
        after.append(m.random.randrange(taps))
    settings["pads"] += after
    if m.one_in(6) and max(settings["strides"] + settings["dilations"]) == 1:
        settings |= {"pads": None, "auto_pad": m.random.choice(["SAME_UPPER", "SAME_LOWER"])}
    return settings


def filters(m, x, dtype):
    divisors = [n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0]
    groups = m.random.choice([1, 1, x.shape[1], m.random.choice(divisors)])
    settings = window(m, x) | {"group": groups}
    shape = (
        m.extent(1) if groups == 1 else groups * m.random.choice([1, 1, 2, 5]),
        x.shape[1] // groups,
        *settings["kernel_shape"],
    )
    return weights(m, shape, dtype), settings


@recipe(SUMS, "Conv")
def convolution(m):
    # The evaluator multiplies the gaps of a dilated kernel by zero.
    x = m.tensor(range(3, 6), least=1, where=is_tame)
    w, settings = filters(m, x, x.dtype)
    return m.node(x, w, weights(m, w.shape[:1], x.dtype) if m.one_in(2) else None, **settings)


@recipe(ROUNDS, "ConvTranspose")
def transposed_convolution(m):
    x = m.tensor(range(3, 5), least=1, where=lambda x: is_tame(x) and x.size < 200)
    settings = window(m, x)
    w = weights(m, (x.shape[1], m.random.randint(1, 3), *settings["kernel_shape"]), x.dtype)
    return m.node(x, w, weights(m, w.shape[1:2], x.dtype) if m.one_in(2) else None, **settings)


@recipe(JUMPS, "ConvInteger")
def integer_convolution(m):
    x = m.tensor(range(3, 5), least=1)
    w, settings = filters(m, x, m.any_type(1))
    return m.node(x, w, m.fresh((), x.dtype), m.fresh((), w.dtype), **settings)


@recipe(JUMPS, "MatMulInteger")
def integer_matmul(m):
    x = m.tensor(range(2, 4))
    w = m.fresh((x.shape[-1], m.extent()), m.any_type(1), -64, 63)
    zero = m.fresh(m.random.choice([(), w.shape[1:]]), w.dtype)
    return m.node(x, w, m.fresh((), x.dtype, -64, 63), zero)


def quantised_product(m, x, w, channels, **settings):
    def parameters(dtype, shape, most):
        return powers_of_two(m, shape, np.float32, most=most), m.fresh(shape, dtype)

    if x.dtype.kind not in "iu" or w.dtype.kind not in "iu":
        raise Unsuitable
    of_weights = parameters(w.dtype, m.random.choice([(), (channels,)]), -2)
    operands = x, *parameters(x.dtype, (), -2), w, *of_weights, *parameters(x.dtype, (), 1)
    return m.node(*operands, **settings)


@recipe(JUMPS, "QLinearConv")
def quantised_convolution(m):
    x = m.tensor(range(3, 5), least=1)
    w, settings = filters(m, x, m.any_type(3))
    bias = m.fresh(w.shape[:1], np.dtype(np.int32), -999, 999) if m.one_in(2) else None
    return quantised_product(m, x, w, w.shape[0], B=bias, **settings)


@recipe(JUMPS, "QLinearMatMul")
def quantised_matmul(m):
    x = m.tensor(range(2, 5))
    w = m.fresh((x.shape[-1], m.extent(1)), m.any_type(3), -64, 63)
    return quantised_product(m, x, w, w.shape[1])


@recipe(MOVES, "MaxPool")
@recipe(ROUNDS, "AveragePool")
def pool(m):
    # The evaluator pads with NaN, and then skips every NaN.
    x = m.tensor(range(3, 6), least=1, where=lambda x: is_tame_float(x) and x.size < 600)
    return m.node(x, **window(m, x, dilates=False), ceil_mode=flag(m), count_include_pad=flag(m))


@recipe(ROUNDS, "GlobalAveragePool GlobalMaxPool")
def global_pool(m):
    return m.node(m.tensor([4], least=1, where=is_small))


@recipe(ROUNDS, "Resize")
def resize(m):
    if m.opset < 13:
        raise Unsuitable
    x = m.tensor(range(1, 5), least=1, where=lambda x: is_tame_float(x) and x.size < 200)
    sizes = [n if m.one_in(2) else m.random.randint(2, 9) for n in x.shape]
    if math.prod(sizes) > 300:
        raise Unsuitable
    kind = m.random.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    mode = m.random.choice(["linear", "cubic"])
    return m.node(x, sizes=sizes, mode=mode, coordinate_transformation_mode=kind)


# Normalisation.


@recipe(ROUNDS, "BatchNormalization")
def batch_normalisation(m):
    if m.opset < 14:
        raise Unsuitable  # The evaluator would train it.
    x = m.tensor(range(2, 5), where=is_small)
    scale, bias, mean = (weights(m, x.shape[1:2], x.dtype) for _ in range(3))
    return m.node(x, scale, bias, mean, m.fresh(x.shape[1:2], x.dtype, 1, 4, is_finite=True))


@recipe(ROUNDS, "InstanceNormalization")
def instance_normalisation(m):
    x = m.tensor(range(3, 5), least=1, where=is_small)
    return m.node(x, *(weights(m, x.shape[1:2], x.dtype) for _ in range(2)), epsilon=0.25)


@recipe(ROUNDS, "LayerNormalization RMSNormalization")
def layer_normalisation(m):
    x = m.tensor(range(1, 5), least=1, where=is_small)
    axis = m.axis(x.ndim)
    scale, bias = (weights(m, x.shape[axis:], x.dtype) for _ in range(2))
    return m.node(x, scale, B=bias if m.one_in(2) else None, axis=axis, epsilon=0.25)


@recipe(ROUNDS, "GroupNormalization")
def group_normalisation(m):
    x = m.tensor(range(3, 5), least=1, where=is_small)
    groups = m.random.choice([n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0])
    scale, bias = (weights(m, x.shape[1:2], x.dtype) for _ in range(2))
    return m.node(x, scale, bias, num_groups=groups, epsilon=0.25)


@recipe(ROUNDS, "Attention")
def attention(m):
    queries = m.tensor([4], least=1, where=lambda x: is_tame(x) and is_small(x, 4))
    batch, heads, steps, depth = queries.shape
    shape = batch, m.random.choice([1, heads]), m.extent(1)
    keys, values = (weights(m, (*shape, n), queries.dtype) for n in (depth, m.extent(1)))
    mask = weights(m, (steps, shape[2]), queries.dtype) if m.one_in(2) else None
    return m.node(queries, keys, values, mask, is_causal=flag(m), scale=real(m))


# Sampling, signals and losses.


@recipe(ROUNDS, "GridSample")
def grid_sample(m):
    if m.opset < 20:
        raise Unsuitable  # The modes had other names.
    x = m.tensor(
        [3, 4, 5], least=1, where=lambda x: is_tame(x) and is_float(x.dtype) and x.size < 300
    )
    shape = x.shape[0], *(m.random.randint(1, 3) for _ in x.shape[2:]), x.ndim - 2
    return m.node(
        x,
        weights(m, shape, np.dtype(np.float32)),
        mode=m.random.choice(["linear", "cubic"] if x.ndim == 4 else ["linear"]),
        padding_mode=m.random.choice(["zeros", "border", "reflection"]),
        align_corners=flag(m) if min(x.shape[2:]) > 1 else None,
    )


@recipe(SUMS, "Col2Im")
def columns_to_image(m):
    image = np.empty((1, 1, *(m.random.randint(1, 7) for _ in range(m.random.randint(2, 3)))))
    settings = window(m, image)
    block, pads = settings.pop("kernel_shape"), settings["pads"]
    if pads is None:
        raise Unsuitable
    padded = np.add(image.shape[2:], np.reshape(pads, (2, -1)).sum(0))
    steps = (padded - np.subtract(block, 1) * settings["dilations"] - 1) // settings["strides"] + 1
    shape = m.random.randint(1, 2), m.random.randint(1, 3) * math.prod(block), int(steps.prod())
    x = m.partner(shape, np.dtype(m.random.choice(["f2", "f4", "f8"])))
    return m.node(x, image_shape=image.shape[2:], block_shape=block, **settings)


@recipe(ROUNDS, "DFT")
def fourier_transform(m):
    shape = *m.shape(m.random.randint(2, 3), 1), m.random.randint(1, 2)
    x, axis = weights(m, shape, m.any_type()), m.random.randrange(1, len(shape) - 1)
    length = m.extent(1) if m.one_in(3) else None
    mode = m.random.choice([{}, {"inverse": 1}, {"onesided": int(shape[-1] == 1)}])
    return m.node(x, axis=axis, dft_length=length, **mode)


@recipe(ROUNDS, "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(m):
    x = m.tensor(range(2, 5), least=1, where=is_tame)
    classes = m.numbers.integers(0, x.shape[1], (x.shape[0], *x.shape[2:]))
    scale = m.fresh(x.shape[1:2], x.dtype, 1, 2, is_finite=True) if m.one_in(2) else None
    ignored = m.random.choice([None, 1])
    reduction = m.random.choice(["none", "sum", "mean"])
    labels = m.leaf(classes.astype(m.any_type(1)))
    return m.node(x, labels, scale, reduction=reduction, ignore_index=ignored)
