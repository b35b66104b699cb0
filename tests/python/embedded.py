"""Runs a folder's graph on the two embedded runtimes."""

import ctypes
import json
import subprocess
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np
from suite import BUILD, ROOT

from ferrule import tvm

LIBRARIES = BUILD / "lib"
INCLUDE = ROOT / "include"


# DLPack's code and bits for the types that NumPy's letters do not describe.
CODES = {
    **{"bool": (1, 1), "int2": (0, 2), "int4": (0, 4), "uint2": (1, 2), "uint4": (1, 4)},
    **{"bfloat16": (4, 16), "float8_e4m3fn": (10, 8), "float8_e4m3fnuz": (11, 8)},
    **{"float8_e5m2": (12, 8), "float8_e5m2fnuz": (13, 8), "float4_e2m1fn": (17, 4)},
}


def type_code(dtype):
    return CODES.get(dtype.name) or ("iuf".index(dtype.kind), dtype.itemsize * 8)


def blank_outputs(folder):
    graph = json.loads((folder / "graph.json").read_text())
    entries = [graph["node_row_ptr"][node] + index for node, index, *_ in graph["heads"]]
    dtypes, shapes = graph["attrs"]["dltype"][1], graph["attrs"]["shape"][1]
    return [np.zeros(shapes[i], "bool" if dtypes[i] == "uint1" else dtypes[i]) for i in entries]


def describe_outputs(folder, outputs):
    numbers = [n for array in outputs for n in (*type_code(array.dtype), array.ndim, *array.shape)]
    (folder / "outputs.txt").write_text(" ".join(map(str, numbers)))


def read_outputs(folder, outputs):
    with (folder / "outputs.bin").open("rb") as file:
        return [np.frombuffer(file.read(a.nbytes), a.dtype).reshape(a.shape) for a in outputs]


def run_on_crt(folder, inputs, *sources):
    """Links tests/firmware/runner.c with the sources, or else with the folder's object."""
    outputs = blank_outputs(folder)
    (folder / "inputs.bin").write_bytes(tvm.save_param_dict(inputs))
    describe_outputs(folder, outputs)
    libraries = [f"-L{LIBRARIES}", "-lhost_runner", "-lferrule_crt", "-lm", "-Wl,--fatal-warnings"]
    link = ["cc", f"-I{INCLUDE}", *(sources or ["kernels.o"]), *libraries, "-o", "runner"]
    subprocess.run(link, cwd=folder, check=True)
    subprocess.run(["./runner"], cwd=folder, check=True)
    return read_outputs(folder, outputs)


class Tensor(ctypes.Structure):
    _fields_ = (
        *[("data", c_void_p), ("device_type", c_int), ("device_id", c_int), ("ndim", c_int)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", ctypes.POINTER(c_int64)), ("strides", c_void_p), ("byte_offset", c_uint64)],
    )


def view(array):
    shape = (c_int64 * array.ndim)(*array.shape)
    tensor = Tensor(array.ctypes.data, 1, 0, array.ndim, *type_code(array.dtype), 1, shape)
    return ctypes.byref(tensor)


MICRO = ctypes.CDLL(LIBRARIES / "libferrule_micro.so")
MICRO.TVMGetLastError.restype = c_char_p


class MicroError(Exception):
    pass


def micro_function(name, result, *parameters):
    function = MICRO[f"MicroTVMRuntime{name}"]
    function.restype, function.argtypes = result, parameters

    def call(*arguments):
        value = function(*arguments)
        if result is not None and value in (None, -1):
            raise MicroError(MICRO.TVMGetLastError().decode())
        return value

    return call


open_module = micro_function("DSOModuleCreate", c_void_p, c_char_p, c_size_t)
close_module = micro_function("DSOModuleDestroy", None, c_void_p)
create = micro_function("Create", c_void_p, c_char_p, c_size_t, c_void_p)
destroy = micro_function("Destroy", None, c_void_p)
load_params = micro_function("LoadParams", c_int, c_void_p, c_char_p, c_size_t)
input_index = micro_function("GetInputIndex", c_int, c_void_p, c_char_p)
set_input = micro_function("SetInput", c_int, c_void_p, c_int, c_void_p)
run = micro_function("Run", c_int, c_void_p)
get_output = micro_function("GetOutput", c_int, c_void_p, c_int, c_void_p)


class Micro:
    """A folder, loaded by the standalone runtime for as long as a `with` lasts."""

    def __init__(self, folder, library=None):
        self.folder, self.executor = folder, None
        path = bytes(library or folder / "kernels.so")
        graph, params = ((folder / name).read_bytes() for name in ("graph.json", "params.bin"))
        # The lengths, and no NULs, end the texts.
        self.module = open_module(path + b"?", len(path))
        try:
            self.executor = create(graph + b"?", len(graph), self.module)
            load_params(self.executor, params, len(params))
        except MicroError:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        destroy(self.executor)
        close_module(self.module)

    def run(self, inputs):
        for name, value in inputs.items():
            copy = value.copy()
            set_input(self.executor, input_index(self.executor, name.encode()), view(copy))
            copy.fill(0)
        run(self.executor)
        outputs = blank_outputs(self.folder)
        for index, output in enumerate(outputs):
            get_output(self.executor, index, view(output))
        return outputs


def run_on_micro(folder, inputs, library=None):
    with Micro(folder, library) as model:
        return model.run(inputs)
