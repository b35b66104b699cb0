"""Determinants, trees, features, and the opsets from before 2018."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import Case, assert_close, f32, floats, i64, onnx_runtime, parse, refusal, sample

import ferrule

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


@pytest.mark.parametrize("order", [0, 1, 4, 12])
def test_determinants(order):
    x = floats(2, 3, order, order)
    x[0, 0, :1, :1] = 0  # It needs another pivot.
    x[0, 1, :, :1] = 0  # It has none.
    case = Case("Det", x)
    assert_close(case.run(), [np.linalg.det(x)])
    assert_close(case.run_loosened(), [np.linalg.det(x)])


def classical(operator, *operands, **settings):
    case = Case(operator, *operands, **settings)
    case.model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 5))
    case.model.graph.node[0].domain = "ai.onnx.ml"
    return case


def forest(depth, **settings):
    """Three trees that lean to one side, with every kind of test, on features that often tie."""
    rng = np.random.default_rng(depth)
    count = 3 * depth
    is_last = np.arange(count) % depth == depth - 1
    modes = rng.integers(0, 7, count).astype(np.uint8)
    x = rng.choice(f32([0, 1, 2, 3, np.nan]), (200, 4))
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, depth, 2 * depth],
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_featureids": rng.integers(0, 4, count),
        "nodes_splits": numpy_helper.from_array(f32(rng.integers(0, 4, count))),
        "nodes_missing_value_tracks_true": np.where(modes == 5, 1, rng.integers(0, 2, count)),
        "nodes_trueleafs": [1] * count,
        "nodes_truenodeids": range(count),
        "nodes_falseleafs": is_last.astype(int),
        "nodes_falsenodeids": np.where(
            is_last, count + np.arange(count) // depth, range(1, count + 1)
        ),
        "membership_values": numpy_helper.from_array(f32([1, 3, np.nan] * sum(modes == 6))),
        "leaf_targetids": rng.integers(0, 2, count + 3),
        "leaf_weights": numpy_helper.from_array(floats(count + 3)),
    }
    return classical("TreeEnsemble", x, **attributes | settings)


def grams(mode):
    pool = {"pool_int64s": [1, 2, 1, 2, 0, 0, 2, 1, 0], "ngram_counts": [0, 2, 6]}
    places = {"ngram_indexes": [4, 0, 1, 2, 3], "weights": [2.0] * 5, "mode": mode}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    text = np.random.default_rng(0).integers(0, 3, (2, 12))
    return Case("TfIdfVectorizer", text, **pool, **places, **lengths)


@pytest.mark.parametrize(
    "case",
    [
        *(forest(3, aggregate_function=kind) for kind in range(4)),
        forest(12),
        *map(grams, ["TF", "IDF", "TFIDF"]),
        classical("Scaler", floats(3, 2), offset=[1.0, 2.0], scale=[3.0, 4.0]),
        classical(
            "Imputer",
            f32([[1, np.nan], [np.nan, 2]]),
            imputed_value_floats=[5.0, 6.0],
            replaced_value_float=np.nan,
        ),
        classical("ArrayFeatureExtractor", floats(5), i64([4, 0])),
        Case("Hardmax", f32([[[1, 3], [3, 0]]]), opset=11),
    ],
    ids=lambda case: case.operator,
)
def test_agrees_with_onnx_runtime(case):
    assert_close(case.run(), onnx_runtime(case.model, case.inputs))


def test_trees_transform_their_scores():
    powers = np.exp(forest(3).run()[0])
    assert_close(forest(3, post_transform=1).run(), [powers / powers.sum(1, keepdims=True)])
    assert_close(forest(3, post_transform=2).run(), [powers / (powers + 1)])


def test_a_tree_with_a_cycle_is_refused():
    case = forest(1, nodes_falseleafs=[0, 0, 1], nodes_falsenodeids=[1, 0, 0])
    assert "its trees have a cycle" in refusal(case.model)


def test_a_scan_of_opset_8_starts_each_sequence_afresh():
    model = parse(
        """sums (float[b, 2] start, float[b, t, 2] x) => (float[b, 2] end, float[b, t, 2] y) {
            end, y = Scan("", start, x) <num_scan_inputs = 1, directions = [1],
                body = step (float[2] sum, float[2] item) => (float[2] next, float[2] shown) {
                    next = Add(sum, item)
                    shown = Identity(next)
                }>
        }""",
        opset=8,
    )
    start, x = floats(3, 2), floats(3, 4, 2)
    sums = start[:, None] + x[:, ::-1].cumsum(1)
    assert_close(ferrule.compile(model).run([start, x]), [sums[:, -1], sums])


@pytest.mark.parametrize(
    "folder", sample(sorted(DATA.glob("pytorch-*/*")), 15), ids=lambda folder: folder.name
)
def test_what_pytorch_exported_in_opset_6(folder):
    def tensors(kind):
        files = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    actual = ferrule.compile(folder / "model.onnx").run(tensors("input"))
    assert_close(actual, tensors("output"), 1e-3, 1e-6)
