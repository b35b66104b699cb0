"""The ways in which a model is saved: tensor encodings, external data, functions and inputs."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import (
    assert_close,
    assert_same,
    declare,
    f32,
    floats,
    i64,
    model_of,
    onnx_runtime,
    refusal,
)

import ferrule

X = floats(2, 3)
W = floats(2, 3, seed=1)


def run(source, *inputs, **options):
    return ferrule.compile(source, **options).run(list(inputs))


def adder(x=X, **options):
    return model_of([make_node("Add", ["x", "w"], ["y"])], {"x": x}, **options)


# Tensors.


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", list("?bhilBHILfd"))
def test_every_element_type_in_both_encodings(dtype, raw):
    dtype = np.dtype(dtype)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    values = np.array([limits.min, 1, limits.max] if limits else [0, 1, -2.5], dtype)
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    tensor = helper.make_tensor("t", element_type, [3], values.tobytes() if raw else values, raw)
    assert_same(run(model_of([make_node("Constant", [], ["y"], value=tensor)], {})), [values])


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value_int", i64(7)),
        ("value_ints", i64([7, -8])),
        ("value_float", f32(0.5)),
        ("value_floats", f32([0.5, 2])),
    ],
)
def test_the_forms_of_constant(attribute, expected):
    node = make_node("Constant", [], ["y"], **{attribute: expected.tolist()})
    assert_same(run(model_of([node], {})), [expected])


def sparse(indices):
    values = numpy_helper.from_array(f32([5, 6]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(i64(indices)), [2, 3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    dense = f32([[0, 5, 0], [0, 0, 6]])
    model = adder()
    model.graph.sparse_initializer.append(sparse(indices))
    assert_same(run(model, X), [X + dense])
    node = make_node("Constant", [], ["y"], sparse_value=sparse(indices))
    assert_same(run(model_of([node], {})), [dense])


def test_a_sparse_index_out_of_range():
    model = adder()
    model.graph.sparse_initializer.append(sparse([[0, 1], [0, 3]]))
    assert "tensor 'w': its sparse index 3 is out of range" in refusal(model)


def test_a_tensor_with_too_little_data():
    model = adder(weights={"w": W})
    model.graph.initializer[0].dims[:] = [2**18, 2**18]
    assert "tensor 'w': it holds 24 bytes" in refusal(model)
    model.graph.initializer[0].ClearField("raw_data")
    assert "tensor 'w': it holds 0 values" in refusal(model)


def test_an_unused_weight_may_have_any_type():
    model = adder(weights={"w": W, "unused": W.astype(np.complex64)})
    assert_same(run(model, X), [X + W])


# External data.


def external(folder, **entries):
    model = adder()
    tensor = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=W.shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_as_onnx_saves_it(tmp_path, one_file):
    constant = make_node("Constant", [], ["c"], value=numpy_helper.from_array(X, "c"))
    model = model_of(
        [constant, make_node("Sum", ["x", "w", "c"], ["y"])], {"x": X}, ["y"], {"w": W}
    )
    onnx.save(
        model,
        tmp_path / "model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        size_threshold=0,
        convert_attribute=True,
    )
    assert_close(run(tmp_path / "model.onnx", X), [X + W + X])


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path, monkeypatch):
    (tmp_path / "données").mkdir()
    (tmp_path / "données" / "w").write_bytes(b"abc" + W.tobytes() + b"rest")
    external(tmp_path, location="./données/w", offset=3)
    monkeypatch.chdir(tmp_path)
    assert_same(run("model.onnx", X), [X + W])


def test_a_cache_of_symbolic_links(tmp_path):
    external(tmp_path / "blobs", location="model.data")
    (tmp_path / "blobs" / "0123").write_bytes(W.tobytes())
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/model.onnx")
    (snapshot / "model.data").symlink_to("../../blobs/0123")
    assert_same(run(snapshot / "model.onnx", X), [X + W])


@pytest.mark.parametrize("location", ["file", "folder/w", "chain"])
def test_a_link_may_not_lead_out_of_the_folder(tmp_path, location):
    path = external(tmp_path / "model", location=location)
    (tmp_path / "model2").mkdir()
    (tmp_path / "model2" / "w").write_bytes(W.tobytes())
    for link, target in [("file", "../model2/w"), ("folder", "../model2"), ("chain", "file")]:
        (path.parent / link).symlink_to(target)
    assert f"'{location}' is outside the model's folder: a link leads to" in refusal(path)


def test_links_within_the_folder_and_to_it(tmp_path):
    path = external(tmp_path / "model", location="link")
    (path.parent / "w").write_bytes(W.tobytes())
    (path.parent / "link").symlink_to("w")
    (tmp_path / "alias").symlink_to("model")
    assert_same(run(tmp_path / "alias" / path.name, X), [X + W])


def test_a_link_to_itself(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "cannot be read" in refusal(external(tmp_path, location="loop"))


@pytest.mark.parametrize("location", ["../w", "a/../../w", "{folder}/w"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    (tmp_path / "w").write_bytes(W.tobytes())
    path = external(tmp_path / "model", location=location.format(folder=tmp_path))
    assert "is outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({}, "names no file"),
        ({"location": "absent.data"}, "absent.data"),
        ({"location": "."}, "cannot be read"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"location": "w", "offset": 4}, "'w' is cut short"),
        ({"location": "w", "offset": 2**64 - 1}, "'w' is cut short"),
        ({"location": "w", "offset": -4}, "not a number of bytes"),
        ({"location": "w", "length": 20}, "has 20 bytes, but its shape needs 24"),
    ],
)
def test_bad_external_data(tmp_path, entries, words):
    (tmp_path / "w").write_bytes(W.tobytes())
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    message = refusal(external(tmp_path, **entries))
    assert "tensor 'w'" in message
    assert words in message


def test_a_model_in_memory_has_no_external_data(tmp_path):
    assert "give the model's path" in refusal(external(tmp_path, location="w").read_bytes())


# Functions.


def function(name, nodes, inputs=("a",), opset=19, **options):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["b"], nodes, imports, **options)


def call(name, source="a", result="b", **attributes):
    return make_node(name, [source], [result], domain="local", **attributes)


def referring(node, name, target):
    node.attribute.add(name=name, ref_attr_name=target, type=AttributeProto.FLOAT)
    return node


def caller_of(name, functions, x=X):
    return model_of([call(name, "x", "y")], {"x": x}, functions=functions)


def test_attributes_pass_through_nested_functions():
    leak = referring(make_node("LeakyRelu", ["a"], ["b"]), "alpha", "slope")
    functions = [
        function("Plain", [leak], attributes=["slope"]),
        function("Half", [leak], attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Outer", [referring(call("Half"), "slope", "k")], attributes=["k"]),
    ]
    nodes = [
        call("Plain", "x", "a"),
        call("Half", "x", "b"),
        call("Outer", "x", "c", k=3.0),
        call("Outer", "x", "d"),
    ]
    results = run(model_of(nodes, {"x": X}, "abcd", functions=functions), X)
    assert_close(results, [np.where(X < 0, X * slope, X) for slope in (0.01, 0.5, 3, 0.5)])


def test_overloads():
    functions = [function("F", [make_node(op, ["a"], ["b"])], overload=op) for op in ("Abs", "Neg")]
    nodes = [call("F", "x", "t", overload="Abs"), call("F", "t", "y", overload="Neg")]
    assert_same(run(model_of(nodes, {"x": X}, functions=functions), X), [-abs(X)])


def test_a_function_has_its_own_opset():
    x = floats(2, 3, 4)
    old = function("F", [make_node("Softmax", ["a"], ["b"])], opset=11)
    plain = model_of([make_node("Softmax", ["x"], ["y"])], {"x": x}, opset=11)
    assert_close(run(caller_of("F", [old], x), x), onnx_runtime(plain, {"x": x}))


def test_a_call_may_leave_out_optional_inputs():
    clip = function("F", [make_node("Clip", ["a", "low", "high"], ["b"])], ["a", "low", "high"])
    nodes = [make_node("F", ["x", "zero"], ["y"], domain="local")]
    model = model_of(nodes, {"x": X}, weights={"zero": f32(0)}, functions=[clip])
    assert_same(run(model, X), [np.maximum(X, 0)])


def test_an_error_in_a_function_names_the_call_and_the_node():
    model = caller_of("F", [function("F", [make_node("Add", ["a", "x"], ["b"], name="sum")])])
    assert "node 'F:y' (F): node 'sum' (Add): nothing defines the tensor 'x'" in refusal(model)


def test_only_functions_that_are_called_must_be_supported():
    functions = [function(op, [make_node(op, ["a"], ["b"])]) for op in ("Neg", "StringSplit")]
    assert_same(run(caller_of("Neg", functions), X), [-X])
    assert "unsupported operator: StringSplit" in refusal(caller_of("StringSplit", functions))


def test_recursion():
    functions = [function("F", [call("G")]), function("G", [call("F")])]
    assert "the function 'local.F' calls itself" in refusal(caller_of("F", functions))


def tower(height, body):
    functions = [function(f"F{i}", body(f"F{i - 1}")) for i in range(1, height)]
    return caller_of(
        f"F{height - 1}", [function("F0", [make_node("Neg", ["a"], ["b"])]), *functions]
    )


def test_the_limit_on_nesting():
    assert_same(run(tower(100, lambda inner: [call(inner)]), X), [-X])
    for height in (101, 20_000):
        assert "nest more than 100 deep" in refusal(tower(height, lambda inner: [call(inner)]))


def test_the_limit_on_expansion():
    model = tower(80, lambda inner: [call(inner, "a", "t"), call(inner, "t", "b")])
    assert "expand to more than 1000000 nodes" in refusal(model)


# Graphs and their inputs.


def test_nodes_in_any_order_and_the_domain_spelt_out():
    nodes = [make_node("Neg", ["t"], ["y"], domain="ai.onnx"), make_node("Abs", ["x"], ["t"])]
    model = model_of(nodes, {"x": X})
    model.opset_import[0].domain = "ai.onnx"
    assert_same(run(model, X), [-abs(X)])


def test_an_input_with_an_initializer_is_a_weight():
    model = adder(weights={"w": W})
    model.graph.input.append(declare("w", W.shape))
    assert_same(run(model, X), [X + W])
    assert_same(run(model, X, constants={"w": X}), [X + X])
    assert "'w', which is a weight" in refusal(model, shapes={"w": W.shape})


def two_inputs(x, w):
    return model_of([make_node("Add", ["x", "w"], ["y"])], {"x": x, "w": w})


def test_a_named_dimension_is_fixed_in_every_input():
    model = two_inputs(["batch", 3], ["batch", 3])
    assert_same(run(model, X, W, shapes={"x": [2, 3]}), [X + W])
    assert_same(run(model, X, constants={"w": W}), [X + W])


@pytest.mark.parametrize("free", [None, -1, "?", ""])
def test_anonymous_dimensions_are_independent(free):
    model = two_inputs([free, free], [free, 3])
    assert_same(run(model, X, W[:1], shapes={"x": [2, 3], "w": [1, 3]}), [X + W[:1]])
    assert "--shape w=" in refusal(model, shapes={"x": [2, 3]}, executor="graph")


def test_an_input_with_no_declared_shape():
    model = two_inputs(None, [3])
    assert_same(run(model, X, W[0], shapes={"x": [2, 3]}), [X + W[0]])
    assert "--shape x=" in refusal(model, executor="graph")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shapes": {"z": [2, 3]}}, "given for 'z', but the model's inputs are 'x', 'w'"),
        ({"constants": {"z": W}}, "given for 'z', but the model's inputs are 'x', 'w'"),
        ({"shapes": {"x": [2]}}, "'x': it is given the shape [2], but the model takes [batch, 3]"),
        ({"shapes": {"x": [2, 4]}}, "the shape [2, 4], but the model takes [batch, 3]"),
        ({"shapes": {"x": [-2, 3]}}, "negative"),
        ({"shapes": {"x": [2, 3], "w": [5, 3]}}, "'batch' is given as 5, but as 2 in the shape of"),
        ({"shapes": {"w": [5, 3]}, "constants": {"w": W}}, "and a constant of shape [2, 3]"),
        ({"constants": {"w": W.astype(np.float64)}}, "of float64, but the model takes float32"),
    ],
)
def test_options_that_contradict_the_model(options, words):
    assert words in refusal(two_inputs(["batch", 3], ["batch", 3]), **options)
