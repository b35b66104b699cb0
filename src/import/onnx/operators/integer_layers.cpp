// The quantised forms of the layers between products. Each is its float form, between conversions.
#include "graph/layers.hpp"
#include "import/onnx/image_layers.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized_operands.hpp"

namespace ferrule::onnx {
namespace {

Outputs quantize_dynamically(const Node& node) {
  const DynamicallyQuantized result(node.float_input(0));
  return std::vector{result.steps, result.scale, result.zero};
}

/// An operator of one quantised operand.
auto unary(Value (*define)(const Node&, Value)) {
  return [define](const Node& node) {
    return quantized_output(node, define(node, dequantized_input(node, 0)), 3,
                            node.input(0).dtype());
  };
}

auto binary(Op op) {
  return [op](const Node& node) {
    const Value result = apply(op, dequantized_input(node, 0), dequantized_input(node, 3));
    return quantized_output(node, result, 6, node.input(0).dtype());
  };
}

Value sigmoid(const Node& /*node*/, Value x) { return logistic(x); }

Value leaky_relu(const Node& node, Value x) {
  return where(less(x, 0), x * node.real("alpha", 0.01F), x);
}

Value normalised_exponential(const Node& node, Value x) {
  const int axis = resolve_axis(node.integer("axis", -1), x.rank());
  return softmax(x, node.integer("opset") < 13 ? axes_from(axis, x.rank()) : std::vector{axis});
}

Value window_average(const Node& node, Value x) {
  return with_channels_first(node, x, [&](Value image) { return average_by(node, image); });
}

Value global_average(const Node& node, Value x) {
  return with_channels_first(
      node, x, [](Value image) { return mean(image, axes_from(2, image.rank()), true); });
}

Value choose(const Node& node) {
  const Value result =
      where(node.bool_input(0), dequantized_input(node, 1), dequantized_input(node, 4));
  return quantized_output(node, result, 7, node.input(1).dtype());
}

Value join(const Node& node) {
  constexpr int kEach = 3;
  const DType type = steps_input(node, 2).dtype();
  std::vector<Value> parts;
  for (int position = 2; position < node.input_count(); position += kEach)
    parts.push_back(quantized_output(node, dequantized_input(node, position), 0, type));
  return concat(parts, resolve_axis(node.integer("axis"), parts.front().rank()));
}

}  // namespace

Family integer_layer_operators() {
  return {
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"com.microsoft.QLinearAdd", binary(Op::Add)},
      {"com.microsoft.QLinearAveragePool", unary(window_average)},
      {"com.microsoft.QLinearConcat", join},
      {"com.microsoft.QLinearGlobalAveragePool", unary(global_average)},
      {"com.microsoft.QLinearLeakyRelu", unary(leaky_relu)},
      {"com.microsoft.QLinearMul", binary(Op::Mul)},
      {"com.microsoft.QLinearSigmoid", unary(sigmoid)},
      {"com.microsoft.QLinearSoftmax", unary(normalised_exponential)},
      {"com.microsoft.QLinearWhere", choose},
  };
}

}  // namespace ferrule::onnx
