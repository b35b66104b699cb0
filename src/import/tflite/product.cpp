#include "import/tflite/product.hpp"

#include <algorithm>

namespace ferrule::tflite {
namespace {

/// Weights in int32, less their zero point, and the scale of all or of each channel.
struct Weights {
  Value values;
  std::vector<float> scales;
};

Weights quantized_weights(const Node& node, const Product& product, DType dtype) {
  const Value values = node.input(product.weights, {dtype});
  const Tensor& tensor = node.input_tensor(product.weights);
  const auto& [scales, zeros, axis] = quantization_of(tensor);
  if (scales.size() > 1 &&
      (axis != product.channel_axis || values.shape() != shape_of(tensor.shape))) {
    fail("its weights '{}' have their scales along axis {}, but its channels are along axis {}",
         tensor.name, axis, product.channel_axis);
  }
  const bool may_have_offset = scales.size() == 1 && (dtype == DType::U8 || product.allows_offset);
  if (!may_have_offset && std::ranges::count(zeros, 0) < std::ssize(zeros))
    fail("its weights '{}' must have the zero point 0", tensor.name);
  return {centered(values, zeros.front()), scales};
}

Value with_bias(const Node& node, const Product& product, Value sums) {
  if (!node.has_input(product.bias)) return sums;
  const Value bias = node.input(product.bias, {sums.dtype()});
  const Sym& channels = sums.shape().back();
  require_equal(node.graph(), {ferrule::product(bias.shape())}, {channels},
                fmt::format("its bias has the shape {}, but there are {} channels",
                            to_string(bias.shape()), channels));
  return sums + reshape(bias, {channels});
}

Value integer_product(const Node& node, Value x, const Product& product, const Multiply& multiply) {
  const Encoding input = node.input_encoding(product.input);
  const Encoding output = node.output_encoding();
  const Weights weights = quantized_weights(node, product, input.dtype);
  std::vector<double> factors;
  factors.reserve(weights.scales.size());
  for (const double scale : weights.scales) factors.push_back(input.scale * scale / output.scale);
  const Value sums =
      with_bias(node, product, multiply(centered(x, input.zero_point), weights.values));
  const Value steps =
      product.rounding == Rounding::Twice
          ? rescale(sums, factors)
          : nearest_integer(cast(sums, DType::F64) * per_channel(node.graph(), factors));
  return encode(steps, output, bounds_of(product.fused_activation));
}

/// Floats as int32 multiples of a scale, each of which an int8 and a zero point could hold.
struct Steps {
  Value values;
  Value scale;
};

Steps symmetric_steps(Value x, const std::vector<int>& axes) {
  const Value range = maximum(reduce(Op::Max, abs(x), axes, true), 0);
  const Value inverse = where(equal(range, 0), 0, 127 / range);
  const Value bytes = cast(clamp(nearest_integer(x * inverse), -127, 127), DType::I8);
  return {centered(bytes, 0), range / 127};
}

Steps asymmetric_steps(Value x, const std::vector<int>& axes) {
  const Value low = cast(minimum(reduce(Op::Min, x, axes, true), 0), DType::F64);
  const Value high = cast(maximum(reduce(Op::Max, x, axes, true), 0), DType::F64);
  const Value exact_scale = where(equal(low, high), 1, (high - low) / 255);
  const Value zero = clamp(nearest_integer(-128 - low / exact_scale), -128, 127);
  const Value scale = cast(exact_scale, DType::F32);
  const Value elements = nearest_integer(cast(zero, DType::F32) + x * (1 / scale));
  return {cast(cast(clamp(elements, -128, 127), DType::I8), DType::I32) - zero, scale};
}

Value hybrid_product(const Node& node, Value x, Product product, const Multiply& multiply) {
  product.allows_offset = false;
  const Weights weights = quantized_weights(node, product, DType::I8);
  std::vector<int> axes = identity_order(x.rank());
  axes.erase(axes.begin(), axes.end() - product.row_axes);
  const Steps steps =
      product.dynamic == Dynamic::Symmetric ? symmetric_steps(x, axes) : asymmetric_steps(x, axes);
  return cast(multiply(steps.values, weights.values), DType::F32) *
         (steps.scale * per_channel(node.graph(), weights.scales));
}

}  // namespace

Value compute_product(const Node& node, Value x, const Product& product, const Multiply& multiply) {
  if (node.is_quantized(product.input)) return integer_product(node, x, product, multiply);
  node.float_input(product.input);
  const Value sums = node.is_quantized(product.weights)
                         ? hybrid_product(node, x, product, multiply)
                         : multiply(x, node.float_input(product.weights));
  return activate(with_bias(node, product, sums), product.fused_activation);
}

}  // namespace ferrule::tflite
