"""The examples, run as their readers would run them."""

import re
import sys

import numpy as np
import onnx
import pytest
from onnx_models import assert_close, onnx_runtime

import ferrule


def test_the_demo(execute, root):
    output = execute(sys.executable, root / "examples" / "digits" / "demo.py").stdout
    assert "10 of 10 are right" in output


def test_the_tvm_script(execute, cli, root, tmp_path):
    cli("compile", root / "examples" / "digits" / "digits.onnx", "-o", tmp_path, "--emit", "tvm")
    output = execute(sys.executable, root / "examples" / "tvm" / "deploy.py", tmp_path).stdout
    assert output.splitlines()[:10] == [f"{digit} is read as {digit}" for digit in range(10)]


def test_the_c_program(execute, root, tmp_path):
    digits = root / "examples" / "digits"
    model = ferrule.compile(digits / "digits.onnx")
    model.save(tmp_path / "digits.so")
    seven = np.loadtxt(digits / "samples.csv", delimiter=",", dtype=np.float32)[7, 1:]
    seven.tofile(tmp_path / "seven.f32")

    lines = execute("classify", tmp_path / "digits.so", tmp_path / "seven.f32").stdout.splitlines()
    (probabilities,) = model.run([seven.reshape(1, 1, 8, 8)])
    assert [int(line.split()[0]) for line in lines] == list(np.argsort(-probabilities[0])[:5])
    assert lines[0].startswith("7 ")
    assert "absent.so" in execute("classify", "absent.so", "seven.f32", status=1).stderr


@pytest.mark.parametrize("target", ["host", "cortex-m4"])
def test_the_c_runtime(execute, root, tmp_path, target):
    output = execute("make", "-C", root / "examples" / "crt", target, f"OUT={tmp_path}")
    assert "It is a 7" in output.stdout + output.stderr
    assert "and 0 are still held" in output.stdout + output.stderr


def test_the_standalone_runtime(execute, cli, root, tmp_path):
    digits = root / "examples" / "digits"
    cli("compile", digits / "digits.onnx", "--emit=tvm", "--link-params", "-o", tmp_path)
    for line in (digits / "samples.csv").read_text().splitlines()[2:]:
        label, _, pixels = line.partition(",")
        output = execute("read_digit", "kernels.so", "graph.json", input=pixels, cwd=tmp_path)
        assert output.stdout.startswith(f"It is a {label} ")


def test_the_back_end_in_cpp(execute, root, tmp_path):
    digits = root / "examples" / "digits"
    output = execute("conv_backend", digits / "digits.onnx", tmp_path / "digits.so").stdout
    assert output.splitlines()[2:] == [
        "ferrule_default_extern_conv3x3_1 /1/1.0/Conv",
        "ferrule_default_extern_conv3x3_1 /1/1.2/Relu",
    ]
    model = ferrule.load(tmp_path / "digits.so", threads=2)
    for sample in np.loadtxt(digits / "samples.csv", delimiter=",", dtype=np.float32):
        inputs = {"pixels": sample[1:].reshape(1, 1, 8, 8)}
        assert_close(model.run(inputs), onnx_runtime(onnx.load(digits / "digits.onnx"), inputs))


def test_the_back_end_in_python(execute, root):
    output = execute(sys.executable, root / "examples" / "external" / "elementwise_backend.py")
    assert output.stdout.endswith("takes Tanh, Mul, Add\nThe result is ONNX Runtime's.\n")


def test_the_custom_operator(execute, root):
    output = execute(sys.executable, root / "examples" / "external" / "custom_operator.py")
    assert "as NumPy's do" in output.stdout


@pytest.mark.slow
def test_the_pretrained_resnet(execute, root, tmp_path):
    output = execute(sys.executable, root / "examples" / "resnet50" / "compare.py", tmp_path).stdout
    assert "tabby" in output
    assert "All three give ONNX Runtime's top five" in output


@pytest.mark.slow
def test_sentence_search(execute, root):
    output = execute(sys.executable, root / "examples" / "search" / "search.py").stdout
    assert "Bread turns out heavy" in output.splitlines()[-3]


@pytest.mark.slow
def test_text_generation(execute, root, tmp_path):
    output = execute(sys.executable, root / "examples" / "generate" / "generate.py", tmp_path)
    assert "All 48 tokens are ONNX Runtime's" in output.stdout


@pytest.mark.slow
@pytest.mark.parametrize("rate", [8000, 16000])
def test_speech_detection(execute, root, rate):
    output = execute(sys.executable, root / "examples" / "speech" / "detect.py", f"--rate={rate}")
    spans = re.findall(r"([\d.]+) to +([\d.]+) s +speech", output.stdout)
    heard = [any(float(a) <= at < float(b) for a, b in spans) for at in (0.5, 1.5, 3.7, 5, 6.8)]
    assert heard == [False, True, False, True, False]
