"""Quantised ONNX models, in each of their forms, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import f32, floats, i64, loosened, model_of, onnx_runtime, parse, refusal, sample
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import ferrule

MICROSOFT = "com.microsoft"


def steps(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([seed, *shape])
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def weights(*shape):
    """Of 7 bits, since by default ONNX Runtime's own sums may saturate with 8."""
    return steps(*shape, dtype=np.int8) // 2


def scales(*shape):
    return np.abs(floats(*shape)) / 100 + np.float32(0.005)


def u8(value):
    return np.array(value, np.uint8)


def i8(value):
    return np.array(value, np.int8)


def one_node(operator, *operands, fed=(0,), **attributes):
    """A model of one node, and the operands that it takes as inputs."""
    domain, _, name = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    inputs = {names[i]: operands[i] for i in fed}
    constants = {n: x for n, x in zip(names, operands, strict=True) if n and n not in inputs}
    node = helper.make_node(name, names, ["y"], name="n", domain=domain, **attributes)
    model = model_of([node], inputs, weights=constants, opset=21)
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return model, inputs


def case(operator, *operands, **options):
    return pytest.param(*one_node(operator, *operands, **options), id=operator)


def microsoft(operator, *operands, **options):
    return case(f"{MICROSOFT}.{operator}", *operands, **options)


