"""Operators across opsets and attributes, against ONNX Runtime."""

import itertools
import random

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import (
    Case,
    assert_close,
    assert_same,
    f32,
    floats,
    i64,
    model_of,
    onnx_runtime,
    sample,
)

import ferrule

IMAGE = floats(2, 4, 7, 6)
SMALL = floats(2, 3, 4)
INT64_MAX = 2**63 - 1


def window(rng, rank, dilated):
    """A kernel, an input's spatial shape that holds it, and attributes."""
    kernel = [rng.randint(1, 4) for _ in range(rank)]
    attributes = {"strides": [rng.randint(1, 3) for _ in kernel]}
    dilations = [1] * rank
    if rng.random() < 0.3:
        attributes["auto_pad"] = rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
        # ONNX Runtime lets automatic padding go negative where windows leave gaps.
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    else:
        attributes["pads"] = [rng.randrange(k) for k in kernel * 2]
        if dilated:
            attributes["dilations"] = dilations = [rng.randint(1, 2) for _ in kernel]
    spatial = [k * d + rng.randint(0, 4) for k, d in zip(kernel, dilations, strict=True)]
    return kernel, spatial, attributes


def convolutions(rng):
    for _ in range(60):
        kernel, spatial, attributes = window(rng, rng.choice([1, 2, 2, 3]), dilated=True)
        group, depth, filters = (rng.randint(1, 3) for _ in range(3))
        x = floats(rng.randint(1, 2), group * depth, *spatial)
        bias = rng.choice([None, floats(group * filters)])
        attributes.update(group=group, opset=rng.choice([7, 11, 22]), fed=rng.choice([1, 1, 2]))
        yield Case("Conv", x, floats(group * filters, depth, *kernel), bias, **attributes)
        if "pads" in attributes:
            attributes["output_padding"] = [rng.randrange(s) for s in attributes["strides"]]
        yield Case("ConvTranspose", x, floats(group * depth, filters, *kernel), bias, **attributes)
    for shape in ([13, 12], [14, 13], [15, 14], [16, 11]):
        weights = floats(4, 2, 3, 3)
        yield Case("ConvTranspose", IMAGE, weights, strides=[2, 2], output_shape=shape)


def pools(rng):
    for _ in range(40):
        opset = rng.choice([8, 10, 19, 22])
        kernel, spatial, attributes = window(rng, rng.choice([1, 2, 2, 3]), dilated=opset >= 19)
        attributes.update(kernel_shape=kernel, opset=opset)
        if opset >= 19:
            attributes["ceil_mode"] = rng.randint(0, 1)
        x = floats(2, 3, *spatial)
        yield Case("MaxPool", x, **attributes)
        yield Case("MaxPool", x.round(), outputs=2, storage_order=rng.randint(0, 1), **attributes)
        yield Case("AveragePool", x, count_include_pad=rng.randint(0, 1), **attributes)
        yield Case("LpPool", x, p=rng.randint(1, 3), **attributes)
    yield Case("MaxPool", (IMAGE * 30).astype(np.int8), kernel_shape=[2, 2], pads=[1, 1, 1, 1])
    for operator in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"):
        yield from (Case(operator, x) for x in (SMALL, IMAGE))


