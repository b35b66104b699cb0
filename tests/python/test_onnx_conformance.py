"""The node tests that come with the onnx package. Each passes, or is refused by name."""

import collections
import itertools
import re
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_models import (
    KNOWN_OPERANDS,
    all_nodes,
    assert_close,
    documented_operators,
    loosened,
    onnx_runtime,
    sample,
    sources_of,
)

import ferrule.backend

TESTS = {test.name: test for test in load_model_tests(kind="node")}
OPERATORS = documented_operators()

# For these the specification, ONNX Runtime and later releases of the tests may give other values.
DISPUTED = [
    r"test_resize_.*_scales_(linear|cubic)_align_corners",
    r"test_attention_.*_qk_matmul_softcap",
    r"test_qlinearmatmul_.*_int8_.*",
]

# What the documented restrictions rule out, and the words that say so.
REFUSED = {
    r"test_training_dropout(_default)?(_mask)?": "training_mode is not supported",
    **dict.fromkeys(DISPUTED, "onnx 1.21's reference"),
    r"test_maxunpool_export_with_output_shape": "counts its indices in its output_shape",
    # Its results come from an epsilon that is neither in its model nor the default.
    r"test_adam_multiple": "takes its epsilon to be",
    # These expect one particular sample.
    r"test_bernoulli.*": "(Bernoulli|RandomUniformLike) draws random numbers",
}

# These store 1.9e-7, the rounding of a float32 FFT, where the answer is 0. Ferrule does not pass
# them as they are, and is held to a transform in float64.
NOISY = {"test_dft_inverse", "test_dft_inverse_opset19"}


def element_type(value_type):
    kind = value_type.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return element_type(getattr(value_type, kind).elem_type)
    return value_type.tensor_type.elem_type


def model_of_test(name):
    return onnx.load(Path(TESTS[name].model_dir) / "model.onnx")


def reason_to_refuse(name):
    """A pattern that the refusal must match, or None if the test must pass."""
    model = model_of_test(name)
    if missing := {node.op_type for node in all_nodes(model.graph)} - OPERATORS:
        return f"unsupported operators?: .*{min(missing)} "
    values = *model.graph.input, *model.graph.output
    if TensorProto.STRING in {element_type(value.type) for value in values}:
        return "the element type string is not supported"
    return next((words for each, words in REFUSED.items() if re.fullmatch(each, name)), None)


REASONS = {name: reason_to_refuse(name) for name in sorted(TESTS)}
PASSING = [name for name, reason in REASONS.items() if reason is None]


def load_value(path, value_type):
    if value_type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if value_type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def tensors(name, kind, values):
    folder = Path(TESTS[name].model_dir) / "test_data_set_0"
    return {
        value.name: load_value(folder / f"{kind}_{i}.pb", value.type)
        for i, value in enumerate(values)
    }


