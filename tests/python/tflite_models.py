"""Writes small TFLite models, and compares Ferrule with LiteRT's reference kernels on them."""

import struct
from dataclasses import dataclass

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from suite import SHARED

import ferrule

TINY = SHARED / "tiny"
needs_tiny = pytest.mark.skipif(not TINY.is_dir(), reason="../shared/tiny is absent")

OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "BATCH_MATMUL": "BatchMatMul",
    "CONV_2D": "Conv2D",
    "CONV_3D": "Conv3D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "L2_NORMALIZATION": "L2Norm",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    **dict.fromkeys(["MEAN", "SUM"], "Reducer"),
    **{f"REDUCE_{name}": "Reducer" for name in ["ALL", "ANY", "MAX", "MIN", "PROD"]},
}


@dataclass
class Tensor:
    index: int
    record: schema.TensorT
    dtype: str

    @property
    def encoding(self):
        """The scale and the zero point, or None."""
        parameters = self.record.quantization
        return parameters and (parameters.scale[0], parameters.zeroPoint[0])


class Builder:
    """One model, whose activations are of `dtype`. It keeps random values for the inputs."""

    def __init__(self, seed=0, dtype="float32"):
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.quantized = dtype in ("int8", "uint8")
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )
        self.feeds = {}
        self.kernels = "BUILTIN_REF"

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def integers(self, count, low, high):
        return [self.integer(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def encoding(self, spread=3.0, dtype=None):
        """For numbers of about this size. Some scales are powers of two, which make ties."""
        dtype = dtype or self.dtype
        if dtype not in ("int8", "uint8"):
            return None
        scale = spread / 128 * self.rng.uniform(0.5, 2)
        if self.rng.random() < 0.25:
            scale = 2 ** np.round(np.log2(scale))
        return float(np.float32(scale)), np.iinfo(dtype).min + self.integer(60, 196)

    def tensor(self, dtype, shape=(), encoding=None, axis=0, name=None):
        record = schema.TensorT(
            name=name or f"t{len(self.graph.tensors)}",
            shape=list(shape),
            type=getattr(schema.TensorType, dtype.upper()),
        )
        if encoding:
            scales, zeros = np.broadcast_arrays(*map(np.atleast_1d, encoding))
            record.quantization = schema.QuantizationParametersT(
                scale=scales.tolist(), zeroPoint=zeros.tolist(), quantizedDimension=axis
            )
        self.graph.tensors.append(record)
        return Tensor(len(self.graph.tensors) - 1, record, dtype)

    def random(self, shape, dtype):
        if dtype.startswith("float"):
            return self.rng.normal(size=shape).astype(dtype)
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        limits = np.iinfo(dtype) if dtype.endswith("int8") else np.iinfo("int8")
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def input(self, shape, dtype=None, encoding=None, values=None, signature=None, name=None):
        dtype = dtype or self.dtype
        tensor = self.tensor(dtype, shape, encoding or self.encoding(dtype=dtype), name=name)
        tensor.record.shapeSignature = signature
        self.graph.inputs.append(tensor.index)
        values = self.random(shape, dtype) if values is None else values
        self.feeds[tensor.record.name] = np.asarray(values, dtype).reshape(shape)
        return tensor

    def constant(self, values, dtype="int32", encoding=None, axis=0):
        values = np.asarray(values, dtype.replace("int4", "int8"))
        tensor = self.tensor(dtype, values.shape, encoding, axis)
        data = np.frombuffer(values.tobytes(), np.uint8)
        if dtype == "int4":
            halves = np.resize(data & 15, (len(data) + 1) // 2 * 2)
            data = halves[::2] | halves[1::2] << 4
        tensor.record.buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=data))
        return tensor

    def like(self, tensor):
        return self.tensor(tensor.dtype, encoding=tensor.encoding)

    def result(self, spread=3.0):
        return self.tensor(self.dtype, encoding=self.encoding(spread))

    def op(self, name, inputs, outputs=None, **options):
        """Lists of numbers become int32 constants. The default output is like the first input."""
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        outputs = outputs or self.like(inputs[0])
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            schema.OperatorCodeT(
                deprecatedBuiltinCode=min(code, 127),
                builtinCode=code,
                version=2 if name == "BROADCAST_TO" else 1,
            )
        )
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes) - 1,
            inputs=[-1 if x is None else x.index for x in inputs],
            outputs=[x.index for x in (outputs if isinstance(outputs, list) else [outputs])],
        )
        if options:
            table = OPTIONS.get(name, name.title().replace("_", "")) + "Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, table + "T")(**options)
        self.graph.operators.append(operator)
        return outputs

    def serialize(self, outputs=None):
        if outputs:
            self.graph.outputs = [
                x.index for x in (outputs if type(outputs) is list else [outputs])
            ]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def weights_and_bias(b, x, shape, axis, kind=None, per_channel=None, has_bias=True):
    """Their sums are of about unit size. `kind` is the weights' type, if not that of the input."""
    kind = kind or b.dtype
    channels = shape[axis]
    spread = (np.prod(shape) / channels) ** -0.5
    scales = 1
    if kind == "float32":
        weights = b.constant(b.random(shape, kind) * spread, kind)
    elif kind == "uint8":
        scales, zero = b.encoding(spread)
        weights = b.constant(b.random(shape, kind), kind, (scales, zero))
    else:
        limit = 7 if kind == "int4" else 127
        count = channels if (b.flag() if per_channel is None else per_channel) else 1
        scales = np.float32(spread / limit * b.rng.uniform(0.5, 2, count))
        weights = b.constant(b.rng.integers(-limit, limit + 1, shape), kind, (scales, 0), axis)
    if not has_bias:
        return weights, None
    if not b.quantized:
        return weights, b.constant(b.random([channels], "float32"), "float32")
    steps = x.encoding[0] * scales
    return weights, b.constant(b.rng.normal(size=channels) / steps, "int32", (steps, 0))


