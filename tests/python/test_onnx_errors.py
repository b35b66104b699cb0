"""Bad models get a message in their own names, and never a crash."""

import contextlib
import io
import pickle
import random
import resource
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_models import Case, declare, f32, floats, i64, model_of, refusal, sample
from suite import EVERYTHING

import ferrule

X = floats(1, 3, 4, 4)
W = floats(2, 3, 3, 3)
M = floats(2, 3)
HUGE = 2**63 - 1

BAD_NODES = [
    (Case("Conv", X, floats(2, 4, 3, 3)), "the input has 3 channels but the weights expect 4"),
    (Case("Conv", X), "input number 2 is missing"),
    (Case("Conv", M, M), "its input must have rank 3 or more, not shape [2, 3]"),
    (Case("Conv", X, M), "its weights must have rank 4"),
    (Case("Conv", X, W.astype(np.float64)), "float32 and float64"),
    (Case("Conv", X, W, floats(3)), "its bias has shape [3], but there are 2 channels"),
    (Case("Conv", X, W, strides=[0, 1]), "'strides' is [0, 1], but each must be from 1"),
    (Case("Conv", X, W, strides=[1]), "'strides' has length 1, but must have 2"),
    (Case("Conv", X, W, strides=1), "'strides' must be a list of integers"),
    (Case("Conv", X, W, pads=[HUGE, 0, 0, 0]), "each must be from 0 to 16777216"),
    (Case("Conv", X, W, dilations=[3, 1]), "the window spans 7 along axis 2"),
    (Case("Conv", X, W, group=0), "0 groups"),
    (Case("Conv", X, W, kernel_shape=[2, 2]), "but the weights have shape [2, 3, 3, 3]"),
    (Case("Conv", X, W, auto_pad="SAME"), "'auto_pad' is 'SAME', but must be one of"),
    (Case("Conv", X, W, auto_pad="VALID", pads=[1] * 4), "both 'pads' and the 'auto_pad'"),
    (Case("Conv", X, W, activation="Relu"), "the attribute 'activation' is not supported"),
    (Case("ConvTranspose", X, W), "the input has 3 channels but the weights expect 2"),
    (Case("ConvTranspose", X, floats(3, 1, 1, 1), pads=[3] * 4), "larger than its output"),
    (Case("MaxPool", X), "the attribute 'kernel_shape' is missing"),
    (Case("AveragePool", X, kernel_shape=[1, 1], ceil_mode=2), "must be 0 or 1, not 2"),
    (Case("Gemm", M, M), "shapes [2, 3] and [2, 3] cannot be multiplied"),
    (Case("Gemm", M, M, floats(3), transB=1), "does not broadcast to [2, 2]"),
    (Case("BatchNormalization", X, *[floats(4)] * 4), "its scale has shape [4]"),
    (Case("BatchNormalization", X, *[floats(3)] * 4, opset=9, outputs=5), "no output number 4"),
    (Case("GroupNormalization", X, M, M, num_groups=2), "3 channels cannot be split into 2"),
    (Case("LRN", X, size=0), "'size' must be positive"),
    (Case("Relu", X, X), "it takes no input number 2 ('x1')"),
    (Case("Relu", X, outputs=2), "it has no output number 2 ('y1')"),
    (Case("Sigmoid", i64([1])), "'x0' must hold floats, not int64"),
    (Case("Clip", X, M), "'x1' must be a scalar"),
    (Case("Clip", X, min=0.0), "the attribute 'min' is not supported in opset 19"),
    (Case("Add", X, M), "[1, 3, 4, 4] and [2, 3] cannot be broadcast"),
    (Case("Add", M, i64(1)), "float32 and int64"),
    (Case("Add", M, M.astype(np.complex64)), "tensor 'x1': the element type complex64 is not"),
    (Case("Cast", M, to=TensorProto.STRING), "the element type string is not supported"),
    (Case("Cast", M, to=HUGE), f"the element type number {HUGE} is not supported"),
    (Case("Constant", value_strings=["a"]), "the element type string is not supported"),
    (Case("Softmax", M, axis=2), "axis 2 is out of range for 2 dimensions"),
    (Case("ReduceSum", M, i64([0, -2])), "axis 0 is listed twice"),
    (Case("ArgMax", floats(0, 2)), "axis 0 is empty"),
    (Case("Reshape", M, i64([4, -1])), "[2, 3] cannot be reshaped to [4, -1]"),
    (Case("Reshape", M, i64([-1, -1])), "cannot be reshaped to [-1, -1]"),
    (Case("Reshape", M, i64([-2, -3])), "cannot be reshaped to [-2, -3]"),
    (Case("Reshape", M, i64([6] + [1] * 40)), "41 dimensions, but the limit is 32"),
    (Case("Squeeze", M, i64([0]), fed=2), "'x1', its axes, must be known at compile time"),
    (Case("Squeeze", M, i64([0])), "axis 0 of the shape [2, 3] is not 1"),
    (Case("Transpose", M, perm=[0]), "is not an order of the 2 axes"),
    (Case("Concat", M, X, axis=0), "cannot be joined along axis 0"),
    (Case("Split", M, i64([4, -1]), outputs=2, axis=1), "cannot be split into [4, -1]"),
    (Case("Split", M, opset=13, outputs=2, axis=1), "cannot be split into 2 equal parts"),
    (Case("Slice", M, *[i64([0])] * 4), "its step along axis 0 is zero"),
    (Case("Pad", M, i64([0, 0])), "'pads' has length 2, but must have 4"),
    (Case("Pad", M, i64([-3, 0, 0, 0])), "crop more than all"),
    (Case("Pad", floats(0), i64([1, 1]), mode="edge"), "no elements for the mode 'edge'"),
    (Case("Expand", M, i64([2**40, 1, 1])), "over the limit"),
    (Case("Tile", M, i64([-1, 1])), "must not be negative"),
    (Case("GatherND", M, i64([0, 0, 0])), "do not fit data of shape [2, 3]"),
    (Case("DepthToSpace", X, blocksize=2), "3 channels do not fill blocks of 2 by 2"),
    (Case("Range", i64(0), i64(5), i64(0), fed=0), "its delta must not be zero"),
    (Case("Resize", M), "either scales or sizes"),
    (Case("Resize", M, None, f32([1, np.nan])), "must be positive and finite"),
    (Case("Resize", M, None, f32([1, 1e30])), "too large"),
    (Case("QuantizeLinear", M, f32([1, 2])), "its scale has shape [2], but the input needs [3]"),
    (Case("Reshape", floats(0), i64([2**32, 2**32])), "does not fit in 64 bits"),
    (Case("Reshape", M, i64([6, 1, 0])), "cannot be reshaped to [6, 1, 0]"),
    (Case("ConstantOfShape", i64([2, -1]), fed=0), "must not be negative"),
    (Case("ConstantOfShape", i64([2**32, 2**32]), fed=0), "over the limit"),
    (Case("Tile", M, i64([2**35, 2**29])), "over the limit"),
    (Case("Pad", M, i64([2**35, 2**35, 0, 0])), "over the limit"),
    (Case("Expand", M, i64([3, 3])), "cannot be broadcast together"),
    (Case("Range", f32(0), f32(np.nan), f32(1), fed=0), "its length is undefined"),
    (Case("Range", i64(-HUGE), i64(HUGE), i64(1), fed=0), "over the limit"),
    (Case("Resize", floats(0, 2), None, None, i64([1, 2])), "axis 0 is empty"),
    (Case("Resize", M, None, f32([1, -2])), "must be positive and finite"),
    (Case("SpaceToDepth", X, blocksize=3), "cannot be cut into blocks of 3 by 3"),
    (Case("Conv", floats(1, 4, 3), floats(3, 2, 1), group=2), "3 filters cannot be split into 2"),
    (Case("ConvTranspose", X, floats(3, 1, 1, 1), group=2), "3 channels cannot be split into 2"),
    (Case("LayerNormalization", M, floats(2)), "does not broadcast to [2, 3]"),
    (Case("Gather", floats(0, 2), i64(0)), "the index 0 is out of range"),
    (Case("GatherElements", M, i64([[0] * 4])), "do not fit data of shape [2, 3]"),
    (Case("GatherND", M, i64([[0]] * 3), batch_dims=1), "with batch_dims 1"),
    (Case("ScatterElements", M, i64([[2]]), f32([[1]])), "the index 2 is out of range"),
    (Case("ScatterElements", M, i64([[0]]), M), "updates of shape [2, 3] do not fit"),
    (Case("ScatterElements", M, i64([[0]]), i64([[1]])), "the updates are int64"),
    (Case("ScatterND", M, i64([[0, -4]]), f32([1])), "the index -4 is out of range"),
    (Case("ScatterND", M, i64([[0]]), floats(1, 2)), "but the indices choose [1, 3]"),
    (Case("ScatterND", M, i64([[0]]), M[:1], reduction="mean"), "'reduction' is 'mean'"),
    (Case("TensorScatter", M, floats(2, 4), opset=24, axis=1), "does not fit a cache"),
    (Case("ReverseSequence", M, i64([1, 1])), "have shape [2], but the batch is 3"),
    (Case("TopK", M, i64([4]), outputs=2), "its k must be from 0 to the extent of axis 1"),
    (Case("TopK", M, i64([-1]), outputs=2), "its k must be from 0 to the extent of axis 1"),
    (Case("TopK", M, i64([1, 1]), outputs=2), "'x1' must be a scalar"),
    (Case("OneHot", i64([0]), i64(-2), f32([0, 1])), "its depth must be from 0"),
    (Case("OneHot", i64([0]), i64(2), f32([0])), "its values have shape [1], but must have [2]"),
    (Case("Compress", M, M > 0), "its condition must have rank 1"),
    (Case("CumSum", M, i64(2)), "axis 2 is out of range"),
    (Case("Trilu", floats(3)), "its input must have rank 2 or more"),
    (Case("Einsum", M, M, equation="ij,jk"), "the shape [2, 3] of input number 2 does not fit"),
    (Case("Einsum", M, equation="ii"), "the shape [2, 3] of input number 1 does not fit"),
    (Case("Einsum", M, equation="ijk"), 'the term "ijk" does not fit the shape [2, 3]'),
    (Case("Einsum", M, equation="ij,jk"), "a term for each of its 1 inputs"),
    (Case("Einsum", M, equation="i.j"), "only letters and one ellipsis"),
    (Case("Einsum", M, equation="ij->ik"), "'k' is repeated, or belongs to no input"),
    (Case("Attention", X, X[..., :3], X, opset=23), "[1, 3, 4, 3] of its key must be [1, 3, 4, 4]"),
    (Case("Attention", X, X[:, :2], X[:, :2], opset=23), "3 query heads cannot share 2"),
    (Case("Attention", X, X, X, floats(4, 5), opset=24), "is longer than the 4 keys"),
    (Case("Attention", X, X, X, None, X, opset=23), "must come together"),
    (Case("RotaryEmbedding", X, *[floats(1, 4, 3)] * 2, opset=23), "of its cos_cache must be"),
    (Case("RotaryEmbedding", X, M, M, opset=23, rotary_embedding_dim=6), "cannot be rotated"),
]


