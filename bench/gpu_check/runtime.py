"""The runtime's C API through ctypes, so that the bundle suits any version of Python."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LIBRARY = Path(__file__).parents[1] / "lib" / "libferrule_runtime.so"
CPU, CUDA, OPENCL = 1, 2, 4
DEFAULT_GPU = -1
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # DLPack's, by NumPy's kinds.


class Error(Exception):
    """What the runtime has reported."""


class DLDevice(ctypes.Structure):
    _fields_ = (("type", c_int32), ("id", c_int32))


class DLTensor(ctypes.Structure):
    """A DLManagedTensor starts with one of these."""

    _fields_ = (
        ("data", c_void_p),
        ("device", DLDevice),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


@functools.cache
def api() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    library.ferrule_last_error.restype = ctypes.c_char_p
    library.ferrule_gpu_default_stream.restype = c_void_p
    library.ferrule_model_output_count.restype = c_size_t
    library.ferrule_kernel_output_count.restype = c_size_t
    return library


def check(status: int) -> None:
    if status != 0:
        raise Error(api().ferrule_last_error().decode(errors="replace"))


class Tensor:
    """A tensor on any device, and whatever keeps its memory alive."""

    def __init__(self, view: DLTensor, owner: object = None) -> None:
        self.view = view
        self.owner = owner

    @classmethod
    def borrowing(cls, array: NDArray[Any]) -> "Tensor":
        assert array.flags.c_contiguous
        shape = (c_int64 * array.ndim)(*array.shape)
        dtype = TYPE_CODES[array.dtype.kind], array.itemsize * 8, 1
        return cls(DLTensor(array.ctypes.data, DLDevice(CPU, 0), array.ndim, *dtype, shape), array)

    @classmethod
    def owning(cls, address: int) -> "Tensor":
        """Takes over a DLManagedTensor from the runtime."""
        tensor = cls(DLTensor.from_address(address))
        tensor.owner = weakref.finalize(tensor, api().ferrule_tensor_free, c_void_p(address))
        return tensor

    def copy_into(self, target: "Tensor") -> None:
        check(api().ferrule_tensor_copy(byref(self.view), byref(target.view)))

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        kind = next(kind for kind, code in TYPE_CODES.items() if code == self.view.code)
        array = np.empty(self.view.shape[: self.view.ndim], f"{kind}{self.view.bits // 8}")
        self.copy_into(Tensor.borrowing(array))
        return array


class Gpu:
    def __init__(self, device_type: int) -> None:
        self.device = DLDevice(device_type, DEFAULT_GPU)
        self.handle = c_void_p()
        check(api().ferrule_gpu_open(self.device, byref(self.handle)))
        self.default_stream: int = api().ferrule_gpu_default_stream(self.handle)

    def upload(self, array: NDArray[Any]) -> Tensor:
        source, copy = Tensor.borrowing(array), c_void_p()
        check(api().ferrule_tensor_copy_to(byref(source.view), self.device, byref(copy)))
        assert copy.value is not None
        return Tensor.owning(copy.value)

    def use_stream(self, stream: int | None) -> None:
        """With a stream, calls only queue their work."""
        check(api().ferrule_gpu_set_stream(self.handle, c_void_p(stream)))

    def finish(self) -> None:
        """Waits for the default stream, and has later calls wait for their own work."""
        self.use_stream(None)
        event = c_void_p()
        check(api().ferrule_gpu_record(self.handle, byref(event)))
        check(api().ferrule_gpu_event_await(event))
        api().ferrule_gpu_event_free(event)


def as_arguments(tensors: Sequence[Tensor]) -> tuple[Any, c_size_t]:
    return (DLTensor * len(tensors))(*(tensor.view for tensor in tensors)), c_size_t(len(tensors))


class Model:
    """A composite kernel has the same functions, so `kind` is "model" or "kernel"."""

    def __init__(self, artifact: bytes, kind: str = "model") -> None:
        self.kind = kind
        self.handle = c_void_p()
        size = c_size_t(len(artifact))
        check(self.function("load_bytes")(artifact, size, None, byref(self.handle)))
        weakref.finalize(self, self.function("free"), self.handle)

    def function(self, name: str) -> Any:
        return getattr(api(), f"ferrule_{self.kind}_{name}")

    def run_for_addresses(self, inputs: Sequence[Tensor]) -> list[int]:
        """The results are DLManagedTensors, which the caller must take over."""
        count = self.function("output_count")(self.handle)
        outputs = (c_void_p * count)()
        arguments = *as_arguments(inputs), outputs, c_size_t(count)
        check(self.function("run")(self.handle, None, *arguments))
        return list(outputs)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [Tensor.owning(address) for address in self.run_for_addresses(inputs)]

    def bind(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[[], None]:
        """A run with its arguments ready, for timing. The tensors must outlast it."""
        run_into = self.function("run_into")
        arguments = None, *as_arguments(inputs), *as_arguments(outputs)
        return lambda: check(run_into(self.handle, *arguments))
