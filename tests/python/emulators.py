"""Runs an ONNX model under QEMU, with the runners that the C++ suites build."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from embedded import blank_outputs, describe_outputs, read_outputs
from suite import BUILD

import ferrule
from ferrule import tvm

RUNNERS = BUILD / "tests"


def execute(folder, command, *paths):
    """What it prints. A runner that the runtime refuses says why, and is not killed."""
    process = subprocess.run([*command.split(), *paths], cwd=folder, capture_output=True)
    assert process.returncode >= 0, process.stderr
    if process.returncode > 0:
        raise ferrule.Error((process.stdout + process.stderr).decode())
    return process.stdout


def run_on_aarch64(model, inputs, folder):
    ferrule.compile(model, "aarch64").save(folder / "model.so")
    # The runner takes them in order, and a blob may be sorted by name.
    numbered = {f"{i:04}": x for i, x in enumerate(inputs.values())}
    (folder / "inputs.bin").write_bytes(tvm.save_param_dict(numbered))
    emulator = "qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu"
    runner = RUNNERS / "harness" / "aarch64" / "bin" / "artifact_runner"
    results = tvm.load_param_dict(execute(folder, emulator, runner, "model.so", "inputs.bin", "1"))
    return [results[str(i)].numpy() for i in range(len(results))]


def run_on_board(model, inputs, folder):
    try:
        tvm.build(model, "cortex-m4").export_object(folder)
    except ferrule.Error as error:
        if "the graph executor cannot run" not in str(error):
            raise
        pytest.skip("the C runtime has no virtual machine")
    outputs = blank_outputs(folder)
    (folder / "inputs.bin").write_bytes(tvm.save_param_dict(inputs))
    describe_outputs(folder, outputs)
    linker = (
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard --specs=rdimon.specs "
        "-Wl,--section-start=.vectors=0 -o firmware.elf kernels.o"
    )
    execute(folder, linker, RUNNERS / "firmware" / "board_runner.o", "-lm")
    execute(folder, "qemu-system-arm -M mps2-an386 -display none -semihosting -kernel firmware.elf")
    return read_outputs(folder, outputs)


def run_anywhere(model, inputs, place):
    """`place` is a target, or "vm" for the virtual machine. `inputs` is a dict, in their order."""
    if place == "vm":
        return ferrule.compile(model, executor="vm").run(inputs)
    if place not in ("aarch64", "cortex-m4"):
        compiled = ferrule.compile(model, place)
        try:
            return compiled.run(inputs)
        except ferrule.Error as error:
            if place.startswith("x86") and "this CPU" in str(error):
                pytest.skip(str(error))
            raise
    with tempfile.TemporaryDirectory() as folder:
        run = run_on_aarch64 if place == "aarch64" else run_on_board
        return run(model, {name: np.asarray(x) for name, x in inputs.items()}, Path(folder))


PLACES = ["x86-64-v2", "x86-64-v3", "x86-64-v4", "vm", "opencl", "aarch64", "cortex-m4"]