@pytest.mark.parametrize(("case", "words"), BAD_NODES, ids=str)
def test_a_bad_node(case, words):
    message = refusal(case.model)
    assert f"node 'n' ({case.operator}): " in message
    assert words in message


# A complex input is refused before any node is.
FREE = [case for case, words in BAD_NODES if "complex64" not in words]


@pytest.mark.parametrize("case", sample(FREE, 50), ids=str)
def test_a_bad_node_with_free_sizes_and_operands_from_data(case):
    with pytest.raises(ferrule.Error, match="node 'n'") as failure:
        case.run_loosened()
    assert "internal error" not in str(failure.value)


def test_all_unsupported_operators_are_listed_at_once():
    branch = helper.make_graph(
        [make_node("StringSplit", ["x"], ["s"], name="inner")], "branch", [], []
    )
    nodes = [
        make_node("ImageDecoder", ["x"], ["a"], name="first"),
        make_node("ImageDecoder", ["a"], ["b"]),
        make_node("Relu", ["b"], ["c"], domain="com.example"),
        make_node("If", ["c"], ["y"], name="choice", then_branch=branch),
    ]
    assert refusal(model_of(nodes, {"x": M})).endswith(
        "unsupported operators: ImageDecoder (domain ai.onnx, node 'first' and 1 more), "
        "StringSplit (domain ai.onnx, node 'inner'), Relu (domain com.example, node 'Relu:c')"
    )


