"""Loop and Scan, against ONNX Runtime at several sizes from one compile."""

import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import (
    assert_agrees,
    assert_close,
    assert_same,
    f32,
    floats,
    i64,
    parse,
    refusal,
    run_failure,
)

import ferrule

YES, NO = np.array(True), np.array(False)
FOREVER = i64(np.iinfo(np.int64).max)


def loop(body, operands="m, go", results="y", inputs="float[n] x", outputs="float[] b"):
    """A loop that carries `x`, as `a` in and `b` out. The body defines the next condition, `d`."""
    return parse(f"""g (int64 m, bool go, {inputs}) => ({results})
        <float one = {{1}}, float ten = {{10}}, int64[1] zero = {{0}}> {{
        [again] {results} = Loop({operands}, x) <body = turn (int64 i, bool c, float[] a)
            => (bool d, {outputs}) {{ {body} }}>
    }}""")


COUNT = "d = Identity(c) k = Cast<to = 1>(i) b = Add(a, k) "
UNTIL_TEN = "b = Add(a, one) top = ReduceMax<keepdims = 0>(b) d = Less(top, ten) "
STACKS = {"results": "y, all", "outputs": "float[] b, float[] s"}


@pytest.mark.parametrize("operands", ['m, ""', "m, go"])
def test_counted(operands):
    model = loop(COUNT + "s = Mul(b, x)", operands, **STACKS)
    compiled = assert_agrees(model, *((i64(m), YES, floats(n)) for m in (1, 2, 37) for n in (0, 3)))
    for m in (0, -3):
        assert_same(compiled.run([i64(m), YES, floats(3)]), [floats(3), floats(0, 3)])


@pytest.mark.parametrize("operands", ['"", go', "m, go", 'm, ""'])
def test_conditional(operands):
    model = loop(UNTIL_TEN + "s = Neg(a)", operands, **STACKS)
    runs = [(m, YES, f32([start, -99])) for m in (i64(4), FOREVER) for start in (20, 8, -50)]
    assert_agrees(model, *runs)


def test_a_false_condition_makes_no_turn():
    model = loop(UNTIL_TEN + "s = Neg(a)", **STACKS)
    expected = [floats(2), floats(0, 2)]
    assert_same(ferrule.compile(model).run([i64(5), NO, floats(2)]), expected)
    assert_same(ferrule.compile(model, constants={"go": NO}).run([i64(5), floats(2)]), expected)


def test_a_carried_value_may_grow():
    body = "d = Identity(c) s = ReduceSum(a) b = Concat<axis = 0>(a, s)"
    model = loop(body, inputs="float[2] x", **STACKS)
    assert_agrees(model, *((i64(m), YES, floats(2)) for m in (1, 2, 9)))


@pytest.mark.parametrize("operands", ['m, ""', "m, go"])
def test_a_sum_may_start_as_a_scalar(operands):
    body = "d = Identity(c) s = Gather(table, i) b = Add(a, s)"
    model = loop(body, operands, inputs="float x, float[rows, n] table", **STACKS)
    model.graph.node.append(make_node("Softplus", ["y"], ["z"]))
    model.graph.output.add(name="z")
    compiled = ferrule.compile(model)
    table = floats(5, 3)
    for m in (0, 1, 4):
        y = table[:m].sum(axis=0) + 2 if m else f32(2)
        assert_close(
            compiled.run([i64(m), YES, f32(2), table]), [y, table[:m], np.log1p(np.exp(y))]
        )


def test_the_limit_on_building_bodies():
    body = "b0 = Identity(one)"
    for k in range(20):
        body = f"""b{k + 1} = Loop(m, "", one) <body = turn (i, c, a{k}) => (c, e) {{
            {body} e = Concat<axis = 0>(a{k}, b{k}) }}>"""
    message = refusal(parse(f"g (int64 m) => (b20) <float[1] one = {{1}}> {{ {body} }}"))
    assert "its body would be built more than 10000 times" in message


def test_carried_values_may_trade_places():
    model = parse("""g (int64 m, float[2] x, float[3] y, float[n] z) => (p, q, r) {
        p, q, r = Loop(m, "", x, y, z) <body = turn (int64 i, bool c, a, b, e) => (c, b, e, a) {}>
    }""")
    compiled = ferrule.compile(model)
    values = [floats(2), floats(3), floats(7)]
    for m in range(5):
        assert_same(compiled.run([i64(m), *values]), values[m % 3 :] + values[: m % 3])


def test_the_shape_of_what_is_stacked_may_come_from_the_body():
    body = "d = Identity(c) b = Neg(a) t = Cast<to = 7>(a) e = ReduceMax(t) s = Expand(one, e)"
    compiled = ferrule.compile(loop(body, **STACKS))
    assert_same(compiled.run([i64(6), YES, f32([3, -3])])[1:], [np.ones((6, 3), np.float32)])
    message = run_failure(compiled, [i64(6), YES, f32([3, -2])])
    assert "node 'again': the tensors that it stacks must have the same shape" in message


def test_loops_and_branches_nest():
    model = parse("""g (int64 m, float[n, 4] x) => (y, all) <int64 two = {2}, int64 zero = {0}> {
        w = Tanh(x)
        y, all = Loop(m, "", x) <body = outer (int64 i, bool c, float[] a) => (bool d, b, s) {
            d = Identity(c)
            b = Loop(i, "", a) <body = inner (int64 j, bool e, float[] u) => (bool f, v) {
                f = Identity(e)
                sum = Add(i, j)
                parity = Mod(sum, two)
                is_even = Equal(parity, zero)
                v = If(is_even) <then_branch = p () => (t) { t = Add(u, w) },
                                 else_branch = q () => (t) { t = Mul(u, w) }>
            }>
            s = ReduceSum<keepdims = 0>(b)
        }>
    }""")
    assert_agrees(model, (i64(1), floats(1, 4)), (i64(6), floats(3, 4)))


