"""The float operators of com.microsoft, against ONNX Runtime or else against their definitions."""

import itertools

import numpy as np
import pytest
from onnx import helper
from onnx_models import Case, assert_close, floats, i64, onnx_runtime, refusal, run_failure, sample

import ferrule

BATCH, STEPS, HEADS, DEPTH = 2, 5, 4, 16
HIDDEN = HEADS * DEPTH
STATES = floats(BATCH, STEPS, HIDDEN)
IMAGE = floats(2, 4, 7, 6)
COSINES, SINES = np.cos(floats(20, DEPTH // 2)), np.sin(floats(20, DEPTH // 2))


def microsoft(operator, *operands, unused=(), **settings):
    case = Case(operator, *operands, **settings)
    case.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    case.model.graph.node[0].domain = "com.microsoft"
    for position in sorted(unused, reverse=True):
        case.model.graph.node[0].output[position] = ""
        del case.model.graph.output[position]
    return case


def i32(values):
    return np.array(values, np.int32)


def vector(seed, length=HIDDEN):
    return floats(length, seed=seed)


def fusions():
    activations = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3]}
    activations |= {"Clip": [-1.0, 2.0], "HardSigmoid": [0.1, 0.4]}
    for name, parameters in activations.items():
        settings = {"activation": name, "pads": [1] * 4, "group": 2}
        settings |= {"activation_params": parameters} if parameters else {}
        yield microsoft("FusedConv", IMAGE, floats(4, 2, 3, 3), floats(4), IMAGE[::-1], **settings)
    for name, more in [("Relu", {}), ("Selu", {"activation_alpha": 1.5, "activation_gamma": 2.0})]:
        operands = floats(3, 4), floats(5, 4), floats(5)
        yield microsoft("FusedGemm", *operands, transB=1, alpha=0.5, activation=name, **more)
    for flags in itertools.product([0, 1], repeat=4):
        settings = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
        a, b = floats(3, 3, 3, 3), floats(3, 3, 3, 3, seed=1)
        yield microsoft("FusedMatMul", a, b, fed=2, alpha=0.5, **settings)
    yield microsoft("Gelu", STATES)
    yield microsoft("BiasGelu", STATES, vector(0))
    yield microsoft("FastGelu", STATES, vector(0))
    yield microsoft("QuickGelu", STATES, alpha=1.2)


def normalizations():
    for skip in (STATES[::-1], STATES[:1], STATES[0]):
        yield microsoft("SkipLayerNormalization", STATES, skip, vector(0), fed=2)
    shown = {"outputs": 4, "unused": [1, 2], "epsilon": 0.1, "fed": 2}
    operands = STATES, STATES[::-1], vector(0), vector(1)
    yield microsoft("SkipLayerNormalization", *operands, vector(2), **shown)
    yield microsoft("SkipSimplifiedLayerNormalization", *operands, **shown)
    yield Case("SimplifiedLayerNormalization", STATES, vector(0), epsilon=0.1)
    words, segments = i32([[1, 8, 0], [3, 3, 2]]), i32([[0, 1, 1], [0, 0, 1]])
    tables, affine = [floats(n, 8) for n in (9, 5, 2)], [floats(8), floats(8, seed=1)]
    mask, places = i32([[1, 1, 0], [1, 1, 1]]), i32([[4, 0, 2]])
    name = "EmbedLayerNormalization"
    yield microsoft(name, words, segments, *tables, *affine, mask, places, fed=2, outputs=3)
    yield microsoft(name, words, None, *tables[:2], None, *affine, outputs=2)


def masks(keys):
    yield None
    yield i32([keys - 2, keys])
    yield i32([keys - 1, keys, 0, 2])
    yield i32(floats(BATCH, keys) > -0.5)
    yield i32(floats(BATCH, STEPS, keys) > -0.5)


def attentions():
    weights, bias = floats(HIDDEN, 3 * HIDDEN) / 8, floats(3 * HIDDEN)
    for past, causal in itertools.product([0, 3], [0, 1]):
        settings = {"num_heads": HEADS, "unidirectional": causal}
        state = floats(2, BATCH, HEADS, past, DEPTH) if past else None
        extra = floats(1, HEADS, STEPS, STEPS + past)
        for mask in masks(STEPS + past):
            # Rounding beside the penalty decides a row that is masked whole.
            if causal and mask is not None and mask.size != BATCH:
                continue
            operands = STATES, weights, bias, mask, state, None if past else extra
            yield microsoft("Attention", *operands, outputs=2 if past else 1, **settings)
            if mask is None or mask.shape != (2 * BATCH,):
                fresh = [floats(*STATES.shape, seed=seed) for seed in (1, 2)]
                operands = STATES, *fresh, bias, mask, extra, *(state if past else [])
                yield microsoft("MultiHeadAttention", *operands, fed=3, outputs=3, **settings)
    operands = STATES, weights[:, :96], bias[:96]
    yield microsoft("Attention", *operands, num_heads=2, qkv_hidden_sizes=[24, 24, 48], scale=0.3)
    for keys in (floats(BATCH, 7, HIDDEN), floats(BATCH, HEADS, 7, DEPTH)):
        yield microsoft(
            "MultiHeadAttention", STATES, keys, keys[::-1], bias, num_heads=HEADS, fed=3
        )


