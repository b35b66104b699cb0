"""What the graph executor and the virtual machine of ferrule.tvm have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

from ferrule import Error
from ferrule._tvm_benchmark import BenchmarkResult, measure
from ferrule._tvm_devices import Device, check_devices

if TYPE_CHECKING:
    from collections.abc import Callable


class Executor:
    """In TVM an executor wraps a module of functions. Here it stands for that module too."""

    _NOUN: ClassVar[str]  # What messages call it.
    _FUNCTIONS: ClassVar[tuple[str, ...]]  # The methods that a script can ask for by name.

    @property
    def module(self) -> Self:
        return self

    def get_function(self, name: str) -> Callable[..., Any]:
        """A method by its name, as in module["set_input"]."""
        if name not in self._FUNCTIONS:
            raise Error(f"the {self._NOUN} has no function {name!r}")
        function: Callable[..., Any] = getattr(self, name)
        return function

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self.get_function(name)

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., BenchmarkResult]:
        """A function that times one of those on its arguments, after one call to warm up.

        For example, time_evaluator("run", dev)() or time_evaluator("invoke", dev)("main").
        """
        check_devices(dev)
        function = self[func_name]

        def evaluate(*args: object) -> BenchmarkResult:
            function(*args)
            return measure(lambda: function(*args), repeat, number, min_repeat_ms)

        return evaluate
