"""The element types that are narrower than float32 or than a byte, with ml_dtypes as the oracle."""

import sys

import ml_dtypes
import numpy as np
import pytest
from emulators import PLACES, run_anywhere
from onnx import TensorProto, helper, numpy_helper, save
from onnx_models import Case, assert_close, assert_same, f32, floats, i64, model_of, parse, refusal

import ferrule
from ferrule import tvm

NAN, INF = np.nan, np.inf
BF16, INT4, E8M0 = ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e8m0fnu
FLOAT8 = [getattr(ml_dtypes, f"float8_{n}") for n in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
FLOATS = [np.float16, BF16, *FLOAT8, ml_dtypes.float4_e2m1fn]
INTEGERS = [INT4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
TYPES = [*FLOATS, E8M0, *INTEGERS]


def each(types):
    return pytest.mark.parametrize("dtype", types, ids=lambda dtype: dtype.__name__)


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)


def hard_floats(dtype):
    """Each value and each tie with its neighbours, up to past the largest."""
    values = every_value(dtype).astype(np.float64)
    values = np.unique(abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [1e38, INF]]).astype("f4")
    points = np.concatenate([np.nextafter(points, f32(end)) for end in (0, INF)] + [points])
    return np.concatenate([points, -points, f32([NAN])])


def cast(x, dtype, fed=1, opset=25, **attributes):
    return Case("Cast", x, to=code_of(dtype), fed=fed, opset=opset, **attributes).run()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("place", ["folded", *PLACES])
def test_casts_are_exact_on_every_target(place):
    nodes, inputs, expected = [], {}, {}

    def add(x, dtype, **attributes):
        name = f"x{len(inputs)}"
        # The board's memory holds only a sample of the 16-bit types.
        inputs[name] = x = x[::97] if place == "cortex-m4" and x.size > 5000 else x
        expected["y" + name] = x.astype(dtype)
        nodes.append(
            helper.make_node("Cast", [name], ["y" + name], to=code_of(dtype), **attributes)
        )

    for dtype in TYPES:
        add(every_value(dtype), np.float32)
    for dtype in FLOATS:
        add(hard_floats(dtype), dtype, saturate=0)
    for dtype in INTEGERS:
        add(np.arange(-20, 20), dtype)
    if place == "folded":
        actual = ferrule.compile(model_of(nodes, {}, expected, inputs, opset=25)).run([])
    else:
        actual = run_anywhere(model_of(nodes, inputs, expected, opset=25), inputs, place)
    assert_same(actual, expected.values())


@each(FLOAT8)
def test_a_cast_saturates_unless_it_is_told_not_to(dtype):
    x, largest = f32([1e9, -1e9, INF, NAN]), float(ml_dtypes.finfo(dtype).max)
    assert_same(cast(x, dtype), [np.array([largest, -largest, largest, NAN], dtype)])
    infinity = NAN if "fnuz" in dtype.__name__ else largest
    assert_same(cast(x, dtype, opset=23), [np.array([largest, -largest, infinity, NAN], dtype)])


@pytest.mark.parametrize("fed", [0, 1])
def test_a_cast_to_a_power_of_two_rounds_as_it_is_told(fed):
    x, least, most = f32([1, 1.25, 1.5, 1.75, 0, 3e38, INF, NAN]), 2.0**-127, 2.0**127
    for mode, values in {"up": [2, 2, 2], "down": [1, 1, 1], "nearest": [1, 2, 2]}.items():
        expected = np.array([1, *values, least, most, most, NAN], E8M0)
        assert_same(cast(x, E8M0, fed, round_mode=mode), [expected])
        expected[4:] = NAN
        assert_same(cast(x, E8M0, fed, round_mode=mode, saturate=0), [expected])


