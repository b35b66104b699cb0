#include "import/onnx/image_layers.hpp"

#include "import/onnx/window.hpp"

namespace ferrule::onnx {
namespace {

/// How many taps of the window at `output` fall in [low, high).
Sym taps_within(const WindowAxis& axis, const Sym& output, const Sym& low, const Sym& high) {
  const Sym start = output * axis.stride - axis.padding;
  return min(ceil_div(high - start, axis.dilation), axis.taps) -
         max(ceil_div(low - start, axis.dilation), 0);
}

}  // namespace

Value convolve_by(const Node& node, Value x, Value weights) {
  weights = with_fixed_taps(node, weights, x);
  const Window window = sliding_window(node, x, taps_of(weights), false);
  return convolve(x, weights, window.axes, node.integer("group", 1));
}

Value average_by(const Node& node, Value x) {
  const Window window =
      sliding_window(node, x, node.integers("kernel_shape"), node.flag("ceil_mode"));
  const bool counts_padding = node.flag("count_include_pad");
  Shape shape;
  Expr count = Scalar::integer(DType::I64, 1);
  for (int i = 0; i < std::ssize(window.axes); ++i) {
    const WindowAxis& axis = window.axes[i];
    const Sym low = counts_padding ? -axis.padding : 0;
    const Sym high = x.extent(i + 2) + (counts_padding ? window.end_padding[i] : 0);
    shape.push_back(axis.outputs);
    count = count * Expr::index(max(taps_within(axis, Sym::axis(i, axis.outputs), low, high), 1));
  }
  return pool(Op::Add, x, window.axes) / generate(node.graph(), shape, cast(count, x.dtype()));
}

Value with_channels_first(const Node& node, Value x, const std::function<Value(Value)>& layer) {
  require_rank_at_least(x, 3, "input");
  return node.flag("channels_last") ? channels_last(layer(channels_first(x))) : layer(x);
}

}  // namespace ferrule::onnx