def resizes(rng):
    coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    methods = [{"mode": "nearest", "nearest_mode": rounding} for rounding in roundings]
    methods += [{"mode": "linear"}, {"mode": "cubic"}]
    methods += [{"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1}]
    for kind, method in itertools.product([*coordinates, "asymmetric"], methods):
        attributes = {"coordinate_transformation_mode": kind, **method}
        for scales in ([2, 3], [0.6, 1.75]):
            yield Case("Resize", IMAGE, None, f32([1, 1, *scales]), **attributes)
        sizes = i64([2, 4, rng.randint(1, 16), rng.randint(1, 16)])
        yield Case("Resize", IMAGE, None, None, sizes, **attributes)
    for mode, scales in itertools.product(["nearest", "linear"], [[2.0, 2.0], [1.5, 2.5]]):
        yield Case("Upsample", IMAGE, opset=7, mode=mode, scales=[1.0, 1.0, *scales])
        yield Case("Upsample", IMAGE, f32([1, 1, *scales]), opset=9, mode=mode)
        yield Case("Resize", IMAGE, f32([1, 1, *scales]) / f32([1, 1, 4, 4]), opset=10, mode=mode)
    nothing = f32([])
    for rounding in roundings:
        kind = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
        yield Case("Resize", IMAGE, nothing, nothing, i64([2, 4, 14, 9]), opset=11, **kind)
    for mode in ("linear", "cubic"):
        yield Case("Resize", IMAGE, None, None, i64([3, 4]), axes=[2, 3], mode=mode, antialias=1)
    yield Case("Resize", floats(1, 1, 10, 10), None, f32([1, 1, 0.7, 0.7]))
    yield Case("Resize", (abs(IMAGE) * 50).astype(np.uint8), None, f32([1, 1, 1.5, 2]))


def normalizations(_):
    statistics = [floats(4, seed=1), floats(4, seed=2), floats(4, seed=3), abs(floats(4))]
    for opset, x in itertools.product([7, 9, 15], [IMAGE, floats(3, 4)]):
        yield Case("BatchNormalization", x, *statistics, opset=opset, epsilon=0.01)
    each = [abs(floats(3, 4, seed=seed)) for seed in range(4)]
    yield Case("BatchNormalization", SMALL, *each, opset=7, spatial=0)
    yield Case("InstanceNormalization", IMAGE + 10, *statistics[:2], opset=7)
    yield Case("GroupNormalization", IMAGE, *statistics[:2], opset=21, num_groups=2)
    yield Case("LayerNormalization", SMALL, *each[:2], axis=1, outputs=3)
    yield Case("LayerNormalization", SMALL, statistics[0])
    yield Case("MeanVarianceNormalization", IMAGE, opset=9)
    for size in (1, 3, 11):
        yield Case("LRN", IMAGE, size=size, alpha=0.5, beta=0.6, bias=2.0)
    for p, axis in itertools.product([1, 2], [1, -1]):
        yield Case("LpNormalization", SMALL * f32([0, 1]).reshape(2, 1, 1), p=p, axis=axis)
    for operator, opset in itertools.product(["Softmax", "LogSoftmax"], [7, 11, 13]):
        yield Case(operator, SMALL * 50, opset=opset)
        yield Case(operator, SMALL, opset=opset, axis=1)


def reductions(_):
    kinds = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]
    for kind, keepdims in itertools.product(kinds, [0, 1]):
        x = abs(SMALL) if kind == "LogSum" else SMALL
        yield Case("Reduce" + kind, x, opset=11, axes=[-1, 0], keepdims=keepdims)
        yield Case("Reduce" + kind, x, opset=13, keepdims=keepdims)
        yield Case("Reduce" + kind, x, i64([1]), opset=18, keepdims=keepdims)
    for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "SumSquare"):
        yield Case("Reduce" + kind, (SMALL * 9).astype(np.int32), i64([2]))
    for operator, axis, last in itertools.product(["ArgMax", "ArgMin"], [0, -1], [0, 1]):
        yield Case(operator, SMALL.round(), axis=axis, select_last_index=last, keepdims=last)


