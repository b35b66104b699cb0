"""Each form that TVM gave a built model, through ferrule.load and the command."""

import json
import pickle
import sys

import numpy as np
import pytest
import tvm_files
from onnx_models import assert_same, refused
from tvm_files import GRAPH, P0, P1, PARAMS, X, c_array, check_result, graph_json, module_blob

import ferrule
from ferrule import tvm

RET, INVOKE_PACKED, ALLOC_TENSOR, ALLOC_ADT, LOAD_CONSTI, ALLOC_STORAGE = 1, 4, 5, 7, 14, 16

# main(a, b) = (a + b, (a,)), for float32 [1, 6].
CODE = tvm_files.bytecode(
    {
        "main": (
            ["a", "b"],
            [
                (LOAD_CONSTI, 24, 2),
                (ALLOC_STORAGE, 2, 64, 2, 32, 1, 0, 0, 3),
                (LOAD_CONSTI, 0, 2),
                (ALLOC_TENSOR, 3, 2, 2, 32, 1, 2, 3, 1, 6),
                (INVOKE_PACKED, 0, 3, 1, 0, 1, 3),
                (ALLOC_ADT, 0, 1, 2, 0),
                (ALLOC_ADT, 0, 2, 2, 3, 2),
                (RET, 2),
            ],
        )
    },
    kernels=["add"],
)
SORT = "tvm.contrib.sort.argsort"


@pytest.fixture
def bundle(tvm_library, tmp_path):
    def link(graph=GRAPH, params=PARAMS, *sources, code=None, **options):
        blob = c_array("__tvm_dev_mblob", module_blob(graph, params, code))
        return tvm_library(tmp_path / "bundle.so", blob, *sources, **options)

    return link


@pytest.fixture
def sorter(bundle):
    def load(like, **options):
        graph = graph_json({"x": like}, [("argsort", [0], like.astype(np.int32))])
        return ferrule.load(bundle(graph, {}, **options))

    return load


def test_a_folder_with_other_names(tvm_library, tmp_path, cli):
    tvm_library(tmp_path / "deploy_lib.so")
    with refused("cannot read .*graph.json or code.ro"):
        ferrule.load(tmp_path)
    with refused("holds only kernels"):
        ferrule.load(tmp_path / "deploy_lib.so")
    (tmp_path / "deploy_graph.json").write_text(GRAPH)
    (tmp_path / "labels.json").write_text("[]")
    check_result(*ferrule.load(tmp_path).run({"x": X, **PARAMS}))
    (tmp_path / "deploy_param.params").write_bytes(tvm_files.params_blob(PARAMS))
    check_result(*ferrule.load(tmp_path).run([X]))
    assert "nn_softmax" in cli("inspect", tmp_path)
    tvm_library(tmp_path / "other.so")
    with refused("deploy_lib.so or .*other.so could be the model's"):
        ferrule.load(tmp_path)


def test_a_bundle(bundle, tmp_path, cli):
    path = bundle()
    model = ferrule.load(path)
    for loaded in (model, pickle.loads(pickle.dumps(model)), ferrule.load(tmp_path)):
        check_result(*loaded.run({"x": X}))
    np.save(tmp_path / "x.npy", X)
    cli("run", path, "--input", f"x={tmp_path}/x.npy", "-o", tmp_path / "out.npz")
    check_result(np.load(tmp_path / "out.npz")["output0"])
    assert json.loads(cli("inspect", path, "--json"))["format"] == "bundle"


def test_a_blob_may_hold_no_model(tvm_library, tmp_path):
    def link(*records):
        blob = tvm_files.string(tvm_files.vector([*map(tvm_files.string, records)]))
        return tvm_library(tmp_path / "kernels.so", c_array("__tvm_dev_mblob", blob))

    module = tvm.create(GRAPH, tvm.load_module(link("_lib")), tvm.cpu())
    module.run(x=X, **PARAMS)
    check_result(module.get_output(0))
    (tmp_path / "graph.json").write_text(GRAPH)
    link("_lib", "cuda")
    with refused("unsupported kind 'cuda'"):
        ferrule.load(tmp_path)


def test_a_folder_never_runs_on_weights_that_were_not_given(bundle, tmp_path):
    def result():
        module = tvm.load_module(tmp_path)["default"](tvm.cpu())
        module.run(x=X)
        return module.get_output(0)

    bundle()
    (tmp_path / "newer.params").write_bytes(tvm_files.params_blob({"p1": P0}))
    check_result(result(), p1=P0)
    (tmp_path / "newer.params").unlink()
    (tmp_path / "model.json").write_text(GRAPH)
    check_result(result())
    (tmp_path / "model.json").write_text(GRAPH.replace("_add", "_multiply"))
    with refused("parameter 'p0' is missing"):
        result()


