"""Seeded random programs of nested branches, loops and sequences, against ONNX Runtime."""

import random

import pytest
from onnx_models import assert_agrees, floats, i64, parse
from random_programs import Program
from suite import EVERYTHING

import ferrule


@pytest.mark.parametrize("seed", range(150 if EVERYTHING else 4))
def test_random_program(seed):
    runs = [(floats(n, 3, seed=seed), floats(2, 3), i64(m)) for n, m in [(1, 1), (2, 3), (5, 2)]]
    assert_agrees(Program(seed).model, *runs)


def test_changed_bytes_give_a_model_or_an_error():
    whole = parse(
        """g (int64 m, float[n, 1, 2] x, optional(seq(float[2])) o) => (y, s, t)
        <float[1, 2, 2] w = {1, 2, 3, 4}> {
        s = OptionalGetElement(o)
        y, t = Loop(m, "", x) <body = b (int64 i, bool c, a) => (d, e, f) {
            d = OptionalHasElement(o)
            f = SequenceAt(s, i)
            e = If(c) <then_branch = p () => (h) { q, h = RNN<hidden_size = 2>(a, w, w) },
                       else_branch = q () => (a) {}>
        }>
    }"""
    ).SerializeToString()
    rng = random.Random(0)
    names = [i for i, byte in enumerate(whole) if whole[i - 1] == 1 and chr(byte).isalpha()]
    outcomes = set()
    for _ in range(600 if EVERYTHING else 25):
        damaged = bytearray(whole)
        damaged[rng.choice(names)] = whole[rng.choice(names)]
        if rng.random() < 0.3:
            damaged[rng.randrange(len(whole))] = rng.choice([0, 1, 2, 9, 0x7F])
        try:
            ferrule.compile(bytes(damaged))
            outcomes.add("compiled")
        except ferrule.Error as error:
            outcomes.add(str(error) if "internal error" in str(error) else "refused")
    assert outcomes == {"compiled", "refused"}
