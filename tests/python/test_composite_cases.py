"""Descriptions from real networks, against their oracle."""

import importlib.util
import json
import os
from pathlib import Path

import pytest

import ferrule

FOLDER = Path(__file__).parents[3] / "shared" / "composite"
ALL = os.environ.get("FERRULE_TEST_ALL") == "1"
CASES, SPEED = sorted(FOLDER.glob("cases/*")), sorted(FOLDER.glob("speed/*"))
SOURCES = CASES + SPEED if ALL else CASES[::5] + SPEED[::10]
ON_GPU = SOURCES if ALL else CASES[2::6] + SPEED[3::10]
RUNS = [(source, "native") for source in SOURCES] + [(source, "opencl") for source in ON_GPU]

pytestmark = pytest.mark.skipif(not CASES, reason="../shared/composite is absent")


@pytest.fixture(scope="module")
def oracle():
    spec = importlib.util.spec_from_file_location("oracle", FOLDER / "oracle.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(("source", "target"), RUNS, ids=lambda item: Path(item).stem)
def test_against_the_oracle(oracle, source, target):
    description = json.loads(source.read_text())
    kernel = ferrule.compile_kernel(source, target=target)
    assert kernel.name == description["op"]
    for seed in range(4) if ALL and target == "native" else [1]:
        before = oracle.make_inputs(description, seed)
        after = [array.copy() for array in before]
        assert oracle.check(description, before, after, kernel.run(after)) is None
