"""ferrule.tvm's graph executor and tensors, as TVM's deployment scripts use them."""

import copy
import gc

import numpy as np
import pytest
import tvm_files
from onnx import helper
from onnx_models import floats, model_of, refused
from tvm_files import GRAPH, P0, P1, PARAMS, X, check_result, params_blob

import ferrule
from ferrule import tvm
from ferrule.tvm.contrib import graph_executor
from ferrule.tvm.runtime import vm


@pytest.fixture(scope="module")
def lib(tvm_library, tmp_path_factory):
    return tvm.runtime.load_module(tvm_library(tmp_path_factory.mktemp("lib") / "lib.so"))


@pytest.fixture
def module(lib):
    module = graph_executor.create(GRAPH, lib, tvm.device("llvm -mcpu=generic", 0))
    module.load_params(bytearray(params_blob({**PARAMS, "folded_away": X})))
    return module


def test_what_it_says_of_itself(module):
    assert (module.get_num_inputs(), module.get_num_outputs()) == (3, 1)
    assert [module.get_input_index(name) for name in ("x", "p1", "y")] == [0, 2, -1]
    assert module.get_input_info() == ({"x": (1, 6)}, {"x": "float32"})
    np.testing.assert_array_equal(module.get_input("p1").numpy(), P1)
    assert not module.get_input(0).numpy().any()


def test_each_way_to_give_an_input(module):
    for give in [
        lambda x: module.set_input("x", x),
        lambda x: module.set_input(0, tvm.nd.array(x, tvm.cpu())),
        lambda x: module.set_input(x=tvm.NDArray(x), folded_away=x),
        lambda x: module.set_input("x", x.astype(np.float64)),
        lambda x: module.set_input("x", x.tolist()),
        lambda x: module.set_input("x", np.repeat(x, 2, axis=1)[:, ::2]),
        lambda x: module.get_input("x").copyfrom(x),
        lambda x: module.module["set_input"]("x", x),
    ]:
        x = module.get_input(0).numpy() + X
        give(x)
        module["run"]()
        check_result(module.get_output(0), x)


def test_an_output_is_a_view_unless_it_is_copied_out(lib):
    module = tvm.create(GRAPH, lib, [tvm.cpu()], threads=1)
    module.run(x=X, **PARAMS)
    view, out = module.get_output(0), tvm.nd.empty((1, 6))
    assert module.get_output(0, out) is out
    module.run(x=-X)
    del module
    gc.collect()
    check_result(out)
    check_result(view, -X)


def test_a_bad_parameter_is_refused_and_the_old_ones_stay(module):
    for bad, message in [
        (P1.T, r"parameter 'p1' is float32 \[6, 1\], but the graph expects float32 \[1, 6\]"),
        (P1.view(np.int32), "parameter 'p1' is int32"),
        (P1.astype(np.float64), "parameter 'p1' is float64"),
    ]:
        with refused(message):
            module.load_params(params_blob({"p0": P1, "p1": bad}))
        with refused(message):
            module.set_input(p0=P1, p1=bad)
    with refused("cut short"):
        module.load_params(params_blob({"p0": P1, "p1": P0})[:-1])
    module.run(x=X)
    check_result(module.get_output(0))


def test_inputs_can_be_swapped_through_their_views(module):
    module.run(x=X, p0=module.get_input("p1"), p1=module.get_input("p0"))
    check_result(module.get_output(0), X, P1, P0)


def test_shared_parameters_are_the_same_tensors(module, lib):
    other = tvm.create(GRAPH, lib, tvm.cpu())
    other.share_params(module, params_blob(PARAMS))
    module.set_input(p1=P0)
    other.run(x=X)
    check_result(other.get_output(0), X, P0, P0)


def test_zero_copy(module):
    x, out = tvm.nd.array(X), np.zeros((1, 7), np.float32)[:, 1:]
    module["set_input_zero_copy"]("x", x)
    module.set_output_zero_copy(0, out)
    x[:] = -X
    module.run()
    check_result(out, -X)
    module.run(x=X)
    check_result(out)
    np.testing.assert_array_equal(x.numpy(), -X)

    module.set_input_zero_copy(x=out)
    with refused("overlaps"):
        module.run()
    with refused("must be compact"):
        module.set_input_zero_copy("x", np.zeros((1, 12), np.float32)[:, ::2])


def test_benchmarks_run_the_graph(module):
    assert len(module.benchmark(tvm.cpu(), repeat=3, end_to_end=True, x=X).results) == 3
    check_result(module.get_output(0))
    assert len(module.module.time_evaluator("run", tvm.cpu(), number=1, repeat=2)().results) == 2


