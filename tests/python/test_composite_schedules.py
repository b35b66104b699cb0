"""Descriptions of many shapes, whose values are exact, and the scratch memory that they take."""

import numpy as np
import pytest
from descriptions import description, like, op, random, single
from random_descriptions import Writer
from suite import EVERYTHING

import ferrule

SCALE = 10 if EVERYTHING else 1


def whole_numbers(*shape, seed=0):
    return random(*shape, low=-9, high=9, seed=seed).round()


def check(writer, arrays):
    for name, got in zip([*writer.arguments, *writer.outputs], arrays, strict=True):
        assert np.array_equal(got, writer.values[name]), name


def at_offset(array, offset):
    """A copy that starts this many bytes into a cache line, and the memory around it."""
    memory = np.zeros(array.nbytes + 256, "uint8")
    start = -memory.ctypes.data % 64 + 64 + offset
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy, (memory[:start], memory[start + array.nbytes :])


@pytest.mark.parametrize(
    ("seed", "least", "most"),
    [(seed, 1, 100_000) for seed in range(50 * SCALE)]
    + [(1000 + seed, 300_000, 3_000_000) for seed in range(6 * SCALE)],
)
def test_a_random_description(seed, least, most):
    writer = Writer(seed, least, most)
    inputs = [array.copy() for array in writer.arguments.values()]
    check(writer, inputs + ferrule.compile_kernel(writer.description(), threads=3).run(inputs))


@pytest.mark.parametrize(
    ("seed", "least", "most"),
    [(seed, 1, 100_000) for seed in range(10 * SCALE)]
    + [(1000 + seed, 300_000, 3_000_000) for seed in range(2 * SCALE)],
)
def test_a_random_description_on_a_gpu(seed, least, most):
    writer = Writer(seed, least, most)
    inputs = [array.copy() for array in writer.arguments.values()]
    check(writer, inputs + ferrule.compile_kernel(writer.description(), "opencl").run(inputs))


@pytest.mark.parametrize("target", ["native", "x86-64-v2"])
@pytest.mark.parametrize("length", [2, 3, 4, 5, 9, 26, 49])
def test_rows_that_fill_no_whole_number_of_vectors(target, length):
    x, column, row = whole_numbers(1003, length), whole_numbers(1003, 1), whole_numbers(length)
    scaled, shifted = like("scaled", x), like("shifted", x)
    inputs, sums = [like("x", x), like("column", column), like("row", row)], like("sums", column)
    ops = [
        op("Mul", inputs[:2], scaled),
        op("Add", inputs[::2], shifted),
        op("ReduceSum", inputs[:1], sums, axis=1, keep_dims=True),
    ]
    expected = [x * column, x + row, x.sum(1, keepdims=True)]
    for chosen in ([0], [1], [2], [0, 1, 2]):
        source = description(inputs, ops, [ops[i]["output_desc"][0] for i in chosen])
        outputs = ferrule.compile_kernel(source, target).run([x, column, row])
        for got, i in zip(outputs, chosen, strict=True):
            np.testing.assert_array_equal(got, expected[i])


@pytest.mark.parametrize("shape", [(300, 1024), (6001, 49), (300_007,)])
def test_a_streamed_output_may_have_any_alignment(shape):
    x, column = whole_numbers(*shape), whole_numbers(*shape[:-1], 1)
    source, _ = single("Mul", [x, column], x)
    choices = ferrule.lower_kernel(source, "x86-64-v3", tuning=True)
    attrs = {name: 1 for name in choices if "stream" in name}
    assert "stream " not in ferrule.lower_kernel(source, "x86-64-v3")
    assert "stream " in ferrule.lower_kernel(source, "x86-64-v3", attrs)
    if not attrs.keys() <= ferrule.lower_kernel(source, tuning=True).keys():
        pytest.skip("this CPU has no stores that stream")
    kernel = ferrule.compile_kernel(source, attrs=attrs)
    for offset in (0, 4, 16, 32):
        out, margins = at_offset(np.zeros_like(x), offset)
        kernel.run([x, column], [out])
        assert np.array_equal(out, x * column)
        assert not any(margin.any() for margin in margins)


def test_only_what_leaves_the_cache_for_good_is_streamed():
    x, y = (like(name, np.empty((4096, 1024), "float32")) for name in "xy")
    squared = op("Mul", [x, x], y)
    assert "stream " in ferrule.lower_kernel(description([x], [squared]), "x86-64-v3")
    fake = x | {"tensor_name": "fake"}
    update = op("InplaceAssign", [x, y, y], fake, fake_output=True)
    assert "stream " not in ferrule.lower_kernel(description([x], [squared, update]), "x86-64-v3")


