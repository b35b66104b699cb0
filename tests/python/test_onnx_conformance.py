"""The node tests that come with the onnx package, for each operator that docs/onnx.md lists."""

import re
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import (
    KNOWN_OPERANDS,
    SHAPING_OPERANDS,
    all_nodes,
    assert_close,
    documented_operators,
    loosened,
    model_of,
    refusal,
    sample,
    sources_of,
)

import ferrule

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
OPERATORS = documented_operators()
TYPES = {TensorProto.BOOL, TensorProto.FLOAT, TensorProto.DOUBLE} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}

# The other operands that the graph executor needs at compile time.
SIZING_OPERANDS = {
    **{name: [1] for name in ("OneHot", "Pad", "Split", "Tile", "TopK", "Upsample")},
    **{"Dropout": [1, 2], "Range": [0, 1, 2], "Resize": [1, 2, 3], "Slice": [2, 4]},
}

# What the documented restrictions rule out, and the words that say so.
REFUSED = {
    r"test_batchnorm_.*_training_mode": "training_mode is not supported",
    r"test_training_dropout(_default)?(_mask)?": "training_mode is not supported",
    r"test_mod_mixed_sign_float(32|64)": "Mod of float",
    r"test_scan_sum": "Scan is supported from opset 9",
}

# These two align the corners of an output of fractional length. The specification, ONNX Runtime,
# PyTorch and the same tests in onnx 1.24 use the real length, as test_onnx_operators.py checks.
MISTAKEN = r"test_resize_downsample_scales_(linear|cubic)_align_corners"
# These apply the mask before the soft cap, which uncovers what it hides, and number the extra
# output to match. ONNX has since reversed the order, as test_onnx_transformers.py checks.
MISTAKEN += r"|test_attention_.*_qk_matmul_(bias|softcap)(?!.*expanded).*"


def element_type(value_type):
    kind = value_type.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return element_type(getattr(value_type, kind).elem_type)
    return value_type.tensor_type.elem_type


def is_supported(model):
    graph = model.graph
    types = {element_type(value.type) for value in (*graph.input, *graph.output)}
    return (
        all(node.op_type in OPERATORS and not node.domain for node in all_nodes(graph))
        and all(entry.version >= 7 for entry in model.opset_import if not entry.domain)
        and types <= TYPES
    )


def supported_tests():
    names = (path.name for path in DATA.iterdir() if is_supported(onnx.load(path / "model.onnx")))
    return sorted(name for name in names if not re.fullmatch(MISTAKEN, name))


def load_value(path, value_type):
    if value_type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if value_type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def tensors(folder, kind, values):
    return {
        value.name: load_value(folder / f"{kind}_{i}.pb", value.type)
        for i, value in enumerate(values)
    }


TESTS = supported_tests()


def check(name, model, *bound_operands, target="native"):
    folder = DATA / name / "test_data_set_0"
    inputs = tensors(folder, "input", model.graph.input)
    bound = sources_of(model.graph, *bound_operands) & set(inputs)
    constants = {key: inputs.pop(key) for key in bound}
    for pattern, words in REFUSED.items():
        if re.fullmatch(pattern, name):
            with pytest.raises(ferrule.Error, match=words):
                ferrule.compile(model, constants=constants).run(inputs)
            return
    actual = ferrule.compile(model, target, constants=constants).run(inputs)
    # The tolerances are those of ONNX's own runner.
    assert_close(actual, tensors(folder, "output", model.graph.output).values(), 1e-3, 1e-7)


@pytest.mark.parametrize("name", sample(TESTS, 120))
def test_node(name):
    model = onnx.load(DATA / name / "model.onnx")
    check(name, model, KNOWN_OPERANDS, SHAPING_OPERANDS, SIZING_OPERANDS)


@pytest.mark.parametrize("name", sample(TESTS[::-1], 60))
def test_node_with_free_sizes_and_operands_from_data(name):
    model, _ = loosened(onnx.load(DATA / name / "model.onnx"))
    check(name, model, KNOWN_OPERANDS)


@pytest.mark.parametrize("name", sample(TESTS[::4], 16))
def test_node_on_a_gpu(name):
    model, _ = loosened(onnx.load(DATA / name / "model.onnx"))
    check(name, model, KNOWN_OPERANDS, target="opencl")


def test_the_node_tests_are_found():
    assert len(TESTS) > 900


def test_the_documented_operators_are_exactly_the_supported_ones():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    nodes = [helper.make_node(name, ["x"], [name]) for name in standard]
    unsupported = re.findall(r"(\w+) \(domain", refusal(model_of(nodes, {"x": [1]})))
    assert standard - set(unsupported) == OPERATORS
