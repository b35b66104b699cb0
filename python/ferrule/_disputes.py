"""The nodes whose right results are not the ones that ONNX has published for them.

The backend interface is used to compare results with stored ones, so it names these and stops.
"""

from collections.abc import Iterable, Iterator

import onnx

import ferrule

_RANDOM = {"Bernoulli", "Multinomial"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}


def refuse_disputed(model: onnx.ModelProto) -> None:
    graph = model.graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for nodes in (graph.node, *(function.node for function in model.functions)):
        for node in _with_nested(nodes):
            if reason := _dispute(node, types):
                raise ferrule.Error(f"{node.op_type} {reason}; pass strict=False to accept that")


def _with_nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        if node.domain in ("", "ai.onnx", "ai.onnx.preview.training"):
            yield node
        for attribute in node.attribute:
            yield from _with_nested(attribute.g.node)


def _dispute(node: onnx.NodeProto, types: dict[str, int]) -> str | None:
    attributes: dict[str, onnx.AttributeProto] = {each.name: each for each in node.attribute}
    inputs = dict(enumerate(node.input))

    def setting(name: str) -> onnx.AttributeProto:
        return attributes.get(name, onnx.AttributeProto())

    if node.op_type in _RANDOM:
        return "draws random numbers, which differ from those of any other backend"
    if node.op_type == "QLinearMatMul" and types.get(inputs.get(7, "")) == onnx.TensorProto.INT8:
        return "saturates int8 as specified, but wraps it in onnx 1.21's reference"
    if node.op_type == "Adam" and "epsilon" not in attributes:
        return "takes its epsilon to be 1e-6 as specified, but not in onnx 1.21's tests"
    if node.op_type == "MaxUnpool" and inputs.get(2):
        return "counts its indices in its output_shape, but not in onnx 1.21's reference"
    if (
        node.op_type == "Resize"
        and setting("coordinate_transformation_mode").s == b"align_corners"
        and inputs.get(2)
        and not inputs.get(3)
    ):
        return "aligns the corners of a whole output as specified, but not in onnx 1.21's reference"
    if (
        node.op_type == "Attention"
        and any(node.output[3:])
        and setting("qk_matmul_output_mode").i in (1, 2)
        and setting("softcap").f > 0
        and (inputs.get(3) or setting("is_causal").i)
    ):
        return "caps its scores before it masks them, but after in onnx 1.21's reference"
    return None
