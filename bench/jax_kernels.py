"""A composite description as a function under jax.jit, for the ops that the benchmark uses."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from gpu_check.descriptions import ASSIGNMENTS, Json, attributes_of, operands_of
from numpy.typing import NDArray

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": jnp.add,
    "AddN": lambda *terms: functools.reduce(operator.add, terms),
    "ElemAny": jnp.any,
    "Exp": jnp.exp,
    "Greater": jnp.greater,
    "GreaterEqual": jnp.greater_equal,
    "IsInf": jnp.isinf,
    "IsNan": jnp.isnan,
    "LessEqual": jnp.less_equal,
    "Log": jnp.log,
    "LogicalOr": jnp.logical_or,
    "Maximum": jnp.maximum,
    "Minimum": jnp.minimum,
    "Mul": jnp.multiply,
    "Neg": jnp.negative,
    "RealDiv": jnp.divide,
    "Select": jnp.where,
    "Sqrt": jnp.sqrt,
    "Sub": jnp.subtract,
    "Tanh": jnp.tanh,
}


def as_declared(x: Any, tensor: Json) -> Any:
    shape = tensor["shape"]
    shaped = x.reshape(shape) if x.size == math.prod(shape) else jnp.broadcast_to(x, shape)
    return shaped.astype(tensor["data_type"])


def compute(op: Json, operands: Sequence[Any]) -> Any:
    name, attributes = op["name"], attributes_of(op)
    if name in ELEMENTWISE:
        return ELEMENTWISE[name](*operands)
    if name in ASSIGNMENTS or name in ("BroadcastTo", "Cast", "Reshape"):
        return operands[-1]
    if name == "Transpose":
        return operands[0].transpose(attributes["perm"])
    if name == "ReduceSum":
        axis = attributes["axis"]
        return operands[0].sum(axis if isinstance(axis, int) else tuple(axis) or None)
    raise NotImplementedError(f"the benchmark has no {name} for JAX")


class Kernel:
    """Keeps its inputs on the device, and replaces the assigned ones after each run."""

    def __init__(self, description: Json, inputs: Sequence[NDArray[Any]]) -> None:
        ops = description["op_desc"]
        names = [tensor["tensor_name"] for tensor in operands_of(description)]
        targets = {operands_of(op)[0]["tensor_name"] for op in ops if op["name"] in ASSIGNMENTS}
        fake = {
            op["output_desc"][0]["tensor_name"]
            for op in ops
            if attributes_of(op).get("fake_output")
        }
        used = {
            tensor["tensor_name"]
            for op in ops
            for tensor in operands_of(op)[op["name"] in ASSIGNMENTS :]
        }
        outputs = [t for t in description["output_desc"] if t["tensor_name"] not in fake]
        self.read = [i for i, name in enumerate(names) if name in used]
        self.assigned = [i for i, name in enumerate(names) if name in targets]
        self.inputs = [jnp.array(array) for array in inputs]

        def function(*arguments: Any) -> tuple[list[Any], list[Any]]:
            values = dict(zip(names, arguments, strict=True))

            def read(tensor: Json) -> Any:
                if tensor.get("value") is not None:
                    return jnp.asarray(tensor["value"], tensor["data_type"])
                return as_declared(values[tensor["tensor_name"]], tensor)

            for op in ops:
                declared, result = operands_of(op), op["output_desc"][0]
                operands = [read(tensor) for tensor in declared]
                if op["name"] in ASSIGNMENTS:
                    values[declared[0]["tensor_name"]] = as_declared(operands[1], declared[0])
                values[result["tensor_name"]] = as_declared(compute(op, operands), result)
            updates = [read(operands_of(description)[i]) for i in self.assigned]
            return [read(tensor) for tensor in outputs], updates

        self.function = jax.jit(function, donate_argnums=self.assigned, keep_unused=True)

    def run(self) -> list[Any]:
        outputs, updates = jax.block_until_ready(self.function(*self.inputs))
        for position, update in zip(self.assigned, updates, strict=True):
            self.inputs[position] = update
        return list(outputs)