def check(name, model, actual):
    expected = tensors(name, "output", model.graph.output).values()
    if name in NOISY:
        pairs = tensors(name, "input", model.graph.input)["x"].astype(np.float64)
        exact = np.fft.ifft(pairs[..., 0] + 1j * pairs[..., 1], axis=1)
        expected = [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    assert_close(actual, expected, TESTS[name].rtol, TESTS[name].atol)


@pytest.mark.parametrize("name", REASONS)
def test_node(name):
    model = model_of_test(name)
    inputs = list(tensors(name, "input", model.graph.input).values())
    if REASONS[name] is None:
        check(name, model, ferrule.backend.run_model(model, inputs))
    else:
        with pytest.raises(ferrule.Error, match=REASONS[name]):
            ferrule.backend.run_model(model, inputs)


@pytest.mark.parametrize(
    "name", [name for name in TESTS if re.fullmatch("|".join(DISPUTED), name) and "16" not in name]
)
def test_a_disputed_node_agrees_with_onnx_runtime(name):
    model = model_of_test(name)
    inputs = tensors(name, "input", model.graph.input)
    actual = ferrule.backend.run_model(model, inputs, strict=False)
    assert_close(actual, onnx_runtime(model, inputs))


@pytest.mark.parametrize("name", sample(PASSING, 60))
def test_node_folded(name):
    model = model_of_test(name)
    inputs = tensors(name, "input", model.graph.input)
    kinds = {value.name: value.type.WhichOneof("value") for value in model.graph.input}
    constants = {key: inputs.pop(key) for key, kind in kinds.items() if kind == "tensor_type"}
    check(name, model, ferrule.compile(model, constants=constants).run(inputs))


def in_another_type(name, dtype):
    """The model of one node, with float32 inputs retyped. None if ONNX does not allow that."""
    model, code = model_of_test(name), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    (node, *others), singles = model.graph.node, []
    if others or node.domain or any(each.HasField("g") for each in node.attribute):
        return None
    schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
    for value in model.graph.input:
        formal = schema.inputs[min(list(node.input).index(value.name), len(schema.inputs) - 1)]
        allows = f"tensor({TensorProto.DataType.Name(code).lower()})" in formal.types
        if value.type.tensor_type.elem_type == TensorProto.FLOAT and allows:
            value.type.tensor_type.elem_type = code
            singles.append(value.name)
    for value in model.graph.output:
        value.ClearField("type")
    try:
        return onnx.shape_inference.infer_shapes(model, True, True) if singles else None
    except onnx.shape_inference.InferenceError:
        return None


def retyped_tests():
    """Some of each operator. Those that convert have tests in every type already."""
    by_operator = collections.defaultdict(list)
    for name in PASSING:
        if not re.search("expanded|cast|quantize", name):
            by_operator[model_of_test(name).graph.node[0].op_type].append(name)
    names = sorted(name for each in by_operator.values() for name in {each[0], *each[-2:]})
    cases = itertools.product(names, ["float16", "bfloat16", "float64"])
    return [case for case in cases if in_another_type(*case)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "dtype"), sample(retyped_tests(), 40))
def test_node_in_another_float_type(name, dtype):
    """It gives what it does in float32, in the types that ONNX infers."""
    original, model = model_of_test(name), in_another_type(name, dtype)
    inputs, rounded = tensors(name, "input", original.graph.input), {}
    for before, after in zip(original.graph.input, model.graph.input, strict=True):
        if before.type != after.type:
            inputs[after.name] = inputs[after.name].astype(dtype)
            rounded[after.name] = inputs[after.name].astype(np.float32)
    expected = list(ferrule.backend.run_model(original, inputs | rounded))
    for i, output in enumerate(model.graph.output):
        if code := output.type.tensor_type.elem_type:
            expected[i] = expected[i].astype(helper.tensor_dtype_to_np_dtype(code))
        elif output.type.HasField("sequence_type"):
            expected[i] = [x.astype(dtype) for x in expected[i]]
    step = max(float(ml_dtypes.finfo(dtype).eps), 1e-4)
    assert_close(ferrule.backend.run_model(model, inputs), expected, step, 1e-4)


def check_loosened(name, target):
    model, _ = loosened(model_of_test(name))
    inputs = tensors(name, "input", model.graph.input)
    bound = sources_of(model.graph, KNOWN_OPERANDS) & set(inputs)
    constants = {key: inputs.pop(key) for key in bound}
    check(name, model, ferrule.compile(model, target, constants=constants).run(inputs))


@pytest.mark.parametrize("name", sample(PASSING[::-1], 60))
def test_node_with_free_sizes_and_operands_from_data(name):
    check_loosened(name, "native")


@pytest.mark.parametrize("name", sample(PASSING[::4], 16))
def test_node_on_a_gpu(name):
    check_loosened(name, "opencl")


def test_at_least_92_percent_must_pass():
    assert len(TESTS) > 1600
    assert len(set(PASSING) - NOISY) >= 0.92 * len(TESTS)


def test_the_page_of_operators_is_current(root):
    script = runpy.run_path(str(root / "tools" / "list_operators.py"))
    assert script["PAGE"].read_text() == script["page"](), "run tools/list_operators.py"
