"""Compiles a trained model into one small native file, and runs it.

model = ferrule.compile("resnet50.onnx")
model.save("resnet50.so")
model = ferrule.load("resnet50.so", threads=2)
(logits,) = model.run({"image": image})
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import importlib
import os
import warnings
from typing import TYPE_CHECKING, Any, Literal

from ferrule import _runtime, external
from ferrule._kernels import Choice, compile_kernel, compile_kernels, lower_kernel
from ferrule._runtime import Error, GpuArray, Instance, Kernel, Model, synchronize, to_gpu

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import numpy as np
    import onnx

__all__ = [
    "Choice",
    "Error",
    "GpuArray",
    "Instance",
    "Kernel",
    "Limits",
    "Model",
    "TensorInfo",
    "compile",
    "compile_kernel",
    "compile_kernels",
    "external",
    "load",
    "lower_kernel",
    "synchronize",
    "to_gpu",
]
__version__ = _runtime.version


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model or a kernel.

    An extent that is known only at run time is a string: the name of its size, a formula, or "?".
    The shape is None if even the number of axes is. In a container, the type and the shape are
    those of each tensor. `assigned` marks an input that a kernel updates in place.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    container: Literal["sequence", "optional", "optional sequence"] | None = None
    assigned: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """What one run of the virtual machine may take before it fails. None takes the default.

    Attributes:
        max_call_depth: The function calls in progress. The default is 250,000.
        max_memory_bytes: What it holds at once. The default is half of what the process may use.
        max_steps: Its turns of loops and its function calls. The default is 100,000,000.
    """

    max_call_depth: int | None = None
    max_memory_bytes: int | None = None
    max_steps: int | None = None


def compile(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto,
    target: str = "native",
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, _runtime.Array] | None = None,
    executor: Literal["auto", "graph", "vm"] = "auto",
    threads: int | None = None,
    state: Mapping[str, str] | None = None,
    limits: Limits | None = None,
    *,
    backends: Sequence[external.Backend | external.CustomOperator] | None = None,
    winograd: bool = True,
    placement: Mapping[str, str] | None = None,
    tensor_cores: bool = False,
) -> Model:
    """Compiles an ONNX or TFLite model.

    Args:
        source: A path, the bytes of a model, or an onnx.ModelProto.
        target: native, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, cuda, cuda:sm_90 or opencl. A
            model for another machine can be saved here, but not run. With several levels, as in
            "x86-64-v2,x86-64-v3", loading picks the highest that the CPU has.
        shapes: Fixes the shapes of inputs, by name.
        constants: Turns inputs into weights, by name.
        executor: What runs the model. "auto" is the graph executor if the model is static.
        threads: The threads of one run. None takes all that the process may use.
        state: For each input that Model.instance() keeps, the output that replaces it.
        limits: What one run of the virtual machine may take.
        backends: External code that takes over operators. Earlier ones choose first.
        winograd: False sums every convolution directly. That is slower, but an output's rounding
            then depends on its own window alone.
        placement: Puts nodes on the "cpu" or the "gpu", by their names or by patterns as a shell
            has them. The last that matches a node counts.
        tensor_cores: Lets a GPU multiply float16 on its tensor cores.

    Raises:
        Error: The model is damaged or unsupported, or an option is wrong.
    """
    from ferrule import _compiler  # Maps LLVM, which programs that only run models never need.

    return _compiler.compile(
        _path_or_bytes(source),
        target,
        shapes,
        constants,
        executor,
        threads,
        state,
        limits,
        backends,
        bool(winograd),
        placement,
        bool(tensor_cores),
    )


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    limits: Limits | None = None,
    *,
    device: str | None = None,
) -> Model | Any:
    """Loads a Model, or a Kernel if the file holds one.

    Either is native code: load only what you would trust as a library.

    Args:
        path: A file from save() or `ferrule compile`, or a folder from `--emit tvm`.
        threads: The threads of one run. None takes all that the process may use.
        limits: What one run of the virtual machine may take.
        device: Which GPU runs a file that was compiled for one, such as "cuda:1" or "opencl:0".
            Naming one for any other file gives a warning. "cpu" refuses a file that needs a GPU.

    Raises:
        Error: The file is missing or damaged, or needs a feature or a GPU that this machine lacks.
    """
    loaded = _runtime.load(path, threads, limits, device)
    if device not in (None, "cpu") and loaded.device == "cpu":
        cure = "compile it with a GPU as its target"
        warnings.warn(f"{path} runs on the CPU, not on {device}; {cure}", stacklevel=2)
    return loaded


def __getattr__(name: str) -> Any:
    """These are imported on first use: `backend` needs onnx, and `ray` needs Ray."""
    if name in ("backend", "ray", "tvm"):
        return importlib.import_module(f"ferrule.{name}")
    raise AttributeError(f"module 'ferrule' has no attribute '{name}'")


@atexit.register
def _finish_queued_runs() -> None:
    """A driver's threads may crash if the process takes their libraries down around them."""
    with contextlib.suppress(Error):
        synchronize()


def _path_or_bytes(source: Any) -> str | os.PathLike[str] | bytes:
    if isinstance(source, str | os.PathLike):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    # Asking the message what it is keeps onnx from being a dependency.
    if getattr(getattr(source, "DESCRIPTOR", None), "full_name", None) != "onnx.ModelProto":
        kind = type(source).__name__
        is_torch = any(base.__module__.startswith("torch.") for base in type(source).__mro__)
        cure = "; export it with torch.onnx.export" if is_torch else ""
        raise Error(f"the source must be a path, bytes or an onnx.ModelProto, not {kind}{cure}")
    try:
        return bytes(source.SerializeToString())
    except Exception as error:
        raise Error(
            f"the ModelProto cannot be serialised ({error}); if it is over 2 GB, "
            "save it with external data and compile its path"
        ) from error