def nbits(bits, block, terms, zeros, columns=72):
    blocks = -(-terms // block)
    zero_points = {
        None: None,
        "packed": steps(columns, -(-blocks * bits // 8), seed=1),
        "float": floats(columns, blocks),
    }[zeros]
    operands = [steps(columns, blocks, block * bits // 8), scales(columns, blocks), zero_points]
    sizes = {"K": terms, "N": columns, "bits": bits, "block_size": block}
    return microsoft("MatMulNBits", floats(2, 3, terms), *operands, None, floats(columns), **sizes)


IMAGE = [steps(2, 6, 9, 8), f32(0.02), u8(120)]
RESULT = [f32(0.0317), u8(131)]
SUMS = [f32(0.4), u8(100)]
FILTERS = [weights(10, 3, 3, 2), scales(10), np.zeros(10, np.int8)]
BIAS = steps(10, dtype=np.int16).astype(np.int32) // 8
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1] * 4}
MATRIX = [weights(8, 21), scales(21), np.zeros(21, np.int8)]

CASES = [
    case("ConvInteger", IMAGE[0], steps(4, 6, 3, 3), u8(7), u8(200), pads=[1, 0, 2, 1]),
    case("MatMulInteger", steps(2, 5, 33), steps(33, 18), u8(3), steps(18)),
    case("MatMulInteger", steps(2, 5, 33), steps(2, 33, 18), u8(3), u8(99), fed=(0, 1, 2, 3)),
    case("QLinearConv", *IMAGE, *FILTERS, *SUMS, BIAS, group=2, **WINDOW),
    case("QLinearMatMul", *IMAGE, *MATRIX, *SUMS),
    microsoft(
        "QLinearConv",
        steps(2, 9, 8, 3),
        *IMAGE[1:],
        *FILTERS,
        *SUMS,
        BIAS,
        channels_last=1,
        **WINDOW,
    ),
    microsoft("QGemm", steps(8, 5), *IMAGE[1:], *MATRIX, None, *SUMS, transA=1, alpha=0.5),
    microsoft("QGemm", steps(5, 7), *IMAGE[1:], weights(10, 7), *FILTERS[1:], BIAS, transB=1),
    microsoft("DynamicQuantizeMatMul", floats(2, 5, 8), *MATRIX, floats(21)),
    microsoft(
        "MatMulIntegerToFloat", IMAGE[0], MATRIX[0], f32(0.1), MATRIX[1], u8(9), None, floats(21)
    ),
    microsoft(
        "QAttention",
        *[steps(2, 5, 8), weights(8, 24), floats(24), f32(0.01), scales(24), None, u8(120)],
        num_heads=2,
    ),
    microsoft("QuantizeLinear", floats(4, 9), scales(9), steps(9)),
    microsoft("DequantizeLinear", *IMAGE),
    case("QuantizeLinear", f32([np.nan, np.inf, -np.inf, 1, 2, 3] * 8), f32(0.5), i8(3)),
    microsoft("QLinearAdd", *IMAGE, steps(9, 1), f32(0.011), u8(3), *RESULT),
    microsoft("QLinearMul", *IMAGE, steps(8), f32(0.011), u8(100), *RESULT),
    microsoft("QLinearSigmoid", *IMAGE, f32(1 / 256), u8(0)),
    microsoft("QLinearLeakyRelu", *IMAGE, *RESULT, alpha=0.2),
    microsoft("QLinearSoftmax", *IMAGE, f32(1 / 256), u8(0), opset=13, axis=1),
    microsoft("QLinearSoftmax", *IMAGE, f32(1 / 256), u8(0), opset=11, axis=2),
    microsoft("QLinearAveragePool", *IMAGE, *RESULT, kernel_shape=[3, 2], pads=[1, 1, 1, 0]),
    microsoft("QLinearGlobalAveragePool", *IMAGE, f32(0.003), u8(99), channels_last=1),
    microsoft("QLinearConcat", *RESULT, *IMAGE, steps(2, 1, 9, 8), *RESULT, axis=1, fed=(2, 5)),
    microsoft("QLinearWhere", floats(9, 8) > 0, *IMAGE, steps(8), *SUMS, *RESULT, fed=(0, 1)),
    nbits(4, 32, 256, None),
    nbits(4, 16, 300, "packed"),
    nbits(4, 64, 64, "float"),
    nbits(8, 32, 160, "packed"),
    nbits(2, 32, 512, None),
    microsoft(
        "GatherBlockQuantized",
        *[steps(20, 32), i64([[3, -1], [19, 0]]), scales(20, 4), steps(20, 2)],
        block_size=16,
        fed=(1,),
    ),
    microsoft(
        "GatherBlockQuantized",
        *[(weights(300, 64) // 8).astype(ml_dtypes.int4), i64([7, 299, -2]), scales(300, 2)],
        block_size=32,
        fed=(1,),
    ),
    microsoft(
        "GatherBlockQuantized",
        *[steps(20, 48), i64([7, 2, 7]), scales(20, 3)],
        block_size=16,
        bits=8,
        fed=(1,),
    ),
]


def assert_agrees(ours, theirs):
    """A value that lies at a tie may be rounded either way, so a few may be a step apart."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert len(np.unique(theirs)) > 4
    if theirs.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    elif theirs.dtype == np.int32:
        np.testing.assert_array_equal(ours, theirs)
    else:
        distances = np.abs(ours.astype(int) - theirs)
        assert distances.max() <= 1
        assert distances.mean() < 0.02


@pytest.mark.parametrize(("model", "inputs"), CASES)
def test_operator(model, inputs):
    assert_agrees(*ferrule.compile(model).run(inputs), *onnx_runtime(model, inputs))


@pytest.mark.parametrize(("model", "inputs"), sample(CASES, 6))
def test_operator_with_free_sizes_and_no_constants(model, inputs):
    loose, moved = loosened(model)
    assert_agrees(*ferrule.compile(loose).run(inputs | moved), *onnx_runtime(model, inputs))


@pytest.mark.parametrize(("model", "inputs"), sample(CASES[::-1], 4))
def test_operator_on_a_gpu(model, inputs):
    assert_agrees(*ferrule.compile(model, "opencl").run(inputs), *onnx_runtime(model, inputs))


def test_packed_weights_serve_any_number_of_rows():
    model, _ = nbits(4, 32, 1024, "packed").values
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "rows"
    compiled = ferrule.compile(model)
    for rows in (1, 2, 5, 40):
        inputs = {"x0": floats(2, rows, 1024)}
        assert_agrees(*compiled.run(inputs), *onnx_runtime(model, inputs))


TABLE_READERS = {
    "gather": "(int64[3] x) => (float[3, ?] y) { w = @ y = Gather(w, x) }",
    "tied": """(int64[3] x) => (float[3, ?] y) {
        w = @ rows = Gather(w, x) y = Gemm<transB = 1>(rows, w) }""",
    "loop": """(int64[3] x) => (float[3, ?] y) {
        w = @ rows = Gather(w, x) turns = Constant<value = int64 {2}>()
        y = Loop(turns, , rows) <body = turn(int64 i, bool go, float[3, 512] a)
            => (bool again, float[3, 512] b) { again = Identity(go) b = MatMul(a, w) }> }""",
}


@pytest.mark.parametrize(
    ("reader", "dtype", "target"),
    [
        ("gather", np.int8, "native"),
        ("gather", ml_dtypes.int4, "native"),
        ("gather", ml_dtypes.int4, "opencl"),
        ("tied", ml_dtypes.int4, "native"),
        ("loop", np.int8, "native"),
        ("loop", ml_dtypes.int4, "opencl"),
    ],
)
def test_tables_stay_packed(tmp_path, reader, dtype, target):
    table = (steps(512, 512, dtype=np.int8) // 16).astype(dtype)
    text = TABLE_READERS[reader].replace("@", "DequantizeLinear<axis = 0>(table, scales)")
    model = parse(f"reader {text}", opset=21)
    for name, value in {"table": table, "scales": scales(512)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    inputs = {"x": i64([5, -1, 300])}
    compiled = ferrule.compile(model, target)
    assert_agrees(*compiled.run(inputs), *onnx_runtime(model, inputs))
    compiled.save(tmp_path / "model.so")
    copies = 1 if reader == "gather" else 2
    assert (tmp_path / "model.so").stat().st_size < copies * model.ByteSize() + 100_000


@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_whole_sums_are_divided_exactly(dtype):
    model = parse(f"""mean ({dtype}[4, 1] a, {dtype}[1, 4] b) => (int32[4, 4] y) {{
        sums = {"MatMul" if dtype == "int32" else "MatMulInteger"}(a, b)
        real = Cast<to = 1>(sums) count = Constant<value = float {{41}}>()
        share = Div(real, count) y = Cast<to = 6>(share) }}""")
    a, b = np.arange(1, 5, dtype=dtype).reshape(4, 1), np.full((1, 4), 41, dtype)
    np.testing.assert_array_equal(*ferrule.compile(model).run([a, b]), np.tile(a, 4))


def test_zero_points_for_each_row():
    a, zeros, b = steps(5, 9), steps(5), weights(9, 5)
    model, inputs = one_node("MatMulInteger", a, b, zeros)
    expected = (a.astype(np.int32) - zeros[:, None]) @ b
    np.testing.assert_array_equal(*ferrule.compile(model).run(inputs), expected, strict=True)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (("MatMulInteger", floats(2, 2), weights(2, 2)), "float32, but must be int8 or uint8"),
        (("MatMulInteger", steps(2, 2), weights(2, 2), i8(1)), "zero point is int8, but its"),
        (("MatMulInteger", steps(2, 2), weights(2, 2), None, i8([1, 2, 3])), "has shape [3]"),
    ],
)
def test_operands_that_do_not_fit_are_refused(node, words):
    assert words in refusal(one_node(*node)[0])


def residual_network():
    """A stem, an inverted residual block and a classifier, with a free batch."""
    nodes = [
        helper.make_node("Conv", ["x", "stem", "bias"], ["a"], strides=[2, 2], pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MaxPool", ["b"], ["c"], kernel_shape=[2, 2]),
        helper.make_node("Conv", ["c", "expand"], ["d"]),
        helper.make_node("Conv", ["d", "depthwise"], ["e"], group=96, pads=[1] * 4),
        helper.make_node("Conv", ["e", "project", "bias"], ["f"]),
        helper.make_node("Add", ["f", "c"], ["g"]),
        helper.make_node("GlobalAveragePool", ["g"], ["h"]),
        helper.make_node("Flatten", ["h"], ["i"]),
        helper.make_node("MatMul", ["i", "classes"], ["y"]),
    ]
    shapes = {
        "stem": (24, 3, 3, 3),
        "bias": (24,),
        "expand": (96, 24, 1, 1),
        "depthwise": (96, 1, 3, 3),
        "project": (24, 96, 1, 1),
        "classes": (24, 4000),
    }
    constants = {name: floats(*shape) / 4 for name, shape in shapes.items()}
    model = model_of(nodes, {"x": ["batch", 3, 21, 19]}, weights=constants)
    model.graph.ClearField("output")
    model.graph.output.append(helper.make_tensor_value_info("y", 1, ["batch", 4000]))
    return model


class Calibration:
    def __init__(self, inputs):
        self.feeds = iter([inputs])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "activations", "weight_type"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8),
        (None, None, QuantType.QUInt8),
    ],
)
def test_a_network_as_the_quantiser_writes_it(tmp_path, form, activations, weight_type):
    inputs = {"x": floats(3, 3, 21, 19)}
    files = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(residual_network(), files[0])
    options = {"weight_type": weight_type, "reduce_range": True}
    if form is None:
        quantization.quantize_dynamic(*files, **options)
    else:
        options |= {"activation_type": activations, "per_channel": True}
        quantization.quantize_static(*files, Calibration(inputs), form, **options)

    model = ferrule.compile(files[1])
    (ours,), (theirs,) = model.run(inputs), onnx_runtime(onnx.load(files[1]), inputs)
    (unquantised,) = onnx_runtime(onnx.load(files[0]), inputs)
    assert np.linalg.norm(ours - theirs) < np.linalg.norm(unquantised - theirs) / 4
    model.save(tmp_path / "quantised.so")
    ferrule.compile(files[0]).save(tmp_path / "float.so")
    sizes = [(tmp_path / f"{name}.so").stat().st_size for name in ("quantised", "float")]
    assert sizes[0] < sizes[1] * 0.6
