"""Writes TFLite's FlatBuffers schema to the path that is given.

LiteRT's wheel does not have the schema, but it has the Python that flatc made of it, in which
each table's accessors still give every field's slot, type and default. The module is parsed and
not imported, so none of LiteRT's native code is loaded.
"""

import ast
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

# The onnx importer's messages are renamed likewise: LiteRT may share a process with the compiler.
HEADER = "namespace ferrule.tflite.schema;"
FOOTER = 'root_type Model;\nfile_identifier "TFL3";'


def snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()


def type_of(accessor: ast.FunctionDef, unions: dict[str, str]) -> str:
    code = ast.unparse(accessor)
    is_vector = len(accessor.args.args) > 1
    if "self._tab.Union(" in code:
        return unions[accessor.name]
    if table := re.search(r"obj = (\w+)\(\)", code):
        element = table[1]
    elif "self._tab.String(" in code:
        element = "string"
    else:
        (flags,) = re.findall(r"self\._tab\.Get\(flatbuffers\.number_types\.(\w+)Flags", code)
        element = flags.lower()
        if not is_vector:
            default = code.rsplit("return ", 1)[1]
            return f"{element} = {default.lower()}"
    return f"[{element}]" if is_vector else element


def table(definition: ast.ClassDef, unions: dict[str, str]) -> str:
    # The first accessor of a slot reads it. Later ones give its length and the like.
    accessors: dict[int, ast.FunctionDef] = {}
    for method in definition.body:
        offset = re.search(r"self\._tab\.Offset\((\d+)\)", ast.unparse(method))
        if isinstance(method, ast.FunctionDef) and offset:
            accessors.setdefault(int(offset[1]) // 2 - 2, method)
    types = {slot: type_of(accessor, unions) for slot, accessor in accessors.items()}
    fields = []
    for slot in range(max(accessors, default=-1) + 1):
        if slot not in accessors:
            fields.append(f"  unused_{slot}: uint8 (id: {slot}, deprecated);\n")
        elif types.get(slot + 1) not in unions.values():  # A union's tag is implied.
            fields.append(f"  {snake_case(accessors[slot].name)}: {types[slot]} (id: {slot});\n")
    return f"table {definition.name} {{\n{''.join(fields)}}}"


def enumeration(definition: ast.ClassDef, unions: dict[str, str]) -> str:
    members = [ast.unparse(member) for member in definition.body]
    if definition.name in unions.values():
        return f"union {definition.name} {{ {', '.join(members[1:])} }}"  # The first is NONE.
    return f"enum {definition.name}: int32 {{ {', '.join(members)} }}"


def schema(module: str) -> str:
    # For the name of each field that is a union, the union.
    unions = {
        field: union
        for union, field in re.findall(r"(\w+)Creator\(self\.\w+, \w+\.(\w+)\(", module)
    }
    declarations = []
    for definition in ast.parse(module).body:
        if not isinstance(definition, ast.ClassDef):
            continue
        methods = {item.name for item in definition.body if isinstance(item, ast.FunctionDef)}
        if not methods:
            declarations.append(enumeration(definition, unions))
        elif "Init" in methods:
            declarations.append(table(definition, unions))
    return "\n".join([HEADER, *declarations, FOOTER, ""])


if __name__ == "__main__":
    source = distribution("ai-edge-litert").locate_file("ai_edge_litert/schema_py_generated.py")
    Path(sys.argv[1]).write_text(schema(source.read_text()))
