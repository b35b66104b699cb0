"""Valid models that are easy to get wrong. Each is run on inputs, and again folded from weights.

A case of each kind runs on every target, and `make test-all` runs them all there.
"""

import numpy as np
import pytest
from emulators import PLACES, run_anywhere
from onnx import helper
from onnx_models import Case, assert_close, assert_same, f32, floats, i64, model_of, refusal

import ferrule

NAN, INF = np.nan, np.inf


@pytest.fixture(
    params=["native", "folded", *(pytest.param(p, marks=pytest.mark.slow) for p in PLACES)]
)
def compute(request):
    def run(operator, *operands, fed=None, **attributes):
        fed = 0 if request.param == "folded" else fed or len(operands)
        case = Case(operator, *operands, fed=fed, **attributes)
        return run_anywhere(case.model, case.inputs, request.param.replace("folded", "native"))

    return run


@pytest.mark.parametrize("place", PLACES)
def test_each_kind_on_every_target(place):
    nodes, inputs, expected = [], {"alias": f32(3)}, {"alias": f32(3), "weight": i64([4])}

    def add(operator, *operands, result, **attributes):
        named = {f"x{len(inputs) + i}": x for i, x in enumerate(operands)}
        inputs.update(named)
        expected[f"y{len(nodes)}"] = result
        nodes.append(helper.make_node(operator, list(named), [f"y{len(nodes)}"], **attributes))

    def long(values, dtype=np.float32):
        """Enough for whole vectors and a part of one."""
        return np.resize(np.array(values, dtype), 75)

    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    for pool in ("AveragePool", "MaxPool"):
        add(pool, np.ones((1, 3, 17, 17), "f4"), result=np.ones((1, 3, 9, 9), "f4"), **window)
    add("Gather", f32([1, 2, 3, 4, 5]), long([-1, -3, 0], "i8"), result=long([5, 3, 1]))
    add("ScatterElements", f32([0, 0, 0]), i64([-1, -3]), f32([1, 2]), result=f32([2, 0, 1]))
    add("MatMul", floats(4, 0), floats(0, 4), result=np.zeros((4, 4), "f4"))
    for dtype in ("i1", "i2", "i4", "i8"):
        least = np.iinfo(dtype).min
        operands = long([7, 7, -7, -7, 5, least], dtype), long([3, -3, 3, -3, 0, -1], dtype)
        add("Mod", *operands, result=long([1, -2, 2, -1, 0, 0], dtype))
        add("Div", *operands, result=long([2, -2, -2, 2, 0, least], dtype))
    add("Div", long([7, 5], "u4"), long([2, 0], "u4"), result=long([3, 0], "u4"))
    for dtype in ("f2", "f4", "f8"):
        add("Relu", long([NAN, 1, NAN, -2], dtype), result=long([NAN, 1, NAN, 0], dtype))
        rows = np.where(np.eye(4, 75, 71), NAN, long([INF, -INF], dtype))
        rows = np.concatenate([rows, rows[:, ::-1]])
        add("ReduceMax", rows[0], result=np.array([NAN], dtype))
        add("ReduceMin", rows[7], result=np.array([NAN], dtype))
    ties, zero = long([0.25, 0.75, 1.25, 1.75, -1e9]), np.array(0, np.int8)
    add("QuantizeLinear", ties, f32(0.5), zero, result=long([0, 2, 2, 4, -128], "i1"))

    model = model_of(nodes, inputs, expected, {"weight": expected["weight"]})
    before = [x.copy() for x in inputs.values()]
    assert_same(run_anywhere(model, inputs, place), expected.values())
    assert_same(inputs.values(), before)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("operator", ["Gather", "ScatterElements"])
def test_an_index_out_of_range_is_an_error_on_every_target(operator, place):
    updates = [f32([0, 0])] * (operator != "Gather")
    case = Case(operator, f32([1, 2, 3]), i64([0, 2**32 + 1]), *updates, fed=3)
    with pytest.raises(ferrule.Error, match="out of range"):
        run_anywhere(case.model, case.inputs, place)


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
def test_a_window_that_would_start_in_the_end_padding_is_dropped(compute, operator):
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    result = compute(operator, np.ones((1, 3, 17, 17), np.float32), **window)
    assert_same(result, [np.ones((1, 3, 9, 9), np.float32)])


def test_an_average_does_not_count_what_hangs_past_the_padding(compute):
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    result = compute("AveragePool", f32([[[6, 6, 6, 6]]]), count_include_pad=1, **window)
    assert_close(result, [f32([[[4, 6, 3]]])])


def test_padding_never_wins_a_maximum(compute):
    result = compute("MaxPool", f32([[[-INF, -2]]]), kernel_shape=[2], pads=[1, 1], outputs=2)
    assert_same(result, [f32([[[-INF, -2, -2]]]), i64([[[0, 1, 1]]])])


