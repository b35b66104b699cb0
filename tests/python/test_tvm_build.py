"""ferrule.tvm.build(), and what the compiler writes for a given version of TVM."""

import json

import numpy as np
import onnx
import pytest
import sample_models
from c_backend import c_backend
from embedded import run_on_crt, run_on_micro
from onnx.helper import make_node
from onnx_models import assert_close, assert_same, floats, i64, model_of, onnx_runtime
from sample_models import IMAGE, A, B

import ferrule
from ferrule import tvm


@pytest.fixture(scope="module")
def built():
    return tvm.build(sample_models.residual_block(), "llvm", "block")


@pytest.fixture(scope="module")
def expected():
    return ferrule.compile(sample_models.residual_block()).run([IMAGE])


def outputs_of(module, **inputs):
    module.run(**inputs)
    return [module.get_output(i).numpy() for i in range(module.get_num_outputs())]


def kernels_of(built):
    nodes = json.loads(built.get_graph_json())["nodes"]
    return {node["attrs"]["func_name"] for node in nodes if node["op"] == "tvm_op"} - {"__nop"}


def test_the_parts_run_together(built, expected):
    graph, lib, params = built
    module = tvm.create(graph, lib, tvm.cpu())
    module.set_input(**params)
    assert_same(outputs_of(module, image=IMAGE), expected)
    assert_same(outputs_of(tvm.GraphModule(built["block"](tvm.cpu())), image=IMAGE), expected)


def test_the_parts_link_into_every_format(built, expected, tmp_path):
    built.export_library(tmp_path / "block.so")
    module = tvm.load_module(tmp_path / "block.so")["block"](tvm.cpu())
    assert_same(outputs_of(module, image=IMAGE), expected)
    for link_params in (False, True):
        built.export_folder(tmp_path / "folder", link_params=link_params)
        built.export_object(tmp_path / "object", link_params=link_params)
        stored = tvm.load_param_dict((tmp_path / "folder" / "params.bin").read_bytes())
        assert stored.keys() == (set() if link_params else built.get_params().keys())
        module = tvm.load_module(tmp_path / "folder")["block"](tvm.cpu())
        assert_same(outputs_of(module, image=IMAGE), expected)
        assert_same(run_on_micro(tmp_path / "folder", {"image": IMAGE}), expected)
        assert_same(run_on_crt(tmp_path / "object", {"image": IMAGE}), expected)


def test_storage_ids_are_the_graphs(built):
    graph = json.loads(built.get_graph_json())
    ids = graph["attrs"]["storage_id"][1]
    named = {graph["nodes"][n]["name"]: ids[graph["node_row_ptr"][n]] for n in graph["arg_nodes"]}
    del named["image"]
    assert built.param_storage_ids == named
    assert [*built.get_params()] == [f"p{i}" for i in range(len(named))]


def test_each_kernel_has_its_loops_and_its_metadata(built):
    assert built.lowered_ir.keys() == {built.target}
    assert built.lowered_ir[built.target].keys() == kernels_of(built)
    assert all("for " in loops for loops in built.lowered_ir[built.target].values())
    assert built.function_metadata.keys() == kernels_of(built) | {"__tvm_main__"}
    main = built.function_metadata["__tvm_main__"]
    weights = sum(value.numpy().nbytes for value in built.get_params().values())
    assert main.constant_sizes == {built.target: weights}
    assert all(
        main.workspace_sizes[built.target] >= info.workspace_sizes[built.target]
        for info in built.function_metadata.values()
    )


def test_metadata_of_a_subtraction():
    built = tvm.build(sample_models.difference(), "x86-64-v2")
    nothing = {"x86-64-v2": 0}
    info = tvm.FunctionInfo(6, {"x86-64-v2": 3 * 6 * 4}, nothing, nothing)
    assert [*built.function_metadata.values()] == [info, info]


def test_names_keep_two_models_apart():
    one, two = (kernels_of(tvm.build(sample_models.difference(), mod_name=n)) for n in ("a", "b"))
    assert [symbol[:10] for symbol in (*one, *two)] == ["ferrule_a_", "ferrule_b_"]


def test_shapes_and_params_make_a_model_static():
    source = sample_models.difference(("n", 3))
    with pytest.raises(ferrule.Error, match="with shapes="):
        tvm.build(source)
    built = tvm.build(source, shapes={"a": (2, 3)}, params={"b": B})
    assert_same(outputs_of(built["default"](tvm.cpu()), a=A), [A - B])


