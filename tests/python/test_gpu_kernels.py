"""Composite kernels on a GPU: the choices that a user may set, updates in place, and NVRTC."""

import itertools

import numpy as np
import pytest
from descriptions import description, like, op, random, single
from onnx_models import assert_close, sample

import ferrule


def whole_numbers(*shape, dtype="float32"):
    return random(*shape, low=-5, high=5).round().astype(dtype)


def product(dtype, **options):
    a, b = whole_numbers(133, 75, dtype=dtype), whole_numbers(75, 140, dtype=dtype)
    return *single("MatMul", [a, b], a @ b), a @ b, options


def total(axis):
    x = whole_numbers(260, 520)
    return *single("ReduceSum", [x], x.sum(axis), axis=[axis]), x.sum(axis), {}


def centred():
    x = whole_numbers(21, 600)
    largest = x.max(1, keepdims=True)
    ops = [
        op("ReduceMax", [like("x", x)], like("largest", largest), axis=[1], keep_dims=True),
        op("Sub", [like("x", x), like("largest", largest)], like("y", x)),
    ]
    return description([like("x", x)], ops), [x], x - largest, {}


def shifted():
    x, y = whole_numbers(33, 35), whole_numbers(35)
    return *single("Add", [x, y], x + y), x + y, {}


KERNELS = {
    "product": product("float32"),
    "tensor cores": product("float16", tensor_cores=True),
    "rows": total(1),
    "columns": total(0),
    "stitched": centred(),
    "map": shifted(),
}


def choices(name):
    source, _, _, options = KERNELS[name]
    tuning = ferrule.lower_kernel(source, "opencl", tuning=True, **options)
    for key, choice in tuning.items():
        powers = itertools.takewhile(choice["max"].__ge__, (2**n for n in itertools.count()))
        values = range(1, choice["max"] + 1) if key.endswith("tile") else powers
        yield from ((name, key, value) for value in values if value != choice["value"])


CHOICES = [choice for name in KERNELS for choice in choices(name)]


@pytest.mark.parametrize(("name", "key", "value"), sample(CHOICES, 12))
def test_a_choice(name, key, value):
    source, inputs, expected, options = KERNELS[name]
    kernel = ferrule.compile_kernel(source, "opencl", attrs={key: value}, **options)
    np.testing.assert_array_equal(kernel.run(inputs)[0], expected, strict=True)
    loops = [
        ferrule.lower_kernel(source, "opencl", attrs, **options) for attrs in ({key: value}, {})
    ]
    assert loops[0] != loops[1]


def test_each_kind_of_choice_is_offered():
    kinds = {key.rpartition(".")[2] for _, key, _ in CHOICES}
    assert kinds == {"lanes", "parts", "threads", "tile"}


def test_updates_beside_a_reduction_need_no_copies(root):
    source = root / "examples" / "kernels" / "momentum.json"
    kernel = ferrule.compile_kernel(source, "opencl")
    assert kernel.scratch_bytes < 1024
    ours, theirs = ([random(256, 1024, seed=seed) for seed in range(3)] for _ in range(2))
    ours += kernel.run(ours)
    theirs += ferrule.compile_kernel(source).run(theirs)
    assert_close(ours, theirs)


def test_only_cuda_needs_nvrtc(cli, cli_error, root, tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_NVRTC", str(tmp_path / "absent.so"))
    command = ["compile", root / "examples" / "kernels" / "momentum.json", "-o", tmp_path / "k.so"]
    assert "absent.so could not be opened; install" in cli_error(*command, "--target=cuda")
    assert not (tmp_path / "k.so").exists()
    assert "for opencl" in cli(*command, "--target=opencl")
