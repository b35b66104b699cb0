"""Sequences and optionals, whether or not their lengths are known at compile time."""

import numpy as np
import pytest
from onnx_models import assert_agrees, assert_same, f32, floats, i64, parse, refusal, run_failure

import ferrule


def rows(*counts):
    return [floats(count, 3, seed=i) for i, count in enumerate(counts)]


def test_known_sequences_keep_a_model_static():
    model = parse("""g (float[6, 3] x) => (y, length, z)
        <int64[3] split = {1, 2, 3}, int64 one = {1}, int64 back = {-2}> {
        a = SplitToSequence(x, split)
        first = SequenceAt(a, back)
        b = SequenceInsert(a, x, one)
        c = SequenceErase(b, back)
        d = SequenceMap(c, first) <body = f (float[] u, float[] v) => (float[] w) {
            m = ReduceMax(v)
            w = Mul(u, m)
        }>
        y = ConcatFromSequence<axis = 0>(d)
        length = SequenceLength(d)
        maybe = Optional(x)
        has = OptionalHasElement(maybe)
        z = If(has) <then_branch = p () => (t) { t = OptionalGetElement(maybe) },
                     else_branch = q () => (t) { t = Neg(x) }>
    }""")
    assert_agrees(model, [floats(6, 3)], executor="graph")


@pytest.mark.parametrize("source", ["Identity(given)", "SequenceConstruct(x, twice, x)"])
def test_positions_from_data(source):
    model = parse(f"""g (seq(float[k, 3]) given, float[n, 3] x, int64 i) => (item, more, less) {{
        twice = Concat<axis = 0>(x, x)
        s = {source}
        item = SequenceAt(s, i)
        more = SequenceInsert(s, twice, i)
        less = SequenceErase(s, i)
    }}""")
    compiled = assert_agrees(model, *((rows(1, 0, 4), floats(2, 3), i64(i)) for i in range(-3, 3)))
    for i in (3, -4, 2**62):
        message = run_failure(compiled, [rows(1, 0, 4), floats(2, 3), i64(i)])
        assert "node 'SequenceAt:item': the position is out of range" in message


def test_the_back_of_a_sequence():
    model = parse("""g (seq(float[k, 3]) s) => (last, rest, length) <int64 back = {-1}> {
        last = SequenceAt(s, back)
        rest = SequenceErase(s)
        length = SequenceLength(rest)
    }""")
    compiled = assert_agrees(model, [rows(2)], [rows(1, 2, 3)])
    assert "the sequence is empty" in run_failure(compiled, [[]])


@pytest.mark.parametrize(
    "attributes", ["axis = 0", "axis = -1", "axis = 1, new_axis = 1", "axis = -1, new_axis = 1"]
)
def test_concatenation(attributes):
    model = parse(f"g (seq(float[k, l]) s) => (y) {{ y = ConcatFromSequence<{attributes}>(s) }}")
    compiled = assert_agrees(model, [rows(2)], [rows(4, 4, 4)])
    assert "the sequence is empty" in run_failure(compiled, [[]])
    if attributes == "axis = 0":
        assert_same(compiled.run([rows(2, 0, 5)]), [np.concatenate(rows(2, 0, 5))])
    else:
        assert "differ along an axis that is not joined" in run_failure(compiled, [rows(2, 5)])


@pytest.mark.parametrize("attributes", ["axis = 0", "axis = -1, keepdims = 0"])
def test_splitting_a_free_axis(attributes):
    model = parse(f"g (float[m, n] x) => (s) {{ s = SplitToSequence<{attributes}>(x) }}")
    assert_agrees(model, [floats(1, 1)], [floats(4, 3)])


def test_splitting_into_thousands_of_known_parts():
    model = parse(
        "g (float[2, 6000] x) => (s) <int64 k = {3}> { s = SplitToSequence<axis = 1>(x, k) }"
    )
    assert_agrees(model, [floats(2, 6000)])


def test_splitting_by_data():
    model = parse("g (float[2, n] x, int64 k) => (s) { s = SplitToSequence<axis = 1>(x, k) }")
    compiled = assert_agrees(model, *((floats(2, 7), i64(k)) for k in (1, 3, 7, 9)))
    assert "its split must be positive" in run_failure(compiled, [floats(2, 7), i64(0)])
    model = parse("g (float[n, 2] x, int64[m] k) => (s) { s = SplitToSequence(x, k) }")
    compiled = assert_agrees(model, (floats(7, 2), i64([7])), (floats(7, 2), i64([2, 1, 4])))
    for lengths in ([], [3, 3], [3, 5], [-1, 8]):
        assert "add up to the extent n" in run_failure(compiled, [floats(7, 2), i64(lengths)])


def test_mapping():
    model = parse("""g (seq(float[k, 3]) s, float[3] x, seq(float[k, 3]) t) => (sums, shapes) {
        sums, shapes = SequenceMap(s, x, t) <body = f (float[] u, float[] v, float[] w)
            => (float[] sum, int64[] shape) { sum = Sum(u, v, w) shape = Shape(u) }>
    }""")
    compiled = assert_agrees(model, (rows(2, 5, 1), floats(3), rows(2, 1, 4)))
    assert compiled.run([[], floats(3), []]) == [[], []]
    assert "its sequences differ in length" in run_failure(
        compiled, [rows(1), floats(3), rows(1, 1)]
    )


