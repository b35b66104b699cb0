"""The direction of includes between folders, as docs/architecture.md gives it."""

import re

import pytest
from suite import ROOT

INCLUDE = re.compile(r'^\s*#\s*include\s+["<]([^">]+)[">]', re.MULTILINE)

COMPILER = [
    *("support", "graph", "external", "import", "passes"),
    *("loops", "schedule", "codegen", "emit", "driver"),
]
RUNTIME = {
    "formats": [],
    "core": ["formats"],
    "devices": ["formats", "core"],
    "graph": ["formats", "core"],
    "vm": ["formats", "core"],
    "model": ["formats", "core", "graph", "vm"],
    "crt": [],
    "micro": ["formats", "core", "crt"],
}

# For each folder, the others whose headers it may include. All may include the public ones.
ALLOWED = {
    **{
        f"src/{name}": [*(f"src/{lower}" for lower in COMPILER[:place]), "runtime/formats"]
        for place, name in enumerate(COMPILER)
    },
    **{f"runtime/{name}": [f"runtime/{lower}" for lower in uses] for name, uses in RUNTIME.items()},
    "runtime": [f"runtime/{name}" for name in RUNTIME],
    "tools": ["runtime/formats"],
    "python": ["runtime/formats"],
    "include": [],
}
ALLOWED["src/driver"].append("runtime/devices")


def folder_of(path):
    parts = path.relative_to(ROOT).parts
    return "/".join(parts[:2]) if parts[0] in ("src", "runtime") and len(parts) > 2 else parts[0]


@pytest.fixture(scope="module")
def includes():
    """Each file, with each name that it includes."""
    return [
        (path, name)
        for top in ("src", "runtime", "tools", "python", "include")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".c", ".h", ".cpp", ".hpp")
        for name in INCLUDE.findall(path.read_text())
    ]


def test_a_folder_uses_only_those_below_it(includes):
    edges = {
        (folder_of(path), folder_of(header.resolve())): f"{path.relative_to(ROOT)} includes {name}"
        for path, name in includes
        for header in (ROOT / "src" / name, ROOT / name, path.parent / name)
        if header.is_file()
    }
    assert ("src/driver", "src/emit") in edges
    assert [
        where for (user, used), where in edges.items() if used not in (user, *ALLOWED[user])
    ] == []


def test_one_folder_sees_llvm(includes):
    users = {path.parent for path, name in includes if re.match("llvm|lld", name)}
    assert users == {ROOT / "src" / "codegen" / "llvm"}