def test_external_modules():
    built = tvm.build(sample_models.difference(), mod_name="m", backends=[c_backend()])
    (module,) = built.external_modules
    assert (module.backend, module.nodes) == ("c", ("subtract",))
    assert f"int {module.symbol}(" in module.source
    assert kernels_of(built) == {module.symbol} == {"ferrule_m_extern_c_0"}
    assert built.lowered_ir == {built.target: {}}
    assert_same(outputs_of(built["m"](tvm.cpu()), a=A, b=B), [A - B])


def test_a_microcontroller_has_only_an_object(tmp_path, cli_error):
    built = tvm.build(sample_models.difference(), "cortex-m4")
    built.export_object(tmp_path)
    assert (tmp_path / "kernels.o").read_bytes()[18] == 40  # ELF's number for Arm
    with pytest.raises(ferrule.Error, match="export_object"):
        built.get_lib()
    with pytest.raises(ferrule.Error, match="export_object"):
        built.export_library(tmp_path / "model.so")
    assert "an object for the C runtime" in cli_error("inspect", tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "tpu"}, "there is no target 'tpu'"),
        ({"mod_name": 3}, "mod_name must be"),
        ({"executor": "aot"}, "executor must be 'graph' or 'vm'"),
        ({"tvm_version": "0.25.0"}, 'unknown version "0.25.0"'),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ferrule.Error, match=message):
        tvm.build(sample_models.difference(), **options)


def sizes_and_branches():
    """Its shape kernels have several outputs, which are views into one storage."""
    nodes = [
        make_node("Concat", ["x", "x"], ["long"], axis=0),
        make_node("MatMul", ["long", "w"], ["wide"]),
        make_node("Reshape", ["wide", "flat"], ["line"]),
        make_node("Greater", ["line", "zero"], ["positive"]),
        make_node("NonZero", ["positive"], ["y"]),
    ]
    weights = {"w": floats(4, 5), "flat": i64([-1]), "zero": np.float32(0)}
    return model_of(nodes, {"x": ["n", 4]}, ["y", "wide"], weights)


def offsets_of(executable):
    """The offset of each view. All are integers that the function itself loads."""
    for function in executable.describe()["functions"]:
        integers = {}
        for instruction in function["code"]:
            name, fields = instruction["text"].split("=")[-1].split()[0], instruction["fields"]
            if name == "load_consti":
                integers[fields[1]] = fields[0]
            elif name in ("alloc_tensor", "alloc_tensor_reg"):
                yield integers[fields[1]]


@pytest.mark.parametrize("version", ["0.9.dev0", "0.11.1", "0.14.0", "0.19.0"])
def test_bytecode_for_a_version_of_tvm(version, cli, tmp_path):
    source, inputs = sizes_and_branches(), {"x": floats(3, 4)}
    assert max(offsets_of(tvm.build(source, executor="vm"))) > 0
    executable = tvm.build(source, executor="vm", tvm_version=version)
    description = executable.describe()
    assert description["version"] == version
    assert set(offsets_of(executable)) == {0}
    assert ("kill_register" in description["statistics"]["opcodes"]) == (version != "0.9.dev0")
    expected = onnx_runtime(source, inputs)
    result = tvm.VirtualMachine(executable, tvm.cpu()).run(**inputs)
    assert_close([field.numpy() for field in result], expected)

    onnx.save(source, tmp_path / "model.onnx")
    folder = tmp_path / "folder"
    cli("compile", tmp_path / "model.onnx", "-o", folder, "--emit=tvm", "--tvm-version", version)
    assert (folder / "code.ro").read_bytes() == executable.save()[0]
    assert_close(ferrule.load(folder).run(inputs), expected)


@pytest.mark.parametrize("name", ["growing_cache", "repeated_product", "dense"])
def test_no_view_has_an_offset_for_tvm(name):
    executable = tvm.build(getattr(sample_models, name)(), executor="vm", tvm_version="0.14.0")
    assert set(offsets_of(executable)) == {0}


def test_a_version_is_for_a_folder(cli_error, tmp_path):
    onnx.save(sample_models.dense(), tmp_path / "model.onnx")
    arguments = [tmp_path / "model.onnx", "-o", tmp_path / "model.so", "--tvm-version", "0.14.0"]
    assert "--emit tvm" in cli_error("compile", *arguments)
