"""Composite descriptions: one fused subgraph in JSON, compiled into one kernel."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict, overload

from ferrule._runtime import Error, Kernel

Description: TypeAlias = str | os.PathLike[str] | bytes | Mapping[str, Any]


class Choice(TypedDict):
    """A number that the schedule chose, and that `attrs` can set to any from `min` to `max`."""

    value: int
    min: int
    max: int
    meaning: str


def compile_kernel(
    description: Description,
    target: str = "native",
    threads: int | None = None,
    attrs: Mapping[str, int] | None = None,
    *,
    cache: bool = True,
    tensor_cores: bool = False,
) -> Kernel:
    """Compiles a composite description.

    Args:
        description: A path, JSON text or a dict.
        target: As for compile(), or "auto", which warns unless it can follow `process`.
        threads: The threads of one run. None takes all that the process may use.
        attrs: Overrides the schedule's choices, which lower_kernel() lists.
        cache: Whether to use the cache on disk.
        tensor_cores: Lets a GPU multiply float16 on its tensor cores.

    Raises:
        Error: The description is malformed or unsupported, or an option is wrong.
    """
    from ferrule import _compiler  # Maps LLVM.

    kernel, note = _compiler.compile_kernel(
        _source(description), target, threads, attrs, cache, bool(tensor_cores)
    )
    _warn(note)
    return kernel


def compile_kernels(
    descriptions: Iterable[Description],
    target: str = "native",
    threads: int | None = None,
    attrs: Mapping[str, int] | None = None,
    *,
    cache: bool = True,
    tensor_cores: bool = False,
) -> list[Kernel]:
    """Compiles descriptions in parallel, as compile_kernel() does one.

    Raises:
        Error: For the first bad description, with its position.
    """
    from ferrule import _compiler

    is_one = isinstance(descriptions, str | bytes | os.PathLike | Mapping)
    if is_one or not isinstance(descriptions, Iterable):
        raise Error(f"the descriptions must be a list, not {type(descriptions).__name__}")
    sources = []
    for position, description in enumerate(descriptions):
        try:
            sources.append(_source(description))
        except Error as error:
            raise Error(f"description {position}: {error}") from None
    results = _compiler.compile_kernels(sources, target, threads, attrs, cache, bool(tensor_cores))
    for note in sorted({note for _, note in results}):
        _warn(note)
    return [kernel for kernel, _ in results]


@overload
def lower_kernel(
    description: Description,
    target: str = ...,
    attrs: Mapping[str, int] | None = ...,
    tuning: Literal[False] = ...,
    *,
    tensor_cores: bool = ...,
) -> str: ...
@overload
def lower_kernel(
    description: Description,
    target: str = ...,
    attrs: Mapping[str, int] | None = ...,
    *,
    tuning: Literal[True],
    tensor_cores: bool = ...,
) -> dict[str, Choice]: ...
def lower_kernel(
    description: Description,
    target: str = "native",
    attrs: Mapping[str, int] | None = None,
    tuning: bool = False,
    *,
    tensor_cores: bool = False,
) -> str | dict[str, Choice]:
    """Gives a description's scheduled loops as text, or with `tuning`, its choices by name.

    The other arguments are those of compile_kernel().
    """
    from ferrule import _compiler

    loops, choices, note = _compiler.lower_kernel(
        _source(description), target, attrs, bool(tensor_cores)
    )
    _warn(note)
    return choices if tuning else loops


def _warn(note: str) -> None:
    if note:
        warnings.warn(note, stacklevel=3)


def _plain(value: Any) -> Any:
    """What JSON can hold of a NumPy value, or of a mapping that is not a dict."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _is_json(text: str) -> bool:
    start = text.lstrip("\ufeff \t\r\n")[:1]
    looks_so = start in ("", "{", "[") or "\n" in text
    # Unlike pathlib's test, this one takes text that is too long to be a path.
    return looks_so and not os.path.isfile(text)  # noqa: PTH113


def _source(description: Any) -> str | os.PathLike[str] | bytes:
    """A path, or the JSON as bytes."""
    if isinstance(description, str) and _is_json(description):
        return description.encode(errors="surrogatepass")
    if isinstance(description, str | os.PathLike):
        return description
    if isinstance(description, bytes | bytearray | memoryview):
        return bytes(description)
    if not isinstance(description, Mapping):
        kind = type(description).__name__
        raise Error(f"the description must be a path, JSON text or a dict, not {kind}")
    try:
        return json.dumps(description, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"the description cannot be written as JSON: {error}") from None
