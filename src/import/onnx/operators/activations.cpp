// Activation functions.
#include <limits>

#include "graph/layers.hpp"
#include "import/onnx/activation.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

Value relu(const Node& node) { return maximum(node.input(0), 0); }

Value leaky_relu(const Node& node) {
  const Value x = node.float_input(0);
  return where(less(x, 0), x * node.real("alpha", 0.01F), x);
}

Value parametric_relu(const Node& node) {
  const Value x = node.input(0);
  Value slope = node.input(1);
  // Before opset 7 a vector has an element for each channel.
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = along_axis(slope, 1, x.rank());
  require_broadcastable(slope, x.shape(), "slope");
  return where(less(x, 0), x * slope, x);
}

Value thresholded_relu(const Node& node) {
  const Value x = node.float_input(0);
  return where(less(node.real("alpha", 1), x), x, 0);
}

Value clip(const Node& node) {
  Value x = node.input(0);
  if (node.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return clamp(node.float_input(0), node.real("min", -kLargest), node.real("max", kLargest));
  }
  if (node.has_input(1)) x = maximum(x, node.scalar_input(1));
  if (node.has_input(2)) x = minimum(x, node.scalar_input(2));
  return x;
}

Value sigmoid(const Node& node) { return logistic(node.float_input(0)); }

Value hard_sigmoid(const Node& node) {
  return clamp(node.float_input(0) * node.real("alpha", 0.2F) + node.real("beta", 0.5F), 0, 1);
}

Value swish(const Node& node) {
  const Value x = node.float_input(0);
  return x * logistic(x * node.real("alpha", 1));
}

Value hard_swish(const Node& node) {
  const Value x = node.float_input(0);
  return x * clamp(x * (1.0 / 6) + 0.5, 0, 1);
}

Value elu(const Node& node) {
  const Value x = node.float_input(0);
  return where(less(x, 0), (exp(x) - 1) * node.real("alpha", 1), x);
}

Value selu(const Node& node) {
  const Value x = node.float_input(0);
  const Value negative = (exp(x) - 1) * node.real("alpha", 1.67326319F);
  return where(less(x, 0), negative, x) * node.real("gamma", 1.05070102F);
}

Value celu(const Node& node) {
  const Value x = node.float_input(0);
  const float alpha = node.real("alpha", 1);
  return where(less(x, 0), (exp(x / alpha) - 1) * alpha, x);
}

Value gelu(const Node& node) {
  const Value x = node.float_input(0);
  return node.choice("approximate", {"none", "tanh"}) == "none" ? exact_gelu(x) : tanh_gelu(x);
}

Value soft_plus(const Node& node) { return softplus(node.float_input(0)); }

Value mish(const Node& node) { return node.input(0) * tanh(soft_plus(node)); }

Value softsign(const Node& node) {
  const Value x = node.float_input(0);
  return x / (abs(x) + 1);
}

Value shrink(const Node& node) {
  const Value x = node.float_input(0);
  const float bias = node.real("bias", 0);
  const float threshold = node.real("lambd", 0.5F);
  return where(less(x, -threshold), x + bias, where(less(threshold, x), x - bias, 0));
}

/// Before opset 13 the input counts as a matrix, whose rows start at the axis.
std::vector<int> softmax_axes(const Node& node) {
  const int rank = node.input(0).rank();
  if (node.opset() < 13) return axes_from(resolve_axis(node.integer("axis", 1), rank), rank);
  return {resolve_axis(node.integer("axis", -1), rank)};
}

Value softmax_of(const Node& node) { return softmax(node.float_input(0), softmax_axes(node)); }

Value log_softmax_of(const Node& node) {
  return log_softmax(node.float_input(0), softmax_axes(node));
}

Value hardmax(const Node& node) {
  const Value x = node.float_input(0);
  const std::vector<int> axes = softmax_axes(node);
  const Shape row = select_items(x.shape(), axes);
  const Value positions = generate(
      node.graph(), x.shape(), Expr::index(flatten(select_items(axes_of(x.shape()), axes), row)));
  const Value hits = attains(x, reduce(Op::Max, x, axes, true));
  const Value first = reduce(Op::Min, where(hits, positions, kMaxElements), axes, true);
  return cast(equal(positions, first), x.dtype());
}

Outputs dropout(const Node& node) {
  const Value x = node.input(0);
  node.ignore({"ratio", "seed"});
  if (node.opset() < 7) node.ignore({"is_test"});  // As in ONNX Runtime.
  if (node.has_input(1)) node.scalar_input(1);
  if (node.has_input(2)) {
    const Value infers = equal(node.scalar_input(2), 0);
    require_true(node,
                 node.has_input(1) ? apply(Op::Or, infers, equal(node.scalar_input(1), 0)) : infers,
                 "training_mode is not supported; export the model in evaluation mode");
  }
  if (!node.wants_output(1)) return x;
  const Scalar kept = Scalar::integer(node.opset() < 10 ? x.dtype() : DType::Bool, 1);
  return std::vector{x, generate(node.graph(), x.shape(), kept)};
}

}  // namespace

Family activation_operators() {
  return {
      {"Celu", celu},
      {"Clip", clip},
      {"Dropout", dropout},
      {"Elu", elu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", hard_swish},
      {"Hardmax", hardmax},
      {"LeakyRelu", leaky_relu},
      {"LogSoftmax", log_softmax_of},
      {"Mish", mish},
      {"PRelu", parametric_relu},
      {"Relu", relu},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", sigmoid},
      {"Softmax", softmax_of},
      {"Softplus", soft_plus},
      {"Softsign", softsign},
      {"Swish", swish},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace ferrule::onnx
