// Activations that are operators of their own.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

/// LiteRT divides two scales as floats, before it widens them.
double scale_ratio(const Node& node) {
  return node.input_encoding().scale / node.output_encoding().scale;
}

auto clamping(Bounds bounds) {
  return [bounds](const Node& node) {
    if (node.is_quantized())
      return encode(rescale(node.centered_input(0), scale_ratio(node)), node.output_encoding(),
                    bounds);
    const Value x = maximum(node.float_input(0), bounds.low);
    return std::isfinite(bounds.high) ? minimum(x, bounds.high) : x;
  };
}

/// `slope` is the factor of a negative element, in steps of `slope_scale`.
Value quantized_leak(const Node& node, const Argument& slope, float slope_scale) {
  const Value x = node.centered_input(0);
  const Encoding output = node.output_encoding();
  const Value leak = rescale(x * slope, node.input_encoding().scale * slope_scale / output.scale);
  return encode(where(less(x, 0), leak, rescale(x, scale_ratio(node))), output);
}

Value leak(Value x, const Argument& slope) { return where(less(x, 0), x * slope, x); }

Value leaky_relu(const Node& node) {
  const float alpha = node.options<schema::LeakyReluOptions>().alpha();
  return node.is_quantized() ? quantized_leak(node, 1, alpha) : leak(node.float_input(0), alpha);
}

Value prelu(const Node& node) {
  if (!node.is_quantized()) return leak(node.float_input(0), node.float_input(1));
  return quantized_leak(node, node.centered_input(1), node.input_encoding(1).scale);
}

/// A function of floats, whose quantised form is a table of `on_element`.
Value tabulated(const Node& node, Value (*on_tensor)(Value), float (*on_element)(float)) {
  if (!node.is_quantized()) return on_tensor(node.float_input(0));
  return tabulate(node.input(0), node.input_encoding(), node.output_encoding(), on_element);
}

Value sigmoid(const Node& node) {
  return tabulated(node, logistic, [](float x) { return 1 / (1 + std::exp(-x)); });
}

Value hyperbolic_tangent(const Node& node) {
  return tabulated(node, tanh, [](float x) { return std::tanh(x); });
}

Value exponential(const Node& node) {
  return tabulated(node, exp, [](float x) { return std::exp(x); });
}

Value logarithm(const Node& node) {
  return tabulated(node, log, [](float x) { return std::log(std::max(x, 0.F)); });
}

Value elu(const Node& node) {
  return tabulated(
      node, [](Value x) { return where(less(x, 0), exp(x) - 1, x); },
      [](float x) { return x < 0 ? std::expm1(x) : x; });
}

Value gelu(const Node& node) {
  static constexpr auto kRootHalf = static_cast<float>(std::numbers::sqrt2 / 2);
  static constexpr auto kSlope = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  static constexpr float kCubic = 0.044715F;
  if (node.options<schema::GeluOptions>().approximate()) {
    return tabulated(
        node, [](Value x) { return 0.5 * x * (1 + tanh(kSlope * (x + kCubic * x * x * x))); },
        [](float x) { return 0.5F * x * (1 + std::tanh(kSlope * (x + kCubic * x * x * x))); });
  }
  return tabulated(
      node, [](Value x) { return 0.5 * x * (1 + erf(x * kRootHalf)); },
      [](float x) { return 0.5F * x * std::erfc(x * -kRootHalf); });
}

/// The hard swish of LiteRT's 8-bit kernel, which works in 16-bit fixed point.
class QuantizedHardSwish {
 public:
  QuantizedHardSwish(const Encoding& input, const Encoding& output)
      : input_(input),
        output_(output),
        to_output_(narrowed(input.scale / kFineSteps / output.scale)),
        to_gate_(narrowed(input.scale / kFineSteps / (3.F / kOne))) {
    if (to_output_.exponent > 0)
      fail("its input's scale {} is too far above its output's, {}", input.scale, output.scale);
  }

  Expr operator()(int32_t element) const {
    const int64_t x = int64_t{element - input_.zero_point} * kFineSteps;
    // The gate is x / 3 in [-1, 1], and then moves to [0, 1].
    const int left = std::max(to_gate_.exponent, 0);
    int64_t gate = times(shifted(x, std::max(left - 1, 0)), to_gate_);
    gate = shift_down(shifted(gate, std::min(left, 1)), left - to_gate_.exponent);
    const int64_t gated = (gate + kOne) / 2 * times(x, to_output_) / kOne;
    const int64_t result = shift_down(gated, -to_output_.exponent) + output_.zero_point;
    return Scalar::real(output_.dtype, static_cast<double>(result));
  }

 private:
  static constexpr int kFineSteps = 128;
  static constexpr int64_t kOne = 1 << 15;

  static Multiplier narrowed(float factor) {
    const auto [significand, exponent] = to_multiplier(factor);
    return {static_cast<int32_t>(std::min((significand + kOne) >> 16, kOne - 1)), exponent};
  }
  static int64_t times(int64_t x, Multiplier by) { return (x * by.significand + kOne / 2) >> 15; }
  static int64_t shifted(int64_t x, int bits) { return std::clamp(x << bits, -kOne, kOne - 1); }
  static int64_t shift_down(int64_t x, int bits) {
    return std::llround(std::ldexp(static_cast<double>(x), -bits));
  }

  Encoding input_;
  Encoding output_;
  Multiplier to_output_;
  Multiplier to_gate_;
};

Value hard_swish(const Node& node) {
  if (node.is_quantized())
    return tabulate(node.input(0),
                    QuantizedHardSwish(node.input_encoding(), node.output_encoding()));
  const Value x = node.float_input(0);
  return x * clamp(x + 3, 0, 6) * (1. / 6);
}

}  // namespace

Family activation_operators() {
  return {
      {"ELU", elu},
      {"EXP", exponential},
      {"GELU", gelu},
      {"HARD_SWISH", hard_swish},
      {"LEAKY_RELU", leaky_relu},
      {"LOG", logarithm},
      {"LOGISTIC", sigmoid},
      {"PRELU", prelu},
      {"RELU", clamping({.low = 0})},
      {"RELU6", clamping({0, 6})},
      {"RELU_0_TO_1", clamping({0, 1})},
      {"RELU_N1_TO_1", clamping({-1, 1})},
      {"TANH", hyperbolic_tangent},
  };
}

}  // namespace ferrule::tflite
