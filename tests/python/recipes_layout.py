"""Recipes for operators that move, pick or make elements."""

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper
from random_recipes import (
    JUMPS,
    MOVES,
    SUMS,
    Unsuitable,
    broadcast_shape,
    flag,
    is_tame,
    nonzero,
    real,
    recipe,
)

# Layout.


@recipe(MOVES, "Transpose")
def transpose(m):
    x = m.tensor(range(1, 6))
    return m.node(x, perm=None if m.one_in(4) else m.random.sample(range(x.ndim), x.ndim))


@recipe(MOVES, "Reshape")
def reshape(m):
    x = m.tensor()
    if x.size == 0:
        if m.opset < 14:
            raise Unsuitable
        return m.node(x, shape=m.random.sample([0, *m.shape(2)], 3), allowzero=1)
    shape, rest = [], x.size
    for _ in range(m.random.randint(0, 3)):
        shape.append(m.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    shape.insert(m.random.randint(0, len(shape)), -1 if m.one_in(2) else rest)
    return m.node(x, shape=[0 if x.shape[i : i + 1] == (n,) else n for i, n in enumerate(shape)])


@recipe(MOVES, "Flatten")
def flatten(m):
    x = m.tensor(range(1, 5))
    return m.node(x, axis=m.random.choice([m.axis(x.ndim), x.ndim]))


@recipe(MOVES, "Squeeze")
def squeeze(m):
    x = m.tensor(where=lambda x: 1 in x.shape)
    return m.node(x, axes=[axis for axis in m.axes(x.ndim) if x.shape[axis] == 1] or None)


@recipe(MOVES, "Unsqueeze")
def unsqueeze(m):
    x, count = m.tensor(), m.random.randint(1, 2)
    axes = m.axes(x.ndim + count, count)[:count]
    return m.node(x, axes=axes if m.opset >= 13 else sorted(a % (x.ndim + count) for a in axes))


@recipe(MOVES, "Expand")
def expand(m):
    x = m.tensor()
    return m.node(x, shape=broadcast_shape(m, (*m.shape(m.random.randint(0, 1)), *x.shape)))


@recipe(MOVES, "Tile")
def tile(m):
    x = m.tensor(range(1, 5))
    return m.node(x, repeats=[m.random.choice([1, 1, 1, 2, 2, 3, 0]) for _ in x.shape])


def with_extent(shape, axis, extent):
    shape = list(shape)
    shape[axis] = extent
    return shape


@recipe(MOVES, "Concat")
def concat(m):
    x = m.tensor(range(1, 5))
    axis = m.axis(x.ndim)
    extents = [
        m.random.choice([0, x.shape[axis], m.extent()]) for _ in range(m.random.randrange(3))
    ]
    parts = [x, *(m.partner(with_extent(x.shape, axis, n), x.dtype) for n in extents)]
    return m.node(*m.random.sample(parts, len(parts)), axis=axis)


@recipe(MOVES, "Split")
def split(m):
    x = m.tensor(range(1, 5))
    axis, count = m.axis(x.ndim), m.random.randint(1, 3)
    length = x.shape[axis]
    if m.one_in(2) and (length % count == 0 or (m.opset >= 18 and length > 2 * count)):
        return m.node(x, axis=axis, num_outputs=count, outputs=count)
    cuts = sorted(m.random.randint(0, length) for _ in range(count - 1))
    return m.node(x, axis=axis, split=np.diff([0, *cuts, length]).tolist(), outputs=count)


@recipe(MOVES, "Slice")
def slice_axes(m):
    x = m.tensor(range(1, 5))
    axes = m.axes(x.ndim)
    steps = [m.random.choice([1, 1, 2, 3, -1, -2]) if m.opset >= 10 else 1 for _ in axes]
    starts = [m.random.randint(-x.shape[axis], x.shape[axis] + 2) for axis in axes]
    ends = [m.random.randint(-x.shape[axis] - 2, x.shape[axis] + 2) for axis in axes]
    ends = [
        end if m.one_in(2) else s // abs(s) * (2**63 - 1)
        for end, s in zip(ends, steps, strict=True)
    ]
    return m.node(x, starts=starts, ends=ends, axes=axes, steps=steps)


@recipe(MOVES, "Pad")
def pad(m):
    mode = m.random.choice(["constant"] * 2 + ["edge", "reflect"] + ["wrap"] * (m.opset >= 19))
    x = m.tensor(range(1, 5), least=int(mode != "constant"))
    axes = m.axes(x.ndim) if m.opset >= 18 and m.one_in(2) else None
    extents = [x.shape[axis] for axis in axes or range(x.ndim)] * 2
    pads = [m.random.randint(0, min(3, n - 1) if mode == "reflect" else 3) for n in extents]
    if mode == "constant" and m.one_in(4):
        pads = [m.random.randint(-(n // 2), 2) for n in extents]
    is_filled = m.opset >= 11 and (m.one_in(2) or x.dtype == ml_dtypes.float8_e8m0fnu)
    fill = m.fresh((), x.dtype) if is_filled else None
    return m.node(x, pads=pads, mode=mode, axes=axes, constant_value=fill, value=real(m))


@recipe(MOVES, "CenterCropPad")
def centre(m):
    x = m.tensor(range(1, 4))
    axes = m.axes(x.ndim)
    return m.node(x, shape=m.shape(len(axes), 1), axes=axes)


@recipe(MOVES, "DepthToSpace SpaceToDepth")
def move_blocks(m):
    block = m.random.randint(1, 3)
    factors = (1, block**2, 1, 1) if m.schema.name == "DepthToSpace" else (1, 1, block, block)
    x = m.partner([f * m.random.randint(1, 3) for f in factors], m.any_type())
    return m.node(x, blocksize=block, mode=m.random.choice(["DCR", "CRD"]))


@recipe(MOVES, "Trilu")
def triangle(m):
    return m.node(m.tensor(range(2, 5)), k=m.random.choice([None, *range(-4, 5)]), upper=flag(m))


# Indexing.


@recipe(MOVES, "Gather")
def gather(m):
    x = m.tensor(range(1, 5))
    axis = m.axis(x.ndim)
    shape = m.shape(m.random.randint(0, 2)) if x.shape[axis] > 0 else (0,)
    return m.node(x, m.indices(shape, x.shape[axis]), axis=axis)


@recipe(MOVES, "GatherElements")
def gather_elements(m):
    x = m.tensor(range(1, 4), least=1)
    axis = m.axis(x.ndim)
    return m.node(x, m.indices(with_extent(x.shape, axis, m.extent()), x.shape[axis]), axis=axis)


def index_tuples(m, shape, extents):
    return m.leaf(np.stack([m.numbers.integers(-n, n, shape) for n in extents], axis=-1))


@recipe(MOVES, "GatherND")
def gather_tuples(m):
    x = m.tensor(range(1, 5), least=1)
    batch = m.random.randrange(x.ndim) if m.opset >= 12 else 0
    extents = x.shape[batch : m.random.randint(batch + 1, x.ndim)]
    shape = (*x.shape[:batch], *m.shape(m.random.randint(0, 2), 1))
    return m.node(x, index_tuples(m, shape, extents), batch_dims=batch)


def scatter_reduction(m, x):
    choices = ["none"] + ["add"] * (m.opset >= 16) + ["max", "min"] * (m.opset >= 18)
    return m.random.choice(choices) if is_tame(x) else "none"


@recipe(SUMS, "ScatterElements")
def scatter_elements(m):
    x = m.tensor(range(1, 4), least=1)
    axis = m.axis(x.ndim)
    shape = [m.random.randint(1, n) for n in x.shape]
    updates = m.partner(shape, x.dtype, is_finite=True)
    indices = m.indices(shape, x.shape[axis])
    return m.node(x, indices, updates, axis=axis, reduction=scatter_reduction(m, x))


@recipe(SUMS, "ScatterND")
def scatter_tuples(m):
    x = m.tensor(range(1, 5), least=1)
    depth, shape = m.random.randint(1, x.ndim), m.shape(1)
    updates = m.partner((*shape, *x.shape[depth:]), x.dtype, is_finite=True)
    indices = index_tuples(m, shape, x.shape[:depth])
    return m.node(x, indices, updates, reduction=scatter_reduction(m, x))


@recipe(MOVES, "Compress")
def compress(m):
    x = m.tensor(range(1, 4))
    axis = None if m.one_in(3) else m.axis(x.ndim)
    length = m.random.randint(0, x.size if axis is None else x.shape[axis])
    return m.node(x, m.fresh((length,), np.dtype(bool)), axis=axis)


@recipe(MOVES, "ReverseSequence")
def reverse(m):
    x, time = m.tensor(range(2, 5), least=1), m.random.randint(0, 1)
    lengths = m.numbers.integers(1, x.shape[time], x.shape[1 - time], endpoint=True)
    return m.node(x, sequence_lens=lengths, time_axis=time, batch_axis=1 - time)


@recipe(JUMPS, "OneHot")
def one_hot(m):
    depth, rank = m.extent(1), m.random.randint(1, 3)
    indices = m.leaf(m.numbers.integers(-depth if m.opset >= 11 else 0, depth, m.shape(rank)))
    values = m.fresh((2,), m.any_type(2), is_finite=True)
    return m.node(indices, m.leaf(np.int64(depth)), values, axis=m.axis(rank + 1))


# Tensors from a few numbers.


@recipe(JUMPS, "ConstantOfShape")
def fill(m):
    value = m.fresh((1,), m.any_type(outputs=True)).value
    return m.node(input=m.shape(m.random.randint(0, 3)), value=numpy_helper.from_array(value))


@recipe(JUMPS, "Range")
def steps(m):
    start, limit, delta = (m.fresh((), dtype, is_finite=True) for dtype in [m.any_type()] * 3)
    return m.node(start, limit, nonzero(m, delta))


@recipe(JUMPS, "EyeLike")
def eye(m):
    dtype = helper.np_dtype_to_tensor_dtype(m.any_type(outputs=True))
    return m.node(m.tensor([2]), k=m.random.randint(-3, 3), dtype=m.random.choice([None, dtype]))