def test_parameters_begin_at_p0(bundle):
    graph = graph_json({"p2": X, "p0": P0}, [("add", [0, 1], X)])
    module = tvm.load_module(bundle(graph, {"p0": P0}))["default"](tvm.cpu())
    assert module["get_input_info"]() == {"shape": {"p2": (1, 6)}, "dtype": {"p2": "float32"}}


def test_inspecting_a_bundle_runs_none_of_its_code(bundle, cli):
    trap = "__attribute__((constructor)) static void trap(void) { __builtin_trap(); }"
    assert "a library that TVM exported" in cli("inspect", bundle(GRAPH, PARAMS, trap))


def test_damaged_bundles(bundle, tvm_library, tmp_path):
    with refused(r"parameter 'p0' is float32 \[6\], but the graph expects float32 \[1, 6\]"):
        ferrule.load(bundle(GRAPH, {"p0": P0[0]}))
    blob = module_blob(GRAPH, PARAMS)
    for damaged, message in [
        (tvm_files.word(2**40) + blob[8:], "cut short"),
        (blob.replace(b"_lib", b"cuda"), "unsupported kind 'cuda'"),
    ]:
        with refused(f"bad.so: .*{message}"):
            ferrule.load(tvm_library(tmp_path / "bad.so", c_array("__tvm_dev_mblob", damaged)))


def test_bytecode_as_a_model(bundle, tvm_library, tmp_path, cli, cli_error):
    folder = tmp_path / "folder"
    folder.mkdir()
    tvm_library(folder / "lib.so")
    (folder / "code.ro").write_bytes(CODE)
    np.save(tmp_path / "x.npy", X)
    for path in (folder, bundle(code=CODE)):
        model = ferrule.load(path)
        assert [(it.name, it.shape) for it in model.inputs] == [("a", None), ("b", None)]
        np.testing.assert_array_equal(model.run({"b": P0, "a": X})[0], [X + P0, X])
        with refused("input 'b' is missing"):
            model.run({"a": X})
        inputs = [f"--input={name}={tmp_path}/x.npy" for name in "ba"]
        cli("run", path, *inputs, "-o", tmp_path / "out.npz")
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["output/0"], X + X)
        assert "invoke_packed" in cli("inspect", path)
        assert "no declared type" in cli_error("bench", path, "--shape=a=1,6", "--shape=b=1,6")


@pytest.mark.parametrize("offset", [0, 4])
def test_linked_parameters_are_never_loaded_over(bundle, offset):
    path = bundle(GRAPH, {"p0": P1, "p1": P1}, tvm_files.linked_params({1: P0}, offset))
    check_result(*ferrule.load(path).run([X]))
    module = tvm.load_module(path)["default"](tvm.cpu())
    with refused("'p0' is linked into the library"):
        module.set_input(p0=P1, p1=P0)
    module.run(x=X, p0=P0)
    check_result(module.get_output(0))


def test_a_graph_cannot_claim_more_than_is_linked(bundle):
    vast = np.broadcast_to(np.float32(0), 2**20)
    graph = graph_json({"p0": vast}, [("negative", [0], vast)])
    with refused("has fewer than the graph's 4194304 bytes"):
        ferrule.load(bundle(graph, {}, tvm_files.linked_params({0: P0})))


@pytest.mark.parametrize(
    "listing",
    [
        tvm_files.crt_registry(1),
        tvm_files.crt_registry(2),
        tvm_files.crt_registry(2, tvm_files.KERNEL_NAMES * 20),
        tvm_files.system_library(),
    ],
    ids=["u8", "u16", "over 255", "system library"],
)
def test_kernels_that_are_listed_but_not_exported(bundle, listing):
    path = bundle(GRAPH, PARAMS, listing, by_name=True, export_kernels=False)
    first, second = ferrule.load(path), ferrule.load(path)
    check_result(*first.run([X]))
    check_result(*second.run([X]))


def test_imports_by_name_bind_to_this_runtime_whatever_else_is_loaded(
    bundle, execute, tmp_path, cli_error
):
    (tmp_path / "other.c").write_text("void TVMAPISetLastError(void) { __builtin_trap(); }")
    execute("cc", "-shared", "-fPIC", tmp_path / "other.c", "-o", tmp_path / "other.so")
    path = bundle(graph_json({}, [("add", [], X)]), {}, by_name=True)
    assert "the number of arguments is wrong" in cli_error("run", path, "-o", tmp_path / "out.npz")
    script = f"""if True:
        import ctypes, ferrule
        ctypes.CDLL("{tmp_path}/other.so", ctypes.RTLD_GLOBAL)
        ferrule.load("{path}").run([])
    """
    assert "arguments is wrong" in execute(sys.executable, "-c", script, status=1).stderr
    script = f"""if True:
        import ctypes, ferrule
        model = ferrule.load("{path}")
        assert not hasattr(ctypes.CDLL(None), "TVMAPISetLastError")
    """
    execute(sys.executable, "-c", script)


