"""Operators that read images at places from data, or put windows back, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import Case, assert_close, f32, floats, i64, onnx_runtime, run_failure, sample

import ferrule

IMAGE = floats(2, 4, 7, 6)
BOXES = f32([[0.3, 1.2, 9.6, 11], [-4, -3, 3.5, 20], [5, 5, 5, 5], [30, 30, 40, 40], [6, 7, 2, 1]])
OWNERS = i64([0, 1, 1, 0, 1])


def grids():
    modes = ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    for mode, padding, aligned in itertools.product(*modes):
        settings = {
            "mode": mode,
            "padding_mode": padding,
            "align_corners": aligned,
            "opset": 20,
            "fed": 2,
        }
        yield Case("GridSample", IMAGE, floats(2, 5, 3, 2) * 1.5, **settings)
        if mode != "cubic":
            yield Case("GridSample", floats(1, 2, 3, 1, 4), floats(1, 2, 3, 2, 3), **settings)
    yield Case("GridSample", IMAGE, floats(2, 5, 3, 2), opset=16, mode="bicubic")
    for aligned in (0, 1):
        yield Case(
            "AffineGrid", floats(2, 2, 3), i64([2, 1, 7, 3]), opset=20, align_corners=aligned
        )


def regions():
    size = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "fed": 3}
    kinds = ["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]
    for mode, ratio, centre in itertools.product(*kinds):
        settings = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": centre}
        yield Case("RoiAlign", IMAGE, BOXES, OWNERS, **size, **settings)
    yield Case("RoiAlign", IMAGE, BOXES, OWNERS, opset=10, **size)
    rois = f32(np.column_stack([OWNERS, BOXES]))
    yield Case("MaxRoiPool", IMAGE, rois, fed=2, pooled_shape=[3, 2], spatial_scale=0.5)


def foldings():
    for stride, dilation in itertools.product([1, 2, 4], [1, 2]):
        blocks = ((9 + 3 - 2 * dilation - 1) // stride + 1) * 3
        settings = {"strides": [stride, 2], "dilations": [dilation, 1], "pads": [1, 0, 2, 1]}
        yield Case("Col2Im", floats(2, 12, blocks), i64([9, 5]), i64([3, 2]), **settings)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pool = Case("MaxPool", floats(2, 3, 4, 6), outputs=2, **window)
    pooled = onnx_runtime(pool.model, pool.inputs)
    yield Case("MaxUnpool", *pooled, fed=2, **window)
    yield Case("MaxUnpool", *pooled, i64([2, 3, 5, 7]), fed=2, **window)


CASES = sample([*grids()], 10) + sample([*regions()], 5) + sample([*foldings()], 4)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_onnx_runtime(case):
    assert_close(case.run(), onnx_runtime(case.model, case.inputs))


@pytest.mark.parametrize("case", sample(CASES, 6), ids=str)
def test_agrees_with_free_sizes(case):
    assert_close(case.run_loosened(), onnx_runtime(case.model, case.inputs))


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 2), (2, 1), (2, 4)])
def test_deformable_convolution(groups, offset_groups):
    offsets, mask = (floats(2, offset_groups * 6 * k, 4, 6) * 2 for k in (2, 1))
    case = Case(
        "DeformConv",
        *(IMAGE, floats(6, 4 // groups, 3, 2), offsets, floats(6), mask),
        **{"fed": 3, "group": groups, "offset_group": offset_groups},
        **{"strides": [2, 1], "dilations": [1, 2], "pads": [1, 1, 1, 1]},
    )
    assert_close(case.run(), ReferenceEvaluator(case.model).run(None, case.inputs))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_wild_grid_reads_nothing_outside_the_image(padding):
    grid = f32([np.nan, np.inf, -np.inf, 1e30, -1e30, 0]).repeat(2).reshape(1, 1, 6, 2)
    (y,) = Case("GridSample", np.ones((1, 1, 3, 3), "f"), grid, fed=2, padding_mode=padding).run()
    assert set(y.flat) <= {0, 1}
    assert y.flat[-1] == 1


@pytest.mark.parametrize("owner", [-1, 2])
def test_a_region_of_no_image_is_an_error(owner):
    case = Case("RoiAlign", IMAGE, BOXES[:1], i64([owner]), fed=3, sampling_ratio=1)
    assert "node 'n'" in run_failure(ferrule.compile(case.model), case.inputs)
