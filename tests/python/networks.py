"""ResNet-18 and MiniLM-L6 at their real sizes, with seeded weights."""

import numpy as np
from onnx.helper import make_node
from onnx_models import f32, floats, i64, model_of


class Network:
    def __init__(self):
        self.nodes, self.weights = [], {}

    def constant(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return name

    def weight(self, *shape, scale, mean=0):
        return self.constant(floats(*shape, seed=len(self.weights)) * f32(scale) + f32(mean))

    def add(self, operator, *operands, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(make_node(operator, names, [result], result, **attributes))
        return result

    def dense(self, x, inputs, outputs):
        product = self.add("MatMul", x, self.weight(inputs, outputs, scale=inputs**-0.5))
        return self.add("Add", product, self.weight(outputs, scale=0.1))

    def convolution(self, x, inputs, outputs, taps, stride=1):
        filters = self.weight(outputs, inputs, taps, taps, scale=(inputs * taps**2) ** -0.5)
        y = self.add("Conv", x, filters, strides=[stride] * 2, pads=[taps // 2] * 4)
        statistics = [self.weight(outputs, scale=0.1, mean=mean) for mean in (1, 0, 0, 1)]
        return self.add("BatchNormalization", y, *statistics)

    def norm(self, x, width):
        scale, shift = (self.weight(width, scale=0.1, mean=mean) for mean in (1, 0))
        return self.add("LayerNormalization", x, scale, shift, epsilon=1e-12)


def resnet18():
    net = Network()
    x = net.add("Relu", net.convolution("image", 3, 64, 7, 2))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    width = 64
    for wider in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = wider // width
        y = net.add("Relu", net.convolution(x, width, wider, 3, stride))
        shortcut = x if stride == 1 else net.convolution(x, width, wider, 1, stride)
        x = net.add("Relu", net.add("Add", net.convolution(y, wider, wider, 3), shortcut))
        width = wider
    y = net.dense(net.add("Flatten", net.add("GlobalAveragePool", x)), width, 1000)
    return model_of(net.nodes, {"image": [1, 3, 224, 224]}, [y], net.weights)


def minilm():
    """Its batch and its length are free."""
    net, width, heads = Network(), 384, 12
    length = net.add("Gather", net.add("Shape", "input_ids"), i64(1))
    positions = net.add("Range", i64(0), length, i64(1))
    tables = {"input_ids": 30522, positions: 512, "token_type_ids": 2}
    parts = [net.add("Gather", net.weight(rows, width, scale=1), at) for at, rows in tables.items()]
    x = net.norm(net.add("Sum", *parts), width)
    mask = net.add("Cast", net.add("Unsqueeze", "attention_mask", i64([1, 2])), to=1)
    mask = net.add("Mul", net.add("Sub", f32(1), mask), f32(np.finfo(np.float32).min))

    def split(order):
        shape = i64([0, 0, heads, width // heads])
        return net.add(
            "Transpose", net.add("Reshape", net.dense(x, width, width), shape), perm=order
        )

    for _ in range(6):
        scores = net.add("MatMul", split([0, 2, 1, 3]), split([0, 2, 3, 1]))
        scores = net.add("Add", net.add("Div", scores, f32((width / heads) ** 0.5)), mask)
        y = net.add("MatMul", net.add("Softmax", scores), split([0, 2, 1, 3]))
        y = net.add("Reshape", net.add("Transpose", y, perm=[0, 2, 1, 3]), i64([0, 0, width]))
        x = net.norm(net.add("Add", net.dense(y, width, width), x), width)
        y = net.dense(net.add("Gelu", net.dense(x, width, 4 * width)), 4 * width, width)
        x = net.norm(net.add("Add", y, x), width)

    inputs = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], i64([[0]]))
    model = model_of(net.nodes, inputs, [x], net.weights, opset=20)
    for value in model.graph.input:
        for extent, name in zip(value.type.tensor_type.shape.dim, ["batch", "length"], strict=True):
            extent.dim_param = name
    return model
