"""Modules, devices and params files, as in tvm.runtime."""

from ferrule._tvm_devices import Device, cpu, cuda, device, enabled, ext_dev, opencl
from ferrule._tvm_executable import Module, load_module
from ferrule._tvm_values import (
    NDArray,
    Object,
    load_param_dict,
    load_param_dict_from_file,
    save_param_dict,
)
from ferrule.tvm import nd as ndarray
from ferrule.tvm.runtime import container, vm

__all__ = [
    "Device",
    "Module",
    "NDArray",
    "Object",
    "container",
    "cpu",
    "cuda",
    "device",
    "enabled",
    "ext_dev",
    "load_module",
    "load_param_dict",
    "load_param_dict_from_file",
    "ndarray",
    "opencl",
    "save_param_dict",
    "vm",
]