def rearrangements(rng):
    bounds = [-INT64_MAX - 1, -9, -3, -1, 0, 1, 3, 9]
    for _ in range(40):
        start, end = rng.choice([*bounds, INT64_MAX]), rng.choice(bounds)
        step = rng.choice([-3, -1, 1, 2])
        yield Case(
            "Slice", IMAGE, i64([start]), i64([end]), i64([rng.choice([2, -1])]), i64([step])
        )
    yield Case("Slice", IMAGE, opset=9, starts=[1, -3], ends=[INT64_MAX, -1], axes=[1, 3])
    yield Case("Slice", IMAGE, np.int32([0, 1]), np.int32([1, 3]), opset=10)
    for mode in ("constant", "reflect", "edge"):
        yield Case("Pad", SMALL, opset=7, mode=mode, pads=[0, 1, 2, 0, 2, 3], value=1.5)
        yield Case("Pad", IMAGE, i64([0, 0, -1, 2, 0, 0, 2, -2]), f32(7), opset=11, mode=mode)
    yield Case("Pad", SMALL, i64([2, 1]), None, i64([-1]), mode="wrap")
    yield Case("Split", IMAGE, opset=11, outputs=2, axis=-1, split=[1, 5])
    yield Case("Split", IMAGE, i64([0, 7]), opset=13, outputs=2, axis=2)
    yield Case("Split", IMAGE, outputs=3, axis=2, num_outputs=3)
    yield Case("Squeeze", floats(1, 3, 1), opset=11, axes=[-1])
    yield Case("Squeeze", floats(1, 3, 1))
    yield Case("Unsqueeze", SMALL, opset=11, axes=[-1, 0])
    yield from (Case("Flatten", SMALL, axis=axis) for axis in (-3, 0, 2, 3))
    yield from (Case("Reshape", SMALL, i64(shape)) for shape in ([0, -1], [-1], [4, 0, 2]))
    yield Case("Reshape", floats(0, 3, 4), i64([-1, 6]))
    yield Case("Concat", SMALL, floats(2, 0, 4), floats(2, 1, 4), fed=2, axis=-2)
    yield from (Case("Tile", SMALL, i64(repeats)) for repeats in ([2, 1, 3], [1, 0, 1]))
    yield Case("Expand", floats(3, 1), i64([2, 1, 4]))
    yield from (
        Case("DepthToSpace", floats(1, 8, 2, 3), blocksize=2, mode=m) for m in ("DCR", "CRD")
    )
    yield Case("SpaceToDepth", floats(2, 2, 6, 3), blocksize=3)
    for fed in (1, 2):
        yield Case("Gather", SMALL, i64(-1), axis=1, fed=fed)
        yield Case("Gather", SMALL, np.int32([[0, -1], [2, 1]]), axis=-1, fed=fed)
        yield Case("GatherElements", SMALL, i64([[[0, -1], [2, 1]]]), axis=1, fed=fed)
        yield Case("GatherND", SMALL, i64([[[0], [-1]], [[2], [1]]]), batch_dims=1, fed=fed)
        yield Case("GatherND", SMALL, i64([[1, -1, 3], [0, 2, -4]]), fed=fed)


def elementwise(_):
    wide = f32([-100, -20, -3, -1e-3, 0, 1e-3, 0.5, 3, 20, 100])
    plain = ["Elu", "Selu", "Celu", "Gelu", "Mish", "Softplus", "Softsign", "HardSwish", "Sign"]
    yield from (Case(operator, wide, opset=20) for operator in plain)
    yield Case("Clip", wide, opset=7, min=-1.0)
    yield Case("Clip", wide, None, f32(2))
    yield Case("Clip", wide, f32(3), f32(2))
    yield Case("PRelu", IMAGE, floats(4, 1, 1), opset=7)
    yield Case("Dropout", wide, opset=7, ratio=0.3)
    yield Case("Pow", f32([-2, -1.5, 0, 3]), i64([3, 2, 0, -1]), fed=2)
    yield Case("Pow", i64([-3, 7, 2, -1, 1]), i64([5, 0, 40, 101, 64]), fed=2)
    for fmod, dtype in itertools.product([0, 1], [np.int8, np.int32]):
        yield Case("Mod", dtype([[7], [-7], [6], [0]]), dtype([3, -3, 1]), fed=2, fmod=fmod)
    for to in (TensorProto.BOOL, TensorProto.INT8, TensorProto.INT64, TensorProto.DOUBLE):
        yield Case("Cast", wide, to=to)
    for transposed, c in itertools.product([0, 1], [f32(2), floats(4), floats(3, 1)]):
        a, b = (floats(5, 3), floats(4, 5)) if transposed else (floats(3, 5), floats(5, 4))
        yield Case("Gemm", a, b, c, opset=9, transA=transposed, transB=transposed, beta=0.5)
    for a, b in [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 1, 3, 4), (5, 4, 2))]:
        yield Case("MatMul", floats(*a), floats(*b), fed=2)
    yield Case("QuantizeLinear", wide, f32(0.25), opset=10)
    yield Case("QuantizeLinear", SMALL, f32([0.01, 0.1, 1]), np.int8([-5, 0, 5]), opset=13)
    yield Case("DequantizeLinear", np.uint8([[0, 255]]), f32([2, 3]), np.uint8([9, 1]), axis=-1)


