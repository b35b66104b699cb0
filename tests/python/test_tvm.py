"""ferrule.tvm, on compiled models and on bytecode that is written here."""

import json
import pickle
import signal
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from onnx_models import floats, model_of, refused
from tvm_files import bytecode

import ferrule
from ferrule import tvm

RET, INVOKE_CLOSURE, ALLOC_ADT, ALLOC_CLOSURE, GET_FIELD, GOTO, ALLOC_STORAGE = (
    1,
    3,
    7,
    8,
    9,
    12,
    16,
)

FUNCTIONS = {
    "main": (["a", "b"], [(ALLOC_ADT, -5, 2, 2, 1, 0), (RET, 2)]),
    "same": (["x"], [(RET, 0)]),
    "bind": (["a"], [(ALLOC_CLOSURE, 0, 1, 1, 0), (RET, 1)]),
    "apply": (["f", "x"], [(INVOKE_CLOSURE, 0, 1, 2, 1), (RET, 2)]),
    "first": (["pair"], [(GET_FIELD, 0, 0, 1), (RET, 1)]),
    "spin": ([], [(GOTO, 1), (GOTO, -1)]),
    "allocate": (["n"], [(ALLOC_STORAGE, 0, 64, 2, 32, 1, 0, 0, 1), (RET, 1)]),
}


CODE = bytecode(FUNCTIONS)
WEIGHTS = floats(8, 20)
X = floats(3, 8)


@pytest.fixture
def machine():
    return tvm.VirtualMachine(tvm.Executable.load_exec(CODE), tvm.cpu())


@pytest.fixture(scope="module")
def source():
    return model_of(
        [helper.make_node("MatMul", ["x", "w"], ["y"], name="product")],
        {"x": ["n", 8]},
        weights={"w": WEIGHTS},
    )


@pytest.fixture(scope="module")
def model(source):
    return ferrule.compile(source)


def check(executable):
    result = tvm.VirtualMachine(executable, tvm.cpu()).run(X)
    np.testing.assert_allclose(result.numpy(), X @ WEIGHTS, atol=1e-5)


def test_arguments_go_by_position_or_name(machine):
    for result in [
        machine.run(1, 2.5),
        machine.run(b=2.5, a=1),
        machine.run(2.5, a=1),
        machine.run(),
    ]:
        assert result.tag == -5
        assert [(field.dtype, field.numpy()) for field in result] == [
            ("float32", 2.5),
            ("int32", 1),
        ]
    assert [machine.get_input_index(name) for name in ("b", "c")] == [1, -1]


def test_inputs_are_copied_and_kept(machine):
    x = np.arange(6).reshape(2, 3).T
    machine.set_one_input("main", a=x)
    with refused("argument 'b' of 'main' has not been set"):
        machine.invoke_stateful("main")
    machine.set_one_input("main", 1, True)
    x[...] = 0
    machine.invoke_stateful("main")
    flag, kept = machine.get_outputs()
    assert (flag.dtype, kept.shape) == ("bool", (3, 2))
    kept.numpy()[...] = 0
    for array in (np.asarray(kept), np.from_dlpack(kept), pickle.loads(pickle.dumps(kept)).numpy()):
        assert array.tolist() == [[0, 3], [1, 4], [2, 5]]

    outputs = [np.float32([0]), np.zeros((), np.int32)]
    machine.invoke_with_outputs("main", {"a": 7, "b": np.float32([8])}, outputs)
    assert outputs == [8, 7]
    assert len(machine.benchmark(tvm.cpu(), 1, 2, repeat=3).results) == 3


def test_tuples_adts_and_closures_go_in_and_out(machine):
    result = machine.invoke("same", (1, [2, tvm.ADT(9, [3])]))
    assert (result.tag, len(result), result[-1][1].tag, result[1][1][0].numpy()) == (0, 2, 9, 3)
    with pytest.raises(IndexError):
        result[2]

    closure = machine.invoke("bind", 1)
    assert isinstance(closure, tvm.Closure)
    for result in (closure(2), machine.invoke("apply", closure, 2), tvm.ADT(0, [closure])[0](2)):
        assert [field.numpy() for field in result] == [2, 1]


