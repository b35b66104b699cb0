"""Reads composite descriptions, for the peers that run them in PyTorch and in JAX."""

from typing import Any

Json = dict[str, Any]

ASSIGNMENTS = {"Assign", "InplaceAssign"}


def operands_of(node: Json) -> list[Json]:
    return [tensor for group in node["input_desc"] or [] for tensor in group]


def attributes_of(op: Json) -> Json:
    return {item["name"]: item["value"] for item in op["attr"] or []}
