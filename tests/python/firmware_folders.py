"""Folders of firmware for the tests of the command, and the fixtures that run them."""

import json
from pathlib import Path

import numpy as np
import pytest

CORES = ["cortex-m4", "cortex-m55"]
TARGETS = [*CORES, "c"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """Each test has a current folder, and the command leaves nothing in the temporary one."""
    temporary = tmp_path / "temporary files"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(temporary.glob("ferrule-*"))


def given(inputs):
    flags = []
    for number, (name, value) in enumerate(inputs.items()):
        np.save(f"{number}.npy", value)
        flags.append(f"--input={name}={number}.npy")
    return flags


@pytest.fixture
def run(cli):
    def run(model, inputs, *flags):
        assert cli("run", model, *given(inputs), "-o", "out.npz", *flags) == ""
        return list(np.load("out.npz").values())

    return run


@pytest.fixture
def bench(cli):
    return lambda *arguments: json.loads(cli("bench", *arguments, "--json"))


def assert_equal(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


# Firmware that is written here, so that what it does is known.

BYTES = {"dtype": "int8", "shape": [4]}
IMAGE = {"dtype": "int8", "shape": [1, 8, 5, 1]}
X = np.int8([1, 2, 3, 4])
COPY = "for (int i = 0; i < 4; ++i) y[i] = x[i];"


def layer(name, inputs, output):
    described = {"kind": "dense", "function": f"dense_{output}", "sources": [name]}
    return described | {"inputs": inputs, "output": output, "weight_bytes": 0, "operations": 9}


MANIFEST = {
    "format": "ferrule-firmware",
    "version": 1,
    "name": "toy",
    "target": "c",
    "arena_bytes": 80,
    "weight_bytes": 0,
    "inputs": [BYTES | {"name": "x", "tensor": 0, "scale": 0.5, "zero_point": -3}],
    "outputs": [BYTES | {"name": "y", "tensor": 4}],
    "errors": ["node 'pick': an index is out of range"],
    "tensors": [
        BYTES | {"bytes": 4},
        IMAGE | {"bytes": 40, "offset": 10, "first": 0, "last": 1},
        IMAGE | {"bytes": 15, "offset": 50, "first": 1, "last": 1, "rows": 3},
        IMAGE | {"bytes": 40, "offset": 0, "first": 1, "last": 2},
        BYTES | {"bytes": 4},
    ],
    "steps": [
        {"layers": [layer("first", [0], 1)]},
        {
            "scratch": {"offset": 68, "bytes": 12},
            "layers": [layer("<script>&", [1], 2), layer("third", [2], 3)],
        },
        {"layers": [layer("last", [3], 4)]},
    ],
}


def toy(body="", target="c", before="", **changes):
    """Writes a folder whose function copies x to y, after the statements of `body`."""
    manifest = MANIFEST | {"target": target} | changes
    folder = Path("toy")
    folder.mkdir(exist_ok=True)
    declaration = "int toy_run(const int8_t* x, int8_t* y, void* memory)"
    sizes = {"INPUT0": 4, "OUTPUT0": 4, "ARENA": manifest["arena_bytes"]}
    macros = "".join(f"#define TOY_{name}_BYTES {size}\n" for name, size in sizes.items())
    (folder / "toy.h").write_text(f"#include <stdint.h>\n{macros}{declaration};\n")
    definition = f"{declaration} {{ volatile int8_t* arena = memory; {body} {COPY} return 0; }}"
    (folder / "toy.c").write_text(f'#include "toy.h"\n{before}\n{definition}\n')
    (folder / "toy.json").write_text(json.dumps(manifest))
    return folder
