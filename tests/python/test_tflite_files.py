"""TFLite files as users meet them: whole models, their inputs, the command, and damage."""

import json
import re

import numpy as np
import pytest
from suite import EVERYTHING
from tflite_models import (
    TINY,
    Builder,
    assert_agrees,
    check,
    classifier,
    needs_tiny,
    run_litert,
    schema,
    with_misaligned_zero_point,
)

import ferrule

TINY_MODELS = [
    "ad01_int8",
    "kws_ref_model",
    "pretrainedResnet",
    "pretrainedResnet_quant",
    "vww_96_int8",
]


def images(*shape):
    return {"image": Builder().random(shape, "int8")}


@needs_tiny
@pytest.mark.parametrize("name", TINY_MODELS)
def test_the_models_of_mlperf_tiny(name):
    path = TINY / f"{name}.tflite"
    # A softmax that saturates would hide most faults, so its operand is compared too.
    b = Builder()
    b.model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = b.model.subgraphs[0]
    graph.outputs = [*graph.outputs, graph.operators[-1].inputs[0]]
    for source, contents in [(path, path.read_bytes()), (b.serialize(), b.serialize())]:
        model = ferrule.compile(source)
        (port,) = model.inputs
        for _ in range(4):
            values = b.random(port.shape, np.dtype(port.dtype).name)
            assert_agrees(model, contents, {port.name: values})


def test_an_open_batch_keeps_its_extent_unless_it_is_given_or_the_vm_is_asked_for():
    source = classifier().serialize()
    assert ferrule.compile(source).inputs[0].shape == (1, 8, 8, 3)
    assert_agrees(
        ferrule.compile(source, shapes={"image": [3, 8, 8, 3]}), source, images(3, 8, 8, 3)
    )
    free = ferrule.compile(source, executor="vm")
    for batch in [1, 5]:
        assert_agrees(free, source, images(batch, 8, 8, 3))


def test_other_open_extents_are_free():
    source = classifier([-1, -1, -1, 3]).serialize()
    model = ferrule.compile(source)
    for shape in [(1, 8, 8, 3), (2, 13, 6, 3), (1, 1, 1, 3)]:
        assert_agrees(model, source, images(*shape))


def test_shapes_that_the_model_computes():
    b = Builder()
    x = b.input([1, 2, 2, 3], signature=[-1, -1, -1, 3], name="x")
    shape = b.op("SHAPE", [x], b.tensor("int32"), outType=schema.TensorType.INT32)
    size = b.op("MUL", [b.op("SLICE", [shape, [1], [2]]), [2, 3]], fusedActivationFunction=0)
    large = b.op("RESIZE_BILINEAR", [x, size], halfPixelCenters=True)
    batch = b.op("STRIDED_SLICE", [shape, [0], [1], [1]], shrinkAxisMask=1)
    target = b.op("PACK", [batch, -1], valuesCount=2)
    source = b.serialize(b.op("RESHAPE", [large, target]))
    model = ferrule.compile(source)
    for extents in [(1, 2, 2, 3), (3, 5, 4, 3)]:
        assert_agrees(model, source, {"x": b.random(extents, "float32")})


