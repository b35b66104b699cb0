"""`ferrule verify`. The differences that it must find are real ones, which the manual describes."""

import os
import re
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx_models import f32, floats, i64, model_of, parse
from tflite_models import classifier

PEER = ["--against", "onnxruntime"]
REFERENCES = pytest.mark.parametrize("against", [[], PEER], ids=["unoptimised", "onnxruntime"])


@pytest.fixture
def verify(execute, tmp_path):
    """Returns what the command prints."""

    def run(model, *options, status=0, python=sys.executable, **inputs):
        path = tmp_path / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        for name, values in inputs.items():
            np.save(tmp_path / f"{name}.npy", values)
        files = [f"--input={name}={tmp_path / name}.npy" for name in inputs]
        environment = {**os.environ, "FERRULE_PYTHON": python}
        process = execute(
            "ferrule", "verify", path, *options, *files, status=status, env=environment
        )
        return process.stdout + process.stderr

    return run


def node(operator, inputs, name, **attributes):
    return make_node(operator, inputs.split(), [name], name=name, **attributes)


def network():
    nodes = [
        node("Relu", "x", "before"),
        node("Conv", "before w", "blurred", pads=[1, 1, 1, 1]),
        node("Tanh", "blurred", "after"),
        node("Softmax", "after", "y", axis=1),
    ]
    return model_of(nodes, {"x": [1, 32, 24, 24]}, weights={"w": floats(32, 32, 3, 3) / 17})


@REFERENCES
def test_a_sound_model(verify, against):
    report = verify(network(), *against)
    assert report.startswith(
        "the outputs agree with " + ("ONNX Runtime" if against else "the unopt")
    )
    assert 0 < float(re.search(r"largest error is (\S+),", report)[1]) < 1e-4


def test_the_tolerance(verify):
    assert "node 'blurred' is the first" in verify(network(), "--tolerance=1e-12", status=2)


def test_a_fault_that_only_fusion_causes(verify):
    # Folded into the weights, the scale overflows. Applied to the product, it does not.
    nodes = [
        node("Abs", "x", "before"),
        node("MatMul", "before w", "product"),
        node("Mul", "product scale", "scaled"),
        node("Neg", "scaled", "after"),
        node("Abs", "after", "y"),
    ]
    weights = {"w": abs(floats(8, 8)) * f32(1e25), "scale": f32([1e25] * 8)}
    model = model_of(nodes, {"x": [4, 8]}, weights=weights)
    report = verify(model, status=2, x=floats(4, 8) * f32(1e-25))
    assert "node 'scaled' is the first that differs from the unoptimised code, when it is" in report
    assert "32 of 32 elements differ; the worst, at [0, 0], is inf" in report


def test_a_fault_in_the_middle_of_a_network(verify):
    # Winograd's rounding spreads from one vast input to the outputs near its window.
    nodes = [
        node("Neg", "x", "before"),
        node("Conv", "before w", "blurred", pads=[1, 1, 1, 1]),
        node("Tanh", "blurred", "squashed"),
        node("Neg", "squashed", "y"),
    ]
    model = model_of(nodes, {"x": [1, 32, 24, 24]}, weights={"w": floats(32, 32, 3, 3) / 17})
    x = floats(1, 32, 24, 24)
    x[0, :, 9, 9] = 1e8
    # Beside the vast outputs the error is small, so it first counts once they are squashed.
    assert "node 'squashed' is the first" in verify(model, status=2, x=x)
    assert "agree" in verify(model, "--no-winograd", x=x)


def test_a_difference_from_onnx_runtime(verify):
    # It skips a resize that leaves the shape as it is.
    resize = make_node(
        "Resize", ["before", "", "scales"], ["resized"], name="resized", mode="linear"
    )
    nodes = [node("Neg", "x", "before"), resize, node("Neg", "resized", "y")]
    model = model_of(nodes, {"x": [1, 1, 4, 4]}, weights={"scales": f32([1, 1, 1.2, 1.2])})
    assert "agree" in verify(model)
    assert "node 'resized' is the first that differs from ONNX Runtime" in verify(
        model, *PEER, status=2
    )


@REFERENCES
def test_roundings_that_go_the_other_way_do_not_grow(verify, against):
    # The steps are fine enough for the order of a sum to move some, and each layer amplifies.
    nodes, weights = [], {"scale": f32(2e-3), "zero": np.array(0, np.int16)}
    for i in range(6):
        weights[f"w{i}"] = floats(64, 64, 3, 3, seed=i) / 6
        nodes += [
            node("Conv", f"x{i} w{i}", f"sum{i}", pads=[1, 1, 1, 1]),
            node("QuantizeLinear", f"sum{i} scale zero", f"q{i}"),
            node("DequantizeLinear", f"q{i} scale zero", f"real{i}"),
            node("Sin", f"real{i}", f"x{i + 1}"),
        ]
    model = model_of(nodes, {"x0": [1, 64, 16, 16]}, ["x6"], weights, opset=21)
    assert re.search(
        r"agree.*\n(.*\n)?  \d+ elements rounded the other way", verify(model, *against)
    )


@REFERENCES
def test_free_sizes_control_flow_and_sequences(verify, against):
    model = parse("""
        main (float[n, 3] x, int64 turns) => (float[n, 3] total, seq(float[1, 3]) rows, int64[2, ?] at) {
            total = Loop (turns, "", x) <body = turn (int64 i, bool go, float[n, 3] sum) => (bool on, float[n, 3] next) {
                on = Identity (go)
                next = Add (sum, x)
            }>
            rows = SplitToSequence (total)
            positive = Relu (total)
            at = NonZero (positive)
        }""")  # noqa: E501
    assert "agree" in verify(model, *against, "--shape=x=5,3", turns=i64(4))


def test_quantised_weights_whose_zero_points_are_not_folded(verify):
    nodes = [node("DequantizeLinear", "q scale zero", "w", axis=1), node("MatMul", "x w", "y")]
    weights = {
        "q": (floats(128, 128) * 30).astype(np.int8),
        "scale": abs(floats(128)),
        "zero": (floats(128) * 9).astype(np.int8),
    }
    assert "agree" in verify(model_of(nodes, {"x": [3, 128]}, weights=weights))


def test_external_data_reaches_onnx_runtime(verify, tmp_path):
    model = network()
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    assert "agree" in verify((tmp_path / "model.onnx").read_bytes(), *PEER)


def test_tflite_and_a_gpu(verify):
    source = classifier().serialize()
    assert verify(source) == "the outputs agree with the unoptimised code\n"
    assert "agree" in verify(source, "--target=opencl")
    assert "is a TFLite model, which an engine for ONNX" in verify(source, *PEER, status=1)


def test_where_onnx_runtime_is_missing(verify, tmp_path):
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    for python, cause in [
        (bare, "No module named 'onnxruntime'"),
        (tmp_path / "none", "No such file"),
    ]:
        report = verify(network(), *PEER, status=1, python=str(python))
        assert report.startswith("error: --against onnxruntime needs that package")
        assert cause in report


def test_a_compiled_model_is_refused(cli, cli_error, tmp_path):
    onnx.save(network(), tmp_path / "m.onnx")
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.so")
    assert "but verify needs an ONNX or TFLite file" in cli_error("verify", tmp_path / "m.so")
