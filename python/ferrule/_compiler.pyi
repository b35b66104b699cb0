import enum
import os
from collections.abc import Mapping, Sequence

from ferrule import Choice, Limits
from ferrule._runtime import Array, Kernel, Model
from ferrule.external import Backend, CustomOperator

def compile(
    source: str | os.PathLike[str] | bytes,
    target: str,
    shapes: Mapping[str, Sequence[int]] | None,
    constants: Mapping[str, Array] | None,
    executor: str,
    threads: int | None,
    state: Mapping[str, str] | None = None,
    limits: Limits | None = None,
    backends: Sequence[Backend | CustomOperator] | None = None,
    winograd: bool = True,
    placement: Mapping[str, str] | None = None,
    tensor_cores: bool = False,
) -> Model: ...

class Format(enum.Enum):
    ARTIFACT = 0
    TVM = 1
    OBJECT = 2

class Built:
    def format(self) -> Format: ...
    def target(self) -> str: ...
    def library(self) -> bytes: ...
    def graph_json(self) -> str: ...
    def params(self) -> bytes: ...
    def code(self) -> bytes: ...
    def main(self) -> tuple[str, str, int, int, int, int]: ...
    def kernels(self) -> list[tuple[str, str, int, int, int, int]]: ...
    def external_modules(
        self,
    ) -> list[tuple[str, str, str, bytes, tuple[str, ...], tuple[str, ...], tuple[str, ...]]]: ...
    def storage_ids(self) -> dict[str, int]: ...
    def save(self, path: str | os.PathLike[str], format: Format, link_params: bool) -> None: ...

def build(
    source: str | os.PathLike[str] | bytes,
    target: str,
    name: str,
    executor: str,
    shapes: Mapping[str, Sequence[int]] | None,
    constants: Mapping[str, Array] | None,
    backends: Sequence[Backend | CustomOperator] | None,
    tvm_version: str | None,
    format: Format,
    placement: Mapping[str, str] | None,
    tensor_cores: bool,
) -> Built: ...
def compile_kernel(
    description: str | os.PathLike[str] | bytes,
    target: str,
    threads: int | None,
    attrs: Mapping[str, int] | None,
    cache: bool,
    tensor_cores: bool = False,
) -> tuple[Kernel, str]: ...
def compile_kernels(
    descriptions: list[str | os.PathLike[str] | bytes],
    target: str,
    threads: int | None,
    attrs: Mapping[str, int] | None,
    cache: bool,
    tensor_cores: bool = False,
) -> list[tuple[Kernel, str]]: ...
def lower_kernel(
    description: str | os.PathLike[str] | bytes,
    target: str,
    attrs: Mapping[str, int] | None,
    tensor_cores: bool = False,
) -> tuple[str, dict[str, Choice], str]: ...
