"""Real TVM's graphs, run on stand-ins for their kernels and compared with TVM's results."""

import json
import shutil
import zlib

import numpy as np
import tvm_files
from tvm_cases import GRAPHS, check_arrays, each_of, facts_of, inputs_of, needs_cases

import ferrule
from ferrule import tvm

pytestmark = [needs_cases, each_of(GRAPHS)]


def params_in(folder):
    params = tvm.load_param_dict((folder / "params.bin").read_bytes())
    return {name: value.numpy() for name, value in params.items()}


def linked_weights():
    """They were in a library that is not stored, so they are drawn and packed as they were then."""
    random = np.random.RandomState(zlib.crc32(b"graph_linked_params"))
    shapes = [(1, 8), (2, 8, 8), (1, 16), (1, 4, 16), (1, 4)]
    _, w1, b1, w2, b2 = (random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
    return {"p0": w1.transpose(0, 2, 1), "p1": b1, "p2": w2.transpose(0, 2, 1), "p3": b2}


def weights_in_the_library(folder):
    """C for them, if the fixture has any."""
    if folder.name != "graph_linked_params":
        return ""
    params = linked_weights()
    graph = json.loads((folder / "graph.json").read_text())
    if len(graph["arg_nodes"]) == 1:
        return tvm_files.compiled_in_params(params)
    ids = graph["attrs"]["storage_id"][1]
    nodes = graph["arg_nodes"][1:]
    return tvm_files.linked_params({ids[i]: params[graph["nodes"][i]["name"]] for i in nodes})


def check_every_way(folder, path):
    inputs = inputs_of(folder)
    check_arrays(ferrule.load(path, threads=2).run(inputs), folder)
    module = tvm.GraphModule(tvm.load_module(path)["default"](tvm.cpu()))
    module.run(**inputs)
    check_arrays([module.get_output(i).numpy() for i in range(module.get_num_outputs())], folder)


def test_as_a_folder(folder, tvm_library, tmp_path, cli):
    for name in ("graph.json", "params.bin"):
        shutil.copyfile(folder / name, tmp_path / name)
    tvm_library(tmp_path / "kernels.so", weights_in_the_library(folder))
    check_every_way(folder, tmp_path)

    options = []
    for name, array in inputs_of(folder).items():
        np.save(tmp_path / f"{name}.npy", array)
        options += ["--input", f"{name}={tmp_path / name}.npy"]
    cli("run", tmp_path, *options, "-o", tmp_path / "out.npz")
    check_arrays([*np.load(tmp_path / "out.npz").values()], folder)


def test_as_a_bundle(folder, tvm_library, tmp_path):
    blob = tvm_files.module_blob((folder / "graph.json").read_text(), params_in(folder))
    if (folder / "mblob.bin").exists():
        blob = (folder / "mblob.bin").read_bytes()
    source = tvm_files.c_array("__tvm_dev_mblob", blob)
    check_every_way(
        folder, tvm_library(tmp_path / "all.so", source, weights_in_the_library(folder))
    )


def test_as_a_library_for_the_c_runtime(folder, tvm_library, tmp_path):
    registry = tvm_files.crt_registry(1 if folder.parent.name == "fixtures" else 2)
    sources = registry, weights_in_the_library(folder)
    path = tvm_library(tmp_path / "lib.so", *sources, by_name=True, export_kernels=False)
    devices = map(tvm.device, facts_of(folder)["device_types"])
    module = tvm.create((folder / "graph.json").read_text(), tvm.load_module(path), [*devices])
    module.load_params((folder / "params.bin").read_bytes())
    module.run(**inputs_of(folder))
    check_arrays([module.get_output(i).numpy() for i in range(module.get_num_outputs())], folder)