FAMILIES = [convolutions, pools, resizes, normalizations, reductions, rearrangements, elementwise]
CASES = [case for family in FAMILIES for case in sample(list(family(random.Random(1))), 20)]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_onnx_runtime(case):
    assert_close(case.run(), onnx_runtime(case.model, case.inputs))


@pytest.mark.parametrize("case", sample(CASES, 50), ids=str)
def test_agrees_with_free_sizes_and_operands_from_data(case):
    assert_close(case.run_loosened(), onnx_runtime(case.model, case.inputs))


@pytest.mark.parametrize(
    "case",
    [
        Case("Range", f32(1), f32(3), f32(0.3), fed=0),
        Case("Resize", IMAGE, None, f32([1, 1, 0.7, 0.7]), mode="linear", antialias=1),
        Case("TopK", SMALL, i64([2]), outputs=2),
        Case("OneHot", i64([0, -1]), f32(3), f32([0, 1])),
        Case("Compress", SMALL, np.array([True, False, True]), axis=1),
        Case("Dropout", SMALL, f32(0.5), np.array(False)),
        Case("ReverseSequence", SMALL, i64([1, 2, 2]), fed=2),
        Case("Trilu", SMALL, i64(1), fed=2),
    ],
    ids=str,
)
def test_fixed_shapes_need_no_virtual_machine(case):
    actual = ferrule.compile(case.model, executor="graph").run(case.inputs)
    assert_close(actual, onnx_runtime(case.model, case.inputs))


def test_group_normalization_before_opset_21_scales_each_group():
    scale, bias = f32([2, 3]), f32([-1, 1])
    old = Case("GroupNormalization", IMAGE, scale, bias, opset=18, num_groups=2)
    new = Case("GroupNormalization", IMAGE, scale.repeat(2), bias.repeat(2), opset=21, num_groups=2)
    assert_close(old.run(), onnx_runtime(new.model, new.inputs))


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
def test_pads_may_be_longer_than_the_axis(mode):
    x = f32([1, 2, 3])
    assert_same(Case("Pad", x, i64([7, 8]), mode=mode).run(), [np.pad(x, (7, 8), mode)])


def test_integer_powers_are_exact():
    case = Case("Pow", i64([3, -1, 1, 2]), i64([39, -3, -4, -1]), fed=2)
    assert_same(case.run(), [i64([3**39, -1, 1, 0])])


def test_changes_of_opsets_28_and_29():
    shift = Case("BitShift", np.int8([-8, -8, 8]), np.int8([1, 8, -1]), opset=28, direction="RIGHT")
    assert_same(shift.run(), [np.int8([-4, -1, 0])])
    x = floats(1, 8, 2, 3)
    (spread,) = Case("DepthToSpace", x, blocksize=2, mode="CRD").run()
    assert_same(Case("SpaceToDepth", spread, opset=28, blocksize=2, mode="CRD").run(), [x])
    b = floats(3, 5)
    gemm = Case("Gemm", SMALL, b, f32(np.nan), opset=29, transA=1, beta=0.0)
    assert_close(gemm.run(), [SMALL.swapaxes(1, 2) @ b])


def test_shape_arithmetic_as_exporters_write_it():
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Slice", ["shape", "zero", "two"], ["front"]),
        helper.make_node("Slice", ["shape", "two", "end"], ["back"]),
        helper.make_node("Cast", ["back"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["real", "factor"], ["scaled"]),
        helper.make_node("Floor", ["scaled"], ["floored"]),
        helper.make_node("Cast", ["floored"], ["whole"], to=TensorProto.INT64),
        helper.make_node("Concat", ["front", "whole"], ["sizes"], axis=0),
        helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear"),
    ]
    weights = {"zero": i64([0]), "two": i64([2]), "end": i64([INT64_MAX]), "factor": f32(1.5)}
    model = model_of(nodes, {"x": ["batch", 4, "height", "width"]}, weights=weights)
    actual = ferrule.compile(model, shapes={"x": IMAGE.shape}).run([IMAGE])
    assert_close(actual, onnx_runtime(model, {"x": IMAGE}))
