"""For each TFLite operator, a way to add it to a model with random operands and options."""

import numpy as np
import pytest
from tflite_models import schema, weights_and_bias

BYTES = ("int8", "uint8")
USUAL = ("float32", *BYTES)
PLAIN = ("float32", "int32")
CASES = []


def cases(names, dtypes=USUAL):
    """The function adds an operator of one of these names to a builder, and returns its outputs."""

    def register(function):
        CASES.extend(
            pytest.param(function, name, dtype, id=f"{function.__name__}-{name}-{dtype}")
            for name in names.split()
            for dtype in dtypes
        )
        return function

    return register


def some_shape(b, least=1, most=4):
    return b.integers(b.integer(least, most), 1, 6)


def some_axis(b, rank):
    return b.integer(-rank, rank - 1)


def activation(b):
    return {"fusedActivationFunction": b.pick(0, 0, 1, 2, 3)}


def window(b, dilates=True):
    options = {"padding": b.integer(0, 1), "strideH": b.integer(1, 3), "strideW": b.integer(1, 3)}
    if dilates:
        options |= {"dilationHFactor": b.integer(1, 2), "dilationWFactor": b.integer(1, 2)}
    return options | activation(b)


def image(b, channels):
    return b.input([b.integer(1, 2), *b.integers(2, 7, 12), channels])


@cases("CONV_2D")
def convolution(b, name, kind=None):
    groups = 1 if kind else b.pick(1, 1, 2)
    depth = b.integer(1, 20)
    x = image(b, groups * depth)
    shape = [groups * b.integer(2, 20), *b.integers(2, 1, 4), depth]
    return b.op(name, [x, *weights_and_bias(b, x, shape, 0, kind)], b.result(), **window(b))


@cases("DEPTHWISE_CONV_2D")
def depthwise(b, name, kind=None):
    channels, multiplier = b.integer(2, 40), b.pick(1, 1, 2, 3)
    x = image(b, channels)
    shape = [1, *b.integers(2, 1, 4), channels * multiplier]
    operands = weights_and_bias(b, x, shape, 3, kind, per_channel=True if kind else None)
    return b.op(name, [x, *operands], b.result(), depthMultiplier=multiplier, **window(b))


@cases("CONV_3D", ["float32"])
def convolution_3d(b, name):
    x = b.input([1, *b.integers(3, 5, 7), 3])
    operands = weights_and_bias(b, x, [*b.integers(3, 1, 3), 3, 5], 4)
    options = {"strideD": b.integer(1, 2), "dilationDFactor": b.integer(1, 2), **window(b)}
    return b.op(name, [x, *operands], **options)


@cases("TRANSPOSE_CONV")
def transposed_convolution(b, name, kind=None):
    options = window(b, dilates=False)
    taps, sizes = np.array(b.integers(2, 1, 4)), np.array(b.integers(2, 4, 12))
    strides = [options["strideH"], options["strideW"]]
    inputs = (sizes - (taps if options["padding"] else 1)) // strides + 1
    x = b.input([2, *inputs, 5])
    weights, bias = weights_and_bias(b, x, [7, *taps, 5], 0, kind, has_bias=b.flag())
    operands = [[2, *sizes, 7], weights, x, *([bias] if bias else [])]
    return b.op(name, operands, b.result(), **options)


@cases("FULLY_CONNECTED")
def dense(b, name, kind=None):
    depth = b.integer(1, 70)
    x = b.input([*some_shape(b, 1, 2), depth])
    operands = weights_and_bias(b, x, [b.integer(1, 70), depth], 0, kind, has_bias=b.flag())
    options = {"keepNumDims": b.flag(), "asymmetricQuantizeInputs": b.flag(), **activation(b)}
    return b.op(name, [x, *operands], b.result(), **options)


@cases("BATCH_MATMUL", ["float32", "int8"])
def matrices(b, name, kind=None):
    rows, depth, columns = b.integers(3, 1, 20)
    options = {"adjX": b.flag(), "adjY": b.flag(), "asymmetricQuantizeInputs": b.flag()}
    # With two batch axes, LiteRT's hybrid kernel takes the wrong rows' scales.
    batch = [3] if kind else [2, b.pick(1, 3)]
    x = b.input([*batch, *[rows, depth][:: -1 if options["adjX"] else 1]])
    shape = [*b.pick([], [3]), *[depth, columns][:: -1 if options["adjY"] else 1]]
    y = weights_and_bias(b, x, shape, 0, kind, False, False)[0] if kind else b.input(shape)
    return b.op(name, [x, y], b.result(20), **options)


