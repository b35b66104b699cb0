// Convolutions and matrix products.
#include <algorithm>

#include "graph/layers.hpp"
#include "import/tflite/operators.hpp"
#include "import/tflite/product.hpp"
#include "import/tflite/window.hpp"

namespace ferrule::tflite {
namespace {

/// The window of weights of shape [any, height, width, any], after checking both ranks.
template <class Options>
std::vector<WindowAxis> planar_window(const Node& node, const Options& options) {
  const Value weights = node.input(1);
  require_rank(node.input(0), 4, "input");
  require_rank(weights, 4, "filter");
  return sliding_window(node.graph(), node.input(0).shape(),
                        {options.padding(),
                         {weights.extent(1), weights.extent(2)},
                         {options.stride_h(), options.stride_w()},
                         {options.dilation_h_factor(), options.dilation_w_factor()}});
}

/// The input's channels, in groups of `depth`. They must be fixed if there is more than one group.
int64_t count_groups(Value x, const Sym& depth) {
  const Sym& channels = x.shape().back();
  if (!channels.is_constant() || !depth.is_constant() || depth == 0) return 1;
  return std::max<int64_t>(channels.value() / depth.value(), 1);
}

Value conv_2d(const Node& node) {
  const auto& options = node.options<schema::Conv2DOptions>();
  const std::vector<WindowAxis> window = planar_window(node, options);
  const std::vector<float>& scales = node.input_tensor(1).quantization.scales;
  const bool is_per_channel =
      std::ranges::adjacent_find(scales, std::not_equal_to()) != scales.end();
  const Product product{.fused_activation = options.fused_activation_function(),
                        .dynamic = is_per_channel ? Dynamic::Asymmetric : Dynamic::Symmetric,
                        .row_axes = 3};
  return compute_product(node, node.input(0), product, [&](Value x, Value weights) {
    return channels_last(convolve(channels_first(x), channels_first(weights), window,
                                  count_groups(x, weights.extent(3))));
  });
}

/// The depth multiplier follows from the shapes, and LiteRT ignores the option too.
Value depthwise_conv_2d(const Node& node) {
  const auto& options = node.options<schema::DepthwiseConv2DOptions>();
  const std::vector<WindowAxis> window = planar_window(node, options);
  if (!node.input(0).extent(3).is_constant()) fail("its input's channels must be fixed");
  const Product product{
      .channel_axis = 3, .fused_activation = options.fused_activation_function(), .row_axes = 3};
  return compute_product(node, node.input(0), product, [&](Value x, Value weights) {
    return channels_last(
        convolve(channels_first(x), transpose(weights, {3, 0, 1, 2}), window, count_groups(x, 1)));
  });
}

Value conv_3d(const Node& node) {
  const auto& options = node.options<schema::Conv3DOptions>();
  const Value filter = node.float_input(1);
  require_rank(node.float_input(0), 5, "input");
  require_rank(filter, 5, "filter");
  const std::vector<WindowAxis> window = sliding_window(
      node.graph(), node.input(0).shape(),
      {options.padding(),
       {filter.extent(0), filter.extent(1), filter.extent(2)},
       {options.stride_d(), options.stride_h(), options.stride_w()},
       {options.dilation_d_factor(), options.dilation_h_factor(), options.dilation_w_factor()}});
  const Product product{.fused_activation = options.fused_activation_function()};
  return compute_product(node, node.input(0), product, [&](Value x, Value weights) {
    return channels_last(convolve(channels_first(x), transpose(weights, {4, 3, 0, 1, 2}), window));
  });
}

/// Its window is that of the convolution which would take its output to its input.
Value transpose_conv(const Node& node) {
  const auto& options = node.options<schema::TransposeConvOptions>();
  const Shape shape = node.extents(0, "output shape", 4);
  const Value filter = node.input(1);
  require_rank(filter, 4, "filter");
  require_rank(node.input(2), 4, "input");
  std::vector<WindowAxis> window = sliding_window(node.graph(), shape,
                                                  {options.padding(),
                                                   {filter.extent(1), filter.extent(2)},
                                                   {options.stride_h(), options.stride_w()}});
  for (size_t i = 0; i < window.size(); ++i) {
    if (!window[i].padding.is_constant())
      window[i].padding = shortened(node.graph(), window[i].padding);
    window[i].outputs = shape[i + 1];
  }
  const Product product{.input = 2,
                        .bias = 3,
                        .fused_activation = options.fused_activation_function(),
                        .row_axes = 3};
  const Value result = compute_product(node, node.input(2), product, [&](Value x, Value weights) {
    return channels_last(
        convolve_transposed(channels_first(x), transpose(weights, {3, 0, 1, 2}), window));
  });
  require_equal(node.graph(), result.shape(), shape,
                fmt::format("its output shape is {}, but its operands give {}", spell_known(shape),
                            spell_known(result.shape())));
  return result;
}

Dynamic dynamic_of(bool is_asymmetric) {
  return is_asymmetric ? Dynamic::Asymmetric : Dynamic::Symmetric;
}

Value fully_connected(const Node& node) {
  const auto& options = node.options<schema::FullyConnectedOptions>();
  if (options.weights_format() != 0) fail("shuffled weights are not supported");
  if (options.quant_spec() != nullptr && options.quant_spec()->size() > 0)
    fail("the option 'quant_spec' is not supported");
  Value rows = node.input(0);
  require_rank(node.input(1), 2, "weight matrix");
  const Sym depth = node.input(1).extent(1);
  if (rows.rank() == 0 || depth == 0) fail("it has no features to multiply");
  if (!options.keep_num_dims())
    rows = reshape(rows, {inferred_extent(rows.shape(), {depth}), depth});
  const Product product{.fused_activation = options.fused_activation_function(),
                        .rounding = Rounding::Once,
                        .dynamic = dynamic_of(options.asymmetric_quantize_inputs()),
                        .allows_offset = true};
  return compute_product(node, rows, product, [](Value x, Value weights) {
    return matmul(x, transpose(weights, {1, 0}));
  });
}

Value transposed_if(bool condition, Value matrices) {
  if (matrices.rank() < 2)
    fail("an operand of shape {} is not a matrix", to_string(matrices.shape()));
  return condition ? transpose_matrices(matrices) : matrices;
}

Value batch_matmul(const Node& node) {
  const auto& options = node.options<schema::BatchMatMulOptions>();
  if (node.has_input(2)) fail("it has more than two inputs");
  const Product product{.channel_axis = node.input(1).rank() - (options.adj_y() ? 2 : 1),
                        .dynamic = dynamic_of(options.asymmetric_quantize_inputs()),
                        .allows_offset = true};
  return compute_product(
      node, transposed_if(options.adj_x(), node.input(0)), product,
      [&](Value x, Value y) { return matmul(x, transposed_if(options.adj_y(), y)); });
}

}  // namespace

Family product_operators() {
  return {
      {"BATCH_MATMUL", batch_matmul},
      {"CONV_2D", conv_2d},
      {"CONV_3D", conv_3d},
      {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
      {"FULLY_CONNECTED", fully_connected},
      {"TRANSPOSE_CONV", transpose_conv},
  };
}

}  // namespace ferrule::tflite
