"""Graph modules from their separate parts: the JSON, the library and the params."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrule import Error, _vm
from ferrule._tvm_devices import Device, check_devices
from ferrule._tvm_executable import Module
from ferrule._tvm_graph import GraphModule
from ferrule._tvm_values import NDArray, save_param_dict, to_bytes

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence


def create(
    graph_json_str: str | bytes,
    libmod: Module,
    device: Device | Sequence[Device],
    *,
    threads: int | None = None,
) -> GraphModule:
    """Runs a graph on a library's kernels. Its inputs and parameters start as zeros.

    `threads` is for one run. None takes all that the process may use.
    """
    gpu = check_devices(device)
    if not isinstance(libmod, Module) or libmod._library is None:
        raise Error(f"the library must be a module with kernels, not {libmod!r}")
    text = graph_json_str
    encoded = text.encode(errors="replace") if isinstance(text, str) else text
    return GraphModule(_vm.Graph(libmod._library, to_bytes(encoded, "the graph"), threads, gpu))


class GraphExecutorFactoryModule:
    """A graph with its library and its params. Each factory["default"](device) is a new module."""

    def __init__(
        self,
        graph_json: str,
        lib: Module,
        params: Mapping[str, Any],
        libmod_name: str = "default",
    ) -> None:
        self.graph_json = graph_json
        self.lib = lib
        self.params = {name: NDArray(value) for name, value in params.items()}
        self.libmod_name = libmod_name

    def get_graph_json(self) -> str:
        return self.graph_json

    def get_lib(self) -> Module:
        return self.lib

    def get_params(self) -> dict[str, NDArray]:
        return self.params

    def __getitem__(self, name: str) -> Callable[..., GraphModule]:
        if name not in (self.libmod_name, "default"):
            raise Error(f"the module has no function {name!r}; its graph is {self.libmod_name!r}")
        return self._create

    def _create(self, *devices: Device, threads: int | None = None) -> GraphModule:
        module = create(self.graph_json, self.lib, devices, threads=threads)
        module.load_params(save_param_dict(self.params))
        return module
