"""Descriptions from real networks, against their oracle."""

import json
from pathlib import Path

import pytest
from composite_cases import CASES, SPEED, load_oracle
from suite import EVERYTHING

import ferrule

SOURCES = CASES + SPEED if EVERYTHING else CASES[::5] + SPEED[::10]
ON_GPU = SOURCES if EVERYTHING else CASES[2::6] + SPEED[3::10]
RUNS = [(source, "native") for source in SOURCES] + [(source, "opencl") for source in ON_GPU]

pytestmark = pytest.mark.skipif(not CASES, reason="../shared/composite is absent")


@pytest.mark.parametrize(("source", "target"), RUNS, ids=lambda item: Path(item).stem)
def test_against_the_oracle(source, target):
    oracle = load_oracle()
    description = json.loads(source.read_text())
    kernel = ferrule.compile_kernel(source, target=target)
    assert kernel.name == description["op"]
    for seed in range(4) if EVERYTHING and target == "native" else [1]:
        before = oracle.make_inputs(description, seed)
        after = [array.copy() for array in before]
        assert oracle.check(description, before, after, kernel.run(after)) is None
