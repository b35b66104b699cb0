"""The values of ferrule.tvm."""

from __future__ import annotations

import math
import operator
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from ferrule import Error, GpuArray, _runtime, _vm
from ferrule._tvm_devices import CUDA, OPENCL, Device, check_devices, cpu

if TYPE_CHECKING:
    import os

    from numpy.typing import DTypeLike

    _Elements: TypeAlias = np.ndarray[Any, Any] | GpuArray

# What the oldest kernels that TVM built assume. Less would cost a copy in each run.
_ALIGNMENT = 128


class Object:
    """A value of the virtual machine. It may outlive its machine."""

    __slots__ = ("_machine", "_value")
    _value: _vm.Value
    _machine: _vm.Machine | None  # Calls the closures in it.

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class NDArray(Object):
    """A tensor. It is made from a copy of anything that can be an argument.

    The virtual machine's values never change. One that is written to is first copied to an array.
    """

    __slots__ = ("_array",)
    _array: _Elements | None  # If it is set, it stands in for the value.

    def __init__(self, array: Any) -> None:
        self._value = to_tensor(array, "argument", "array")
        self._machine = None
        self._array = None

    @classmethod
    def _over(cls, array: _Elements) -> Self:
        """One that shares the array's memory."""
        result = object.__new__(cls)
        result._machine = None
        result._array = array
        return result

    def _elements(self) -> _Elements:
        """The tensor's own memory, to write to."""
        if self._array is None:
            self._array = copy = self._value.array()
            if isinstance(copy, np.ndarray):
                self._array = aligned = _aligned_zeros(copy.shape, copy.dtype)
                aligned[...] = copy
            del self._value
        return self._array

    def _contents(self) -> _vm.Value | _Elements:
        """The tensor's own memory, to read."""
        return self._value if self._array is None else self._array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape() if self._array is None else self._array.shape

    @property
    def dtype(self) -> str:
        return self._value.dtype() if self._array is None else self._array.dtype.name

    @property
    def device(self) -> Device:
        return Device(*self.__dlpack_device__())

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy of the elements, on the host."""
        contents = self._contents()
        return contents.copy() if isinstance(contents, np.ndarray) else contents.numpy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> Self:
        """Copies in elements of the same shape. NumPy's and Python's are converted to its type."""
        if isinstance(source_array, NDArray) and source_array.dtype != self.dtype:
            raise Error(f"{source_array!r} cannot be copied to {self!r}")
        if isinstance(source_array, NDArray) and _is_on_gpu(source_array) and _is_on_gpu(self):
            source: _Elements = source_array._elements()
        else:
            source = to_array(source_array, self.dtype, "the source")
        if source.shape != self.shape:
            raise Error(f"an array of shape {list(source.shape)} cannot be copied to {self!r}")
        elements = self._elements()
        if isinstance(elements, GpuArray):
            if source is not elements:
                elements.copy_from(source)
        elif elements.flags.writeable:
            elements[...] = source
        else:
            raise Error(f"{self!r} is read-only")
        return self

    def copyto(self, target: NDArray | Device) -> NDArray:
        """Copies the elements to another tensor, or to a new one on a device, and returns that."""
        return target.copyfrom(self) if isinstance(target, NDArray) else array(self, target)

    def __setitem__(self, index: slice, value: Any) -> None:
        if not isinstance(index, slice) or index != slice(None):
            raise Error("an NDArray can only be set as a whole, with [:]")
        self.copyfrom(value)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an NDArray's elements can only be copied")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:
        return (self._value.array() if self._array is None else self._array).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._value.device() if self._array is None else self._array.__dlpack_device__()

    def __copy__(self) -> Self:
        return type(self)(self)

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return NDArray, (self.numpy(),)

    def __repr__(self) -> str:
        return f"<ferrule.tvm.NDArray {self.dtype} {list(self.shape)}>"

    def __str__(self) -> str:
        return str(self.numpy())


class ADT(Object, Sequence[Any]):
    """A tag and a sequence of values. A tuple has the tag 0."""

    __slots__ = ()

    def __init__(self, tag: int, fields: Iterable[Any]) -> None:
        tag = to_integer(tag, "the tag", -(2**31), 2**31 - 1)
        if not isinstance(fields, Iterable):
            raise Error(f"the fields must be a sequence, not {type(fields).__name__}")
        fields = list(fields)
        values = [to_value(field, "field", str(i)) for i, field in enumerate(fields)]
        self._value = _vm.Value.adt(tag, values)
        machines = (field._machine for field in fields if isinstance(field, Object))
        self._machine = next(filter(None, machines), None)

    @property
    def tag(self) -> int:
        return self._value.tag()

    def __len__(self) -> int:
        return self._value.size()

    def __getitem__(self, index: int | slice) -> Any:
        positions = range(len(self))
        if isinstance(index, slice):
            return [self[position] for position in positions[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no field {index} in an ADT with {len(self)}")
        return from_value(self._value.field(positions[index]), self._machine)

    def __repr__(self) -> str:
        return (
            f"<ferrule.tvm.ADT with tag {self.tag} and {len(self)} field{'s' * (len(self) != 1)}>"
        )


class Closure(Object):
    """A function with what it has captured. Call it, or pass it back to its machine."""

    __slots__ = ()

    def __call__(self, *args: Any) -> Any:
        if self._machine is None:
            raise Error("the closure has been parted from its virtual machine")
        values = [to_value(arg, "argument", str(i)) for i, arg in enumerate(args)]
        return from_value(self._machine.invoke_closure(self._value, values), self._machine)


def array(arr: Any, device: Device | None = None) -> NDArray:
    """A copy of an array, or of anything that NumPy can make one from."""
    source = to_array(arr, None, "the source")
    return empty(source.shape, source.dtype.name, device).copyfrom(source)


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = "float32", device: Device | None = None
) -> NDArray:
    """A tensor of zeros."""
    gpu = check_devices(cpu() if device is None else device)
    extents = shape if isinstance(shape, Iterable) else [shape]
    whole = tuple(to_integer(extent, "an extent", 0, 2**63 - 1) for extent in extents)
    try:
        element = np.dtype(dtype).newbyteorder("=")
        if not _holds_numbers(element):
            raise TypeError("it is not a type of numbers")
        zeros = _aligned_zeros(whole, element)
    except (TypeError, ValueError, MemoryError) as error:
        raise Error(f"there can be no tensor of {dtype} {list(whole)}: {error}") from None
    return NDArray._over(zeros if gpu is None else _runtime.to_gpu(zeros, gpu))


def from_dlpack(dltensor: Any) -> NDArray:
    """A tensor that shares the memory of anything that has __dlpack__."""
    try:
        share = _runtime.share_gpu_array if _is_on_gpu(dltensor) else np.from_dlpack
        return NDArray._over(share(dltensor))
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise Error(f"{type(dltensor).__name__} does not share its memory: {error}") from None


def tuple_object(fields: Iterable[Any] = ()) -> ADT:
    """An ADT with the tag 0."""
    return ADT(0, fields)


def _is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in (CUDA, OPENCL)


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


_CLASSES: dict[_vm.Kind, type[Object]] = {
    _vm.Kind.TENSOR: NDArray,
    _vm.Kind.ADT: ADT,
    _vm.Kind.CLOSURE: Closure,
    _vm.Kind.STORAGE: Object,
}
_MAX_NESTING = 100


def from_value(value: _vm.Value, machine: _vm.Machine | None) -> Any:
    kind = value.kind()
    result = object.__new__(_CLASSES[kind])
    result._value = value
    result._machine = None if kind is _vm.Kind.TENSOR else machine
    if isinstance(result, NDArray):
        result._array = None
    return result


def to_value(value: Any, role: str, name: str, depth: int = 0) -> _vm.Value:
    """A tuple or a list becomes an ADT with the tag 0. Messages call it `role` and then `name`."""
    if isinstance(value, Object) and not isinstance(value, NDArray):
        return value._value
    if not isinstance(value, tuple | list):
        return to_tensor(value, role, name)
    if depth == _MAX_NESTING:
        raise Error(f"{role} '{name}' is nested over {_MAX_NESTING} deep; build it from ADTs")
    return _vm.Value.adt(0, [to_value(item, role, name, depth + 1) for item in value])


def to_tensor(value: Any, role: str, name: str) -> _vm.Value:
    """As in TVM, Python's numbers become scalars of 32 bits."""
    if isinstance(value, NDArray):
        value = value._contents()
    if isinstance(value, _vm.Value):
        return value
    if type(value) is bool:
        value = np.bool_(value)
    elif type(value) is int:
        value = np.int32(to_integer(value, f"{role} '{name}'", -(2**31), 2**31 - 1))
    elif type(value) is float:
        value = np.float32(value)
    return _vm.Value.tensor(value, role, name)


