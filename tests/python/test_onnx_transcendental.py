"""The error bounds that src/graph/transcendental.hpp states."""

import numpy as np
import pytest
from onnx_models import Case, assert_same
from suite import EVERYTHING

import ferrule

BOUNDS = {
    **dict.fromkeys(["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh"], 4),
    "Tan": 6,
}
COUNT = 200_000 if EVERYTHING else 20_000
TYPES = [np.float32, np.float64]
TARGETS = ["native", "x86-64-v2", "opencl"] if EVERYTHING else ["native"]


def any_floats(dtype, count, seed=0):
    """Every pattern of bits is as likely."""
    return np.frombuffer(np.random.default_rng(seed).bytes(count * dtype().itemsize), dtype)


def special_floats(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1, 3, limits.max, np.inf, np.nan]
    return np.array(sizes + [-size for size in sizes], dtype)


def arguments(dtype):
    rng = np.random.default_rng(1)
    near_one = 1 + rng.uniform(-1, 1, COUNT) * 2.0 ** -rng.integers(0, 50, COUNT)
    overflowing = np.log(np.finfo(dtype).max) + rng.uniform(-2, 1, COUNT)
    usual = [rng.uniform(-1, 1, COUNT), rng.uniform(-12, 12, COUNT), near_one, overflowing]
    return np.concatenate([special_floats(dtype), any_floats(dtype, COUNT), *map(dtype, usual)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", BOUNDS)
def test_error_bound(name, dtype, target):
    x = arguments(dtype)
    (y,) = ferrule.compile(Case(name, x).model, target).run([x])
    with np.errstate(all="ignore"):
        exact = getattr(np, name.lower())(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    usual = np.isfinite(rounded) & (rounded != 0)
    assert_same([y[~usual]], [rounded[~usual]])
    assert_same([np.signbit(y[rounded == 0])], [np.signbit(rounded[rounded == 0])])
    errors = abs(y[usual] - exact[usual]) / np.spacing(np.nextafter(abs(rounded[usual]), 0))
    assert errors.max() <= BOUNDS[name], x[usual][errors.argmax()]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", TYPES)
def test_the_remainder_of_floats_is_exact(dtype, target):
    special = special_floats(dtype)
    usual = np.random.default_rng(2).uniform(-100, 100, (2, COUNT)).astype(dtype)
    x = np.concatenate([special.repeat(len(special)), any_floats(dtype, COUNT, 3), usual[0]])
    y = np.concatenate([np.tile(special, len(special)), any_floats(dtype, COUNT, 4), usual[1]])
    (actual,) = ferrule.compile(Case("Mod", x, y, fed=2, fmod=1).model, target).run([x, y])
    with np.errstate(all="ignore"):
        expected = np.fmod(x, y)
    assert_same([actual], [expected])
    assert_same([np.signbit(actual[expected == 0])], [np.signbit(expected[expected == 0])])