@each(TYPES)
def test_a_weight_is_read_raw_or_from_its_field(dtype):
    values = np.array([1, 1, 2, 1, 2], np.int8).astype(dtype)
    model = model_of([], {}, ["raw", "typed"], {"raw": values}, opset=25)
    model.graph.initializer.append(helper.make_tensor("typed", code_of(dtype), [5], values))
    assert_same(ferrule.compile(model).run([]), [values, values])
    model.graph.initializer[1].int32_data.append(0)
    assert f"but {dtype.__name__} of shape [5] needs" in refusal(model)


@each(TYPES)
def test_elements_are_moved_as_they_are(dtype):
    x = np.resize(every_value(dtype), (5, 9))
    nodes = [
        helper.make_node("Transpose", ["x"], ["turned"]),
        helper.make_node("Pad", ["turned", "pads", "fill"], ["padded"]),
        helper.make_node("Gather", ["padded", "rows"], ["y"]),
    ]
    weights = {"pads": i64([1, 0, 0, 2]), "fill": x[0, 1, ...], "rows": i64([-1, 0, 3])}
    model = model_of(nodes, {"x": x}, weights=weights, opset=25)
    expected = np.pad(x.T, [(1, 0), (0, 2)], constant_values=x[0, 1])[[-1, 0, 3]]
    compiled = ferrule.compile(model)
    assert compiled.inputs[0].dtype == compiled.outputs[0].dtype == dtype
    assert_same(compiled.run([np.asfortranarray(x)]), [expected])
    assert_same(ferrule.compile(model, constants={"x": np.asfortranarray(x)}).run([]), [expected])


def test_the_high_bits_of_a_byte_are_ignored():
    assert_same(cast(np.uint8([0xFF, 0x0F, 0xA3]).view(INT4), np.int8), [np.int8([-1, -1, 3])])


@each([np.float16, BF16])
def test_a_node_sums_in_float32_and_rounds_once(dtype):
    ones = np.ones((1, 5000), dtype)
    assert_same(Case("MatMul", ones, ones.T).run(), [np.array([[5000]], dtype)])
    assert_same(Case("ReduceSum", ones).run(), [np.array([[5000]], dtype)])
    nodes = [
        helper.make_node("Add", ["x", "one"], ["t"]),
        helper.make_node("Sub", ["t", "x"], ["y"]),
    ]
    inputs = {"x": np.array([4096], dtype), "one": np.array([1], dtype)}
    assert_same(ferrule.compile(model_of(nodes, inputs)).run(inputs), [np.array([0], dtype)])


def test_each_result_has_the_type_that_onnx_gives_it():
    half, single = floats(2, 4).astype(np.float16), floats(4)

    def types(*arguments, **options):
        return [y.dtype.name for y in Case(*arguments, opset=23, **options).run()]

    assert types("LayerNormalization", half, half[0], outputs=3) == ["float16", *["float32"] * 2]
    assert types("RMSNormalization", half, single) == ["float32"]
    assert types("BatchNormalization", half, *[abs(single)] * 4) == ["float16"]
    assert types("Pow", single, half) == ["float32"]
    assert types("TopK", half, i64([1]), outputs=2) == ["float16", "int64"]
    assert types("EyeLike", half, dtype=TensorProto.FLOAT) == ["float32"]
    assert types("ScatterND", half, i64([[0]]), half[:1], reduction="add") == ["float16"]
    assert "'x0' is float16 and 'x1' is float32" in refusal(Case("Mul", half, single).model)


def test_a_float16_product_uses_tensor_cores(cli, tmp_path):
    a, b = floats(128, 256).astype(np.float16), floats(256, 128).astype(np.float16)
    case = Case("MatMul", a, b, fed=2)
    save(case.model, tmp_path / "m.onnx")
    options = "--target", "opencl", "--tensor-cores", "--dump-ir", tmp_path
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.so", *options)
    assert any("matrix_step" in path.read_text() for path in tmp_path.glob("kernels/*.loops"))
    expected = (f32(a) @ f32(b)).astype(np.float16)
    assert_close(ferrule.load(tmp_path / "m.so").run([a, b]), [expected], rtol=2**-10, atol=1e-4)


