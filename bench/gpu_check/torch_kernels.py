"""A composite description as a PyTorch function, for the ops that the benchmark uses.

The function is written out as source. One that read the description as it ran would make
torch.compile check all of that on each call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .descriptions import ASSIGNMENTS, Json, attributes_of, operands_of

ELEMENTWISE = {
    "Add": "add",
    "ElemAny": "any",
    "Exp": "exp",
    "Greater": "gt",
    "GreaterEqual": "ge",
    "IsInf": "isinf",
    "IsNan": "isnan",
    "LessEqual": "le",
    "Log": "log",
    "LogicalOr": "logical_or",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Mul": "mul",
    "Neg": "neg",
    "RealDiv": "div",
    "Select": "where",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tanh": "tanh",
}


def fit(x: torch.Tensor, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return (x.reshape(shape) if x.numel() == math.prod(shape) else x.expand(shape)).to(dtype)


def as_declared(expression: str, tensor: Json) -> str:
    return f"fit({expression}, {tensor['shape']}, torch.{tensor['data_type']})"


def expression_of(op: Json, operands: Sequence[str]) -> str:
    name, attributes = op["name"], attributes_of(op)
    if name in ELEMENTWISE:
        return f"torch.{ELEMENTWISE[name]}({', '.join(operands)})"
    if name in ASSIGNMENTS or name in ("BroadcastTo", "Cast", "Reshape"):
        return operands[-1]
    if name == "AddN":
        return " + ".join(operands)
    if name == "Transpose":
        return f"{operands[0]}.permute({attributes['perm']})"
    if name == "ReduceSum":
        return f"{operands[0]}.sum({'' if attributes['axis'] == [] else attributes['axis']})"
    raise NotImplementedError(f"the benchmark has no {name} for PyTorch")


def function_of(description: Json, device: str) -> Callable[..., list[torch.Tensor]]:
    """It takes the inputs, updates those that are assigned to, and returns compact outputs."""
    inputs = operands_of(description)
    parameters = {tensor["tensor_name"]: f"x{i}" for i, tensor in enumerate(inputs)}
    variables, fakes = dict(parameters), set()
    lines = [f"def kernel({', '.join(parameters.values())}):"]

    def read(tensor: Json) -> str:
        if tensor.get("value") is None:
            return as_declared(variables[tensor["tensor_name"]], tensor)
        dtype = f"torch.{tensor['data_type']}"
        return f"torch.full((), {tensor['value']!r}, dtype={dtype}, device={device!r})"

    def define(tensor: Json, expression: str) -> None:
        variable = variables[tensor["tensor_name"]] = f"t{len(lines)}"
        lines.append(f"{variable} = {as_declared(expression, tensor)}")

    for op in description["op_desc"]:
        declared, result = operands_of(op), op["output_desc"][0]
        operands = [read(tensor) for tensor in declared]
        if op["name"] in ASSIGNMENTS:
            define(declared[0], operands[1])
        if attributes_of(op).get("fake_output"):
            fakes.add(result["tensor_name"])
        define(result, expression_of(op, operands))

    # Any of these may be a view of an input, so all are taken before an input is written.
    outputs = [t for t in description["output_desc"] if t["tensor_name"] not in fakes]
    assigned = [t for t in inputs if variables[t["tensor_name"]] != parameters[t["tensor_name"]]]
    taken = [f"{read(t)}.clone(memory_format=torch.contiguous_format)" for t in outputs + assigned]
    lines.append(f"results = [{', '.join(taken)}]")
    for position, tensor in enumerate(assigned, len(outputs)):
        lines.append(f"{parameters[tensor['tensor_name']]}.copy_(results[{position}])")
    lines.append(f"return results[:{len(outputs)}]")

    scope: dict[str, Any] = {"__name__": __name__, "torch": torch, "fit": fit, "inf": math.inf}
    exec("\n    ".join(lines), scope)
    kernel: Callable[..., list[torch.Tensor]] = scope["kernel"]
    return kernel