PRODUCTS = {
    "BATCH_MATMUL": matrices,
    "CONV_2D": convolution,
    "DEPTHWISE_CONV_2D": depthwise,
    "FULLY_CONNECTED": dense,
    "TRANSPOSE_CONV": transposed_convolution,
}


@cases(" ".join(PRODUCTS), ["float32"])
def hybrid(b, name):
    return PRODUCTS[name](b, name, "int8")


@cases("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", ["int8"])
def four_bits(b, name):
    return PRODUCTS[name](b, name, "int4")


@cases("AVERAGE_POOL_2D MAX_POOL_2D")
@cases("L2_POOL_2D", ["float32"])
def pool(b, name):
    taps = {"filterHeight": b.integer(1, 7), "filterWidth": b.integer(1, 4)}
    return b.op(name, [image(b, b.integer(1, 40))], **taps, **window(b, dilates=False))


def every_element(b, **options):
    """An input with each value of an 8-bit type, or else random ones."""
    values = np.arange(256) + np.iinfo(b.dtype).min if b.quantized else None
    return b.input([4, 64], values=values, encoding=b.encoding(b.pick(1, 3, 10)), **options)


@cases("RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 HARD_SWISH TANH")
@cases("ABS ELU EXP LOG", ["float32", "int8"])
@cases("CEIL COS FLOOR ROUND SIN SQRT SQUARE", ["float32"])
@cases("NEG SIGN ZEROS_LIKE", PLAIN)
@cases("LOGICAL_NOT", ["bool"])
@cases("LOG_SOFTMAX", ["float32"])
def unary(b, name):
    return b.op(name, [every_element(b)], b.result(100 if name == "EXP" else 3))


@cases("RSQRT", ["float32", "int8"])
def inverse_root(b, name):
    x = every_element(b)
    if b.quantized:
        x.record.quantization.zeroPoint = [-128]
    return b.op(name, [x], b.result())


@cases("GELU")
def gelu(b, name):
    return b.op(name, [every_element(b)], b.result(), approximate=b.flag())


@cases("LEAKY_RELU")
def leaky(b, name):
    return b.op(name, [every_element(b)], b.result(), alpha=b.pick(0.01, 0.2, 0.5, 1.5, -0.3))


@cases("PRELU")
def prelu(b, name):
    slopes = b.constant(b.random([64], b.dtype), b.dtype, b.encoding(0.5))
    return b.op(name, [every_element(b), slopes], b.result())


def fraction(b):
    return b.tensor(b.dtype, encoding=b.quantized and (1 / 256, np.iinfo(b.dtype).min))


@cases("LOGISTIC")
def logistic(b, name):
    return b.op(name, [every_element(b)], fraction(b))


@cases("SOFTMAX")
def softmax(b, name):
    x = b.input([200, b.pick(1, 2, 12, 100)], encoding=b.encoding(b.pick(0.1, 3, 20, 5000)))
    wide = b.dtype == "int8" and b.rng.random() < 0.3
    output = b.tensor("int16", encoding=(2**-16, -32768)) if wide else fraction(b)
    return b.op(name, [x], output, beta=b.pick(1.0, 1.0, 0.3))


@cases("L2_NORMALIZATION")
def l2_normalization(b, name):
    x = b.input([300, b.pick(1, 2, 3, 50)])
    output = b.tensor(b.dtype, encoding=b.quantized and (1 / 128, np.iinfo(b.dtype).min + 128))
    return b.op(name, [x], output, fusedActivationFunction=0)


@cases("LOCAL_RESPONSE_NORMALIZATION", ["float32"])
def local_response(b, name):
    b.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # The reference drops a window's last channel.
    return b.op(name, [image(b, 7)], radius=b.integer(0, 9), bias=1.5, alpha=0.3, beta=0.75)


def two_operands(b, encoding=None):
    shape = [*some_shape(b, 1, 2), 300]
    other = b.pick(shape, shape, [300], [*shape[:-1], 1], [])
    return [b.input(each, encoding=encoding) for each in [shape, other][:: b.pick(1, -1)]]


