"""Programs from the C++ builder give the results that TVM stored for programs of the same kinds."""

import subprocess
import zlib

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx_models import model_of
from tvm_cases import EXECUTABLES, check_value, each_of, facts_of, inputs_of, needs_cases

from ferrule import tvm

pytestmark = needs_cases


def stored_weights(case):
    """The cases draw their input and then their weights from a generator seeded by their name."""
    rng = np.random.RandomState(zlib.crc32(case.encode()))
    shapes = [(1, 8), (16, 8), (16,), (4, 16), (4,)]
    return [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes][1:]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    np.hstack([w.ravel() for w in stored_weights("vm_straight")]).tofile(
        folder / "vm_straight.weights"
    )
    nodes = [
        make_node("Gemm", ["x", "w1", "b1"], ["sums"], transB=1),
        make_node("Relu", ["sums"], ["hidden"]),
        make_node("Gemm", ["hidden", "w2", "b2"], ["logits"], transB=1),
        make_node("Softmax", ["logits"], ["y"]),
    ]
    weights = dict(zip(["w1", "b1", "w2", "b2"], stored_weights("vm_late_bound"), strict=True))
    onnx.save(model_of(nodes, {"x": [1, 8]}, weights=weights), folder / "vm_late_bound.onnx")
    subprocess.run(["write_programs", folder], check=True)
    return folder


@each_of(EXECUTABLES)
def test_a_program_gives_the_stored_result(programs, folder, tmp_path):
    facts = facts_of(folder)
    executable = tvm.Executable(tvm.load_module(programs / f"{folder.name}.so"))
    if folder.name == "vm_late_bound":
        executable.move_late_bound_consts(tmp_path / "consts.bin", byte_limit=128)
        executable = tvm.Executable.load_exec(*executable.save())
        executable.load_late_bound_consts(tmp_path / "consts.bin")

    inputs = inputs_of(folder)
    devices = [tvm.Device(kind, 0) for kind in facts["device_types"]]
    result = tvm.VirtualMachine(executable, devices).run(*(inputs[k] for k in facts["inputs"]))
    check_value(result, folder, atol=facts["tolerance"])
