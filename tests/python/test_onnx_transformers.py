"""Attention and its companions, over several sizes from one compile."""

import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import Case, assert_close, assert_same, f32, floats, i64, model_of, onnx_runtime

import ferrule

# Batch, new steps and past steps.
SIZES = [(1, 1, 0), (2, 5, 0), (1, 1, 18), (3, 17, 4)]


def arrays_for(shapes, **sizes):
    return {
        name: floats(*(sizes.get(extent, extent) for extent in shape), seed=seed)
        for seed, (name, shape) in enumerate(shapes.items())
    }


@pytest.mark.parametrize("stage", range(4))
def test_grouped_causal_attention_with_a_cache(stage):
    shapes = {
        "q": ["batch", "steps", 4 * 8],
        "k": ["batch", "steps", 2 * 8],
        "v": ["batch", "steps", 2 * 6],
        "mask": ["steps", "total"],
        "past_k": ["batch", 2, "past", 8],
        "past_v": ["batch", 2, "past", 6],
    }
    results = ["y", "present_k", "present_v", "scores"]
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "softcap": 2.0, "is_causal": 1}
    node = make_node("Attention", list(shapes), results, qk_matmul_output_mode=stage, **attributes)
    source = model_of([node], shapes, results, opset=23)
    model = ferrule.compile(source)
    for batch, steps, past in SIZES:
        inputs = arrays_for(shapes, batch=batch, steps=steps, past=past, total=past + steps)
        # ONNX Runtime hides a key with the lowest float, and ONNX with an infinity.
        actual, expected = model.run(inputs), onnx_runtime(source, inputs)
        assert_close(*([np.maximum(y, -1e30) for y in each] for each in (actual, expected)))


def attend(q, k, v, allowed):
    scores = np.where(allowed, np.exp(q @ k.swapaxes(2, 3) / np.sqrt(f32(q.shape[3]))), 0)
    return scores / np.maximum(scores.sum(3, keepdims=True), 1e-30) @ v


def test_attention_in_a_window_over_a_padded_cache():
    q, k, v = floats(3, 2, 3, 4), floats(3, 2, 9, 4), floats(3, 2, 9, 4, seed=1)
    lengths = i64([9, 5, 2]).reshape(3, 1, 1, 1)
    key = np.arange(9)
    ahead = key - (np.arange(3)[:, None] + lengths - 3)
    operands = q, k, v, None, None, None, lengths.ravel()
    window = Case("Attention", *operands, opset=25, left_window_size=2, right_window_size=1)
    allowed = (key < lengths) & (ahead >= -2) & (ahead <= 1)
    assert_close(window.run_loosened(), [attend(q, k, v, allowed)])
    causal = Case("Attention", *operands, opset=24, fed=4, is_causal=1)
    assert_close(causal.run(), [attend(q, k, v, (key < lengths) & (ahead <= 0))])


def test_a_query_with_no_keys_gives_zeros_and_a_hidden_key_has_no_effect():
    q, k, v = floats(1, 1, 2, 4), floats(1, 1, 2, 4), floats(1, 1, 2, 3)
    k[0, 0, 1] = np.nan
    mask = np.array([[True, False], [False, False]])
    (y,) = Case("Attention", q, k, v, mask, opset=23, fed=4).run()
    assert_same([y[0, 0]], [np.stack([v[0, 0, 0], np.zeros(3, np.float32)])])


@pytest.mark.parametrize(("interleaved", "rotated"), [(0, 0), (1, 0), (0, 4), (1, 4)])
def test_rotary_embedding(interleaved, rotated):
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": 3}
    node = make_node("RotaryEmbedding", ["x", "cos", "sin", "positions"], ["y"], **attributes)
    angles = floats(40, (rotated or 8) // 2)
    tables = {"cos": np.cos(angles), "sin": np.sin(angles)}
    inputs = {"x": ["batch", "steps", 24], "positions": i64([[0]])}
    source = model_of([node], inputs, weights=tables, opset=23)
    source.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "batch"
    source.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "steps"
    model = ferrule.compile(source)
    for batch, steps, past in SIZES:
        positions = np.tile(np.arange(past, past + steps), (batch, 1))
        inputs = {"x": floats(batch, steps, 24), "positions": positions}
        assert_close(model.run(inputs), onnx_runtime(source, inputs))


def test_a_write_outside_a_cache_is_an_error_unless_it_is_circular():
    cache, update = np.zeros((1, 4, 1), np.float32), f32([[[1], [2]]])
    for start in (3, -1, 2**63 - 1):
        operands = cache, update, i64([start])
        with pytest.raises(ferrule.Error, match="out of range"):
            Case("TensorScatter", *operands, opset=24, fed=3).run()
        result = Case("TensorScatter", *operands, opset=24, fed=3, mode="circular").run()
        assert_same(result, [f32([[[2], [0], [0], [1]]])])
