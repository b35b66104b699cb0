"""Writes docs/operators.md, by asking the `ferrule` command about every operator that has a schema.

python tools/list_operators.py
"""

import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import onnx
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
HEADING = """\
# ONNX operators

`tools/list_operators.py` writes this page from the importer, and a test keeps it current.
[onnx.md](onnx.md) has the opsets, the element types and the restrictions.
"""

Operator = tuple[str, str]  # A domain and a name.


def full_name(operator: Operator) -> str:
    return ".".join(filter(None, operator))


def supported_among(operators: set[Operator]) -> set[Operator]:
    nodes = [
        helper.make_node(name, [], [full_name((domain, name))], domain=domain)
        for domain, name in operators
    ]
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(helper.make_model(helper.make_graph(nodes, "all", [], [])), file.name)
        report = json.loads(subprocess.check_output(["ferrule", "inspect", "--json", file.name]))
    assert set(report["operators"]) == set(map(full_name, operators))
    return {operator for operator in operators if full_name(operator) not in report["unsupported"]}


def table(operators: set[Operator]) -> str:
    """A row for each domain, and in the standard one for each initial."""
    ordered = sorted(operators, key=lambda operator: (operator[0], operator[1].lower()))
    rows = ["| Domain | Operators |", "|---|---|"]
    for (domain, _), group in itertools.groupby(ordered, lambda it: (it[0], it[0] or it[1][0])):
        rows.append(f"| {domain or 'ai.onnx'} | {' '.join(f'`{name}`' for _, name in group)} |")
    return "\n".join(rows) + "\n"


def page() -> str:
    standard = {(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas()}
    known = {(schema.domain, schema.name) for schema in onnxruntime.get_all_operator_schema()}
    supported = supported_among(standard | known)
    sections = {
        f"In onnx {onnx.__version__}": supported & standard,
        "In later versions of ONNX, or in ONNX Runtime": supported - standard,
        f"Refused, of those in onnx {onnx.__version__}": standard - supported,
    }
    return "\n".join([HEADING, *(f"## {name}\n\n{table(each)}" for name, each in sections.items())])


if __name__ == "__main__":
    PAGE.write_text(page())