def test_a_loop_that_builds_on_its_sequence():
    model = parse("""g (int64 m, float[n] x) => (y) <int64 zero = {0}, int64 back = {-1}> {
        none = SequenceEmpty()
        all = Loop(m, "", none) <body = turn (int64 i, bool c, seq(float[]) s) => (bool d, t) {
            d = Identity(c)
            is_first = Equal(i, zero)
            item = If(is_first) <
                then_branch = p () => (u) { u = Identity(x) },
                else_branch = q () => (u) { last = SequenceAt(s, back) u = Add(last, x) }>
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
    }""")
    compiled = assert_agrees(model, (i64(1), floats(2)), (i64(6), floats(5)))
    (y,) = compiled.run([i64(200_000), f32([1])])
    assert_same([y[:, 0]], [np.arange(1, 200_001, dtype=np.float32)])


@pytest.mark.parametrize("count", [3, 1000, "m"])
def test_a_loop_over_a_known_sequence(count):
    model = parse(f"""g (float[{count}, n] x, float[n] start) => (y) {{
        s = SplitToSequence<keepdims = 0>(x)
        m = SequenceLength(s)
        y = Loop(m, "", start) <body = turn (int64 i, bool c, float[] a) => (bool d, b) {{
            d = Identity(c)
            item = SequenceAt(s, i)
            b = Sub(item, a)
        }}>
    }}""")
    assert_agrees(model, (floats(30_000 if count == "m" else count, 4), floats(4)))


def test_a_loop_reads_any_position_of_tensors_that_differ():
    model = parse("""g (seq(float[k, 3]) s, int64[m] picks, float[0, 3] start) => (y) {
        m = Size(picks)
        y = Loop(m, "", start) <body = turn (int64 i, bool c, float[] a) => (bool d, b) {
            d = Identity(c)
            pick = Gather(picks, i)
            item = SequenceAt(s, pick)
            b = Concat<axis = 0>(a, item)
        }>
    }""")
    start = floats(0, 3)
    compiled = assert_agrees(
        model, (rows(2, 0, 5, 1), i64([3, 0, -2, 1, 0]), start), ([], i64([]), start)
    )
    assert "the position is out of range" in run_failure(compiled, [rows(2), i64([0, 1]), start])


def test_tensors_of_any_rank_pass_through():
    model = parse("""g (seq(float[]) s, float[2] x, int64 i) => (t, item) {
        t = SequenceInsert(s, x)
        item = SequenceAt(t, i)
    }""")
    assert_agrees(model, *(([f32(1), floats(2, 3)], floats(2), i64(i)) for i in range(3)))


def test_optional_inputs_and_outputs():
    model = parse("""g (optional(float[n]) bias, float[m] x) => (y, optional(float[]) kept) {
        has = OptionalHasElement(bias)
        y, kept = If(has) <
            then_branch = p () => (t, u) {
                b = OptionalGetElement(bias)
                t = Add(x, b)
                u = Optional(t)
            },
            else_branch = q () => (t, u) { t = Neg(x) u = Optional<type: type_proto = float[]>() }>
    }""")
    compiled = ferrule.compile(model)
    assert_same(compiled.run([None, f32([1, 2])]), [f32([-1, -2]), None])
    assert_same(compiled.run([f32([5]), f32([1, 2])]), [f32([6, 7]), f32([6, 7])])


def test_a_loop_carries_an_optional():
    model = parse("""g (int64 m, optional(float[2]) start, float[2] x) => (y) {
        y = Loop(m, "", start) <body = turn (int64 i, bool c, a) => (c, b) {
            has = OptionalHasElement(a)
            sum = If(has) <then_branch = p () => (t) { v = OptionalGetElement(a) t = Add(v, x) },
                           else_branch = q () => (t) { t = Identity(x) }>
            b = Optional(sum)
        }>
    }""")
    compiled = ferrule.compile(model)
    x = f32([1, 2])
    for m, start, expected in [(0, None, None), (3, None, 3 * x), (2, 5 * x, 7 * x)]:
        assert_same(compiled.run([i64(m), start, x]), [expected])


def test_an_optional_without_a_value():
    compiled = ferrule.compile(
        parse("g (optional(float[2]) x) => (y) { y = OptionalGetElement(x) }")
    )
    assert "the optional has no value" in run_failure(compiled, [None])
    assert_same(compiled.run([floats(2)]), [floats(2)])


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Neg(s)", "'s' must be a tensor, but is sequence f32[...]"),
        ("y = SequenceLength(x)", "'x' must be a sequence, but is f32[4]"),
        ("y = SequenceInsert(s, two)", "a sequence of float32 cannot hold a tensor of int64"),
        ("y = SequenceConstruct(s)", "a sequence holds tensors, not sequence"),
        (
            "t = SequenceConstruct(x, x) y = SequenceAt(t, two)",
            "position 2 is out of range for a sequence of 2",
        ),
        ("t = SequenceEmpty() y = ConcatFromSequence<axis = 0>(t)", "the sequence is empty"),
        ("t = SequenceAt(s, two) y = Neg(t)", "the rank of 't' must be known at compile time"),
        ("k = Constant<value_ints = [1, 2]>() y = SplitToSequence(x, k)", "add up to the extent 4"),
        ("y = Optional()", "the attribute 'type' is missing"),
    ],
)
def test_bad_sequences(nodes, words):
    assert words in refusal(
        parse(f"g (seq(float[]) s, float[4] x) => (y) <int64 two = {{2}}> {{ {nodes} }}")
    )


def test_a_shape_for_the_tensors_of_a_sequence():
    model = parse("g (seq(float[]) s) => (y) { y = ConcatFromSequence<axis = 0>(s) }")
    assert "must have one rank" in refusal(model)
    assert_agrees(model, [rows(2, 2)], shapes={"s": (2, 3)})