def without_zeros(b, tensor):
    values = b.feeds[tensor.record.name]
    values[values == 0] = 1


@cases("ADD MUL SUB", [*USUAL, "int32"])
@cases("DIV", PLAIN)
def activated(b, name):
    operands = two_operands(b)
    without_zeros(b, operands[1])
    return b.op(name, operands, b.result(5), **activation(b))


@cases("SQUARED_DIFFERENCE", [*PLAIN, "int8"])
@cases("FLOOR_DIV", PLAIN)
@cases("FLOOR_MOD", ["int32"])
@cases("POW", ["float32"])
@cases("LOGICAL_AND LOGICAL_OR", ["bool"])
def binary(b, name):
    operands = two_operands(b)
    if name.startswith("FLOOR"):
        without_zeros(b, operands[1])
    return b.op(name, operands, b.result(20))


@cases("MAXIMUM MINIMUM")
def extreme(b, name):
    return b.op(name, two_operands(b, b.encoding()))


@cases("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", ["int8", "int32"])
def comparison(b, name):
    return b.op(name, two_operands(b), b.tensor("bool"))


@cases("ADD_N", PLAIN)
def sum_of_many(b, name):
    return b.op(name, [b.input([3, 5]) for _ in range(b.integer(2, 4))])


@cases("SELECT SELECT_V2", ["float32"])
def selection(b, name):
    condition = b.input(b.pick([4, 4], [4]), "bool")
    return b.op(name, [condition, b.input([4, 4]), b.input([4, 4])], b.result())


@cases("QUANTIZE", BYTES)
def quantization(b, name):
    scale, zero = b.encoding()
    ties = (np.arange(-300, 300) + 0.5) * scale
    x = b.input([2, 600], "float32", values=[ties, b.random([600], "float32")])
    scales = [scale, b.encoding()[0]][: b.integer(1, 2)]
    return b.op(name, [x], b.tensor(b.dtype, [2, 600], (scales, zero)))


@cases("QUANTIZE", BYTES)
def requantization(b, name):
    dtype = b.pick(*BYTES)
    return b.op(name, [every_element(b)], b.tensor(dtype, encoding=b.encoding(dtype=dtype)))


@cases("DEQUANTIZE", BYTES)
def dequantization(b, name):
    return b.op(name, [every_element(b)], b.tensor("float32"))


@cases("DEQUANTIZE", ["float16", "int8"])
def stored_weights(b, name):
    encoding = b.quantized and (b.rng.uniform(0.001, 0.01, 9), 0)
    stored = b.constant(b.random([9, 20], b.dtype), b.dtype, encoding)
    weights = b.op(name, [stored], b.tensor("float32", [9, 20]))
    return b.op("FULLY_CONNECTED", [b.input([3, 20], "float32"), weights, None], keepNumDims=False)