@pytest.mark.parametrize("opset", [0, 30])
def test_an_opset_out_of_range(opset):
    assert f"opset {opset} is not supported" in refusal(Case("Relu", M, opset=opset).model)


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        (["zy"], "nothing defines the tensor 'z'"),
        (["xz"], "nothing defines the tensor 'y'"),
        (["xy", "xy"], "the tensor 'y' is defined twice"),
        (["ab", "ba", "ay"], "the graph has a cycle"),
    ],
)
def test_a_bad_graph(edges, words):
    nodes = [make_node("Relu", [source], [result]) for source, result in edges]
    assert words in refusal(model_of(nodes, {"x": M}))


def test_bad_declarations():
    model = Case("Identity", M.astype(np.complex64)).model
    assert "input 'x0': the element type complex64 is not supported" in refusal(model)
    sequence = helper.make_tensor_sequence_value_info("x0", 1, [2]).type
    nested = helper.make_sequence_type_proto(sequence)
    model.graph.input[0].CopyFrom(helper.make_value_info("x0", nested))
    assert "input 'x0': sequence of sequence types are not supported" in refusal(model)
    model.graph.input[0].CopyFrom(declare("x0", [2]))
    model.graph.output[0].CopyFrom(declare("y0", [2], np.int64))
    assert "output 'y0' is declared as int64, but the model computes float32" in refusal(model)
    model.graph.ClearField("output")
    assert "the model has no outputs" in refusal(model)