def test_bad_calls(module, lib):
    for call, message in [
        (lambda: module.set_input("y", X), r"no input 'y'; it takes \['x'\]"),
        (lambda: module.run(y=X), "no input 'y'"),
        (lambda: module.set_input(3, X), "from 0 to 2"),
        (lambda: module.set_input("x", X.T), r"input 'x' is float32 \[6, 1\]"),
        (lambda: module.set_input("x", None), "input 'x' is not an array"),
        (lambda: module.get_output(-1), "from 0 to 0"),
        (lambda: module.get_output(0, tvm.nd.empty((6,))), "cannot be copied"),
        (lambda: module.get_output(0, tvm.nd.empty((1, 6), "int32")), "cannot be copied"),
        (lambda: module.load_params("params.bin"), "must be bytes"),
        (lambda: module["absent"], "no function 'absent'"),
        (lambda: lib["default"], "holds only kernels"),
        (lambda: tvm.GraphModule(lib), "is made from"),
        (lambda: tvm.create(GRAPH[:-1], lib, tvm.cpu()), "invalid JSON"),
        (lambda: tvm.create(GRAPH.replace("_add", "_sub"), lib, tvm.cpu()), "not in the library"),
        (lambda: tvm.create(GRAPH, "lib.so", tvm.cpu()), "a module with kernels"),
        (lambda: tvm.create(GRAPH, lib, tvm.cuda(99)), "must be ferrule.tvm.cpu"),
        (lambda: tvm.device("vulkan"), "no device 'vulkan'"),
        (lambda: tvm.nd.empty((2**62, 4)), "there can be no tensor"),
        (lambda: tvm.nd.array(["text"]), "not an array of numbers"),
    ]:
        with refused(message):
            call()


def test_factories(tvm_library, tmp_path):
    blob = tvm_files.module_blob(GRAPH, PARAMS, name="net")
    path = tvm_library(tmp_path / "net.so", tvm_files.c_array("__tvm_dev_mblob", blob))
    bundle = tvm.Module.from_bytes(path.read_bytes())
    assert bundle.type_key == "GraphExecutorFactory"
    for factory in (bundle, tvm.GraphExecutorFactoryModule(GRAPH, bundle, PARAMS, "net")):
        first, second = (tvm.GraphModule(factory[name](tvm.cpu())) for name in ("net", "default"))
        second.run(x=X, p0=P1)
        first.run(x=X)
        check_result(first.get_output(0))
        with refused("its graph is 'net'"):
            factory["other"]


def test_ferrules_own_files(tmp_path, cli):
    x, weights = floats(3, 8), floats(8, 20)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    source = tmp_path / "model.onnx"
    source.write_bytes(model_of(nodes, {"x": [3, 8]}, weights={"w": weights}).SerializeToString())
    folder = tmp_path / "folder"
    cli("compile", source, "-o", tmp_path / "model.so")
    cli("compile", source, "-o", folder, "--emit", "tvm")
    (expected,) = ferrule.load(folder).run([x])

    kernels = tvm.load_module(folder / "kernels.so")
    parts = tvm.create((folder / "graph.json").read_text(), kernels, tvm.cpu())
    parts.load_params((folder / "params.bin").read_bytes())
    whole = [tvm.load_module(it)["default"](tvm.cpu()) for it in (folder, tmp_path / "model.so")]
    for module in (parts, *whole):
        assert module.get_input_info()[0] == {"x": (3, 8)}
        module.run(x=x)
        np.testing.assert_array_equal(module.get_output("y").numpy(), expected)
    with refused("different models"):
        tvm.create(tvm_files.graph_json({"x": X}, []), kernels, tvm.cpu())


def test_writing_to_a_tensor_leaves_its_copies_and_the_machines_values_alone():
    code = tvm_files.bytecode({"main": (["x"], [(1, 0)])})
    machine = vm.VirtualMachine(vm.Executable.load_exec(code), tvm.cpu())
    given = tvm.nd.array(X)
    result = machine.run(given)
    duplicate = copy.copy(given)
    given.copyfrom(P0)
    result[:] = P1
    for tensor, expected in [(machine.run(), X), (duplicate, X), (given, P0), (result, P1)]:
        np.testing.assert_array_equal(tensor.asnumpy(), expected)
    machine.invoke_with_outputs("main", {"x": result}, [given])
    np.testing.assert_array_equal(given.copyto(tvm.cpu()).numpy(), P1)

    shared = np.zeros(2)
    tvm.nd.from_dlpack(shared).copyfrom([1, 2])
    assert shared.tolist() == [1, 2]
