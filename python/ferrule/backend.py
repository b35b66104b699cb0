"""ONNX's standard backend interface. It needs the package onnx.

prepared = ferrule.backend.prepare(model)
(y,) = prepared.run([x])
"""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import ferrule
from ferrule._disputes import refuse_disputed

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

Source = onnx.ModelProto | bytes | str | os.PathLike[str]

_TARGETS = {"CPU": "native", "CUDA": "cuda"}
_CACHE_SIZE = 64


class PreparedModel(base.BackendRep):
    """A model that is compiled when it is first run. Threads may share one.

    An input that must be known at compile time, such as a list of axes, is bound to the value that
    it has then. Another value compiles the model again, and the latest 64 versions are kept.
    """

    def __init__(self, source: Source, *, strict: bool = True, **options: Any) -> None:
        self._source, model = _read(source)
        graph = model.graph
        if strict:
            refuse_disputed(model)
        self._options = options
        given = options.get("constants") or {}
        weights = {tensor.name for tensor in graph.initializer}
        weights |= {tensor.values.name for tensor in graph.sparse_initializer}
        declared = {value.name: value.type for value in graph.input if value.name not in given}
        self._inputs = {name: kind for name, kind in declared.items() if name not in weights}
        self._defaults = declared.keys() & weights
        self._results = base.namedtupledict("Outputs", [value.name for value in graph.output])

        self._lock = threading.Lock()
        self._bound: set[str] = set()
        self._shaped = {name for name, kind in self._inputs.items() if _lacks_rank(kind)}
        self._shaped -= set(options.get("shapes") or {})
        self._versions: collections.OrderedDict[Hashable, ferrule.Model] = collections.OrderedDict()

    @property
    def bound_inputs(self) -> frozenset[str]:
        """The inputs whose values have been found to be needed at compile time."""
        return frozenset(self._bound)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Runs on a dict by name, a list in order, or one array.

        A dict may also replace an initializer that the model lists as an input. The results can be
        indexed by position or by name.
        """
        if kwargs:
            raise ferrule.Error(f"run() has no option '{next(iter(kwargs))}'")
        values = self._by_name(inputs)
        with self._lock:
            model = self._version_for(values)
        results = model.run({info.name: values[info.name] for info in model.inputs})
        return self._results(*results)

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            items = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(items) != len(self._inputs):
                names = ", ".join(f"'{name}'" for name in self._inputs) or "none"
                raise ferrule.Error(f"{len(items)} inputs are given, but the model takes {names}")
            return dict(zip(self._inputs, items, strict=True))
        for name in inputs:
            if name not in self._inputs and name not in self._defaults:
                raise ferrule.Error(f"the model has no input '{name}'")
        for name, kind in self._inputs.items():
            if name not in inputs and not kind.HasField("optional_type"):
                raise ferrule.Error(f"input '{name}' is missing")
        return dict.fromkeys(self._inputs) | dict(inputs)

    def _version_for(self, values: dict[str, Any]) -> ferrule.Model:
        """Binds more inputs until the model compiles. The last resort is to fix every shape."""
        shaped = self._shaped
        while True:
            try:
                model = self._compile(values, shaped)
            except ferrule.Error as error:
                free = {name for name, kind in self._inputs.items() if _has_free_extent(kind)}
                if unbound := set(getattr(error, "unbound_inputs", ())) - self._bound:
                    self._bound |= unbound
                elif free - shaped:
                    shaped = shaped | free
                else:
                    raise
            else:
                self._shaped = shaped
                return model

    def _compile(self, values: dict[str, Any], shaped: set[str]) -> ferrule.Model:
        bound = self._bound | (self._defaults & values.keys())
        constants = {name: np.asarray(values[name]) for name in sorted(bound)}
        shapes = {name: np.shape(values[name]) for name in sorted(shaped - bound)}
        contents = [(name, x.dtype, x.shape, x.tobytes()) for name, x in constants.items()]
        key = tuple(contents), tuple(shapes.items())
        if key not in self._versions:
            options = dict(self._options)
            options["constants"] = {**(options.get("constants") or {}), **constants}
            options["shapes"] = {**shapes, **(options.get("shapes") or {})}
            self._versions[key] = ferrule.compile(self._source, **options)
            if len(self._versions) > _CACHE_SIZE:
                self._versions.popitem(last=False)
        self._versions.move_to_end(key)
        return self._versions[key]


class Backend(base.Backend):
    """The devices are "CPU" and "CUDA". Keywords but `strict` are options of ferrule.compile()."""

    @classmethod
    def prepare(cls, model: Source, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Takes a ModelProto, its bytes or a path. The first run reports what is unsupported."""
        if device.removesuffix(":0") not in _TARGETS:
            raise ferrule.Error(f"the device must be 'CPU' or 'CUDA', not '{device}'")
        for tolerance in ("rtol", "atol"):  # ONNX's test runner passes its own options along.
            kwargs.pop(tolerance, None)
        return PreparedModel(model, **{"target": _TARGETS[device.removesuffix(":0")], **kwargs})

    @classmethod
    def run_model(
        cls, model: Source, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on tensors, in the opset `opset_version` or else in onnx's newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise ferrule.Error(
                    f"{len(inputs)} inputs are given, but the node has {len(names)}"
                )
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [_declare(name, x) for name, x in arrays.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        versions = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        opsets = [onnx.helper.make_opsetid(*entry) for entry in versions.items()]
        model = onnx.helper.make_model(graph, opset_imports=opsets)
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether this machine has the device."""
        if device.removesuffix(":0") != "CUDA":
            return device.removesuffix(":0") == "CPU"
        try:
            ferrule.to_gpu(np.zeros(1, np.float32), "cuda")
        except ferrule.Error:
            return False
        return True

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether prepare() takes the model. A run says by name what else Ferrule lacks."""
        try:
            if kwargs.get("strict", True):
                refuse_disputed(_read(model)[1])
        except ferrule.Error:
            return False
        return cls.supports_device(device)


def _read(source: Source) -> tuple[bytes | str | os.PathLike[str], onnx.ModelProto]:
    """What to compile, which later edits of a ModelProto leave alone, and the model."""
    if isinstance(source, onnx.ModelProto):
        return ferrule._path_or_bytes(source), source
    try:
        if isinstance(source, bytes):
            return source, onnx.load_model_from_string(source)
        return source, onnx.load(source, load_external_data=False)
    except Exception as error:
        raise ferrule.Error(f"the model cannot be read: {error}") from error


def _declare(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element_type, array.shape)


def _lacks_rank(kind: onnx.TypeProto) -> bool:
    return kind.HasField("tensor_type") and not kind.tensor_type.HasField("shape")


def _has_free_extent(kind: onnx.TypeProto) -> bool:
    return any(not d.HasField("dim_value") or d.dim_value < 0 for d in kind.tensor_type.shape.dim)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