def classifier(signature=(-1, 8, 8, 3)):
    """A residual block, a pool and a softmax, in int8."""
    b = Builder(0, "int8")
    x = b.input([1, 8, 8, 3], encoding=(0.03125, -3), signature=list(signature), name="image")

    def layer(shape, axis, scale):
        scales = b.rng.uniform(scale, 2 * scale, shape[axis])
        weights = b.constant(b.rng.integers(-127, 128, shape), "int8", (scales, 0), axis)
        return weights, b.constant(b.integers(shape[axis], -99, 99), "int32", (scales, 0))

    steps = {"strideH": 1, "strideW": 1}
    first = b.op("CONV_2D", [x, *layer([8, 3, 3, 3], 0, 0.001)], b.result(), **steps)
    second = b.op("DEPTHWISE_CONV_2D", [first, *layer([1, 3, 3, 8], 3, 0.002)], b.result(), **steps)
    total = b.op("ADD", [first, second], b.result(), fusedActivationFunction=1)
    pooled = b.op("MAX_POOL_2D", [total], strideH=2, strideW=2, filterHeight=3, filterWidth=3)
    means = b.op("MEAN", [pooled, [1, 2]], b.result(), keepDims=True)
    rows = b.op("RESHAPE", [means, [-1, 8]])
    logits = b.op(
        "FULLY_CONNECTED", [rows, *layer([5, 8], 0, 0.003)], b.result(), keepNumDims=False
    )
    shares = b.tensor("int8", [1, 5], (1 / 256, -128), name="shares")
    b.graph.outputs = [b.op("SOFTMAX", [logits], shares, beta=1.0).index, logits.index]
    return b


def with_misaligned_zero_point(source, zero):
    """The first tensor's zero point, an int64, is moved to an odd multiple of 4 bytes."""
    table = schema.Model.GetRootAs(source).Subgraphs(0).Tensors(0).Quantization()._tab
    field = table.Pos + table.Offset(10)
    moved = bytearray(source + bytes(-len(source) % 8))
    struct.pack_into("<I", moved, field, len(moved) - field)
    return bytes(moved) + struct.pack("<Iq", 1, zero)


def run_litert(model, feeds, kernels="BUILTIN_REF"):
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType[kernels]
    )
    inputs = interpreter.get_input_details()
    for details in inputs:
        interpreter.resize_tensor_input(details["index"], feeds[details["name"]].shape)
    interpreter.allocate_tensors()
    for details in inputs:
        interpreter.set_tensor(details["index"], feeds[details["name"]])
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def assert_agrees(compiled, model, feeds, kernels="BUILTIN_REF"):
    """Integers must be equal, and floats close."""
    wanted = run_litert(model, feeds, kernels)
    for actual, expected in zip(compiled.run(feeds), wanted, strict=True):
        if expected.dtype.kind == "f":
            size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-5 * size, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


def check(builder, outputs, **options):
    model = builder.serialize(outputs)
    assert_agrees(ferrule.compile(model, **options), model, builder.feeds, builder.kernels)
