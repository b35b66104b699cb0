"""Builds small ONNX models, and runs them through Ferrule and through ONNX Runtime."""

import random
import re

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser
from suite import EVERYTHING, ROOT

import ferrule


def documented_operators():
    text = (ROOT / "docs" / "operators.md").read_text()
    return set(re.findall(r"`(\w+)`", text.partition("## In onnx")[2].partition("##")[0]))


def sample(cases, count):
    """A seeded sample of a long list, or all of it under `make test-all`."""
    return cases if EVERYTHING else random.Random(0).sample(cases, min(count, len(cases)))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def declare(name, shape, dtype=np.float32):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def model_of(nodes, inputs, outputs=("y",), weights=None, opset=19, functions=()):
    """`inputs` maps names to arrays, or to the declared shapes of float32 tensors."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            declare(name, x.shape, x.dtype) if isinstance(x, np.ndarray) else declare(name, x)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(x, name) for name, x in (weights or {}).items()],
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)


def parse(text, opset=19):
    """A graph, and any functions after it, in ONNX's textual syntax."""
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> {text}')


class Case:
    """A model of one node. Its first `fed` operands are inputs, and the others are weights."""

    def __init__(self, operator, *operands, opset=19, fed=1, outputs=1, **attributes):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        named = [(name, x) for name, x in zip(names, operands, strict=True) if name]
        results = [f"y{i}" for i in range(outputs)]
        node = helper.make_node(operator, names, results, name="n", **attributes)
        self.operator = operator
        self.inputs = dict(named[:fed])
        self.model = model_of([node], self.inputs, results, dict(named[fed:]), opset)
        settings = [f"{name}={value}".replace(" ", "") for name, value in attributes.items()]
        self.name = "-".join([operator, str(opset), *settings])

    def __str__(self):
        return self.name

    def run(self):
        return ferrule.compile(self.model).run(self.inputs)

    def run_loosened(self):
        model, moved = loosened(self.model)
        return ferrule.compile(model).run(self.inputs | moved)


# The operands that must be known at compile time, and those of which only the length must.
KNOWN_OPERANDS = {
    **{name: [1] for name in documented_operators() if name.startswith(("Reduce", "Cum"))},
    **{"Col2Im": [2], "DFT": [2], "Pad": [3], "Slice": [3], "Squeeze": [1], "Unsqueeze": [1]},
}
SHAPING_OPERANDS = {"ConstantOfShape": [0], "Expand": [1], "Reshape": [1], "Slice": [1]}
SHAPING_OPERANDS |= {"AffineGrid": [1]}


def all_nodes(graph):
    for node in graph.node:
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)
        yield node


def sources_of(graph, *tables):
    """The tensors whose values reach the operands that the tables list."""
    needed = set()
    for node in reversed(list(all_nodes(graph))):
        if needed.intersection(node.output) and node.op_type not in ("Shape", "Size"):
            needed.update(node.input)
            needed.update(y.name for attribute in node.attribute for y in attribute.g.output)
        positions = [i for table in tables for i in table.get(node.op_type, [])]
        needed.update(name for i, name in enumerate(node.input) if i in positions)
    return needed


def fixed_axes(graph, name, rank):
    """The axes of an input that the documented restrictions do not allow to be free."""
    if name in sources_of(graph, KNOWN_OPERANDS, SHAPING_OPERANDS):
        return range(rank)
    for node in graph.node:
        if node.op_type == "Squeeze" and len(node.input) == 1 and not node.attribute:
            return range(3, rank)
        if node.op_type == "Resize" and name in node.input[2:3] and any(node.input[3:]):
            return range(rank)  # Empty scales stand for none.
        if node.op_type in ("GatherND", "ScatterND") and name in node.input[1:2]:
            return [rank - 1]
        stated = any(attribute.name == "kernel_shape" for attribute in node.attribute)
        weights = node.input[3:4] if node.op_type == "QLinearConv" else node.input[1:2]
        if (
            node.op_type.removeprefix("QLinear").startswith("Conv")
            and name in weights
            and not stated
        ):
            return range(2, rank)
    return []


def loosened(model):
    """The model with as little fixed as can be, and the values of the weights that it now takes.

    Each dimension is a size of its own, so nothing is known to agree.
    """
    result = type(model)()
    result.CopyFrom(model)
    graph = result.graph
    known = sources_of(graph, KNOWN_OPERANDS)
    moved = {x.name: numpy_helper.to_array(x) for x in graph.initializer if x.name not in known}
    graph.ClearField("initializer")
    graph.initializer.extend(x for x in model.graph.initializer if x.name in known)
    graph.input.extend(declare(name, x.shape, x.dtype) for name, x in moved.items())
    for number, value in enumerate(graph.input):
        dimensions = value.type.tensor_type.shape.dim
        fixed = fixed_axes(graph, value.name, len(dimensions))
        for axis, dimension in enumerate(dimensions):
            if axis not in fixed:
                dimension.dim_param = f"n{number}_{axis}"
    return result, moved


def onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_close(actual, expected, rtol=1e-4, atol=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs is None:
            assert ours is None
        elif isinstance(theirs, list):
            assert isinstance(ours, list)
            assert_close(ours, theirs, rtol, atol)
        elif theirs.dtype.type.__module__ == "ml_dtypes":
            assert ours.dtype == theirs.dtype
            assert_close([ours.astype(np.float32)], [theirs.astype(np.float32)], rtol, atol)
        elif theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


def refused(message):
    return pytest.raises(ferrule.Error, match=message)


def refusal(source, **options):
    """The message with which compilation fails."""
    with pytest.raises(ferrule.Error) as failure:
        ferrule.compile(source, **options)
    assert "internal error" not in str(failure.value)
    return str(failure.value)


def run_failure(compiled, inputs):
    """The message with which a run fails."""
    with pytest.raises(ferrule.Error) as failure:
        compiled.run(inputs)
    assert "internal error" not in str(failure.value)
    return str(failure.value)


def assert_agrees(model, *runs, **options):
    """Compiles once, and compares each run with ONNX Runtime's. A run lists the inputs in order."""
    compiled = ferrule.compile(model, **options)
    names = [value.name for value in model.graph.input]
    for values in runs:
        inputs = dict(zip(names, values, strict=True))
        assert_close(compiled.run(inputs), onnx_runtime(model, inputs))
    return compiled
