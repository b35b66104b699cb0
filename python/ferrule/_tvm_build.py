"""ferrule.tvm.build(): a compiled model as the separate parts that TVM's code generator gave."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from ferrule import Error, _path_or_bytes
from ferrule._tvm_executable import Executable, Module, Path
from ferrule._tvm_factory import GraphExecutorFactoryModule
from ferrule._tvm_values import load_param_dict

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    import onnx

    from ferrule import _compiler, _runtime, external

    Source = Path | bytes | bytearray | memoryview | onnx.ModelProto


@dataclasses.dataclass(frozen=True)
class FunctionInfo:
    """What one call of a kernel, or one run of the graph, computes and takes.

    The sizes are in bytes, and by target as in TVM. The workspace is for one thread, and the
    graph's includes its arena.
    """

    flops: int
    io_sizes: Mapping[str, int]
    constant_sizes: Mapping[str, int]
    workspace_sizes: Mapping[str, int]


@dataclasses.dataclass(frozen=True)
class ExternalModule:
    """What a back end handed back for one region, or, with no symbol, a unit of its support."""

    backend: str
    symbol: str
    source: str
    object: bytes = dataclasses.field(repr=False)
    nodes: tuple[str, ...]
    constants: tuple[str, ...]
    libraries: tuple[str, ...]


class BuildResult(GraphExecutorFactoryModule):
    """The parts of a static model. It unpacks into the graph, the library and the params.

    Attributes:
        target: What the target's name resolved to.
        param_storage_ids: The storage id of each parameter.
        lowered_ir: For each target, the loop IR of each kernel by its symbol.
        external_modules: They are already linked into the library.
        function_metadata: For each kernel by its symbol, and for the graph as "__tvm_main__".
    """

    def __init__(self, built: _compiler.Built, mod_name: str) -> None:
        self._built = built
        self.graph_json = built.graph_json()
        self.params = load_param_dict(built.params())
        self.libmod_name = mod_name
        self.target = target = built.target()
        self.param_storage_ids = built.storage_ids()
        kernels = built.kernels()
        self.lowered_ir = {target: {symbol: loops for symbol, loops, *_ in kernels if loops}}
        self.external_modules = [ExternalModule(*fields) for fields in built.external_modules()]
        self.function_metadata = {
            symbol: FunctionInfo(flops, {target: io}, {target: constants}, {target: workspace})
            for symbol, _, flops, io, constants, workspace in [built.main(), *kernels]
        }

    @functools.cached_property
    def lib(self) -> Module:  # type: ignore[override]
        """The kernels. Those for the C runtime are no library, so they are opened on demand."""
        self._require_library()
        return Module.from_bytes(self._built.library())

    def export_library(self, file_name: Path) -> None:
        """Writes one library with the kernels, the graph and the weights, as they were compiled."""
        from ferrule._compiler import Format

        self._require_library()
        if str(file_name).endswith((".tar", ".o", ".a")):
            raise Error(f"{file_name} would be a shared library; export_object() writes an object")
        self._built.save(file_name, Format.ARTIFACT, True)

    def export_folder(self, path: Path, *, link_params: bool = False) -> None:
        """Writes kernels.so, graph.json and params.bin."""
        from ferrule._compiler import Format

        self._require_library()
        self._built.save(path, Format.TVM, bool(link_params))

    def export_object(self, path: Path, *, link_params: bool = False) -> None:
        """Writes kernels.o, graph.json and params.bin, for the C runtime."""
        from ferrule._compiler import Format

        self._built.save(path, Format.OBJECT, bool(link_params))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.graph_json, self.lib, self.params))

    def _require_library(self) -> None:
        from ferrule._compiler import Format

        if self._built.format() == Format.OBJECT:
            raise Error("code that is built for the C runtime is no library; use export_object()")


class _Options(TypedDict, total=False):
    shapes: Mapping[str, Sequence[int]] | None
    params: Mapping[str, _runtime.Array] | None
    backends: Sequence[external.Backend | external.CustomOperator] | None
    tvm_version: str | None
    runtime: Literal["cpp", "crt"]
    placement: Mapping[str, str] | None
    tensor_cores: bool


@overload
def build(
    source: Source,
    target: str = ...,
    mod_name: str = ...,
    *,
    executor: Literal["graph"] = ...,
    **options: Unpack[_Options],
) -> BuildResult: ...
@overload
def build(
    source: Source,
    target: str = ...,
    mod_name: str = ...,
    *,
    executor: Literal["vm"],
    **options: Unpack[_Options],
) -> Executable: ...
def build(
    source: Source,
    target: str = "native",
    mod_name: str = "default",
    *,
    executor: Literal["graph", "vm"] = "graph",
    shapes: Mapping[str, Sequence[int]] | None = None,
    params: Mapping[str, _runtime.Array] | None = None,
    backends: Sequence[external.Backend | external.CustomOperator] | None = None,
    tvm_version: str | None = None,
    runtime: Literal["cpp", "crt"] = "cpp",
    placement: Mapping[str, str] | None = None,
    tensor_cores: bool = False,
) -> BuildResult | Executable:
    """Compiles an ONNX model, as relay.build() did, or as relay.vm.compile() for the "vm".

    Args:
        source: A path, the bytes of a model, or an onnx.ModelProto.
        target: Just one of ferrule.compile()'s, or cortex-m4. "llvm" is "native".
        mod_name: Prefixes the symbols of the kernels.
        executor: With "vm", the result is an Executable.
        shapes: Fixes the shapes of inputs, by name.
        params: Turns inputs into weights, by name.
        backends: External code that takes over operators.
        tvm_version: The tvm.__version__ whose VM is to run the bytecode.
        runtime: With "crt", which a microcontroller implies, there is only an object. Its external
            code may then call what the application defines.
        placement: As for ferrule.compile().
        tensor_cores: Likewise.

    Raises:
        Error: The model is damaged or unsupported, or an option is wrong.
    """
    from ferrule import _compiler  # Maps LLVM, which programs that only run models never need.

    if executor not in ("graph", "vm"):
        raise Error(f"executor must be 'graph' or 'vm', not {executor!r}")
    if runtime not in ("cpp", "crt"):
        raise Error(f"runtime must be 'cpp' or 'crt', not {runtime!r}")
    is_object = runtime == "crt" or str(target).startswith("cortex-")
    built = _compiler.build(
        _path_or_bytes(source),
        "native" if target == "llvm" else target,
        mod_name,
        executor,
        shapes,
        params,
        backends,
        tvm_version,
        _compiler.Format.OBJECT if is_object else _compiler.Format.TVM,
        placement,
        bool(tensor_cores),
    )
    if executor == "vm":
        return Executable.load_exec(built.code(), Module.from_bytes(built.library()))
    return BuildResult(built, mod_name)