def test_constants():
    b = Builder()
    source = b.serialize(
        b.op("TRANSPOSE", [b.input([2, 3], name="x"), b.input([2], "int32", name="order")])
    )
    with pytest.raises(ferrule.Error, match=r"permutation must be .* known at compile time"):
        ferrule.compile(source)
    model = ferrule.compile(source, constants={"order": np.array([1, 0], np.int32)})
    np.testing.assert_array_equal(model.run([b.feeds["x"]])[0], b.feeds["x"].T)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"shapes": {"img": [1]}},
            "a shape is given for 'img', but the model's inputs are 'image'",
        ),
        ({"shapes": {"image": [1, 3, 8, 8]}}, "but the model takes [image_dim0, 8, 8, 3]"),
        ({"constants": {"image": np.zeros([1, 8, 8, 3])}}, "float64, but the model takes int8"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.compile(classifier().serialize(), **options)


def test_names_that_are_missing_or_taken_and_outputs_that_are_aliases():
    b = Builder()
    x, y, z = (b.input([2]) for _ in range(3))
    total = b.op("ADD_N", [x, y, z])
    x.record.name, y.record.name, z.record.name = "", "x", "x"
    model = ferrule.compile(b.serialize([total, x, b.constant([7])]))
    assert [port.name for port in model.inputs] == ["tensor0", "x", "x#2"]
    results = model.run([np.full(2, value, np.float32) for value in [1, 2, 4]])
    assert [each.tolist() for each in results] == [[7, 7], [1, 1], [7]]


def test_contents_that_follow_the_flatbuffer():
    b = Builder()
    total = b.op("ADD", [b.input([2]), b.constant([0, 0], "float32")])
    b.model.buffers[1] = schema.BufferT(offset=4096, size=8)
    source = b.serialize(total).ljust(4096) + np.float32([10, 20]).tobytes()
    assert ferrule.compile(source).run([np.float32([1, 2])])[0].tolist() == [11, 22]
    with pytest.raises(
        ferrule.Error, match="'t1': its 8 bytes start at 4096, but the file has only"
    ):
        ferrule.compile(source[:-1])


def test_a_zero_point_that_is_not_aligned():
    b = Builder(0, "int8")
    x = b.input([2], encoding=(0.5, 0), values=[1, 9])
    source = with_misaligned_zero_point(
        b.serialize(b.op("DEQUANTIZE", [x], b.tensor("float32"))), -3
    )
    assert ferrule.compile(source).run(b.feeds)[0].tolist() == [2, 6]


def test_a_softmax_over_very_many_equal_elements():
    b = Builder(0, "int8")
    x = b.input([1, 5000], values=np.zeros(5000))
    source = b.serialize(b.op("SOFTMAX", [x], b.tensor("int8", encoding=(1 / 256, -128)), beta=1.0))
    assert (ferrule.compile(source).run(b.feeds)[0] == -128).all()


def test_a_fully_connected_layer_rounds_ties_away_from_zero():
    b = Builder(0, "int8")
    x = b.input([256, 1], encoding=(0.5, 0), values=np.arange(-128, 128))
    weights = b.constant([[1], [3], [-1]], "int8", (1.0, 0))
    for scale in [1.0, 2.0, 3.0]:
        output = b.tensor("int8", encoding=(scale, 0))
        b.graph.outputs.append(
            b.op("FULLY_CONNECTED", [x, weights, None], output, keepNumDims=False).index
        )
    check(b, None)


def test_the_command(cli, tmp_path):
    path = tmp_path / "model.bin"
    path.write_bytes(classifier().serialize())
    assert re.search(
        r"image +int8 +\[1, 8, 8, 3\] +scale 0.03125, zero point -3", cli("inspect", path)
    )
    report = json.loads(cli("inspect", path, "--json"))
    assert (report["language"], report["operators"]["CONV_2D"]) == ("TFLite", 1)
    assert (report["outputs"][0]["scales"], report["outputs"][0]["zero_points"]) == (
        [1 / 256],
        [-128],
    )

    cli("compile", path, "-o", tmp_path / "model.so")
    for model, batch in [(tmp_path / "model.so", 1), (path, 2)]:
        feeds = images(batch, 8, 8, 3)
        np.save(tmp_path / "x.npy", feeds["image"])
        cli("run", model, "-i", f"image={tmp_path / 'x.npy'}", "-o", tmp_path / "y.npz")
        expected = run_litert(path.read_bytes(), feeds)[0]
        np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["shares"], expected)
    assert json.loads(cli("bench", path, "--runs", 3, "--json"))["runs"] == 3
    assert "SOFTMAX:shares" in cli("profile", path, "--runs", 3, "--json")


def test_unsupported_operators_are_all_named():
    b = classifier()
    b.model.operatorCodes[0] = schema.OperatorCodeT(deprecatedBuiltinCode=32, customCode="Mine")
    b.model.operatorCodes[1] = schema.OperatorCodeT(builtinCode=schema.BuiltinOperator.SVDF)
    b.model.operatorCodes[2] = schema.OperatorCodeT(builtinCode=9999)
    with pytest.raises(
        ferrule.Error, match=r"operators BUILTIN\(9999\) .*CUSTOM\(Mine\) .*SVDF \(node"
    ):
        ferrule.compile(b.serialize())


