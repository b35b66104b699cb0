"""ferrule.backend. ONNX's node tests run through it in test_onnx_conformance.py."""

import sys
import unittest

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper
from onnx_models import assert_same, f32, floats, i64, parse, refusal

import ferrule
from ferrule import backend

X = floats(2, 3).round()
SUM = """
    g (float[n, 3] x, int64[1] axes, int64[1] shift, int64[1] shape) => (float y) {
        moved = Add(axes, shift)
        total = ReduceSum(x, moved)
        y = Reshape(total, shape)
    }"""


@pytest.fixture
def compiles(monkeypatch):
    """The options of each compilation that succeeds."""
    calls, compile_model = [], ferrule.compile

    def counting(source, **options):
        model = compile_model(source, **options)
        calls.append(options)
        return model

    monkeypatch.setattr(ferrule, "compile", counting)
    return calls


def test_it_binds_just_what_must_be_known_and_caches_by_value(compiles):
    prepared = backend.prepare(parse(SUM))
    assert not compiles
    for x, axis, count in [(X, 0, 1), (X, 1, 2), (X[:1], 0, 2), (X * 2, 1, 2)]:
        assert_same(prepared.run([x, i64([axis]), i64([0]), i64([-1])]), [x.sum(axis)])
        assert len(compiles) == count
    assert prepared.bound_inputs == {"axes", "shift"}


def test_the_compiler_names_the_inputs_to_bind():
    assert refusal(parse(SUM)).endswith("with `constants`: 'axes', 'shift'")


def test_it_finds_inputs_that_a_subgraph_needs(tmp_path):
    model = parse("""
        g (float[2, 3] x, int64[1] first, int64[1] second, bool c) => (float y) {
            y = If(c) <
                then_branch = t () => (float a) { a = ReduceSum(x, first) },
                else_branch = e () => (float b) { b = ReduceMax(x, second) }>
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    prepared = backend.prepare(tmp_path / "model.onnx")
    for taken, expected in [(True, X.sum(0, keepdims=True)), (False, X.max(1, keepdims=True))]:
        assert_same(prepared.run([X, i64([0]), i64([1]), np.bool_(taken)]), [expected])
    assert prepared.bound_inputs == {"first", "second"}


def test_it_fixes_shapes_only_where_it_must(compiles):
    model = parse("g (float[2, 3] x, int64[rank] shape) => (float y) { y = Reshape(x, shape) }")
    prepared = backend.prepare(model.SerializeToString())
    for shape in ([3, 2], [6], [1, 6]):
        assert_same(prepared.run([X, i64(shape)]), [X.reshape(shape)])
    assert len(compiles) == 2
    model = parse("g (float[] x) => (float y) { y = Neg(x) }")
    assert_same(backend.run_model(model, X), [-X])


def test_inputs_and_results_have_names():
    model = parse("g (float[1] x, float[1] w) => (float y) <float[1] w = {2}> { y = Mul(x, w) }")
    prepared = backend.prepare(model)
    assert prepared.run({"x": f32([3]), "w": f32([5])})["y"] == 15
    assert prepared.run(f32([3])).y == 6
    for inputs, words in [
        ({}, "input 'x' is missing"),
        ({"z": X}, "the model has no input 'z'"),
        ([X, X], "2 inputs are given, but the model takes 'x'"),
    ]:
        with pytest.raises(ferrule.Error, match=words):
            prepared.run(inputs)


def test_one_node():
    node = helper.make_node("Squeeze", ["x", "axes"], ["y"])
    assert_same(backend.run_node(node, [X[None], i64([0])]), [X])
    node = helper.make_node("Squeeze", ["x"], ["y"], axes=[0])
    assert_same(backend.run_node(node, [X[None]], opset_version=11), [X])


def test_devices_and_options():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    with pytest.raises(ferrule.Error, match="must be 'CPU' or 'CUDA', not 'TPU'"):
        backend.prepare(parse(SUM), "TPU")
    with pytest.raises(ferrule.Error, match="the model cannot be read"):
        backend.prepare(b"\xff")
    constants = {"axes": i64([0]), "shift": i64([1])}
    prepared = backend.prepare(parse(SUM), target="opencl", constants=constants)
    assert_same(prepared.run([X, i64([2])]), [X.sum(1)])


def test_random_numbers_must_be_asked_for():
    model = parse("g (float[2] x) => (float y) { y = Bernoulli(x) }")
    with pytest.raises(ferrule.Error, match="Bernoulli draws random numbers"):
        backend.prepare(model)
    assert not backend.is_compatible(model)
    assert backend.is_compatible(model, strict=False)
    assert_same(backend.run_model(model, f32([0, 1]), strict=False), [f32([0, 1])])


def test_onnx_own_runner_accepts_it():
    cases = onnx.backend.test.BackendTest(backend).test_cases["OnnxBackendNodeModelTest"]
    names = ["cumsum_1d", "cast_FLOAT_to_BFLOAT16", "sequence_insert_at_back"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(f"test_{name}_cpu") for name in names).run(result)
    assert (result.testsRun, result.skipped, result.errors, result.failures) == (3, [], [], [])


def test_onnx_is_imported_only_with_it(execute):
    script = "import ferrule, sys; assert 'onnx' not in sys.modules; ferrule.backend.prepare"
    execute(sys.executable, "-c", script)