def test_float16_conversions_round_as_numpy_does(bundle):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    other = np.random.default_rng(1).permutation(every)
    graph = graph_json({"a": every, "b": every}, [("multiply", [0, 1], every)])
    with np.errstate(all="ignore"):
        expected = (every.astype(np.float32) * other).astype(np.float16)
    (product,) = ferrule.load(bundle(graph, {})).run([every, other])
    np.testing.assert_array_equal(product, expected, strict=True)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
)
def test_argsort_is_stable(sorter, dtype, by_name):
    x = np.random.default_rng(2).integers(-9, 9, (3, 50)).astype(dtype)
    (order,) = sorter(x, by_name=by_name).run([x])
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


def test_python_functions_serve_kernels(sorter, execute, tmp_path):
    sorter(X)
    # The registry belongs to the process, and there is no way to put the built-in function back.
    script = f"""if True:
        import ferrule, numpy as np, pytest
        from ferrule import tvm
        model, x, kept = ferrule.load("{tmp_path}/bundle.so"), np.float32([[3, 1, 2, 6, 5, 4]]), []
        assert model.run([x])[0].tolist() == [[1, 2, 0, 5, 4, 3]]
        with pytest.raises(ferrule.Error, match="registered already"):
            tvm.register_func("{SORT}", print)

        @tvm.register_func("{SORT}", override=True)
        def descending(data, out, axis, is_ascending):
            kept.extend([data, axis, is_ascending])
            out.copyfrom(np.argsort(-data.numpy(), axis))

        assert model.run([x])[0].tolist() == [[3, 4, 5, 0, 2, 1]]
        assert (kept[0].numpy() == x).all() and kept[1:] == [-1, 1]
        tvm.register_func("{SORT}", lambda *arguments: 1 / 0, override=True)
        with pytest.raises(ferrule.Error, match="'{SORT}' raised ZeroDivisionError"):
            model.run([x])
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        def interrupted(*arguments):
            raise KeyboardInterrupt

        tvm.register_func("{SORT}", interrupted, override=True)
        with pytest.raises(KeyboardInterrupt):
            while True:
                try:
                    model.run([x])
                except ferrule.Error:
                    pass
        tvm.remove_global_func("{SORT}")
        with pytest.raises(ferrule.Error, match="'{SORT}', but no such function is registered"):
            model.run([x])
        tvm.register_func("{SORT}", descending)
    """
    assert execute(sys.executable, "-c", script).stderr == ""


def test_a_function_may_get_one_tensor_as_its_output_and_its_input(bundle):
    source = """
        extern int (*__TVMBackendGetFuncFromEnv)(), (*__TVMFuncCall)();
        int tvmgen_default_fused_twice(void** args) {
          void *function, *result, *both[] = {args[0], args[0]};
          int codes[] = {7, 7, 4};
          return __TVMBackendGetFuncFromEnv(0, "test.fill", &function) ||
                 __TVMFuncCall(function, both, codes, 2, &result, &codes[2]);
        }"""
    tvm.register_func("test.fill", lambda out, _: out.copyfrom(P0))
    model = ferrule.load(bundle(graph_json({}, [("twice", [], X)]), {}, source))
    assert_same(model.run([]), [P0])
    tvm.remove_global_func("test.fill")


def test_a_script_for_the_virtual_machine(bundle):
    machine = tvm.VirtualMachine(tvm.runtime.load_module(bundle(code=CODE), "so"), tvm.cpu())
    machine.set_input("main", a=X, b=P0, folded_away=P1)
    assert str(machine.invoke(func_name="main")[0]) == str(X + P0)
    timing = machine.module.time_evaluator("invoke", tvm.cpu(), 2, 3)("main")
    assert len(timing.results) == 3
    assert machine.benchmark(device=tvm.cpu(), limit_zero_time_iterations=5).mean > 0
    with pytest.raises(RuntimeError, match="no parameter 'c'") as raised:
        machine.run(a=X, c=X)
    assert raised.type is tvm.error.TVMError
    assert (tvm.cuda(99).exist, tvm.runtime.enabled("llvm")) == (False, True)
