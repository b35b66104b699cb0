import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, type_check_only

import numpy as np
from numpy.typing import NDArray

from ferrule import Limits, TensorInfo

@type_check_only
class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

Array: TypeAlias = NDArray[Any] | np.generic | SupportsDLPack
Value: TypeAlias = Array | Sequence[Array] | None

version: str

class Error(RuntimeError):
    """Bad input: a file, a model, an option or an array."""

class GpuArray:
    """An array on a GPU, from to_gpu() or a run. The GPU may still be computing it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str:
        """Such as 'cuda:0'."""

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""

    def wait(self) -> None:
        """Returns when the GPU has computed it."""

    def copy_from(self, array: Array) -> None:
        """Copies in an array of the same type and shape, from any device."""

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Model:
    """A compiled model, from compile() or load(). Threads may share one."""

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, type and shape of each input."""

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name, type and shape of each output."""

    @property
    def device(self) -> str:
        """Its GPU, such as 'cuda:0', or else 'cpu'."""

    @property
    def state(self) -> dict[str, str]:
        """For each input that an instance keeps, the output that replaces it."""

    def run(
        self, inputs: Mapping[str, Value] | Sequence[Value], *, stream: int | None = None
    ) -> list[Any]:
        """Runs on a dict of values by name, or a list of them in order.

        Returns a list of new values, in the order of `outputs`. A tensor is a NumPy array,
        a sequence is a list of them, and an optional that is empty is None. If any input is on
        the GPU then tensors are GpuArrays, and the run is queued on `stream` or the default one.
        """

    def instance(self) -> Instance:
        """A new instance, which keeps the model's state from one run to the next."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as one file, atomically."""

class Instance:
    """A model with state of its own, from Model.instance()."""

    @property
    def model(self) -> Model:
        """The model that it runs."""

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, type and shape of each input that is not state."""

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name, type and shape of each output that is not state."""

    def run(
        self, inputs: Mapping[str, Value] | Sequence[Value], *, stream: int | None = None
    ) -> list[Any]:
        """Runs on a dict of values by name, or a list of them in order.

        Returns a list of new values, in the order of `outputs`. A tensor is a NumPy array,
        a sequence is a list of them, and an optional that is empty is None. If any input is on
        the GPU then tensors are GpuArrays, and the run is queued on `stream` or the default one.
        """

    def get_state(self) -> dict[str, Any]:
        """A copy on the host of the state, by the inputs' names."""

    def set_state(self, values: Mapping[str, Value] | Sequence[Value]) -> None:
        """Copies in the values that are given, and leaves the rest of the state alone."""

    def reset(self) -> None:
        """Goes back to the state of a new instance."""

class Kernel:
    """A compiled description, from compile_kernel() or load(). Threads may share one."""

    @property
    def name(self) -> str:
        """The description's `op`."""

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, type and shape of each input."""

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name, type and shape of each output."""

    @property
    def device(self) -> str:
        """Its GPU, such as 'cuda:0', or else 'cpu'."""

    @property
    def scratch_bytes(self) -> int:
        """The scratch memory that a run takes on one thread."""

    def run(
        self,
        inputs: Mapping[str, Array] | Sequence[Array],
        out: Sequence[Array] | None = None,
        *,
        stream: int | None = None,
    ) -> list[Any]:
        """Runs on a list of arrays in order, or a dict of them by name.

        Updates the assigned inputs in place, and returns a list of the outputs: new arrays,
        or those of `out`. If any array is on the GPU, the run is queued on `stream` or the
        default one.
        """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the kernel as one file, atomically."""

def load(
    path: str | os.PathLike[str],
    threads: int | None,
    limits: Limits | None = None,
    device: str | None = None,
) -> Model | Kernel: ...
def to_gpu(array: Array, device: str) -> GpuArray:
    """A copy of an array on a GPU, such as 'cuda', 'opencl:1' or a model's `device`."""

def synchronize() -> None:
    """Waits for every run that has been queued on a GPU."""

def share_gpu_array(array: object) -> GpuArray: ...
def open_gpu(device: str) -> tuple[int, int]: ...
