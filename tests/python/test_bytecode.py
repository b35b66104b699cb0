"""What the compiler makes of free sizes: few kernels, little bytecode, and checks at run time."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx_models import assert_close, assert_same, f32, floats, i64, model_of, onnx_runtime, refusal

import ferrule
from ferrule import tvm


def kernels_of(model, folder):
    """The kind of each kernel in the bytecode."""
    ferrule.compile(model, executor="vm").save(folder / "model.so")
    names = tvm.Executable(tvm.load_module(folder / "model.so")).primitive_ops
    return sorted(name.split("_")[2] for name in names)


def attention():
    """With the shape arithmetic that exporters write to split and join the heads."""
    nodes = [
        make_node("Shape", ["x"], ["lead"], end=2),
        make_node("Concat", ["lead", "heads"], ["split"], axis=0),
        make_node("Reshape", ["x", "split"], ["parts"], allowzero=1),
        make_node("Transpose", ["parts"], ["q"], perm=[0, 2, 1, 3]),
        make_node("Transpose", ["parts"], ["k"], perm=[0, 2, 3, 1]),
        make_node("MatMul", ["q", "k"], ["scores"]),
        make_node("Add", ["scores", "mask"], ["masked"]),
        make_node("Softmax", ["masked"], ["weights"]),
        make_node("MatMul", ["weights", "q"], ["mixed"]),
        make_node("Transpose", ["mixed"], ["rows"], perm=[0, 2, 1, 3]),
        make_node("Shape", ["x"], ["whole"]),
        make_node("Reshape", ["rows", "whole"], ["joined"], allowzero=1),
        make_node("MatMul", ["joined", "w"], ["y"]),
    ]
    weights = {"heads": i64([3, 16]), "w": floats(48, 200)}
    return model_of(nodes, {"x": ["batch", "length", 48], "mask": ["keys"]}, weights=weights)


def test_shape_arithmetic_is_one_kernel(tmp_path):
    assert kernels_of(attention(), tmp_path).count("shapes") == 1


def test_attention_at_any_size_and_with_a_mask_that_may_be_broadcast():
    model = ferrule.compile(attention())
    for batch, length in [(1, 1), (70, 1), (3, 7), (2, 65), (1, 530)]:
        for keys in {1, length}:
            inputs = {"x": floats(batch, length, 48), "mask": floats(keys, seed=1)}
            assert_close(model.run(inputs), onnx_runtime(attention(), inputs), atol=1e-4)
    with pytest.raises(ferrule.Error, match=r"node 'Add:masked'.*cannot be broadcast"):
        model.run({"x": floats(1, 3, 48), "mask": floats(2)})


@pytest.mark.parametrize("operands", [["Softmax"], ["LayerNormalization", "scale", "scale"]])
def test_a_normalisation_is_one_kernel(operands, tmp_path):
    node = make_node(operands[0], ["x", *operands[1:]], ["y"])
    model = model_of([node], {"x": ["batch", "length", 64]}, weights={"scale": floats(64)})
    assert len([kind for kind in kernels_of(model, tmp_path) if kind != "shapes"]) == 1


@pytest.mark.parametrize("shape", [["n", 3, "h", "w"], ["n", 3, 9, 20], [2, 3, "h", 20]])
def test_a_convolution_over_free_sizes(shape):
    nodes = [
        make_node("Conv", ["x", "a"], ["wide"], pads=[1] * 4),
        make_node("Relu", ["wide"], ["active"]),
        make_node("Conv", ["active", "b"], ["y"], pads=[1] * 4, strides=[2, 1]),
    ]
    weights = {"a": floats(96, 3, 3, 3), "b": floats(100, 96, 3, 3) / 30}
    source = model_of(nodes, {"x": shape}, weights=weights)
    model = ferrule.compile(source)
    for sizes in [(1, 1, 1), (5, 2, 3), (2, 41, 30), (1, 2, 700)]:
        named = dict(zip("nhw", sizes, strict=True))
        inputs = {"x": floats(*(named.get(extent, extent) for extent in shape))}
        assert_close(model.run(inputs), onnx_runtime(source, inputs), atol=1e-4)


def test_sizes_whose_product_wraps_are_refused():
    one = onnx.numpy_helper.from_array(f32([1]))
    nodes = [
        make_node("ConstantOfShape", ["shape"], ["ones"], value=one, name="fill"),
        make_node("Reshape", ["ones", "flat"], ["line"]),
        make_node("ReduceSum", ["line"], ["y"]),
    ]
    model = ferrule.compile(model_of(nodes, {"shape": i64([1, 1])}, weights={"flat": i64([-1])}))
    with pytest.raises(ferrule.Error, match="over the limit"):
        model.run([i64([2**32, 2**32])])
    assert_same(model.run([i64([2, 3])]), [f32([6])])


def test_a_tensor_is_not_overwritten_while_a_reshape_of_it_lives():
    nodes = [
        make_node("MatMul", ["x", "w"], ["product"]),
        make_node("Reshape", ["product", "flat"], ["line"]),
        make_node("Softmax", ["product"], ["y"]),
    ]
    weights = {"w": floats(4, 4), "flat": i64([-1])}
    model = model_of(nodes, {"x": ["n", 4]}, ["y", "line"], weights)
    inputs = {"x": floats(3, 4)}
    assert_close(ferrule.compile(model).run(inputs), onnx_runtime(model, inputs))


def test_a_loop_that_swaps_what_it_carries():
    body = onnx.parser.parse_graph("""
        swap (int64 i, bool go, float[n] a, float[n] b) => (bool go, float[n] b, float[n] a) {}
    """)
    node = make_node("Loop", ["turns", "", "p", "q"], ["y", "z"], body=body, name="loop")
    source = model_of([node], {"turns": i64(0), "p": ["n"], "q": ["n"]}, ["y", "z"])
    p, q = floats(2), floats(2, seed=1)
    model = ferrule.compile(source)
    assert_same(model.run([i64(3), p, q]), [q, p])
    assert_same(model.run([i64(4), p, q]), [p, q])
    assert "node 'loop': the graph executor cannot run control flow" in refusal(
        source, executor="graph"
    )


def test_the_machine_checks_the_shapes_of_arguments(tmp_path):
    model = model_of([make_node("Sub", ["a", "b"], ["y"])], {"a": ["n", 2], "b": ["n", 2]})
    ferrule.compile(model).save(tmp_path / "model.so")
    machine = tvm.VirtualMachine(tvm.Executable(tvm.load_module(tmp_path / "model.so")), tvm.cpu())
    with pytest.raises(ferrule.Error, match=r"input 'b' does not have the shape \[n, 2\]"):
        machine.run(floats(3, 2), floats(1, 2))
    a, b = floats(3, 2), floats(3, 2, seed=1)
    np.testing.assert_array_equal(machine.run(a, b).numpy(), a - b)


def test_the_machine_checks_an_argument_that_is_only_reshaped():
    node = make_node("Reshape", ["x", "square"], ["y"])
    model = model_of([node], {"x": [4]}, weights={"square": i64([2, 2])})
    machine = tvm.VirtualMachine(ferrule.compile(model, executor="vm"), tvm.cpu())
    with pytest.raises(ferrule.Error, match=r"float32 tensor of shape \[4\]"):
        machine.run(np.arange(6))
    np.testing.assert_array_equal(machine.run(f32([1, 2, 3, 4])).numpy(), [[1, 2], [3, 4]])


def test_a_failed_check_gives_the_sizes():
    model = model_of([make_node("Add", ["a", "b"], ["y"])], {"a": ["rows"], "b": ["cells"]})
    with pytest.raises(ferrule.Error, match="together, where cells is 3, rows is 2"):
        ferrule.compile(model).run([floats(2), floats(3)])


def test_scratch_memory_counts_towards_the_limit():
    nodes = [
        make_node("Transpose", ["x"], ["row"]),
        make_node("Mul", ["x", "row"], ["table"]),
        make_node("Tanh", ["table"], ["bent"]),
        make_node("MatMul", ["row", "bent"], ["y"]),
    ]
    limits = ferrule.Limits(max_memory_bytes=1 << 20)
    model = ferrule.compile(model_of(nodes, {"x": ["n", 1]}), limits=limits)
    with pytest.raises(ferrule.Error, match="max_memory_bytes"):
        model.run([floats(10_000, 1)])
    assert_close(model.run([f32([[2]])]), [f32([[2 * np.tanh(4)]])])


def test_a_state_whose_batch_nothing_gives_must_be_set():
    model = model_of([make_node("Add", ["h", "x"], ["y"])], {"h": ["b", 4], "x": [1, 4]})
    instance = ferrule.compile(model, state={"h": "y"}).instance()
    with pytest.raises(ferrule.Error, match=r"state 'h'.*set the state"):
        instance.run([floats(1, 4)])
    instance.set_state({"h": floats(2, 4)})
    instance.run([floats(1, 4)])
    assert_same([instance.get_state()["h"]], [floats(2, 4) + floats(1, 4)])
