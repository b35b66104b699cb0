"""The modules and executables of ferrule.tvm."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any, TypeAlias

from ferrule import Error, Model, _vm
from ferrule._tvm_devices import Device, check_devices
from ferrule._tvm_graph import GraphModule
from ferrule._tvm_values import NDArray, load_param_dict, save_param_dict, to_bytes, to_integer

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

Path: TypeAlias = str | os.PathLike[str]


class Module:
    """What load_module() gives: kernels, an executable, or kernels with their model."""

    def __init__(self, library: _vm.Library | None, executable: _vm.Executable | None) -> None:
        self._library = library
        self._executable = executable

    @staticmethod
    def from_bytes(library: bytes | bytearray | memoryview) -> Module:
        """What load_module() gives for a shared library with these contents."""
        opened = _vm.Library.from_bytes(to_bytes(library, "the library"))
        return Module(opened, opened.executable())

    @property
    def type_key(self) -> str:
        if self._executable is not None:
            return "VMExecutable"
        return "library" if self._graph_name() is None else "GraphExecutorFactory"

    def import_module(self, module: Module) -> None:
        """Gives an executable the library that has its kernels."""
        if not isinstance(module, Module) or module._library is None:
            raise Error(f"the library must be a module with kernels, not {module!r}")
        self._bytecode().set_library(module._library)
        self._library = module._library

    def save(self, file_name: Path) -> None:
        """Writes an executable as a .VMExecutable file if the name ends so, or else as code.ro."""
        self._bytecode().save(file_name)

    def export_library(self, file_name: Path) -> None:
        """Writes the library as it was loaded. It must already carry the executable, if any."""
        if self._library is None:
            raise Error("the module has no library")
        if self._executable is not None:
            carried = self._library.executable()
            if carried is None or carried.to_bytes() != self._executable.to_bytes():
                raise Error(
                    "only the compiler can put an executable into a library; "
                    "write the two parts that Executable.save() gives"
                )
        self._library.save(file_name)

    def get_function(self, name: str, query_imports: bool = False) -> Callable[..., Any]:
        """What makes a GraphModule, as in module["default"](device), or a method of the executable,
        as in module["load_late_bound_consts"](path). Imports are always searched."""
        if self._executable is None:
            if self._graph_name() is None:
                raise Error(f"the module has no function {name!r}: it holds only kernels")
            if name not in (self._graph_name(), "default"):
                raise Error(
                    f"the module has no function {name!r}; its graph is {self._graph_name()!r}"
                )
            return self._create_graph
        method: Callable[..., Any] | None = getattr(Executable(self), name, None)
        if not callable(method):
            raise Error(f"the module has no function {name!r}")
        return method

    __getitem__ = get_function

    def __repr__(self) -> str:
        return f"<ferrule.tvm.Module {self.type_key}>"

    def _graph_name(self) -> str | None:
        return None if self._library is None else self._library.graph_name()

    def _create_graph(self, *devices: Device, threads: int | None = None) -> GraphModule:
        gpu = check_devices(devices)
        assert self._library is not None
        return GraphModule(_vm.Graph(self._library, None, threads, gpu))

    def _bytecode(self) -> _vm.Executable:
        if self._executable is None:
            raise Error(
                "the module holds no bytecode: compile a static model with executor='vm', "
                "or give a library of kernels to Executable.load_exec()"
            )
        return self._executable


def load_module(path: Path, fmt: str = "") -> Module:
    """Opens an artifact, a library that TVM built, a .VMExecutable or code.ro file, or a folder.

    Its contents tell which, so `fmt` is not needed. A library is native code: load only what you
    would trust as one.
    """
    if str(path).endswith((".tar", ".o")):
        raise Error(f"{path} holds objects; link them with `c++ -shared`, and load that library")
    opened = _vm.open_module(path)
    if isinstance(opened, _vm.Library):
        return Module(opened, opened.executable())
    return Module(None, opened)


class Executable:
    """Verified bytecode and its constants, from a module or from a model compiled for the VM."""

    def __init__(self, mod: Module | Model) -> None:
        if isinstance(mod, Model):
            library = _vm.Library.from_model(mod)
            mod = Module(library, library.executable())
        if not isinstance(mod, Module):
            raise Error(f"an executable comes from a module or a model, not {type(mod).__name__}")
        self.mod = mod
        self._executable = mod._bytecode()

    @staticmethod
    def load_exec(
        bytecode: bytes | bytearray | memoryview, lib: Module | None = None
    ) -> Executable:
        """Reads the bytes of a code.ro or .VMExecutable file. Only running needs the library."""
        module = Module(None, _vm.Executable.from_bytes(to_bytes(bytecode, "the bytecode")))
        if lib is not None:
            module.import_module(lib)
        return Executable(module)

    def save(self) -> tuple[bytearray, Module | None]:
        """The bytes of a code.ro file, and the library."""
        return bytearray(self._executable.to_bytes()), self.lib

    def move_late_bound_consts(self, path: Path, byte_limit: int) -> None:
        """Moves each constant of at least `byte_limit` bytes to a params file."""
        self._executable.move_late_bound(path, _to_limit(byte_limit))

    def load_late_bound_consts(self, path: Path) -> None:
        """Takes those constants back, as running needs."""
        self._executable.load_late_bound(path)

    def get_late_bound_consts(self, byte_limit: int) -> dict[str, NDArray]:
        """Moves each constant of at least `byte_limit` bytes to the dict that it returns."""
        return load_param_dict(self._executable.move_late_bound_bytes(_to_limit(byte_limit)))

    def load_late_bound_consts_from_map(self, map: Mapping[str, Any]) -> None:
        """Takes those constants back."""
        self._executable.load_late_bound_bytes(bytes(save_param_dict(map)))

    def get_function_params(self, func_name: str) -> list[str]:
        """The names of a function's parameters."""
        return self._executable.parameters(func_name)

    def get_function_arity(self, func_name: str) -> int:
        return len(self.get_function_params(func_name))

    def describe(self) -> dict[str, Any]:
        """All that the listings say, as the data that `ferrule inspect --json` prints."""
        description: dict[str, Any] = json.loads(self._executable.describe())
        return description

    @property
    def module(self) -> Module:
        return self.mod

    @property
    def lib(self) -> Module | None:
        """The library that has the kernels."""
        return None if self.mod._library is None else Module(self.mod._library, None)

    @property
    def globals(self) -> list[str]:
        """The names of the functions, by index."""
        return self._executable.globals()

    @property
    def primitive_ops(self) -> list[str]:
        """The names of the kernels, by index."""
        return self._executable.kernels()

    @property
    def bytecode(self) -> str:
        """The disassembly."""
        return self._executable.disassemble()

    @property
    def constants(self) -> str:
        """A line for each constant."""
        return self._executable.list_constants()

    @property
    def virtual_devices(self) -> str:
        """A line for each device."""
        return self._executable.list_devices()

    @property
    def primitives(self) -> str:
        """A line for each kernel, with its attributes."""
        return self._executable.list_kernels()

    @property
    def stats(self) -> str:
        """The counts of functions, instructions, constants and kernels."""
        return self._executable.statistics()

    def __repr__(self) -> str:
        return f"<ferrule.tvm.Executable with the functions {', '.join(self.globals)}>"


def _to_limit(byte_limit: int) -> int:
    return to_integer(byte_limit, "byte_limit", 0, 2**64 - 1)
