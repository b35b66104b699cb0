// Convolutions and matrix products of quantised tensors.
#include "graph/quantized.hpp"
#include "import/onnx/image_layers.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/microsoft_attention.hpp"
#include "import/onnx/quantized_operands.hpp"

namespace ferrule::onnx {
namespace {

enum class Side : uint8_t { Left, Right };

/// A matrix's scale or zero point: one in all, or one for each row of a left factor or each column
/// of a right one. A batch of matrices may have a batch of them.
Value matrix_parameter(const Node& node, int position, Value matrix, Side side,
                       std::string_view role) {
  const Value parameter = node.input(position);
  const int terms = matrix.rank() - (side == Side::Left ? 1 : 2);
  if (parameter.rank() < 2) {
    const int axis = matrix.rank() < 2 ? -1 : matrix.rank() - (side == Side::Left ? 2 : 1);
    return parameter_along(node, position, matrix, axis, role);
  }
  require_rank_at_least(matrix, 2, "matrix");
  require_broadcastable(parameter, with_extent(matrix.shape(), terms, 1), role);
  return parameter;
}

Value matrix_factor(const Node& node, Value matrix, int zero_position, Side side) {
  if (!node.has_input(zero_position)) return centred(matrix, std::nullopt);
  return centred(matrix, matrix_parameter(node, zero_position, matrix, side, "zero point"));
}

/// A factor's scale, ready to broadcast against the product with `other`.
Value matrix_scale(const Node& node, int position, Value matrix, Side side, Value other) {
  node.float_input(position);
  const Value scale = matrix_parameter(node, position, matrix, side, "scale");
  if (other.rank() != 1 || scale.rank() < 2) return scale;
  Shape shape = scale.shape();
  shape.erase(shape.end() - (side == Side::Left ? 1 : 2));
  return reshape(scale, shape);
}

/// Where a node has the operands of a matrix product.
struct Factor {
  int steps = 0;
  int scale = 0;
  int zero = 0;
};

Value integer_sums(const Node& node, Factor a, Factor b) {
  return matmul(matrix_factor(node, steps_input(node, a.steps), a.zero, Side::Left),
                matrix_factor(node, steps_input(node, b.steps), b.zero, Side::Right));
}

Value scale_of_sums(const Node& node, Factor a, Factor b) {
  const Value left = node.input(a.steps);
  const Value right = node.input(b.steps);
  return matrix_scale(node, a.scale, left, Side::Left, right) *
         matrix_scale(node, b.scale, right, Side::Right, left);
}

Value with_bias(const Node& node, Value sums, int position) {
  if (!node.has_input(position)) return sums;
  require_broadcastable(node.input(position), sums.shape(), "bias");
  return sums + node.input(position);
}

/// `scale` is what one unit of `sums` stands for. The result's scale is at `position`.
Value requantize(const Node& node, Value sums, Value scale, int position) {
  const Value steps = cast(sums, scale.dtype()) * (scale / node.scalar_input(position));
  return finish_steps(node, steps, position + 1, node.input(0).dtype());
}

Value integer_matrix_product(const Node& node) {
  return integer_sums(node, {.steps = 0, .zero = 2}, {.steps = 1, .zero = 3});
}

Value linear_matrix_product(const Node& node) {
  constexpr Factor kA{0, 1, 2};
  constexpr Factor kB{3, 4, 5};
  return requantize(node, integer_sums(node, kA, kB), scale_of_sums(node, kA, kB), 6);
}

Value matrix_product_to_float(const Node& node) {
  constexpr Factor kA{0, 2, 4};
  constexpr Factor kB{1, 3, 5};
  const Value scale = scale_of_sums(node, kA, kB);
  return with_bias(node, cast(integer_sums(node, kA, kB), scale.dtype()) * scale, 6);
}

Value dynamic_matrix_product(const Node& node) {
  const DynamicallyQuantized a(node.float_input(0));
  const Value b = steps_input(node, 1);
  const Value sums = matmul(centred(a.steps, a.zero), matrix_factor(node, b, 3, Side::Right));
  const Value scale = a.scale * matrix_scale(node, 2, b, Side::Right, a.steps);
  return with_bias(node, cast(sums, scale.dtype()) * scale, 4);
}

Outputs quantized_attention(const Node& node) {
  constexpr Factor kInput{0, 3, 6};
  constexpr Factor kWeights{1, 4, 7};
  require_rank(node.input(1), 2, "weights");
  const Value scale = scale_of_sums(node, kInput, kWeights);
  const Value projected = cast(integer_sums(node, kInput, kWeights), scale.dtype()) * scale;
  return packed_attention(node, with_bias(node, projected, 2), 5, 8);
}

Value linear_gemm(const Node& node) {
  const auto matrix = [&](int position, std::string_view flag) {
    const Value x = steps_input(node, position);
    require_rank(x, 2, "matrix");
    return node.integer(flag, 0) != 0 ? transpose(x, {1, 0}) : x;
  };
  const Value a = matrix(0, "transA");
  const Value b = matrix(3, "transB");
  const Value sums = with_bias(
      node, matmul(matrix_factor(node, a, 2, Side::Left), matrix_factor(node, b, 5, Side::Right)),
      6);
  const Value scale = matrix_scale(node, 1, a, Side::Left, b) * node.real("alpha", 1) *
                      matrix_scale(node, 4, b, Side::Right, a);
  return node.has_input(7) ? requantize(node, sums, scale, 7) : cast(sums, scale.dtype()) * scale;
}

Value convolution_sums(const Node& node, Value x, int x_zero, int weights_position, int w_zero) {
  const Value weights = steps_input(node, weights_position);
  std::optional<Value> zero;
  if (node.has_input(w_zero)) zero = parameter_along(node, w_zero, weights, 0, "zero point");
  return convolve_by(node, centred(x, scalar_zero_point(node, x_zero)), centred(weights, zero));
}

Value integer_convolution(const Node& node) {
  return convolution_sums(node, steps_input(node, 0), 2, 1, 3);
}

Value linear_convolution(const Node& node, Value x) {
  Value sums = convolution_sums(node, x, 2, 3, 5);
  if (node.has_input(8)) sums = sums + per_channel(node.input(8), sums, "bias");
  node.float_input(1);
  return requantize(node, sums, node.scalar_input(1) * parameter_along(node, 4, sums, 1, "scale"),
                    6);
}

}  // namespace

Family integer_product_operators() {
  return {
      {"ConvInteger", integer_convolution},
      {"MatMulInteger", integer_matrix_product},
      {"QLinearConv",
       [](const Node& node) { return linear_convolution(node, steps_input(node, 0)); }},
      {"QLinearMatMul", linear_matrix_product},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matrix_product},
      {"com.microsoft.MatMulIntegerToFloat", matrix_product_to_float},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.QGemm", linear_gemm},
      {"com.microsoft.QLinearConv",
       [](const Node& node) {
         return with_channels_first(node, steps_input(node, 0),
                                    [&](Value x) { return linear_convolution(node, x); });
       }},
  };
}

}  // namespace ferrule::onnx
