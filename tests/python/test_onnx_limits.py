"""Small files that describe vast constants compile, or are refused, within a bounded memory."""

import resource

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import f32, i64, model_of, refusal

import ferrule

# With no limit each of these models would take over 8 GB.
MEMORY = 2**30


@pytest.fixture
def compiled(execute, tmp_path):
    """Compiles in a process that may not allocate much, and loads the result."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

    def run(model):
        source, artifact = tmp_path / "model.onnx", tmp_path / "model.so"
        source.write_bytes(model.SerializeToString())
        execute("ferrule", "compile", source, "-o", artifact, preexec_fn=limit)
        return ferrule.load(artifact)

    return run


def test_one_vast_constant_is_left_to_the_run(compiled):
    nodes = [
        make_node("Range", ["zero", "count", "one"], ["all"]),
        make_node("Gather", ["all", "x"], ["y"]),
    ]
    weights = {"zero": i64(0), "count": i64(2**33), "one": i64(1)}
    assert compiled(model_of(nodes, {"x": i64([7])}, weights=weights)).outputs[0].shape == (1,)


def totals(count, length):
    """Nodes that make `count` rows, which all live until the last is made, and then sum them."""
    nodes = [make_node("Range", ["zero", "length", "one"], ["row0"])]
    nodes += [make_node("CumSum", [f"row{i}", "zero"], [f"row{i + 1}"]) for i in range(count)]
    nodes.append(make_node("Identity", [f"row{count}"], [f"sum{count}"]))
    nodes += [
        make_node("Max", [f"sum{i + 1}", f"row{i}"], [f"sum{i}"]) for i in reversed(range(count))
    ]
    nodes.append(make_node("ReduceMax", ["sum0"], ["greatest"]))
    return nodes, {"zero": i64(0), "length": i64(length), "one": i64(1)}


def test_many_medium_folds(compiled):
    nodes, weights = totals(300, 2**22)
    nodes.append(make_node("Add", ["x", "greatest"], ["y"]))
    assert compiled(model_of(nodes, {"x": i64([7])}, weights=weights)).outputs[0].shape == (1,)


def test_many_medium_folds_behind_a_shape(compiled):
    nodes, weights = totals(300, 2**22)
    nodes.append(make_node("Reshape", ["x", "greatest"], ["y"]))
    assert len(compiled(model_of(nodes, {"x": [6]}, weights=weights)).outputs[0].shape) == 1


def test_what_is_not_folded_is_computed_by_the_run(compiled):
    count, length = 12, 2**21
    nodes, weights = totals(count, length)
    nodes.append(make_node("Add", ["x", "greatest"], ["y"]))
    row = np.arange(length)
    greatest = max([row.max(), *((row := row.cumsum()).max() for _ in range(count))])
    model = compiled(model_of(nodes, {"x": i64([0])}, weights=weights))
    assert model.run([i64([0])])[0].tolist() == [greatest]


def test_a_sparse_tensor_must_be_in_proportion_to_its_values():
    values = numpy_helper.from_array(f32([1]), "w")
    model = model_of([make_node("Add", ["x", "w"], ["y"])], {"x": [1]})
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(i64([0])), [2**16, 2**16])
    model.graph.sparse_initializer.append(sparse)
    assert "tensor 'w': it is sparse, with 1 values in the shape [65536, 65536]" in refusal(model)


def test_many_tensors_cannot_multiply_one_file(tmp_path):
    names = [f"w{i}" for i in range(10_000)]
    model = model_of([make_node("Sum", ["x", *names], ["y"])], {"x": [1]})
    for name in names:
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[2**18])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
    (tmp_path / "weights").write_bytes(bytes(2**20))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "its external data 'weights' is shared by too many" in refusal(tmp_path / "model.onnx")
