// Convolutions and matrix products.
#include "graph/layers.hpp"
#include "import/onnx/image_layers.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/window.hpp"

namespace ferrule::onnx {
namespace {

Value add_bias(const Node& node, Value sums) {
  return node.has_input(2) ? sums + per_channel(node.input(2), sums, "bias") : sums;
}

Value convolution(const Node& node) {
  return add_bias(node, convolve_by(node, node.float_input(0), node.input(1)));
}

Value transposed_convolution(const Node& node) {
  const Value x = node.float_input(0);
  const Value weights = with_fixed_taps(node, node.input(1), x);
  const auto window = transposed_window(node, x, taps_of(weights));
  return add_bias(node, convolve_transposed(x, weights, window, node.integer("group", 1)));
}

Value matrix_product(const Node& node) { return matmul(node.input(0), node.input(1)); }

Value transposed_if(bool wanted, Value x) {
  return wanted && x.rank() >= 2 ? transpose_matrices(x) : x;
}

Value scaled(Value x, float factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::F64) * factor, x.dtype());
}

Value gemm(const Node& node) {
  if (node.opset() < 7) node.ignore({"broadcast"});
  if (node.opset() < 29) require_rank(node.input(0), 2, "input A");
  require_rank(node.input(1), 2, "input B");
  const Value a = transposed_if(node.integer("transA", 0) != 0, node.input(0));
  const Value b = transposed_if(node.integer("transB", 0) != 0, node.input(1));
  const Value sums = scaled(matmul(a, b), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  if (!node.has_input(2)) return sums;
  require_broadcastable(node.input(2), sums.shape(), "input C");
  // As in BLAS, C is not read when beta is zero, so it may hold NaN.
  return beta == 0 ? sums : sums + scaled(node.input(2), beta);
}

}  // namespace

Family contraction_operators() {
  return {
      {"Conv", convolution},
      {"ConvTranspose", transposed_convolution},
      {"Gemm", gemm},
      {"MatMul", matrix_product},
  };
}

}  // namespace ferrule::onnx