def test_a_long_list_needs_no_recursion(machine):
    chain, item = tvm.ADT(1, []), tvm.NDArray(4)
    for _ in range(100_000):
        chain = tvm.ADT(0, [item, chain])
    assert machine.invoke("first", chain).numpy() == 4
    assert repr(chain) == "<ferrule.tvm.ADT with tag 0 and 2 fields>"


def test_threads_share_a_machine(machine):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: int(machine.invoke("same", n).numpy()), range(500))
        assert list(results) == list(range(500))


def test_bad_calls_are_errors_and_the_machine_still_runs(machine):
    endless = []
    endless.append(endless)
    for call, message in [
        (lambda: machine.get_outputs(), "no function has been called"),
        (lambda: machine.invoke("absent"), "no function 'absent'"),
        (lambda: machine.invoke(None), "must be a string"),
        (lambda: machine.run(1), "'main' takes 2 arguments"),
        (lambda: machine.run(1, c=2), "no parameter 'c'"),
        (lambda: machine.run(1, None), "argument 'b' must be a NumPy array"),
        (lambda: machine.run(1, np.array(["text"])), "argument 'b' has type <U4"),
        (lambda: machine.run(1, 2**31), "argument 'b' must be an integer from"),
        (lambda: machine.run(endless, 1), "argument 'a' is nested"),
        (lambda: machine.invoke("first", 1), "holds a tensor, not an ADT"),
        (lambda: machine.invoke("bind", 1)(), "takes 1 argument"),
        (lambda: machine.invoke("allocate", np.int64(2**60)), "max_memory_bytes"),
        (lambda: machine.invoke("spin"), "max_steps, is 100000000"),
        (lambda: tvm.VirtualMachine(CODE, tvm.cpu()), "not bytes"),
        (
            lambda: tvm.VirtualMachine(tvm.Executable.load_exec(CODE), "cuda"),
            "must be ferrule.tvm.cpu",
        ),
    ]:
        with refused(message):
            call()
    assert machine.invoke("same", 3).numpy() == 3


def test_ctrl_c_ends_an_endless_loop(execute, tmp_path):
    (tmp_path / "code.ro").write_bytes(CODE)
    script = f"""if True:
        import ferrule, signal
        from ferrule import tvm
        limits = ferrule.Limits(max_steps=2**62)
        machine = tvm.VirtualMachine(tvm.load_module("code.ro"), tvm.cpu(), limits=limits)
        signal.signal({signal.SIGALRM}, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            machine.invoke("spin")
        except KeyboardInterrupt:
            print(machine.invoke("same", 3).numpy())
    """
    assert execute(sys.executable, "-c", script, cwd=tmp_path, timeout=120).stdout == "3\n"


def test_introspection():
    executable = tvm.Executable.load_exec(CODE)
    assert executable.globals == list(FUNCTIONS)
    assert executable.get_function_params("apply") == ["f", "x"]
    assert executable.get_function_arity("spin") == 0
    assert "@main(a, b), 4 registers\n  0  $2 = alloc_data tag -5 ($1, $0)\n" in executable.bytecode
    assert executable.virtual_devices == "device 0: cpu(0), the host\n"
    assert "instructions: 13 (6 ret, " in executable.stats
    assert executable.lib is None


def test_files_that_are_cut_damaged_or_unknown(tmp_path, cli_error):
    path = tmp_path / "code.ro"
    for code, message in [
        (CODE[:-3], "cut short"),
        (CODE[:-1] + b"x", "damaged"),
        (bytecode(FUNCTIONS, "0.99.0"), 'unknown version "0.99.0"'),
        (bytecode({"main": ([], [(RET, 4)])}), "register 4"),
    ]:
        with refused(message):
            tvm.Executable.load_exec(code)
        path.write_bytes(code)
        with refused(f"code.ro: .*{message}"):
            tvm.load_module(path)
        assert message in cli_error("inspect", path)


def test_a_vmexecutable_file_is_one_string(tmp_path, cli, cli_error):
    path = tmp_path / "module.VMExecutable"
    tvm.Executable.load_exec(CODE).mod.save(path)
    assert path.read_bytes() == struct.pack("<Q", len(CODE)) + CODE
    executable = tvm.Executable(tvm.load_module(path))
    assert executable.save()[0] == CODE
    assert json.loads(cli("inspect", path, "--json")) == {
        "format": "executable",
        "executable": executable.describe(),
    }
    assert "$2 = invoke_closure $0($1)" in cli("inspect", path)
    assert "bytecode has neither" in cli_error("inspect", path, "--svg", tmp_path / "a.svg")
    assert "a VM executable" in cli_error("run", path, "-o", tmp_path / "out.npz")


