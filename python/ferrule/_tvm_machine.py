"""The virtual machine of ferrule.tvm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ferrule import Error, GpuArray, Limits, Model, _vm
from ferrule._tvm_benchmark import BenchmarkResult, measure
from ferrule._tvm_devices import Device, check_devices
from ferrule._tvm_executable import Executable, Module
from ferrule._tvm_executor import Executor
from ferrule._tvm_values import ADT, NDArray, from_value, to_integer, to_value


class VirtualMachine(Executor):
    """Runs an executable as it is now.

    Threads may call run() and invoke() at once, if each passes its own arguments. Both release the
    GIL, and Ctrl-C ends them.

    Args:
        exe: An executable, or what one can be made from.
        device: A device, or a list of them. Any GPU among them is the one that it uses.
        memory_cfg: "pooled" or "naive", or a dict of them by device. Storage is always pooled.
        threads: The threads of one call. None takes all that the process may use.
        limits: What one call may take.
    """

    _NOUN = "virtual machine"
    _FUNCTIONS = ("get_input_index", "invoke", "invoke_stateful", "set_input", "set_one_input")

    def __init__(
        self,
        exe: Executable | Module | Model,
        device: Device | Sequence[Device],
        memory_cfg: str | Mapping[Device, str] | None = None,
        *,
        threads: int | None = None,
        limits: Limits | None = None,
    ) -> None:
        gpu = check_devices(device)
        for kind in memory_cfg.values() if isinstance(memory_cfg, Mapping) else [memory_cfg]:
            if kind not in (None, "pooled", "naive"):
                raise Error(f"memory_cfg must be 'pooled' or 'naive', not {kind!r}")
        self._executable = exe if isinstance(exe, Executable) else Executable(exe)
        self._machine = _vm.Machine(self._executable._executable, threads, limits, gpu)
        self._inputs: dict[str, list[_vm.Value | None]] = {}
        self._result: Any = None

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls `main`, as invoke() does."""
        return self._invoke("main", args, kwargs)

    def invoke(self, func_name: str, *args: Any, **kwargs: Any) -> Any:
        """Calls a function. With no arguments, it takes those that it was last given.

        An argument is an array, a number, a tuple or a list of arguments, or a result. The result
        is an NDArray, an ADT or a Closure. Once all are given, other keywords are skipped.
        """
        return self._invoke(func_name, args, kwargs)

    def _invoke(self, func_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        names = self._executable.get_function_params(func_name)
        if args or kwargs or func_name not in self._inputs:
            inputs = self._inputs[func_name] = _bind(func_name, names, args, kwargs)
        else:
            inputs = self._inputs[func_name]
        values = [value for value in inputs if value is not None]
        if len(values) < len(names):
            raise Error(f"argument '{names[inputs.index(None)]}' of '{func_name}' has not been set")
        self._result = result = from_value(self._machine.invoke(func_name, values), self._machine)
        return result

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Copies in all of a function's arguments, for the calls that give none."""
        names = self._executable.get_function_params(func_name)
        self._inputs[func_name] = _bind(func_name, names, args, kwargs)

    def set_one_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """The same for one argument: its name or index and its value, or name=value."""
        if (len(args), len(kwargs)) not in ((2, 0), (0, 1)):
            raise Error("set_one_input takes a name or an index, and one value")
        key, value = args or kwargs.popitem()
        names = self._executable.get_function_params(func_name)
        if isinstance(key, str):
            key = _position(func_name, names, key)
        index = to_integer(key, "the argument's index", 0, len(names) - 1)
        inputs = self._inputs.setdefault(func_name, [None] * len(names))
        inputs[index] = to_value(value, "argument", names[index])

    def invoke_stateful(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Calls a function, and leaves its result for get_outputs()."""
        self._invoke(func_name, args, kwargs)

    def get_outputs(self) -> list[Any]:
        """The fields of the last result if it is an ADT, and otherwise that result alone."""
        if self._result is None:
            raise Error("no function has been called yet")
        return _outputs_of(self._result)

    def invoke_with_outputs(
        self,
        func_name: str,
        input_args: Mapping[str, Any],
        output_args: Sequence[NDArray | np.ndarray[Any, Any]],
    ) -> None:
        """Calls a function, and copies its outputs into arrays of their types and shapes."""
        outputs = _outputs_of(self._invoke(func_name, (), input_args))
        if len(outputs) != len(output_args):
            raise Error(f"'{func_name}' has {len(outputs)} outputs, not {len(output_args)}")
        arrays = [it._elements() if isinstance(it, NDArray) else it for it in output_args]
        for i, (output, array) in enumerate(zip(outputs, arrays, strict=True)):
            if not (
                isinstance(output, NDArray)
                and isinstance(array, np.ndarray | GpuArray)
                and (array.dtype.name, array.shape) == (output.dtype, output.shape)
                and (isinstance(array, GpuArray) or array.flags.writeable)
            ):
                raise Error(f"output {i} is {output!r}, and needs a writable NumPy array like it")
        for output, array in zip(outputs, arrays, strict=True):
            NDArray._over(array).copyfrom(output)

    def get_input_index(self, input_name: str, func_name: str = "main") -> int:
        """The position of a parameter, or -1 if the function has none of that name."""
        names = self._executable.get_function_params(func_name)
        return names.index(input_name) if input_name in names else -1

    def benchmark(
        self,
        device: Device,
        *args: Any,
        func_name: str = "main",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        **kwargs: Any,
    ) -> BenchmarkResult:
        """Times a function, after one call to warm up.

        Each repeat gives the mean of `number` calls, or of as many more as take `min_repeat_ms`.
        With `end_to_end`, that includes copying the arguments in. No call takes zero time, so
        `limit_zero_time_iterations` is never reached.
        """
        check_devices(device)
        self._invoke(func_name, args, kwargs)
        if not end_to_end:
            args, kwargs = (), {}
        return measure(
            lambda: self._invoke(func_name, args, kwargs),
            repeat,
            number,
            min_repeat_ms,
            cooldown_interval_ms,
            repeats_to_cooldown,
        )


def _outputs_of(result: Any) -> list[Any]:
    return list(result) if isinstance(result, ADT) else [result]


def _position(function: str, names: list[str], name: str) -> int:
    if name not in names:
        raise Error(f"function '{function}' has no parameter '{name}'; it takes {names}")
    return names.index(name)


def _bind(
    function: str, names: list[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[_vm.Value | None]:
    """As in TVM, the positional arguments fill the places that the named ones leave."""
    known = {name: value for name, value in kwargs.items() if name in names}
    if len(args) + len(known) == len(names):
        kwargs = known
    named = {_position(function, names, name): value for name, value in kwargs.items()}
    if len(args) + len(named) != len(names):
        raise Error(
            f"function '{function}' takes {len(names)} argument{'s' * (len(names) != 1)} {names}, "
            f"but got {len(args) + len(named)}"
        )
    rest = iter(args)
    return [
        to_value(named[i] if i in named else next(rest), "argument", name)
        for i, name in enumerate(names)
    ]