# The image is tensor 0, and the first convolution has tensors 1 and 2 and makes tensor 3.
FAULTS = [
    ("model.version = 4", "version 4 of TFLite's schema"),
    ("model.subgraphs = []", "the model has no subgraph"),
    ("graph.outputs = []", "the model has no outputs"),
    ("graph.outputs = [99]", "an output of the model is tensor number 99"),
    ("graph.inputs = [-1]", "an input of the model is tensor number -1"),
    ("graph.inputs = [0, 0]", "the tensor 'image' is defined twice"),
    ("graph.inputs = []", "the tensor 'image' has no contents, and no earlier operator"),
    ("conv.inputs[0] = 6", "node 'CONV_2D:t3': the tensor 't6' has no contents"),
    ("conv.inputs[0] = 3", "node 'CONV_2D:t3': the tensor 't3' has no contents"),
    ("conv.inputs[1] = -2", "an operand of operator number 0 (CONV_2D) is tensor number -2"),
    ("conv.inputs[1] = -1", "it lacks input number 2"),
    ("conv.inputs.append(0)", "it has 4 inputs, but takes 3"),
    ("conv.outputs = []", "it lacks output number 1"),
    ("conv.outputs = [0]", "the tensor 'image' is defined twice"),
    ("conv.opcodeIndex = 50", "has the code at index 50"),
    ("conv.builtinOptions.strideW = 0", "it has the stride 0"),
    ("conv.builtinOptions.padding = 7", "neither SAME nor VALID"),
    ("conv.builtinOptions.fusedActivationFunction = 4", "the fused activation TANH"),
    ("conv.builtinOptions = None", "it has the stride 0"),
    ("weights.buffer = 77", "tensor 't1': its buffer is number 77"),
    ("weights.shape = [8, 3, 3, 4]", "has 216 bytes, but int8 of shape [8, 3, 3, 4] takes 288"),
    ("weights.shape = [8, -3, -3, 3]", "tensor 't1': the shape [8, -3, -3, 3] has a negative"),
    ("weights.shape = [8, 9, 3, 1]; weights.quantization = None", "has no scale and zero point"),
    ("weights.quantization.quantizedDimension = 4", "it has 8 scales along axis 4"),
    ("weights.quantization.zeroPoint = [0, 0]", "it has 8 scales but 2 zero points"),
    ("weights.quantization.zeroPoint = [5]", "its weights 't1' must have the zero point 0"),
    ("weights.sparsity = schema.SparsityParametersT()", "'t1' is sparse, but its indices do not"),
    ("weights.sparsity = schema.SparsityParametersT(); weights.shape[1] = 2**20", "over 16 times"),
    ("weights.isVariable = True", "tensor 't1': variables are not supported"),
    ("weights.type = 5", "tensor 't1' is of string"),
    ("weights.type = 99", "tensor 't1' is of type number 99"),
    ("weights.name = b'\\xff'", "a name that is not UTF-8 text"),
    ("image.type = 7", "its input 'image' is int16, which is not supported"),
    ("image.shapeSignature = [1, 2]", "but the signature [1, 2]"),
    ("image.quantization.scale = [float('nan')]", "tensor 'image': it has the scale nan"),
    ("image.quantization.scale = [0]", "tensor 'image' has the scale 0"),
    ("image.quantization.scale = [1e30]", "which is too large"),
    ("image.quantization.zeroPoint = [128]", "is int8, but has the zero point 128"),
    ("image.quantization.zeroPoint = [2**40]", "it has the zero point 1099511627776"),
    ("graph.tensors[-1].quantization.zeroPoint = [0]", "but must have 1/256 and -128"),
]


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_faults_are_named(fault, message):
    b = classifier()
    image, weights = b.graph.tensors[:2]
    parts = {"model": b.model, "graph": b.graph, "conv": b.graph.operators[0], "schema": schema}
    exec(fault, {**parts, "image": image, "weights": weights})
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.compile(b.serialize())


def test_a_file_that_is_cut_short_fails_verification():
    source = classifier().serialize()
    for length in range(8, len(source) - 8, 13):
        with pytest.raises(ferrule.Error, match="FlatBuffer fails verification"):
            ferrule.compile(source[:length])


def test_a_small_file_cannot_describe_a_vast_one():
    class Shared(schema.TensorT):
        offset = None

        def Pack(self, builder):
            self.offset = self.offset or super().Pack(builder)
            return self.offset

    b = classifier()
    b.graph.tensors += [Shared(name="x" * 100_000)] * 10_000
    with pytest.raises(ferrule.Error, match="it describes over 16 times as much as it holds"):
        ferrule.compile(b.serialize())


def test_mutated_files_compile_or_are_refused():
    source = np.frombuffer(classifier().serialize(), np.uint8)
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(5000 if EVERYTHING else 150):
        mutant = source.copy()
        places = rng.integers(len(source), size=6)
        mutant[places] = rng.choice([0, 1, 2, 3, 4, 8, 127, 128, 255], len(places))
        try:
            ferrule.compile(mutant.tobytes())
            outcomes.add("compiled")
        except ferrule.Error as error:
            assert "internal error" not in str(error)
            outcomes.add("unverified" if "verification" in str(error) else "refused")
    assert outcomes >= {"unverified", "refused"}