def rotations():
    places = i64([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])
    for x, start, interleaved in itertools.product(
        [STATES, floats(BATCH, HEADS, STEPS, DEPTH)], [places, i64([2])], [0, 1]
    ):
        yield microsoft("RotaryEmbedding", x, start, COSINES, SINES, fed=2, interleaved=interleaved)
    part = {"rotary_embedding_dim": 8, "num_heads": HEADS}
    yield microsoft("RotaryEmbedding", STATES, places, COSINES[:, :4], SINES[:, :4], **part)


def grouped(steps, lengths, cached, *more, packed=False, **settings):
    batch = len(lengths)
    fresh = [floats(batch, steps, heads * DEPTH, seed=i) for i, heads in enumerate([HEADS, 2, 2])]
    if packed:
        fresh = [np.concatenate(fresh, 2), None, None]
    past = [floats(batch, 2, cached, DEPTH, seed=i) if cached else None for i in (3, 4)]
    operands = *fresh, *past, i32(lengths) - 1, i32(max(lengths)), *more
    settings |= {"num_heads": HEADS, "kv_num_heads": 2, "fed": 7, "outputs": 3}
    return microsoft("GroupQueryAttention", *operands, **settings)


def groups():
    # A prompt, a step of sequences that differ in length, and a chunk in a roomy cache.
    for sizes in [(5, [5, 5], 0), (1, [7, 4], 6), (3, [7], 12)]:
        yield grouped(*sizes)
        yield grouped(*sizes, packed=True, local_window_size=2, scale=0.1)
        yield grouped(*sizes, COSINES, SINES, do_rotary=1, softcap=2.0)
        yield grouped(*sizes, COSINES, SINES, do_rotary=1, rotary_interleaved=1, smooth_softmax=1)
        bias = floats(1, HEADS, sizes[0], max(sizes[1]))
        yield grouped(*sizes, None, None, None, bias, floats(HEADS))


FAMILIES = [fusions, normalizations, attentions, rotations, groups]
CASES = [case for family in FAMILIES for case in sample(list(family()), 6)]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_onnx_runtime(case):
    assert_close(case.run(), onnx_runtime(case.model, case.inputs), atol=5e-5)


@pytest.mark.parametrize("case", sample(CASES, 5), ids=str)
def test_agrees_with_free_batch_and_steps(case):
    model = type(case.model).FromString(case.model.SerializeToString())
    for value in model.graph.input:
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim[:-1]):
            dimension.dim_param = f"{value.name}_{axis}"
    actual = ferrule.compile(model).run(case.inputs)
    assert_close(actual, onnx_runtime(case.model, case.inputs), atol=5e-5)


def standard(operator, *operands, **settings):
    case = Case(operator, *operands, opset=21, **settings)
    return onnx_runtime(case.model, case.inputs)[0]


def test_the_operators_that_onnx_runtime_has_only_on_a_gpu():
    last = IMAGE.transpose(0, 2, 3, 1)
    gamma, beta, skip, weights = floats(4), floats(4, seed=1), floats(2, 4), floats(3, 4, 3, 2)

    def normalized(x):
        return standard("GroupNormalization", x, gamma, beta, num_groups=2)

    y, total = normalized(IMAGE), IMAGE + (skip + beta)[..., None, None]
    halves = np.split(STATES + vector(0), 2, 2)
    for case, expected in [
        (
            microsoft("GroupNorm", IMAGE, gamma, beta, groups=2, activation=1, channels_last=0),
            y / (1 + np.exp(-y)),
        ),
        (
            microsoft("SkipGroupNorm", last, gamma, beta, skip, beta, groups=2, activation=0),
            normalized(total).transpose(0, 2, 3, 1),
        ),
        (
            microsoft("NhwcConv", last, weights.transpose(0, 2, 3, 1), floats(3), strides=[2, 1]),
            standard("Conv", IMAGE, weights, floats(3), strides=[2, 1]).transpose(0, 2, 3, 1),
        ),
        (microsoft("BiasSplitGelu", STATES, vector(0)), halves[0] * standard("Gelu", halves[1])),
        (microsoft("BiasAdd", STATES, vector(0), STATES[::-1]), STATES + vector(0) + STATES[::-1]),
        (
            microsoft("GemmFastGelu", skip, floats(4, 3), floats(3)),
            standard("Gelu", skip @ floats(4, 3) + floats(3), approximate="tanh"),
        ),
    ]:
        assert_close(case.run(), [expected])


def test_packed_heads_are_the_same_as_separate_ones():
    packed = floats(BATCH, STEPS, HEADS, 3, DEPTH)
    parts = [packed[..., i, :].reshape(STATES.shape) for i in range(3)]
    apart = microsoft("MultiHeadAttention", *parts, num_heads=HEADS)
    for operands in ([packed], [parts[0], packed[..., 1:, :]]):
        actual = microsoft("MultiHeadAttention", *operands, num_heads=HEADS).run()
        assert_close(actual, onnx_runtime(apart.model, apart.inputs))


def test_a_length_past_the_cache_is_an_error():
    case = grouped(1, [7, 4], 6)
    inputs = case.inputs | {"x5": i32([7, 3])}
    assert "seqlens_k do not fit" in run_failure(ferrule.compile(case.model), inputs)


def test_what_is_not_implemented_is_refused_by_name():
    assert "'sliding_window_cache'" in refusal(grouped(1, [7], 6, sliding_window_cache=1).model)
    case = microsoft("Attention", STATES, floats(HIDDEN, 12), num_heads=2, do_rotary=1)
    assert "'do_rotary' is not supported" in refusal(case.model)
