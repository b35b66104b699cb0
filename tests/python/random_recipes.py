"""How random_models.py proposes a node of an operator. The recipes_*.py files list the operators.

A recipe may propose what ONNX's checks then refuse. It must avoid what they cannot see, what the
specification leaves undefined, and what the reference evaluator is known to get wrong.
"""

import dataclasses
import enum
from collections.abc import Callable

import numpy as np


class Unsuitable(Exception):
    """The node that a recipe began cannot be made."""


class Exactness(enum.Enum):
    MOVES = "its results are some of its operands' elements"
    JUMPS = "it is exact, but a rounding of its operands may change its results greatly"
    SUMS = "it is exact on short numbers"
    ROUNDS = "it rounds"
    SHARP = "it rounds, and has poles or edges"

    @property
    def is_smooth(self):
        return self not in (Exactness.JUMPS, Exactness.SHARP)

    @property
    def computes(self):
        return self not in (Exactness.MOVES, Exactness.JUMPS)


MOVES, JUMPS, SUMS, ROUNDS, SHARP = Exactness


@dataclasses.dataclass
class Recipe:
    exactness: Exactness
    propose: Callable


RECIPES = {}


def recipe(exactness, names):
    def register(propose):
        RECIPES.update({name: Recipe(exactness, propose) for name in names.split()})
        return propose

    return register


def is_float(dtype):
    return "float" in dtype.name


def is_finite(x):
    return bool(np.isfinite(x.value.astype(np.float64)).all())


def has_no_nan(x):
    return not np.isnan(x.value.astype(np.float64)).any()


def is_small(x, limit=64):
    """Whether no finite element could overflow in a short sum or a power."""
    value = x.value.astype(np.float64)
    return bool((abs(value[np.isfinite(value)]) <= limit).all())


def is_tame(x):
    return is_finite(x) and is_small(x)


def is_tame_float(x):
    return is_float(x.dtype) and is_tame(x)


def is_small_float(x):
    return is_float(x.dtype) and is_small(x)


def flag(m):
    return m.random.choice([None, 0, 1])


def real(m):
    return m.random.choice([None, 0.25, 0.5, 1.5, 2.0])


def broadcast_shape(m, shape, may_grow=True):
    """One that broadcasts with `shape`."""
    if m.one_in(3):
        return shape
    kept = shape[m.random.randint(0, len(shape)) :]
    return [(m.extent() if n == 1 and may_grow else 1) if m.one_in(3) else n for n in kept]


def pair(m, **limits):
    x = m.tensor()
    return x, m.partner(broadcast_shape(m, x.shape), x.dtype, **limits)


def nonzero(m, x):
    return m.leaf(np.where(x.value == 0, np.ones_like(x.value), x.value))
