"""The random operators: their distributions, and that no draw repeats another."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import Case, assert_same, f32, parse, refusal

import ferrule

COUNT = 200_000


def threefry(key, counter):
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    a, b = counter[0] + keys[0], (counter[1] + keys[1]) % 2**32
    for number in range(20):
        turn = [13, 15, 26, 6, 17, 29, 16, 24][number % 8]
        a = (a + b) % 2**32
        b = (b << turn | b >> 32 - turn) % 2**32 ^ a
        if number % 4 == 3:
            done = number // 4 + 1
            a, b = (a + keys[done % 3]) % 2**32, (b + keys[(done + 1) % 3] + done) % 2**32
    return a, b


@pytest.mark.parametrize("target", ["native", "opencl"])
def test_the_stream_is_threefry_of_the_seed_the_draw_and_the_position(target):
    assert threefry((0, 0), (0, 0)) == (0x6B200159, 0x99BA4EFE)  # Its authors' own test.
    model = ferrule.compile(Case("RandomUniform", shape=[3, 7], seed=2.0).model, target)
    seed = int(f32(2).view(np.uint32))
    for draw in range(3):
        expected = [(threefry((seed, draw), (i, 0))[0] >> 8) / 2**24 for i in range(21)]
        assert_same(model.run([]), [f32(expected).reshape(3, 7)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal(dtype):
    (y,) = Case("RandomNormalLike", np.zeros(COUNT, dtype), mean=3.0, scale=2.0).run()
    z = (y - 3) / 2
    assert y.dtype == dtype
    assert [np.mean(z**k) for k in (1, 2, 3, 4)] == pytest.approx([0, 1, 0, 3], abs=0.07)
    assert abs(np.mean(z[1:] * z[:-1])) < 0.01


def test_uniform():
    like = np.zeros(COUNT, np.int8)
    (y,) = Case("RandomUniformLike", like, low=-1.0, high=4.0, dtype=TensorProto.DOUBLE).run()
    assert -1 <= y.min() < y.max() < 4
    assert np.histogram(y, 5, (-1, 4))[0] / COUNT == pytest.approx([0.2] * 5, abs=0.005)
    assert len(np.unique(y)) == COUNT


def test_bernoulli():
    (y,) = Case("Bernoulli", f32([[0, 0.25, 1]] * COUNT), dtype=TensorProto.BOOL).run()
    assert list(y.mean(0)) == [0, pytest.approx(0.25, abs=0.005), 1]


def test_multinomial():
    logits = f32([[0, np.log(3), -np.inf], [5, 5, 5]])
    (y,) = Case("Multinomial", logits, sample_size=COUNT).run()
    assert y.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=3) for row in y]) / COUNT
    assert shares == pytest.approx(np.array([[0.25, 0.75, 0], [1 / 3] * 3]), abs=0.005)
    assert shares[0, 2] == 0


def test_equal_nodes_turns_and_runs_all_differ():
    model = ferrule.compile(
        parse("""noise (float[n] x) => (float[n] a, float[n] b, float[2, n] turns) {
            a = RandomNormalLike(x)
            b = RandomNormalLike(x)
            two = Constant<value_int = 2>()
            turns = Loop(two, "") <body = body (int64 i, bool go) => (bool on, float[n] y) {
                on = Identity(go)
                y = RandomNormalLike(x)
            }>
        }""")
    )
    drawn = np.vstack([y for _ in range(2) for y in model.run([np.zeros(5, np.float32)])])
    assert len(np.unique(drawn)) == 2 * 4 * 5


def test_random_integers_are_refused():
    model = Case("RandomNormal", shape=[2], dtype=TensorProto.INT32).model
    assert "its result must hold floats, not int32" in refusal(model)
