"""Writes the functions that define ONNX's operators, as a model in a C++ string literal.

Usage: onnx_definitions.py FILE. src/import/onnx/definitions.cpp reads the result.
"""

import sys
from pathlib import Path

import onnx


def is_self_contained(schema: onnx.defs.OpSchema) -> bool:
    """Whether one body serves every node, and every attribute has a default."""
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    has_body: bool = schema.has_function  # type: ignore[attr-defined]
    return has_body and all(default.type for default in defaults)


def definition(schema: onnx.defs.OpSchema) -> onnx.FunctionProto:
    function = onnx.FunctionProto()
    function.CopyFrom(schema.function_body)
    function.overload = f"{schema.since_version:04}"
    function.ClearField("doc_string")
    for name, attribute in sorted(schema.attributes.items()):
        function.attribute.remove(name)
        function.attribute_proto.append(attribute.default_value)
    return function


def main() -> None:
    schemas = onnx.defs.get_all_schemas_with_history()
    functions = [definition(schema) for schema in schemas if is_self_contained(schema)]
    functions.sort(key=lambda function: (function.domain, function.name, function.overload))
    model = onnx.helper.make_model(onnx.helper.make_graph([], "none", [], []), functions=functions)
    escaped = "".join(f"\\{byte:03o}" for byte in model.SerializeToString())
    Path(sys.argv[1]).write_text(f'"{escaped}"sv\n')


if __name__ == "__main__":
    main()
