// The operators of com.microsoft that join a product or an activation with its neighbours. They are
// taken apart again, and fuse as any others do.
#include "import/onnx/activation.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/image_layers.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// What one of ONNX's own operators makes of the node.
Value as_standard(const Node& node, const std::string& type) {
  return find_operator({.type = type})->define(node).values.front();
}

Value with_bias(const Node& node, int position, Value x) {
  if (!node.has_input(position)) return x;
  require_rank_at_least(x, 1, "input");
  return x + shaped_as(node.input(position), {x.shape().back()}, "bias");
}

Value fused_convolution(const Node& node) {
  Value y = as_standard(node, "Conv");
  if (node.has_input(3)) y = y + shaped_as(node.input(3), y.shape(), "Z");
  if (!node.has("activation")) return y;
  const std::string& name = node.text("activation");
  std::vector<float> alphas;
  if (node.has("activation_params")) alphas = node.reals("activation_params");
  if (name == "Clip") {
    require_length(alphas.size(), 2, "activation_params");
    return clamp(y, alphas[0], alphas[1]);
  }
  const std::vector<float> betas(alphas.begin() + (alphas.empty() ? 0 : 1), alphas.end());
  return ActivationReader(alphas, betas).read(name)(y);
}

Value fused_gemm(const Node& node) {
  const Value y = as_standard(node, "Gemm");
  if (!node.has("activation")) return y;
  const auto listed = [&](std::string_view name) {
    return node.has(name) ? std::vector{node.real(name)} : std::vector<float>();
  };
  // Selu calls its second parameter gamma.
  return ActivationReader(listed("activation_alpha"),
                          joined(listed("activation_beta"), listed("activation_gamma")))
      .read(node.text("activation"))(y);
}

Value fused_product(const Node& node) {
  const auto factor = [&](int position, const std::string& letter) {
    const Value x = node.float_input(position);
    const bool moves_batch = node.flag("transBatch" + letter);
    const bool is_transposed = node.flag("trans" + letter);
    if (x.rank() < 2) return x;
    std::vector<int> order = identity_order(x.rank());
    if (moves_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (is_transposed) std::swap(order.end()[-2], order.back());
    return transpose(x, order);
  };
  const Value a = factor(0, "A");
  return matmul(a, factor(1, "B")) * node.real("alpha", 1);
}

Value channels_last_convolution(const Node& node) {
  require_rank_at_least(node.float_input(0), 3, "input");
  require_rank(node.input(1), node.input(0).rank(), "weights");
  const Value x = channels_first(node.input(0));
  return with_bias(node, 2, channels_last(convolve_by(node, x, channels_first(node.input(1)))));
}

Value gelu(const Node& node) { return exact_gelu(node.float_input(0)); }
Value bias_gelu(const Node& node) { return exact_gelu(with_bias(node, 1, node.float_input(0))); }
Value fast_gelu(const Node& node) { return tanh_gelu(with_bias(node, 1, node.float_input(0))); }

Value quick_gelu(const Node& node) {
  const Value x = node.float_input(0);
  return x * logistic(x * node.real("alpha", 1.702F));
}

Value product_and_fast_gelu(const Node& node) {
  return tanh_gelu(with_bias(node, 2, matmul(node.float_input(0), node.input(1))));
}

Value gated_gelu(const Node& node) {
  require_rank_at_least(node.float_input(0), 1, "input");
  const Value x = with_bias(node, 1, node.input(0));
  const int axis = x.rank() - 1;
  const Sym half = even_share(node.graph(), x.extent(axis), 2,
                              fmt::format("an axis of {} cannot be halved", x.extent(axis)));
  return slice(x, axis, 0, half) * exact_gelu(slice(x, axis, half, half));
}

Value bias_and_skip(const Node& node) {
  const Value x = with_bias(node, 1, node.float_input(0));
  return x + shaped_as(node.input(2), x.shape(), "skip");
}

}  // namespace

Family microsoft_fusion_operators() {
  return {
      {"com.microsoft.BiasAdd", bias_and_skip},
      {"com.microsoft.BiasGelu", bias_gelu},
      {"com.microsoft.BiasSplitGelu", gated_gelu},
      {"com.microsoft.FastGelu", fast_gelu},
      {"com.microsoft.FusedConv", fused_convolution},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_product},
      {"com.microsoft.Gelu", gelu},
      {"com.microsoft.GemmFastGelu", product_and_fast_gelu},
      {"com.microsoft.NhwcConv", channels_last_convolution},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.TransposeMatMul", fused_product},
  };
}

}  // namespace ferrule::onnx