def test_quantisation_to_four_bits_saturates():
    result = Case("QuantizeLinear", f32([-99, -1.5, 2.5, 99]), f32(1), np.array(1, INT4), opset=21)
    assert_same(result.run(), [np.array([-8, -1, 3, 7], INT4)])


def test_quantisation_divides_in_the_type_of_its_scale():
    x, scale = np.arange(1, 25, 0.05).astype(np.float16), np.float16(0.1)
    assert (np.rint(x / scale) != np.rint(f32(x) / f32(scale))).any()
    assert_same(Case("QuantizeLinear", x, scale).run(), [np.rint(x / scale).astype(np.uint8)])


@each([BF16, ml_dtypes.float8_e5m2, INT4])
def test_the_command_reads_and_writes_raw_elements(cli, cli_error, tmp_path, dtype):
    x, model = np.array([[1, 2, 3]], dtype), tmp_path / "m.onnx"
    save(Case("Transpose", x, opset=21).model, model)
    np.save(tmp_path / "x.npy", x)
    arguments = "run", model, "--input", f"x0={tmp_path / 'x.npy'}", "-o", tmp_path / "y.npz"
    cli(*arguments)
    assert_same([np.load(tmp_path / "y.npz")["y0"].view(dtype)], [x.T])
    save(Case("Transpose", f32(x)).model, model)
    assert "input 'x0' takes float32, but its file holds raw elements" in cli_error(*arguments)


@each([BF16, INT4])
def test_params_files_and_gpu_arrays_hold_them(dtype):
    x = np.array([1, -2, 3], dtype)
    assert_same([tvm.load_param_dict(tvm.save_param_dict({"x": x}))["x"].numpy()], [x])
    assert_same([tvm.nd.array(x).numpy(), ferrule.to_gpu(x, "opencl").numpy()], [x, x])


def test_ml_dtypes_is_needed_only_for_its_types(monkeypatch):
    wanted = {dtype: Case("Cast", f32([1]), to=code_of(dtype)) for dtype in (np.float16, BF16)}
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert wanted[np.float16].run()[0] == 1
    with pytest.raises(ferrule.Error, match="no type for bfloat16; install the package ml_dtypes"):
        wanted[BF16].run()


def test_a_back_end_is_shown_them_whatever_has_been_imported(execute, tmp_path):
    node = helper.make_node("Mine", ["x"], ["y"], domain="local")
    save(model_of([node], {"x": np.ones(3, BF16)}), tmp_path / "m.onnx")
    script = """if True:
        import sys, ferrule
        def show(node):
            sys.exit(node.inputs[0].dtype.name)
        mine = ferrule.external.CustomOperator("local.Mine", "f", source="", output_types=show)
        ferrule.compile("m.onnx", backends=[mine])"""
    assert execute(sys.executable, "-c", script, cwd=tmp_path, status=1).stderr == "bfloat16\n"


@each([np.float16, BF16])
def test_loops_sequences_and_state_hold_them(dtype):
    kind = TensorProto.DataType.Name(code_of(dtype)).lower()
    model = parse(f"""
        g ({kind}[n] past, {kind}[2] x, int64 turns) => ({kind}[m] present, seq({kind}) all) {{
            sum = Loop(turns, "", x) <
                body = b (int64 i, bool c, {kind}[2] s) => (bool c, {kind}[2] t) {{
                    t = Add(s, x)
                }}>
            present = Concat<axis = 0>(past, sum)
            all = SequenceConstruct(x, sum)
        }}""")
    instance = ferrule.compile(model, state={"past": "present"}).instance()
    x = np.array([1, 2], dtype)
    for turns in (1, 2):
        assert_same(instance.run([x, i64(turns)]), [[x, x * dtype(turns + 1)]])


def test_packed_data_of_the_wrong_length_is_refused():
    model = model_of([], {}, ["w"], opset=21)
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(5, INT4), "w"))
    model.graph.initializer[0].raw_data = bytes(2)
    assert "it holds 2 bytes, but int4 of shape [5] needs 3" in refusal(model)
