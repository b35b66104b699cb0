"""Recipes for products, windows, norms, signals and losses."""

import math

import numpy as np
from random_recipes import (
    JUMPS,
    MOVES,
    ROUNDS,
    SUMS,
    Unsuitable,
    broadcast_shape,
    flag,
    is_finite,
    is_float,
    is_small,
    is_small_float,
    is_tame,
    is_tame_float,
    real,
    recipe,
)
from recipes_arithmetic import (
    powers_of_two,
    quantisation,
    quantised_type,
)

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
