"""Files of each format, at any size. They are written from their bytes up, since the formats' own
libraries would take minutes over the largest, or refuse them."""

import json
import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as tflite
from onnx import helper
from stacks import Stack

ACTIVATIONS = ["Relu", "Tanh", "Sigmoid"]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def field(number: int, contents: bytes) -> bytes:
    """Of protobuf. A message that is given twice is merged, so these can follow a whole model."""
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def onnx_chain(nodes: int, shape: Sequence[int] = (4, 16)) -> bytes:
    """Small layers, each with weights of its own."""
    stack, x = Stack(list(shape)), "x"
    for layer in range(nodes // 3):
        x = stack.add(ACTIVATIONS[layer % 3], stack.project(x, shape[-1], shape[-1]))
    return stack.finish(x)


def onnx_fan(nodes: int) -> bytes:
    """Branches that are all alive at once, until one node joins them."""
    stack = Stack([4, 16])
    return stack.finish(stack.add("Sum", *(stack.project("x", 16, 16) for _ in range(nodes // 2))))


def onnx_branches(nodes: int) -> bytes:
    """A chain of Ifs, which becomes bytecode. Each has weights of its own."""
    stack, x = Stack([4, 16]), "x"
    zero = stack.constant(np.zeros([], np.float32))
    for step in range(nodes // 6):
        arms = {
            arm: helper.make_graph(
                [helper.make_node(operator, [x], [f"{arm}{step}"])],
                arm,
                [],
                [helper.make_empty_tensor_value_info(f"{arm}{step}")],
            )
            for arm, operator in [("then_branch", "Tanh"), ("else_branch", "Neg")]
        }
        score = stack.add("ReduceSum", stack.add("Mul", x, stack.weight(16)))
        x = stack.add("If", stack.add("Less", score, zero), **arms)
    return stack.finish(x)


def onnx_free_sizes(inputs: int) -> bytes:
    """Inputs that each have a length of their own, which one kernel must check."""

    def ports(prefix: str) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(f"{prefix}{i}", onnx.TensorProto.FLOAT, [f"n{i}"])
            for i in range(inputs)
        ]

    nodes = [helper.make_node("Neg", [f"x{i}"], [f"y{i}"]) for i in range(inputs)]
    model = onnx.load_model_from_string(onnx_chain(3))
    model.graph.CopyFrom(helper.make_graph(nodes, "sizes", ports("x"), ports("y")))
    return bytes(model.SerializeToString())


def onnx_weights(megabytes: int) -> bytes:
    stack, hidden = Stack([1, 1000]), 125 * megabytes
    x = stack.add("Relu", stack.project("x", 1000, hidden))
    return stack.finish(stack.project(x, hidden, 1000))


def onnx_nested(depth: int) -> bytes:
    """A graph whose node has an attribute that is a graph, and so on."""
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return onnx_chain(3) + field(7, graph)


def onnx_parsed(text: str) -> bytes:
    header = '<ir_version: 9, opset_import: ["" : 19]>'
    return bytes(onnx.parser.parse_model(header + text).SerializeToString())


def onnx_growing_loops(depth: int, nodes: int) -> bytes:
    """Nested loops around some nodes. What each carries grows, so it builds its body twice."""
    body = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(nodes)) + f" b0 = Neg(t{nodes})"
    for k in range(depth):
        turn = f"turn (i, c, a{k}) => (c, e) {{ {body} e = Concat<axis = 0>(a{k}, b{k}) }}"
        body = f'b{k + 1} = Loop(m, "", t0) <body = {turn}>'
    return onnx_parsed(f"g (int64 m, float[1] t0) => (b{depth}) {{ {body} }}")


def onnx_free_ranks(branches: int) -> bytes:
    """Ifs whose arms differ in rank."""
    arms = "then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (t) { t = Flatten(x) }"
    ports = ", ".join(f"bool c{i}" for i in range(branches))
    nodes = " ".join(f"y{i} = If(c{i}) <{arms}>" for i in range(branches))
    return onnx_parsed(f"g (float[2] x, {ports}) => (y0) {{ {nodes} }}")


def onnx_doubling(levels: int, name: str = "") -> bytes:
    """Functions that each call the next one twice."""
    model = onnx.load_model_from_string(onnx_chain(3))
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.graph.node.append(helper.make_node("f0", ["x"], ["unused"], domain="local"))
    for level in range(levels):
        callee, domain = (f"f{level + 1}", "local") if level + 1 < levels else ("Neg", "")
        calls = [
            helper.make_node(callee, [a], [b], name, domain=domain) for a, b in pairwise("atb")
        ]
        imports = model.opset_import
        model.functions.append(helper.make_function("local", f"f{level}", "a", "b", calls, imports))
    return bytes(model.SerializeToString())


def tflite_chain(operators: int, shape: Sequence[int] = (4, 16)) -> bytes:
    code = tflite.BuiltinOperator.SOFTMAX
    options = {
        "builtinOptionsType": tflite.BuiltinOptions.SoftmaxOptions,
        "builtinOptions": tflite.SoftmaxOptionsT(beta=1),
    }
    graph = tflite.SubGraphT(
        tensors=[tflite.TensorT(shape=list(shape)) for _ in range(operators + 1)],
        inputs=[0],
        outputs=[operators],
        operators=[
            tflite.OperatorT(inputs=[i], outputs=[i + 1], **options) for i in range(operators)
        ],
    )
    codes = [tflite.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)]
    model = tflite.ModelT(3, codes, [graph], buffers=[tflite.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def tflite_buffers(count: int) -> bytes:
    """A model that lists one empty buffer many times."""
    builder = flatbuffers.Builder()
    tflite.BufferStart(builder)
    buffer = tflite.BufferEnd(builder)
    # Each offset counts from its own place, and the vector is laid just before the buffer.
    distances = builder.Offset() - buffer + 4 * np.arange(count, 0, -1)
    buffers = builder.CreateNumpyVector(distances.astype(np.uint32))
    tflite.ModelStart(builder)
    tflite.ModelAddBuffers(builder, buffers)
    builder.Finish(tflite.ModelEnd(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def composite_chain(ops: int) -> bytes:
    def tensor(index: int) -> dict[str, Any]:
        return {"tensor_name": f"t{index}", "shape": [64, 64], "data_type": "float32"}

    steps = [
        {
            "name": ["Add", "Mul"][i % 2],
            "input_desc": [[tensor(i)], [tensor(0)]],
            "output_desc": [tensor(i + 1)],
        }
        for i in range(ops)
    ]
    ends = {"input_desc": [[tensor(0)]], "output_desc": [tensor(ops)]}
    return json.dumps({"op": "chain", **ends, "op_desc": steps}).encode()


def graph_chain(nodes: int) -> bytes:
    attributes = {"func_name": "f", "flatten_data": "0", "num_inputs": "1", "num_outputs": "1"}
    calls = [
        {"op": "tvm_op", "name": f"n{i}", "attrs": attributes, "inputs": [[i, 0, 0]]}
        for i in range(nodes)
    ]
    columns = {
        "dltype": ["list_str", ["float32"] * (nodes + 1)],
        "shape": ["list_shape", [[4]] * (nodes + 1)],
        "storage_id": ["list_int", [0, *(1 + i % 2 for i in range(nodes))]],
    }
    graph = {
        "nodes": [{"op": "null", "name": "x", "inputs": []}, *calls],
        "arg_nodes": [0],
        "heads": [[nodes, 0, 0]],
        "attrs": columns,
        "node_row_ptr": [*range(nodes + 2)],
    }
    return json.dumps(graph).encode()


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def strings(*values: object) -> bytes:
    return words(len(values)) + b"".join(words(len(f"{v}")) + f"{v}".encode() for v in values)


def params(shape: Sequence[int]) -> bytes:
    """One float32 tensor's description, without its elements."""
    tensor = words(0xDD5E40F096B4A13F, 0) + struct.pack("<iiiBBH", 1, 0, len(shape), 2, 32, 1)
    return words(0xF7E58D4F05049CB7, 0) + strings("w") + words(1) + tensor + words(*shape, 0)


def bytecode(instructions: int, registers: int = 0) -> bytes:
    """A function that moves its argument from each register to the next."""

    def instruction(opcode: int, *fields: int) -> bytes:
        digest = opcode
        for value in fields:
            digest ^= (value + 0x9E3779B9 + (digest << 6) + (digest >> 2)) % 2**64
        return words(2 + len(fields), digest, opcode, *fields)

    move, ret = 0, 1
    code = [instruction(move, i, i + 1) for i in range(instructions - 1)]
    code.append(instruction(ret, instructions - 1))
    heading = strings("main", registers or instructions, instructions) + strings("x") + words(1, 0)
    devices = words(1) + struct.pack("<ii", 1, 0) + words(0) + struct.pack("<i", 0)
    start = words(0xD225DE2F4214151D, 6) + b"0.19.0" + devices + strings("main")
    return start + words(0, 0, 0, 0, 1) + heading + b"".join(code)
