"""Real TVM's executables, run on stand-ins for their kernels and compared with TVM's results."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tvm_cases import EXECUTABLES, STORE, check_arrays, check_value, each_of, inputs_of, needs_cases

import ferrule
from ferrule import tvm

pytestmark = needs_cases


@pytest.fixture(scope="module")
def link(execute, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    execute(
        "cc",
        "-c",
        "-fPIC",
        Path(__file__).with_name("fixture_kernels.c"),
        "-o",
        folder / "kernels.o",
    )

    def link(name, *sources):
        execute("cc", "-shared", folder / "kernels.o", *sources, "-lm", "-o", folder / name)
        return folder / name

    return link


@pytest.fixture(scope="module")
def kernels(link):
    return tvm.load_module(link("kernels.so"))


def load(folder, lib=None):
    return tvm.Executable.load_exec((folder / "code.ro").read_bytes(), lib)


def check(machine, folder):
    check_value(machine.run(**inputs_of(folder)), folder)


@each_of(EXECUTABLES)
def test_gives_tvms_result(folder, kernels):
    executable = load(folder, kernels)
    if (folder / "consts.bin").exists():
        with pytest.raises(ferrule.Error, match="late-bound constant 'const_2' is missing"):
            tvm.VirtualMachine(executable, tvm.cpu())
        executable.load_late_bound_consts(folder / "consts.bin")
    check(tvm.VirtualMachine(executable, tvm.cpu()), folder)


@each_of(EXECUTABLES)
def test_runs_as_a_model(folder, link, tmp_path):
    for path in [link("copy.so"), *folder.glob("*.ro"), *folder.glob("consts.bin")]:
        shutil.copyfile(path, tmp_path / path.name)
    (results,) = ferrule.load(tmp_path).run(inputs_of(folder))
    check_arrays(results, folder)


@each_of(EXECUTABLES)
def test_saves_the_same_bytes_and_sees_the_same_code(folder, cli):
    executable = load(folder)
    assert executable.save() == ((folder / "code.ro").read_bytes(), None)

    listing = (folder / "bytecode.txt").read_text()
    headings = re.findall(r"VM Function\[\d+\]: (\w+)\((.*)\)", listing)
    assert headings == [
        (name, ", ".join(executable.get_function_params(name))) for name in executable.globals
    ]
    description = json.loads(cli("inspect", folder, "--json"))["executable"]
    assert description == executable.describe()
    opcodes = [step["opcode"] for function in description["functions"] for step in function["code"]]
    assert opcodes == re.findall(r"^ *\d+: .*# (\w+)", listing, re.MULTILINE)


def test_tvms_loop_runs_a_million_turns_in_a_few_kilobytes(kernels):
    limits = ferrule.Limits(max_call_depth=2, max_memory_bytes=8192)
    for folder in STORE.glob("fixtures*/vm_while_loop"):
        machine = tvm.VirtualMachine(load(folder, kernels), tvm.cpu(), limits=limits)
        assert machine.run(1_000_000, np.float32([1, 2, 0])).numpy().tolist() == [1e6, 2e6, 0]


def test_runaway_recursion_stops_and_the_machine_still_runs(kernels):
    machine = tvm.VirtualMachine(load(STORE / "fixtures" / "vm_recursion", kernels), tvm.cpu())
    with pytest.raises(ferrule.Error, match=r"recursion is too deep.*max_call_depth, is 250000"):
        machine.run(-1)
    assert machine.run(5).numpy() == 120


def test_a_one_file_library_from_tvm(link, tmp_path):
    folder = STORE / "fixtures-0.14" / "vm_straight"
    blob = ", ".join(map(str, (folder / "mblob.bin").read_bytes()))
    (tmp_path / "blob.c").write_text(f"const unsigned char __tvm_dev_mblob[] = {{{blob}}};")
    module = tvm.load_module(link("bundle.so", tmp_path / "blob.c"))
    assert tvm.Executable(module).save()[0] == (folder / "code.ro").read_bytes()
    check(tvm.VirtualMachine(module, tvm.cpu()), folder)


def test_params_files_come_back_as_they_were():
    for path in [*STORE.glob("*/*/params.bin"), *STORE.glob("*/*/consts.bin")]:
        assert tvm.save_param_dict(tvm.load_param_dict(path.read_bytes())) == path.read_bytes()