def test_negative_indices(compute):
    data = f32([1, 2, 3, 4, 5])
    assert_same(compute("Gather", data, i64([-1, -3, 0])), [f32([5, 3, 1])])
    assert_same(compute("GatherElements", data, i64([-1, -3, 0]), axis=-1), [f32([5, 3, 1])])
    assert_same(compute("GatherND", data, i64([[-1], [-5]])), [f32([5, 1])])


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_an_index_out_of_range_is_an_error(index):
    operands = f32([1, 2, 3, 4, 5]), i64([0, index])
    assert f"the index {index} is out of range" in refusal(Case("Gather", *operands).model)
    with pytest.raises(ferrule.Error, match="out of range"):
        Case("Gather", *operands, fed=2).run()


def test_empty_tensors(compute):
    assert_same(compute("MatMul", floats(4, 0), floats(0, 4)), [np.zeros((4, 4), np.float32)])
    assert_same(compute("Conv", floats(0, 2, 5), floats(3, 2, 2)), [floats(0, 3, 4)])
    assert_same(compute("Softmax", floats(2, 0)), [floats(2, 0)])
    assert_same(compute("Gather", floats(3, 2), i64([])), [floats(0, 2)])
    for kind, identity in {"Sum": 0, "Prod": 1, "Max": -INF, "Min": INF, "LogSumExp": -INF}.items():
        result = compute("Reduce" + kind, floats(2, 0), i64([1]), fed=1, keepdims=0)
        assert_same(result, [f32([identity] * 2)])


def test_an_empty_tensor_with_sizes_from_data(compute):
    assert_same(compute("Reshape", floats(0, 3), i64([3, 0]), allowzero=1), [floats(3, 0)])
    assert_same(compute("Split", floats(0), i64([0, 0]), outputs=2), [floats(0)] * 2)


def test_integer_rounding_and_sign(compute):
    a, b = i64([7, 7, -7, -7]), i64([3, -3, 3, -3])
    assert_same(compute("Mod", a, b), [i64([1, -2, 2, -1])])
    assert_same(compute("Mod", a, b, fmod=1), [i64([1, 1, -1, -1])])
    assert_same(compute("Div", a, b), [i64([2, -2, -2, 2])])


def test_integer_division_never_traps(compute):
    a, b = i64([5, -(2**63)]), i64([0, -1])
    assert_same(compute("Div", a, b), [i64([0, -(2**63)])])
    assert_same(compute("Mod", a, b), [i64([0, 0])])


def test_nan_propagates(compute):
    x = f32([NAN, 1, NAN, -2])
    assert_same(compute("Relu", x), [f32([NAN, 1, NAN, 0])])
    assert_same(compute("Clip", x, f32(-1), f32(0.5)), [f32([NAN, 0.5, NAN, -1])])
    assert_same(compute("Sign", x), [f32([NAN, 1, NAN, -1])])
    assert_same(compute("Max", x, f32([0, NAN, 0, 0])), [f32([NAN, NAN, NAN, 0])])
    assert_same(compute("MaxPool", x.reshape(1, 1, 4), kernel_shape=[2]), [f32([[[NAN] * 3]])])
    assert_same(compute("ArgMax", x[1:]), [i64([1])])
    for operator in ("ReduceMax", "ReduceMin"):
        assert_same(compute(operator, x), [f32([NAN])])


def test_nan_sorts_last_and_ties_keep_their_order(compute):
    x = f32([0, NAN, -0.0, INF, -NAN, -1])
    for largest, order in [(1, [1, 4, 3, 0, 2]), (0, [5, 0, 2, 3, 1])]:
        result = compute("TopK", x, i64([5]), fed=1, outputs=2, largest=largest)
        assert_same(result, [x[order], i64(order)])
    values, firsts, inverse, counts = compute("Unique", x, outputs=4)
    assert_same([values, firsts], [f32([-1, 0, INF, NAN]), i64([5, 0, 3, 1])])
    assert_same([inverse, counts], [i64([1, 3, 1, 2, 3, 0]), i64([1, 2, 1, 2])])
    assert_same(compute("NonZero", x), [i64([[1, 3, 4, 5]])])


def test_searches_of_nothing(compute):
    assert_same(compute("NonZero", floats(2, 0)), [np.zeros((2, 0), np.int64)])
    assert_same(compute("NonZero", f32(3)), [np.zeros((0, 1), np.int64)])
    assert_same(compute("Unique", floats(0), outputs=4), [floats(0), *[i64([])] * 3])
    assert_same(compute("Unique", floats(3, 0), outputs=2, axis=0), [floats(1, 0), i64([0])])


def test_the_last_of_repeated_updates_stays(compute):
    result = compute("ScatterElements", f32([0, 0]), i64([1, -1, 1]), f32([1, 2, 3]))
    assert_same(result, [f32([0, 3])])


def test_a_range_near_the_ends_of_int64(compute):
    result = compute("Range", i64(-(2**63)), i64(2**63 - 1), i64(2**63 - 1))
    assert_same(result, [i64([-(2**63), -1, 2**63 - 2])])


