"""Real TVM's graphs on the two embedded runtimes, with stand-ins for their kernels."""

import json
import shutil

import pytest
from embedded import Micro, MicroError, run_on_crt, run_on_micro
from tvm_cases import GRAPHS, STORE, check_arrays, each_of, inputs_of, needs_cases
from tvm_files import KERNELS, crt_registry

# These need what only their own libraries hold, or a function of the full runtime.
CANNOT_RUN = ("graph_linked_params", "graph_extern_call")

pytestmark = needs_cases


def fixtures(*left_out):
    return each_of([folder for folder in GRAPHS if folder.name not in left_out])


@pytest.fixture(scope="module")
def built(execute, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    by_name = ["-DIMPORT_BY_NAME", "-DNO_CALLBACKS"]
    for name, flags in [
        ("variables.so", ["-shared"]),
        ("by_name.so", ["-shared", "-DIMPORT_BY_NAME"]),
        ("by_name.o", ["-c", *by_name, "-DNO_FLOAT16"]),
    ]:
        execute("cc", "-fPIC", *flags, KERNELS, "-lm", "-o", folder / name)
    return folder


@fixtures(*CANNOT_RUN)
@pytest.mark.parametrize("library", ["variables.so", "by_name.so"])
def test_micro_gives_tvms_result(folder, library, built):
    check_arrays(run_on_micro(folder, inputs_of(folder), built / library), folder)


@fixtures()
def test_micro_parses_every_graph(folder, built):
    with Micro(folder, built / "variables.so"):
        pass  # It raises if the graph is refused.


def test_micro_names_a_function_that_it_lacks(built):
    folder = STORE / "fixtures" / "graph_extern_call"
    with pytest.raises(MicroError, match=r"calls 'tvm\.contrib\.sort\.argsort', which only"):
        run_on_micro(folder, inputs_of(folder), built / "variables.so")


@fixtures(*CANNOT_RUN, "graph_float16")
def test_crt_gives_tvms_result(folder, built, tmp_path):
    for name in ("graph.json", "params.bin"):
        shutil.copyfile(folder / name, tmp_path / name)
    nodes = json.loads((folder / "graph.json").read_text())["nodes"]
    called = {node["attrs"]["func_name"] for node in nodes if node["op"] == "tvm_op"}
    kernels = sorted(called - {"__nop", "__copy"})
    count_bytes = 1 if folder.parent.name == "fixtures" else 2
    (tmp_path / "registry.c").write_text(crt_registry(count_bytes, kernels))
    check_arrays(run_on_crt(tmp_path, inputs_of(folder), "registry.c", built / "by_name.o"), folder)
