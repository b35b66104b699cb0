"""The graph executor of ferrule.tvm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule import Error, GpuArray, _vm
from ferrule._tvm_benchmark import BenchmarkResult, measure
from ferrule._tvm_devices import Device, check_devices
from ferrule._tvm_executor import Executor
from ferrule._tvm_values import NDArray, to_array, to_bytes, to_integer

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping


class GraphModule(Executor):
    """A graph with tensors of its own: set the inputs, run, and read the outputs.

    Parameters are inputs too. A call that fails changes none of them. A module serves one thread at
    a time, and run() releases the GIL.

    Args:
        module: What lib["default"](device) gives. The two then share their tensors.
    """

    _NOUN = "graph module"
    _FUNCTIONS = (
        "get_input",
        "get_input_index",
        "get_input_info",
        "get_num_inputs",
        "get_num_outputs",
        "get_output",
        "load_params",
        "run",
        "set_input",
        "set_input_zero_copy",
        "set_output_zero_copy",
        "share_params",
    )

    def __init__(self, module: GraphModule | _vm.Graph) -> None:
        graph = module._graph if isinstance(module, GraphModule) else module
        if not isinstance(graph, _vm.Graph):
            raise Error(f'a GraphModule is made from lib["default"](device), not from {module!r}')
        self._graph: _vm.Graph = graph
        self._inputs = graph.inputs()
        self._output_names = [name for name, _, _ in graph.outputs()]
        self._indexes = {name: index for index, (name, _, _) in enumerate(self._inputs)}

    def set_input(self, key: int | str | None = None, value: Any = None, **params: Any) -> None:
        """Copies in one input by index or name, and any by keyword.

        As in TVM, a keyword that the graph lacks is skipped, since the compiler may have folded
        that parameter away. An input's NumPy array is converted to its type; a parameter's is not.
        """
        self._set(self._select(key, value, params))

    def set_input_zero_copy(
        self, key: int | str | None = None, value: Any = None, **params: Any
    ) -> None:
        """Makes runs read from the compact array itself, until the input is set again."""
        for index, array in self._select(key, value, params).items():
            self._graph.set_input_zero_copy(index, _memory_of(array))

    def set_output_zero_copy(self, key: int | str, value: Any) -> None:
        """Makes runs write an output to the compact array itself."""
        self._graph.set_output_zero_copy(self._output_index(key), _memory_of(value))

    def run(self, /, **input_dict: Any) -> None:
        """Sets any inputs that are given, and runs the graph."""
        if input_dict:
            self._check_for_misspelling(input_dict)
            self._set(self._select(None, None, input_dict))
        self._graph.run()

    def get_input(self, index: int | str, out: NDArray | None = None) -> NDArray:
        """The input itself, so writing to it sets the input; or else a copy in `out`."""
        return _deliver(self._graph.get_input(self._input_index(index)), out)

    def get_output(self, index: int | str, out: NDArray | None = None) -> NDArray:
        """The output itself, which the next run writes over; or else a copy in `out`."""
        return _deliver(self._graph.get_output(self._output_index(index)), out)

    def get_input_index(self, name: str) -> int:
        """The position of an input, or -1 if the graph has none of that name."""
        return self._indexes.get(name, -1)

    def get_input_info(self) -> tuple[dict[str, tuple[int, ...]], dict[str, str]]:
        """The shapes and the types of the inputs that are not parameters, by name."""
        inputs = [it for i, it in enumerate(self._inputs) if not self._graph.is_parameter(i)]
        return {name: shape for name, shape, _ in inputs}, {name: kind for name, _, kind in inputs}

    def get_num_inputs(self) -> int:
        """The number of inputs, with the parameters."""
        return len(self._inputs)

    def get_num_outputs(self) -> int:
        return len(self._output_names)

    def load_params(self, params_bytes: bytes | bytearray | memoryview) -> None:
        """Copies in the tensors of a params file. Those that the graph lacks are skipped."""
        self._graph.load_params(to_bytes(params_bytes, "the params"))

    def share_params(
        self, other: GraphModule, params_bytes: bytes | bytearray | memoryview
    ) -> None:
        """Uses the other module's tensors for the names in a params file."""
        self._graph.share_params(GraphModule(other)._graph, to_bytes(params_bytes, "the params"))

    def benchmark(
        self,
        device: Device,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        **kwargs: Any,
    ) -> BenchmarkResult:
        """Times a function, after one call to warm up. The keywords are inputs.

        Each repeat gives the mean of `number` calls, or of as many more as take `min_repeat_ms`.
        With `end_to_end`, that includes copying the inputs in and the outputs out. No call takes
        zero time, so `limit_zero_time_iterations` is never reached.
        """
        check_devices(device)
        function = self[func_name]

        def with_copies() -> None:
            self.set_input(**kwargs)
            function()
            for index in range(self.get_num_outputs()):
                self.get_output(index).numpy()

        self.set_input(**kwargs)
        function()
        call = with_copies if end_to_end else function
        return measure(
            call, repeat, number, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )

    def get_function(self, name: str) -> Callable[..., Any]:
        if name == "get_input_info":
            return lambda: dict(zip(("shape", "dtype"), self.get_input_info(), strict=True))
        return super().get_function(name)

    def __repr__(self) -> str:
        return f"<ferrule.tvm.GraphModule with the inputs {', '.join(self.get_input_info()[0])}>"

    def _input_index(self, key: int | str) -> int:
        if not isinstance(key, str):
            return to_integer(key, "the input's index", 0, len(self._inputs) - 1)
        if key not in self._indexes:
            raise Error(f"the graph has no input '{key}'; it takes {[*self.get_input_info()[0]]}")
        return self._indexes[key]

    def _output_index(self, key: int | str) -> int:
        if not isinstance(key, str):
            return to_integer(key, "the output's index", 0, self.get_num_outputs() - 1)
        if key not in self._output_names:
            raise Error(f"the graph has no output '{key}'; it gives {self._output_names}")
        return self._output_names.index(key)

    def _check_for_misspelling(self, names: Iterable[str]) -> None:
        """Skipping a name while an input goes without a value would give a wrong answer."""
        unknown = [name for name in names if name not in self._indexes]
        if unknown and not self.get_input_info()[0].keys() <= set(names):
            self._input_index(unknown[0])

    def _select(
        self, key: int | str | None, value: Any, named: Mapping[str, Any]
    ) -> dict[int, Any]:
        values = {self._indexes[name]: it for name, it in named.items() if name in self._indexes}
        return values if key is None else {self._input_index(key): value} | values

    def _set(self, values: Mapping[int, Any]) -> None:
        self._graph.set_inputs([*values], [self._convert(*item) for item in values.items()])

    def _convert(self, index: int, value: Any) -> Any:
        name, _, dtype = self._inputs[index]
        if isinstance(value, NDArray):
            return value._contents()
        is_numpy = isinstance(value, np.ndarray | np.generic)
        keeps_its_type = self._graph.is_parameter(index) if is_numpy else _has_dlpack(value)
        return value if keeps_its_type else to_array(value, dtype, f"input '{name}'")


def _has_dlpack(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


def _memory_of(value: Any) -> Any:
    return value._elements() if isinstance(value, NDArray) else value


def _deliver(elements: np.ndarray[Any, Any] | GpuArray, out: NDArray | None) -> NDArray:
    if out is not None and not isinstance(out, NDArray):
        raise Error(f"out must be an NDArray, such as nd.empty() gives, not {type(out).__name__}")
    tensor = NDArray._over(elements)
    return tensor if out is None else out.copyfrom(tensor)
