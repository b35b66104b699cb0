"""Apache TVM's graph executor and Relay virtual machine, with TVM's names.

from ferrule import tvm
from ferrule.tvm.contrib import graph_executor

lib = tvm.runtime.load_module("model.so")
module = graph_executor.GraphModule(lib["default"](tvm.cpu()))
module.run(image=image)
scores = module.get_output(0).numpy()
"""

from ferrule import Error as TVMError
from ferrule import __version__ as __version__
from ferrule._tvm_benchmark import BenchmarkResult
from ferrule._tvm_build import BuildResult, ExternalModule, FunctionInfo, build
from ferrule._tvm_devices import Device, cpu, cuda, device, ext_dev, opencl
from ferrule._tvm_executable import Executable, Module, load_module
from ferrule._tvm_factory import GraphExecutorFactoryModule, create
from ferrule._tvm_functions import register_func, remove_global_func
from ferrule._tvm_graph import GraphModule
from ferrule._tvm_machine import VirtualMachine
from ferrule._tvm_values import ADT, Closure, NDArray, Object, load_param_dict, save_param_dict
from ferrule.tvm import contrib, error, nd, runtime

__all__ = [
    "ADT",
    "BenchmarkResult",
    "BuildResult",
    "Closure",
    "Device",
    "Executable",
    "ExternalModule",
    "FunctionInfo",
    "GraphExecutorFactoryModule",
    "GraphModule",
    "Module",
    "NDArray",
    "Object",
    "TVMError",
    "VirtualMachine",
    "build",
    "contrib",
    "cpu",
    "create",
    "cuda",
    "device",
    "error",
    "ext_dev",
    "load_module",
    "load_param_dict",
    "nd",
    "opencl",
    "register_func",
    "remove_global_func",
    "runtime",
    "save_param_dict",
]