def archive():
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as file:
        file.writestr("archive/data.pkl", "")
    return contents.getvalue()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 1\n", "Git LFS pointer"),
        (archive(), "PyTorch checkpoint"),
        (b"PK\3\4", "ZIP archive"),
        (pickle.dumps({}, protocol=2), "pickle"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (b"<!DOCTYPE html>", "web page"),
        (b"hello", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_something_else(tmp_path, contents, words):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert words in refusal(tmp_path / "model.onnx")


def network():
    nodes = [
        make_node("Pad", ["x", "pads"], ["a"], mode="reflect"),
        make_node("Conv", ["a", "w"], ["b"], strides=[2, 1], pads=[1, 0, 1, 0]),
        make_node("Resize", ["b", "", "scales"], ["c"], mode="linear"),
        make_node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], ceil_mode=1),
        make_node("Reshape", ["d", "shape"], ["e"]),
        make_node("Softmax", ["e"], ["y"], axis=1),
    ]
    weights = {
        "pads": i64([0, 0, 1, 1, 0, 0, 1, 1]),
        "w": floats(2, 3, 2, 1),
        "scales": f32([1, 1, 2, 1]),
        "shape": i64([0, -1]),
    }
    model = model_of(nodes, {"x": X}, weights=weights)
    model.opset_import.pop()
    return model.SerializeToString()


def test_a_file_cut_anywhere():
    whole = network()
    for length in range(1, len(whole)):
        assert "damaged or cut short" in refusal(whole[:length])


def test_a_name_that_is_not_text():
    assert "not UTF-8" in refusal(network().replace(b"Conv", b"Co\xffv"))


def test_changed_bytes_give_a_model_or_an_error():
    whole = network()
    rng = random.Random(0)
    count = 3000 if EVERYTHING else 150
    compiled = 0
    for _ in range(count):
        damaged = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(whole))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        with contextlib.suppress(ferrule.Error):
            ferrule.compile(bytes(damaged))
            compiled += 1
    assert 0 < compiled < count


def test_a_model_that_no_memory_can_hold_says_how_much_it_takes():
    # The address space is limited, so that the outcome does not depend on the machine.
    nodes = [
        make_node("Expand", ["x", "shape"], ["wide"]),
        make_node("MatMul", ["wide", "w"], ["a"]),
        make_node("MatMul", ["w", "a"], ["b"]),
        make_node("ReduceSum", ["b"], ["y"]),
    ]
    weights = {"shape": i64([2**31, 2, 2]), "w": floats(2, 2)}
    model = model_of(nodes, {"x": [2, 2]}, weights=weights)
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2**35, before[1]))
    try:
        assert "there is not enough memory for the model, which takes" in refusal(model)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