def test_the_turn_is_an_index():
    body = "d = Identity(c) r = Gather(table, i) b = Add(a, r)"
    model = loop(body, inputs="float[n] x, float[rows, n] table")
    compiled = assert_agrees(model, (i64(4), YES, floats(3), floats(5, 3)))
    assert "out of range" in run_failure(compiled, [i64(6), YES, floats(3), floats(5, 3)])


def test_no_input_is_written_to_and_results_may_be_one_tensor():
    x = f32([1, 2])
    model = loop("d = Identity(c) b = Add(a, one) s = Identity(b)", **STACKS)
    model.graph.output.extend([model.graph.input[2]])
    assert_same(
        ferrule.compile(model).run([i64(2), YES, x]), [x + 2, f32([x + 1, x + 2]), f32([1, 2])]
    )


def test_a_scalar_input_and_a_constant_come_back_through_control_flow():
    model = parse("""g (float x, int64 m) => (x, k, y, z) <float k = {3}> {
        y, z = Loop(m, "", x, k) <body = turn (int64 i, bool c, a, b) => (c, b, a) {}>
    }""")
    compiled = ferrule.compile(model)
    for _ in range(2):
        results = compiled.run([f32(2), i64(3)])
        assert_same(results, [f32(2), f32(3), f32(3), f32(2)])
        for result in results:
            result[...] = 0


def test_a_million_turns_take_no_more_memory_than_one(tmp_path):
    model = loop("d = Identity(c) b = Add(a, one)", inputs="float[64] x")
    ferrule.compile(model).save(tmp_path / "loop.so")
    compiled = ferrule.load(tmp_path / "loop.so", limits=ferrule.Limits(max_memory_bytes=1 << 16))
    x = np.zeros(64, np.float32)
    assert_same(compiled.run([i64(10**6), YES, x]), [x + 10**6])


def test_a_long_stack_of_unknown_length():
    model = loop(UNTIL_TEN + "s = Identity(a)", '"", go', **STACKS)
    _, stack = ferrule.compile(model).run([i64(0), YES, f32([-300_000])])
    assert_same([stack], [np.arange(-300_000, 10, dtype=np.float32)[:, None]])


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        (
            "d = Identity(c) b = Unsqueeze(a, zero)",
            {},
            "from f32[1, n] to f32[1, 1, n], but must keep its rank",
        ),
        ("d = Identity(c) b = Cast<to = 7>(a)", {}, "cannot be both f32[n] and i64[n]"),
        ("d = Identity(one) b = Neg(a)", {}, "the first output of its body must be a bool"),
        (COUNT, {"operands": "m, go, x"}, "its subgraph has 3 inputs, but must have 4"),
        (COUNT, {"results": "y, all"}, "it has no output number 2 ('all')"),
        (COUNT, {"operands": "one, go"}, "'one' must hold signed integers"),
        (COUNT + "s = SequenceConstruct(a)", STACKS, "only tensors of known rank can be stacked"),
        (
            "d = Identity(c) b = Neg(ghost)",
            {},
            "node 'again' (Loop): node 'Neg:b' (Neg): nothing defines",
        ),
    ],
)
def test_bad_loops(body, options, words):
    assert words in refusal(loop(body, **options))


def test_the_graph_executor_names_the_loop():
    assert "'again'" in refusal(
        loop(COUNT, inputs="float[2] x"), constants={"m": i64(9), "go": YES}, executor="graph"
    )


def scan(attributes="", inputs="float[t, n] x, float[t, n] z", opset=19):
    text = f"""g (float[n] start, {inputs}) => (last, sums, products) {{
        last, sums, products = Scan<num_scan_inputs = 2, {attributes}
            body = turn (float[n] a, float[n] u, float[n] v) => (b, s, p) {{
                p = Mul(u, v)
                b = Add(a, p)
                s = Identity(b)
            }}>(start, x, z)
    }}"""
    return parse(text, opset)


def test_scan():
    runs = [(floats(n), floats(t, n), floats(t, n, seed=1)) for t, n in [(1, 1), (7, 3), (2, 20)]]
    assert_agrees(scan(), *runs)


@pytest.mark.parametrize("length", ["t", 0])
def test_scan_of_nothing(length):
    compiled = ferrule.compile(scan(inputs=f"float[{length}, n] x, float[{length}, n] z"))
    none = floats(0, 3)
    assert_same(compiled.run([floats(3), none, none]), [floats(3), none, none])


def test_scan_along_any_axis_in_either_direction():
    model = scan(
        "scan_input_axes = [0, -1], scan_input_directions = [1, 0], "
        "scan_output_axes = [1, 0], scan_output_directions = [0, 1],",
        "float[t, n] x, float[n, t] z",
    )
    assert_agrees(model, *((floats(n), floats(t, n), floats(n, t)) for t, n in [(4, 3), (1, 9)]))


def test_bad_scans():
    assert "sequence_lens is not supported" in refusal(scan(opset=8))
    assert "'scan_input_axes' has length 1, but must have 2" in refusal(
        scan("scan_input_axes = [0],")
    )
    assert "axis 2 is out of range" in refusal(scan("scan_output_axes = [0, 2],"))
    assert "lengths 3 and 4" in refusal(scan(inputs="float[3, n] x, float[4, n] z"))
    compiled = ferrule.compile(scan(inputs="float[s, n] x, float[t, n] z"))
    assert "lengths s and t" in run_failure(compiled, [floats(2), floats(3, 2), floats(4, 2)])