@cases("DENSIFY", ["float32", "int8"])
def sparse_weights(b, name):
    """Rows of blocks, of which some are stored."""
    height, width = b.pick((1, 1), (1, 4), (2, 2))
    present = b.rng.random([8 // height, 12 // width]) < 0.4
    present[0, 0] = True
    stored = b.constant(b.random([present.sum() * height * width], b.dtype), b.dtype, b.encoding())
    kind = b.pick("Int32Vector", "Uint16Vector", "Uint8Vector")
    columns = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=getattr(schema.SparseIndexVector, kind),
        arraySegments=getattr(schema, kind + "T")([0, *present.sum(1).cumsum().tolist()]),
        arrayIndicesType=getattr(schema.SparseIndexVector, kind),
        arrayIndices=getattr(schema, kind + "T")(present.nonzero()[1].tolist()),
    )
    blocks = {axis: size for axis, size in enumerate([height, width]) if size > 1}
    rows, *inner = (schema.DimensionMetadataT(denseSize=n) for n in [8 // height, *blocks.values()])
    stored.record.shape = [8, 12]
    stored.record.sparsity = schema.SparsityParametersT(
        list(range(2 + len(blocks))), list(blocks), [rows, columns, *inner]
    )
    return b.op(name, [stored])


@cases("CAST", [*PLAIN, "uint8", "bool"])
def conversion(b, name):
    return b.op(name, [b.input([50])], b.tensor(b.pick("float32", "int32", "int64", "bool")))


def reduce(b, name, x, output):
    axes = [some_axis(b, len(x.record.shape)) for _ in range(b.integer(1, 3))]
    return b.op(name, [x, axes], output, keepDims=b.flag())


@cases("MEAN SUM", [*USUAL, "int32"])
def total(b, name):
    x = b.input([*b.integers(3, 1, 9), 30])
    return reduce(b, name, x, b.pick(b.like(x), b.result(20 if name == "SUM" else 2)))


@cases("REDUCE_MAX REDUCE_MIN")
@cases("REDUCE_PROD", ["float32"])
@cases("REDUCE_ALL REDUCE_ANY", ["bool"])
def reduction(b, name):
    return reduce(b, name, b.input(b.integers(3, 1, 3)), None)


@cases("ARG_MAX ARG_MIN")
def position(b, name):
    dtype = b.pick("int32", "int64")
    operands = [b.input([40, 3, 50]), [some_axis(b, 3)]]
    code = getattr(schema.TensorType, dtype.upper())
    return b.op(name, operands, b.tensor(dtype), outputType=code)


@cases("TOPK_V2")
def top(b, name):
    x = b.input([3, 50])
    return b.op(name, [x, b.integer(1, 50)], [b.like(x), b.tensor("int32")])


@cases("CUMSUM", PLAIN)
def running(b, name):
    return b.op(name, [b.input([3, 4, 5]), some_axis(b, 3)], exclusive=b.flag(), reverse=b.flag())


@cases("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(b, name):
    x = image(b, b.integer(1, 9))
    size = [b.pick(1, 2 * each, 3 * each, b.integer(2, 40)) for each in x.record.shape[1:3]]
    mode = b.pick(None, "alignCorners", "halfPixelCenters")
    return b.op(name, [x, size], **({mode: True} if mode else {"alignCorners": False}))


MOVED = ["float32", "int8"]


@cases("RESHAPE", MOVED)
def reshape(b, name):
    shape = b.pick([-1], [6, -1], [4, 3, 2], [1, -1, 1, 8])
    x = b.input([2, 3, 4])
    return b.op(name, [x, shape]) if b.flag() else b.op(name, [x], newShape=shape)


@cases("SQUEEZE", MOVED)
def squeeze(b, name):
    return b.op(name, [b.input([1, 3, 1, 4, 1])], squeezeDims=b.pick([], [0], [2, -1]))


@cases("BROADCAST_TO EXPAND_DIMS REVERSE_V2 TILE TRANSPOSE", MOVED)
def rearrangement(b, name):
    operand = {
        "BROADCAST_TO": [2, 3, 5, 4],
        "EXPAND_DIMS": some_axis(b, 4),
        "REVERSE_V2": [b.integer(0, 2)],
        "TILE": b.integers(3, 1, 3),
        "TRANSPOSE": b.rng.permutation(3),
    }[name]
    return b.op(name, [b.input([3, 1, 4]), operand])


@cases("CONCATENATION")
def concatenation(b, name):
    axis = some_axis(b, 3)
    shared = b.encoding() if b.dtype == "int8" else None
    shapes = [np.where(np.arange(3) == axis % 3, b.integer(1, 9), 8) for _ in range(3)]
    return b.op(name, [b.input(shape, encoding=shared) for shape in shapes], axis=axis)


@cases("PACK", MOVED)
def pack(b, name):
    shared = b.encoding()
    parts = [b.input([2, 4], encoding=shared) for _ in range(3)]
    return b.op(name, parts, valuesCount=3, axis=some_axis(b, 3))


@cases("SPLIT SPLIT_V UNPACK", MOVED)
def split(b, name):
    x, axis = b.input([3, 3, 3] if name == "UNPACK" else [6, 6, 6]), some_axis(b, 3)
    outputs = [b.like(x) for _ in range(3)]
    if name == "UNPACK":
        return b.op(name, [x], outputs, num=3, axis=axis)
    lengths = b.pick([1, 2, 3], [2, -1, 1])
    return b.op(name, [axis, x] if name == "SPLIT" else [x, lengths, axis], outputs, numSplits=3)


@cases("DEPTH_TO_SPACE SPACE_TO_DEPTH", MOVED)
def depth_and_space(b, name):
    return b.op(name, [b.input([2, 6, 12, 36])], blockSize=b.integer(1, 3))


@cases("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", MOVED)
def batch_and_space(b, name):
    axes = b.integer(1, 2)
    edges = [b.pick([0, 1], [1, 0], [3, 4] if name[0] == "S" else [2, 1]) for _ in range(axes)]
    return b.op(name, [b.input([36, *[5, 11][:axes], 3]), b.integers(axes, 1, 3), edges])


@cases("SLICE", MOVED)
def plain_slice(b, name):
    lengths = [b.pick(-1, 1, 3) for _ in range(3)]
    return b.op(name, [b.input([5, 6, 7]), b.integers(3, 0, 2), lengths])


@cases("STRIDED_SLICE", MOVED)
def strided_slice(b, name):
    kinds = [b.pick("range", "range", "shrinkAxis", "newAxis") for _ in range(3)]
    if b.flag():
        kinds[b.integer(0, 2)] = "ellipsis"
    steps = [b.pick(1, 1, 2, -1, -3) if kind == "range" else 1 for kind in kinds]
    begins = [b.integer(-4, 1) if step < 0 else b.pick(-5, 0, 1, 2) for step in steps]
    ends = [b.pick(-9, 0) if step < 0 else b.pick(-1, 4, 99) for step in steps]
    masks = {
        f"{kind}Mask": sum(1 << i for i in range(3) if kinds[i] == kind)
        for kind in ["shrinkAxis", "newAxis", "ellipsis"]
    }
    ranges = sum(1 << i for i in range(3) if kinds[i] == "range")
    masks |= {key: b.integer(0, 7) & ranges for key in ["beginMask", "endMask"]}
    return b.op(name, [b.input([5, 6, 7]), begins, ends, steps], **masks)


@cases("MIRROR_PAD PAD PADV2")
def padding(b, name):
    x = b.input([4, 4, 5, 6])
    operands = [x, [b.integers(2, 0, 3) for _ in range(4)]]
    if name == "PADV2":
        fixed = b.flag()
        value = b.random([1], b.dtype)
        operands.append(
            b.constant(value, b.dtype, x.encoding) if fixed else b.input([1], encoding=x.encoding)
        )
    return b.op(name, operands, **({"mode": b.integer(0, 1)} if name == "MIRROR_PAD" else {}))


@cases("GATHER", MOVED)
def gather(b, name):
    batch = b.integer(0, 1)
    picks = b.input([4, 3], b.pick("int32", "int64"), values=b.integers(12, 0, 3))
    return b.op(name, [b.input([4, 5, 6]), picks], axis=b.integer(batch, 2), batchDims=batch)


@cases("GATHER_ND", MOVED)
def gather_nd(b, name):
    depth = b.integer(1, 3)
    picks = b.input([2, 3, depth], "int32", values=b.integers(6 * depth, 0, 3))
    return b.op(name, [b.input([4, 5, 6]), picks])


@cases("RANK SHAPE", ["float32"])
def shape_of(b, name):
    options = {"outType": schema.TensorType.INT32} if name == "SHAPE" else {}
    return b.op(name, [b.input(some_shape(b))], b.tensor("int32"), **options)


@cases("FILL", PLAIN)
def fill(b, name):
    return b.op(name, [some_shape(b), b.input([])], b.result())


@cases("RANGE", ["int32"])
def arange(b, name):
    sign = b.pick(1, -1)
    limit = b.input([], values=sign * b.integer(4, 20))
    return b.op(name, [b.integer(-3, 3), limit, sign * b.integer(1, 4)], b.result())


@cases("ONE_HOT", PLAIN)
def one_hot(b, name):
    picks = b.input([2, 3], "int32", values=b.integers(6, -1, 5))
    return b.op(name, [picks, 5, b.input([]), b.input([])], b.result(), axis=b.integer(-1, 2))


@cases("COMPLEX_ABS IMAG REAL", ["float32"])
def spectrum(b, name):
    lengths = [b.pick(1, 1, 4), b.pick(16, 64)]
    x = b.input([3, b.pick(1, lengths[0]), b.pick(10, 64, 70)])
    numbers = b.op("RFFT2D", [x, lengths], b.tensor("complex64"))
    return b.op(name, [b.op("RESHAPE", [numbers, [3, -1]])], b.result())
