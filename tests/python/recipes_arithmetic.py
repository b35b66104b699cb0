"""Recipes for elementwise operators, conversions and reductions."""

import ml_dtypes
import numpy as np
from onnx import helper
from random_recipes import (
    JUMPS,
    MOVES,
    ROUNDS,
    SHARP,
    SUMS,
    Unsuitable,
    broadcast_shape,
    flag,
    has_no_nan,
    is_finite,
    is_float,
    is_small,
    is_small_float,
    is_tame,
    is_tame_float,
    nonzero,
    pair,
    real,
    recipe,
)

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