def _holds_numbers(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"


def to_array(value: Any, dtype: str | None, what: str) -> np.ndarray[Any, Any]:
    """As in TVM, numbers of any type are converted to `dtype`."""
    try:
        result = value.numpy() if isinstance(value, GpuArray) else np.asarray(value)
        if not _holds_numbers(result.dtype):
            raise TypeError(f"its type is {result.dtype}")
        return result if dtype is None else result.astype(dtype, copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{what} is not an array of {dtype or 'numbers'}: {error}") from None


def to_integer(value: Any, what: str, least: int, most: int) -> int:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise Error(f"{what} must be an integer from {least} to {most}, not {value!r}")
    return operator.index(value)


def to_bytes(value: Any, what: str) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise Error(f"{what} must be bytes, not {type(value).__name__}")
    return bytes(value)


def save_param_dict(params: Mapping[str, Any]) -> bytearray:
    """The bytes of a params file with these tensors."""
    if not isinstance(params, Mapping):
        raise Error(f"the params must be a dict by name, not {type(params).__name__}")
    tensors = {name: to_tensor(value, "parameter", name) for name, value in params.items()}
    return bytearray(_vm.save_params(tensors))


def load_param_dict(param_bytes: bytes | bytearray | memoryview) -> dict[str, NDArray]:
    """The tensors in the bytes of a params file."""
    tensors = _vm.load_params(to_bytes(param_bytes, "the params"))
    return {name: from_value(value, None) for name, value in tensors.items()}


def load_param_dict_from_file(path: str | os.PathLike[str]) -> dict[str, NDArray]:
    """Reads a params file."""
    try:
        return load_param_dict(pathlib.Path(path).read_bytes())
    except (OSError, Error) as error:
        raise Error(f"{path}: {error}") from None
