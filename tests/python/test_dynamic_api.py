"""Models that the virtual machine runs, through the Python package."""

import gc
import multiprocessing
import pickle
import re
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sample_models
import sized_files
from numpy.testing import assert_array_equal
from onnx import helper
from sample_models import FOREIGN_TARGET, A, B, W, tensor

import ferrule

FLOAT32 = np.dtype("float32")


@pytest.fixture(scope="module")
def difference():
    return ferrule.compile(sample_models.difference(shape=("batch", 3)))


@pytest.fixture(scope="module")
def dense():
    return ferrule.compile(sample_models.dense(), threads=2)


@pytest.fixture(scope="module")
def loop():
    return ferrule.compile(sample_models.repeated_product())


@pytest.fixture(scope="module")
def containers():
    return ferrule.compile(sample_models.containers())


def rows(count):
    """Small whole numbers, so that products with W are exact."""
    return np.random.default_rng(count).integers(-4, 5, (count, 32)).astype(np.float32)


def test_the_signature_names_free_sizes(dense):
    foreign = ferrule.compile(sample_models.dense(), target=FOREIGN_TARGET)
    for model in [dense, foreign]:
        assert model.inputs == [ferrule.TensorInfo("x", FLOAT32, ("batch", 32))]
        assert model.outputs == [ferrule.TensorInfo("y", FLOAT32, ("batch", 48))]
        assert "(x: float32[batch, 32]) -> (y: float32[batch, 48])" in repr(model)


def test_one_file_serves_every_size(dense, tmp_path):
    dense.save(tmp_path / "dense.so")
    ferrule.compile(sample_models.dense()).save(tmp_path / "again.so")
    assert (tmp_path / "dense.so").read_bytes() == (tmp_path / "again.so").read_bytes()
    for model in [ferrule.load(tmp_path / "dense.so"), pickle.loads(pickle.dumps(dense))]:
        for x in [rows(1), rows(0), rows(77), np.asfortranarray(rows(5)), rows(6)[::-2]]:
            assert_array_equal(model.run([x])[0], x @ W, strict=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([A, B.T], "input 'b' has shape [3, 2], but the model takes [batch, 3]"),
        ([A[0], B], "input 'a' has shape [3], but the model takes [batch, 3]"),
        ([A, B.astype("int32")], "input 'b' has type int32, but the model takes float32"),
        (
            {"b": B[:1], "a": A},
            "the dimension 'batch' is 2 in input 'a', of shape [2, 3], but 1 in input 'b', of",
        ),
        ([np.broadcast_to(A[0], (2**40, 3))] * 2, "over the limit"),
    ],
)
def test_a_model_still_runs_after_bad_inputs(difference, inputs, message):
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        difference.run(inputs)
    assert_array_equal(difference.run([A, B]), [A - B])


def test_results_belong_to_the_caller():
    nodes = [helper.make_node("Neg", ["x"], ["negated"])]
    sources = {"input": "x", "weight": "w", "first": "negated", "second": "negated"}
    nodes += [helper.make_node("Identity", [source], [name]) for name, source in sources.items()]
    outputs = [tensor(name, None) for name in sources]
    model = ferrule.compile(sample_models.model_of(nodes, [tensor("x", ["n", 32])], outputs, w=W))
    x = rows(40)
    for result in model.run([x]):
        result += 1
    results = model.run([x])
    del model
    gc.collect()
    for index, expected in enumerate([rows(40), W, -x, -x]):
        assert_array_equal(results[index], expected)
        assert not any(np.shares_memory(results[index], it) for it in [x, *results[:index]])


def test_many_threads_share_a_model(dense):
    inputs = [rows(count % 50) for count in range(300)]
    with ThreadPoolExecutor(8) as pool:
        for x, (y,) in zip(inputs, pool.map(lambda x: dense.run([x]), inputs), strict=True):
            assert_array_equal(y, x @ W)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_model_runs_in_another_process(dense, method):
    expected = dense.run([rows(500)])
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(dense.run, [[rows(500)]]).get(timeout=120), expected)