def test_the_executable_inside_an_artifact(model, tmp_path, cli):
    model.save(tmp_path / "model.so")
    executable = tvm.Executable(tvm.load_module(tmp_path / "model.so"))
    check(executable)
    check(model)
    assert executable.get_function_params("main") == ["x"]
    assert executable.primitive_ops[0] in executable.primitives
    assert "float32" in executable.constants
    listing = cli("inspect", tmp_path / "model.so")
    assert all(part in listing for part in ("[n, 8]", "product", "invoke_packed"))
    assert (
        json.loads(cli("inspect", tmp_path / "model.so", "--json"))["executable"]
        == executable.describe()
    )

    executable.mod.export_library(tmp_path / "copy.so")
    assert (tmp_path / "copy.so").read_bytes() == (tmp_path / "model.so").read_bytes()
    code, lib = executable.save()
    lib.export_library(tmp_path / "lib.so")
    check(tvm.Executable.load_exec(code, tvm.load_module(tmp_path / "lib.so")))
    with refused("has no kernel library"):
        check(tvm.Executable.load_exec(code))


def test_the_executable_in_a_folder(source, tmp_path, cli):
    (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
    folder = tmp_path / "folder"
    cli("compile", tmp_path / "model.onnx", "-o", folder, "--emit", "tvm")
    check(tvm.load_module(folder))
    kernels = tvm.load_module(folder / "kernels.so")
    check(tvm.Executable.load_exec((folder / "code.ro").read_bytes(), kernels))
    assert "invoke_packed" in cli("inspect", folder)
    with refused("holds no bytecode"):
        check(kernels)


def test_what_is_read_as_bytecode_is_never_native_code(model, tmp_path):
    model.save(tmp_path / "code.ro")
    with refused("a shared library, not a VM executable"):
        tvm.load_module(tmp_path / "code.ro")
    with refused("a shared library, not a VM executable"):
        tvm.Executable.load_exec((tmp_path / "code.ro").read_bytes())


def test_a_graph_has_no_executable(source):
    with refused("no bytecode.*executor='vm'"):
        tvm.Executable(ferrule.compile(source, shapes={"x": (1, 8)}))


def test_late_bound_constants(model, tmp_path):
    executable = tvm.Executable(model)
    whole, lib = executable.save()
    executable.move_late_bound_consts(tmp_path / "consts", byte_limit=256)
    code, _ = executable.save()
    assert len(code) < len(whole) - 256
    with refused("only the compiler"):
        executable.mod.export_library(tmp_path / "stale.so")

    executable = tvm.Executable.load_exec(code, lib)
    ((name, weights),) = tvm.load_param_dict((tmp_path / "consts").read_bytes()).items()
    for call, message in [
        (lambda: check(executable), f"late-bound constant '{name}' is missing"),
        (lambda: executable.load_late_bound_consts(tmp_path / "absent"), "missing.*absent"),
        (lambda: executable.load_late_bound_consts_from_map({"other": X}), "do not match"),
        (lambda: executable.load_late_bound_consts_from_map({name: X}), "should be float32"),
        (
            lambda: executable.load_late_bound_consts_from_map({name: -weights.numpy()}),
            "another model",
        ),
    ]:
        with refused(message):
            call()
    executable.mod["load_late_bound_consts"](str(tmp_path / "consts"))
    check(executable)
    executable.load_late_bound_consts_from_map(executable.get_late_bound_consts(0))
    assert executable.save()[0] == whole


def test_param_dicts():
    params = {
        "größe": X.T,
        "flags": np.array([True, False]),
        "empty": np.zeros((0, 2), np.float16),
        "n": np.int64(3),
    }
    loaded = tvm.load_param_dict(tvm.save_param_dict(params))
    assert list(loaded) == list(params)
    for name, array in params.items():
        np.testing.assert_array_equal(loaded[name].numpy(), array, strict=True)
    with refused("cut short"):
        tvm.load_param_dict(tvm.save_param_dict(params)[:-1])
    with refused("must be a string"):
        tvm.save_param_dict({1: X})