def test_infinities(compute):
    x = f32([-INF, INF])
    assert_same(compute("Sigmoid", x), [f32([0, 1])])
    assert_same(compute("Softplus", x), [f32([0, INF])])
    assert_same(compute("Elu", x), [f32([-1, INF])])
    assert_same(compute("Mul", x, f32(0)), [f32([NAN, NAN])])
    assert_same(compute("Softmax", f32([-INF, 3])), [f32([0, 1])])
    assert_same(compute("ReduceLogSumExp", x), [f32([INF])])


def test_a_transposed_convolution_spreads_infinity_only_under_its_kernel(compute):
    result = compute("ConvTranspose", f32([[[INF, 1]]]), f32([[[1, 2, 3]]]), strides=[2])
    assert_same(result, [f32([[[INF, INF, INF, 2, 3]]])])


def test_a_scalar_input_that_is_an_output_beside_a_constant_output():
    x = f32(3)
    nodes = [helper.make_node("Constant", [], ["c"], value_floats=[1.0, 2.0])]
    model = ferrule.compile(model_of(nodes, {"x": x}, ["x", "c", "w"], {"w": i64([4])}))
    for _ in range(2):
        results = model.run([x])
        assert_same(results, [f32(3), f32([1, 2]), i64([4])])
        for result in results:
            assert not np.shares_memory(result, x)
            if result.flags.writeable:
                result[...] = 0


def test_outputs_that_are_one_tensor_leave_the_input_intact():
    x = f32([-1, 2])
    nodes = [helper.make_node("Relu", ["x"], ["a"]), helper.make_node("Identity", ["a"], ["b"])]
    results = ferrule.compile(model_of(nodes, {"x": x}, ["a", "b"])).run([x])
    assert_same([*results, x], [f32([0, 2]), f32([0, 2]), f32([-1, 2])])


def test_quantisation_rounds_ties_to_even_and_saturates(compute):
    x = f32([0.25, 0.75, 1.25, 1.75, -0.25, -0.75, 1e9, -INF])
    result = compute("QuantizeLinear", x, f32(0.5), np.array(0, np.int8), fed=1)
    assert_same(result, [np.int8([0, 2, 2, 4, 0, -2, 127, -128])])


def test_quantisation_divides_by_its_scale(compute):
    scale = f32(0.3)
    x = (np.arange(200, dtype=np.float32) + 0.5) * scale
    assert (np.rint(x / scale) != np.rint(x * (1 / scale))).any()
    assert_same(compute("QuantizeLinear", x, scale, fed=1), [np.rint(x / scale).astype(np.uint8)])


def test_resizing_breaks_a_tie_that_float32_misses(compute):
    operands = np.arange(20, dtype=np.float32), None, None, i64([6])
    result = compute("Resize", *operands, fed=1, nearest_mode="round_prefer_ceil")
    assert_same(result, [f32([1, 5, 8, 11, 15, 18])])


@pytest.mark.parametrize("target", ["native", "x86-64-v2"])
def test_padding_around_a_quotient_is_not_nan(target):
    nodes = [
        helper.make_node("Div", ["a", "b"], ["quotient"]),
        helper.make_node("Transpose", ["quotient"], ["turned"]),
        helper.make_node("Pad", ["turned", "pads"], ["y"]),
    ]
    inputs = dict.fromkeys("ab", np.ones((2, 2), np.float32))
    model = model_of(nodes, inputs, weights={"pads": i64([0, 1, 0, 0])})
    assert_same(ferrule.compile(model, target=target).run(inputs), [f32([[0, 1, 1], [0, 1, 1]])])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((500_001, 16), [0]), ((700, 2, 700, 8), [0, 2]), ((2, 8_000_003), [1])],
)
def test_a_long_sum_of_equal_terms_does_not_drift(shape, axes):
    (mean,) = Case("ReduceMean", np.full(shape, 0.7, np.float32), i64(axes)).run()
    np.testing.assert_allclose(mean, 0.7, rtol=2e-5)


def test_the_mean_of_integers_does_not_wrap(compute):
    result = compute("ReduceMean", np.full(4, 2**30, np.int32))
    assert_same(result, [np.array([2**30], np.int32)])


def convolution(weights, **options):
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    source = model_of([node], {"x": [1, 64, 28, 28]}, weights={"w": f32(weights)})
    return lambda x: ferrule.compile(source, **options).run([x])[0]


@pytest.mark.parametrize("weight", [1, 1 / 9])
def test_a_convolution_that_counts_a_mask_finds_its_holes(weight):
    mask = np.ones((1, 64, 28, 28), np.float32)
    mask[:, :, 5:14, 7:16] = 0
    counts = convolution(np.full((64, 64, 3, 3), weight))(mask)
    assert (counts == 0).sum() == 64 * 7 * 7


def test_without_winograd_an_output_depends_on_its_window_alone():
    weights, image = floats(64, 64, 3, 3), floats(1, 64, 28, 28, seed=1)
    spiked = image.copy()
    spiked[0, 0, 9, 9] = 1e12

    def outputs_changed(**options):
        run = convolution(weights, **options)
        return (run(image) != run(spiked)).any(axis=1).sum()

    assert outputs_changed(winograd=False) == 3 * 3
    assert outputs_changed() > 3 * 3