def test_a_map_that_two_passes_need_is_computed_twice():
    """The tensors are large beside a thread's tile, whose size follows this CPU's cache."""
    a, b = whole_numbers(8192, 512), whole_numbers(8192, 512, seed=1)
    inputs, product, top = [like("a", a), like("b", b)], like("product", a), like("top", a[:1])
    ops = [
        op("Mul", inputs, product),
        op("ReduceMax", [product], top, axis=0, keep_dims=True),
        op("Sub", [product, top], like("y", a)),
    ]
    kernel = ferrule.compile_kernel(description(inputs, ops))
    assert kernel.scratch_bytes < a.nbytes / 16
    assert np.array_equal(kernel.run([a, b])[0], a * b - (a * b).max(0))


def test_the_parts_of_complex_numbers_are_not_stored_whole():
    z = (whole_numbers(512, 1024) + 1j * whole_numbers(512, 1024, seed=1)).astype("complex64")
    kernel = ferrule.compile_kernel(single("Mul", [z, z], z)[0])
    assert kernel.scratch_bytes < z.nbytes / 16
    assert np.array_equal(kernel.run([z, z])[0], z * z)


@pytest.mark.parametrize("shape", [(100_003,), (1021, 96), (70_001, 4)])
@pytest.mark.parametrize("is_total", [False, True])
def test_a_sum_of_squares_whose_chunks_do_not_divide_it(shape, is_total):
    x, axes = whole_numbers(*shape), tuple(range(len(shape) if is_total else 1))
    expected = (x * x).sum(axes, keepdims=True)
    given, y, square, sums = like("x", x), like("y", x), like("square", x), like("sums", expected)
    ops = [op("Neg", [given], y), op("Mul", [y, y], square)]
    ops.append(op("ReduceSum", [square], sums, axis=axes, keep_dims=True))
    source = description([given], ops, [y, sums])
    streams = [name for name in ferrule.lower_kernel(source, tuning=True) if "stream" in name]
    for attrs in ({}, dict.fromkeys(streams, 1)):
        outputs = ferrule.compile_kernel(source, attrs=attrs).run([x])
        assert np.array_equal(outputs[0], -x) and np.array_equal(outputs[1], expected)


@pytest.mark.parametrize("widths", [(16, 32), (5, 1, 19), (64, 3, 16, 8)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_concatenation_that_is_only_read_is_not_stored(widths, axis):
    arrays = [whole_numbers(*np.roll([width, 40], axis)) for width in widths]
    whole = np.concatenate([-arrays[0], *arrays[1:]], axis)
    inputs, first = [like(f"x{i}", x) for i, x in enumerate(arrays)], like("first", arrays[0])
    joined = like("joined", whole)
    head = [op("Neg", inputs[:1], first), op("Concat", [first, *inputs[1:]], joined, axis=axis)]
    for last, expected in [
        (op("Mul", [joined, joined], like("y", whole)), whole * whole),
        (op("ReduceMax", [joined], like("y", whole.max(1)), axis=1), whole.max(1)),
    ]:
        kernel = ferrule.compile_kernel(description(inputs, [*head, last]))
        assert kernel.scratch_bytes == 0
        np.testing.assert_array_equal(kernel.run(arrays)[0], expected)


def test_a_long_chain_of_reshapes_and_transposes():
    choices = np.random.default_rng(0)
    for _ in range(2 * SCALE):
        x = expected = np.arange(2**13 * 3 * 43, dtype="int32")
        ops = []
        for step in range(8):
            rows = int(choices.choice([1, 3, 43, 129]) << choices.integers(1, 11))
            before = ops[-1]["output_desc"][0] if ops else like("x", x)
            expected = expected.reshape(rows, -1)
            ops.append(op("Reshape", [before], like(f"r{step}", expected)))
            expected = expected.T
            turned = like(f"t{step}", expected)
            ops.append(op("Transpose", ops[-1]["output_desc"], turned, perm=[1, 0]))
        kernel = ferrule.compile_kernel(description([like("x", x)], ops))
        assert np.array_equal(kernel.run([x])[0], expected)


@pytest.mark.parametrize("seed", range(4 * SCALE))
def test_any_values_of_the_listed_choices_go_together(seed):
    writer = Writer(2000 + seed, 70_000, 300_000)
    source = writer.description()
    choices = ferrule.lower_kernel(source, tuning=True)
    attrs = {name: writer.choices.randint(c["min"], c["max"]) for name, c in choices.items()}
    inputs = [array.copy() for array in writer.arguments.values()]
    check(writer, inputs + ferrule.compile_kernel(source, attrs=attrs).run(inputs))
