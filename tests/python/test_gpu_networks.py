"""Whole networks through OpenCL, against ONNX Runtime."""

import networks
import numpy as np
import onnx
import pytest
from descriptions import description, op, tensor
from onnx_models import floats, onnx_runtime

import ferrule


def assert_near(source, model, inputs):
    (actual,), (expected,) = model.run(inputs), onnx_runtime(source, inputs)
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= 1e-5 * np.linalg.norm(expected)


def check_encoder(source):
    model = ferrule.compile(source, target="opencl")
    for batch, length in [(1, 1), (2, 19), (1, 70)]:
        random = np.random.default_rng(length)
        lengths = random.integers(length // 2 + 1, length + 1, (batch, 1))
        inputs = {
            "input_ids": random.integers(0, 30522, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        assert_near(source, model, inputs)
    with pytest.raises(ferrule.Error, match=r"node.* an index is out of range"):
        model.run(inputs | {"input_ids": inputs["input_ids"] + 30522})
    assert_near(source, model, inputs)


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_resnet(executor):
    source = networks.resnet18()
    model = ferrule.compile(source, target="opencl", executor=executor)
    assert_near(source, model, {"image": floats(1, 3, 224, 224)})


def test_minilm_at_several_sizes():
    check_encoder(networks.minilm())


@pytest.mark.slow
def test_minilm_as_it_was_published():
    from huggingface_hub import hf_hub_download

    check_encoder(onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))


ROWS, COLUMNS = 46_400, 46_404  # Their product is past 2**31.


def sum_of_a_row_and_a_column():
    row, column = tensor("row", [COLUMNS], "int8"), tensor("column", [ROWS, 1], "int8")
    ops = [op("Add", [row, column], tensor("sum", [ROWS, COLUMNS], "int8"))]
    return description([row, column], ops)


@pytest.mark.slow
def test_a_tensor_past_two_to_the_31_elements():
    random = np.random.default_rng(0)
    row, column = (random.integers(-60, 60, shape, np.int8) for shape in [COLUMNS, (ROWS, 1)])
    (total,) = ferrule.compile_kernel(sum_of_a_row_and_a_column(), "opencl").run([row, column])
    some = [0, 2**31 // COLUMNS, ROWS - 1]
    np.testing.assert_array_equal(total[some], row + column[some])

    whole = tensor("sum", total.shape, "int8")
    largest = op("ReduceMax", [whole], tensor("y", [ROWS, 1], "int8"), axis=[1], keep_dims=True)
    (maxima,) = ferrule.compile_kernel(description([whole], [largest]), "opencl").run([total])
    np.testing.assert_array_equal(maxima, row.max() + column)