def test_the_memory_limit_is_set_at_load_and_pickled(dense, tmp_path):
    limits = ferrule.Limits(max_memory_bytes=100_000)
    dense.save(tmp_path / "dense.so")
    loaded = ferrule.load(tmp_path / "dense.so", limits=limits)
    compiled = ferrule.compile(sample_models.dense(), limits=limits)
    for model in [loaded, compiled, pickle.loads(pickle.dumps(loaded))]:
        with pytest.raises(ferrule.Error, match=r"node '/dense'.*max_memory_bytes.*100000"):
            model.run([rows(1000)])
        assert_array_equal(model.run([rows(10)])[0], rows(10) @ W)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"max_steps": 1}, "limits must be a ferrule.Limits or None, not dict"),
        (ferrule.Limits(max_steps=0), "max_steps must be a positive integer or None, not 0"),
        (ferrule.Limits(max_call_depth=-1), "max_call_depth must be"),
        (ferrule.Limits(max_memory_bytes=1e9), "max_memory_bytes must be"),
    ],
)
def test_bad_limits(limits, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(sample_models.dense(), limits=limits)


def test_a_loop_stops_at_the_limit_of_steps(loop, tmp_path):
    loop.save(tmp_path / "loop.so")
    model = ferrule.load(tmp_path / "loop.so", limits=ferrule.Limits(max_steps=100))
    with pytest.raises(ferrule.Error, match="max_steps, is 100"):
        model.run([np.int64(1000), rows(1)])
    assert_array_equal(model.run([np.int64(10), rows(1)])[0], rows(1))


def test_a_signal_ends_an_endless_loop(loop, execute, tmp_path):
    loop.save(tmp_path / "loop.so")
    code = """
        import signal, sys, numpy, ferrule
        model = ferrule.load(sys.argv[1], limits=ferrule.Limits(max_steps=2**62))
        x = numpy.ones((1, 32), "float32")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for runner in [model, model.instance()]:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                runner.run([numpy.int64(2**61), x])
            except KeyboardInterrupt:
                print(runner.run([numpy.int64(2), x])[0].sum())
        """
    process = execute(
        sys.executable, "-c", textwrap.dedent(code), tmp_path / "loop.so", timeout=120
    )
    assert process.stdout == "32.0\n32.0\n"


def test_the_signature_names_containers(containers):
    kinds = ["sequence", "optional", "optional sequence"]
    assert [info.container for info in containers.inputs] == [None, *kinds]
    assert [info.container for info in containers.outputs] == kinds
    assert containers.inputs[1].shape == ("?",)
    assert "xs: sequence of float32[?]" in repr(containers)


def test_sequences_are_lists_and_empty_optionals_are_none(containers):
    x, short = A[0], A[1, ::2]
    xs, maybe, maybe_xs = containers.run([x, (short, B[0]), short, [x]])
    assert [item.tolist() for item in xs] == [short.tolist(), B[0].tolist(), x.tolist()]
    assert not np.shares_memory(xs[2], x)
    assert_array_equal(maybe, short, strict=True)
    assert_array_equal(maybe_xs, [x])
    assert containers.run([x, [], None, []])[1:] == [None, []]
    assert containers.run({"x": x, "xs": []})[1:] == [None, None]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"xs": A}, "input 'xs' must be a list of arrays, not ndarray"),
        ({"xs": None}, "input 'xs' must be a list of arrays, not NoneType"),
        ({"xs": [A[0], [1.0]]}, "item 1 of input 'xs' must be a NumPy array"),
        ({"xs": [A[0], A]}, "item 1 of input 'xs' has shape [2, 3], but the model takes [?]"),
        ({"xs": [], "maybe": [A[0]]}, "input 'maybe' must be a NumPy array"),
        ({"xs": [], "maybe_xs": [np.int32([1])]}, "item 0 of input 'maybe_xs' has type int32"),
        ({"xs": [], "ys": []}, "the model has no input 'ys'"),
        ({}, "input 'xs' is missing"),
    ],
)
def test_bad_containers(containers, inputs, message):
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        containers.run({"x": A[0], **inputs})


def test_hundreds_of_free_sizes_are_each_followed():
    model = ferrule.compile(sized_files.onnx_free_sizes(300))
    inputs = [np.arange(length, dtype="float32") for length in range(300)]
    for result, given in zip(model.run(inputs), inputs, strict=True):
        assert_array_equal(result, -given, strict=True)
