"""The cases in ../shared/tvm: files that real TVM wrote, with their inputs and TVM's results."""

import json

import numpy as np
import pytest
from suite import SHARED

STORE = SHARED / "tvm"
GRAPHS = sorted(STORE.glob("fixtures*/graph_*"))
EXECUTABLES = sorted(STORE.glob("fixtures*/vm_*"))

needs_cases = pytest.mark.skipif(not GRAPHS + EXECUTABLES, reason="../shared/tvm is absent")


def each_of(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda it: f"{it.parent.name}/{it.name}")


def facts_of(folder):
    return json.loads((folder / "case.json").read_text())


def inputs_of(folder):
    return dict(np.load(folder / "inputs.npz"))


def check_arrays(arrays, folder):
    """Compares all of a result's tensors, in order."""
    expected, tolerance = np.load(folder / "expected.npz"), facts_of(folder)["tolerance"]
    assert len(arrays) == len(expected)
    for index, array in enumerate(arrays):
        np.testing.assert_allclose(array, expected[f"out{index}"], tolerance, strict=True)


def check_value(result, folder, atol=0):
    """Compares a result of the virtual machine, with the tags and fields of its ADTs."""
    expected, facts = np.load(folder / "expected.npz"), facts_of(folder)

    def compare(value, structure):
        if isinstance(structure, str):
            np.testing.assert_allclose(
                value.numpy(), expected[structure], facts["tolerance"], atol, strict=True
            )
            return
        assert value.tag == structure["tag"]
        for field, part in zip(value, structure["fields"], strict=True):
            compare(field, part)

    compare(result, facts["result"])
