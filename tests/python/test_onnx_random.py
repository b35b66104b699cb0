"""Random models, against ONNX's reference evaluator. What they find goes to test_onnx_traps.py."""

import numpy as np
import pytest
from random_models import RandomModel, find_fault, finite
from suite import EVERYTHING


@pytest.mark.parametrize("seed", range(3000 if EVERYTHING else 60))
def test_a_random_model(seed):
    assert find_fault(seed) is None


@pytest.mark.parametrize("seed", range(10_000, 10_200 if EVERYTHING else 10_004))
def test_a_random_model_on_a_gpu(seed):
    assert find_fault(seed, target="opencl") is None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_tolerances_are_tight():
    """Nearly every element of a float32 output is held to a thousandth of the largest."""
    shares = [
        np.mean(limit <= 1e-3 * (1 + abs(finite(y.value)).max()))
        for example in map(RandomModel, range(40))
        for y, limit in zip(example.outputs, example.tolerances(), strict=True)
        if y.dtype == np.float32 and y.size > 0
    ]
    assert len(shares) > 20
    assert np.mean(shares) > 0.9
