// Pools over a sliding window, and over all the spatial axes.
#include "graph/layers.hpp"
#include "import/onnx/image_layers.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/window.hpp"

namespace ferrule::onnx {
namespace {

Window pooling_window(const Node& node) {
  return sliding_window(node, node.input(0), node.integers("kernel_shape"), node.flag("ceil_mode"));
}

/// Every window's elements, on further axes after those of the pool's result.
Value unfold(Value x, const Window& window, Scalar fill) {
  Shape shape{x.extent(0), x.extent(1)};
  for (const WindowAxis& axis : window.axes) shape.push_back(axis.outputs);
  for (const WindowAxis& axis : window.axes) shape.push_back(axis.taps);
  const Indices axes = axes_of(shape);
  Indices indices{axes[0], axes[1]};
  for (size_t i = 0; i < window.axes.size(); ++i) {
    const WindowAxis& axis = window.axes[i];
    indices.push_back(axes[i + 2] * axis.stride + axes[i + x.rank()] * axis.dilation -
                      axis.padding);
  }
  return view(x, shape, Access::bounded(indices, x.shape()), fill);
}

/// Each element's position, when the axes are stored in `order`.
Value positions(Value x, const std::vector<int>& order) {
  const Sym position =
      flatten(select_items(axes_of(x.shape()), order), select_items(x.shape(), order));
  return generate(x.graph(), x.shape(), Expr::index(position));
}

/// Where in `x` each of `maxima` first occurs.
Value locate(Value x, Value maxima, const Window& window, bool column_major) {
  const Value elements = unfold(x, window, Scalar::lowest(x.dtype()));
  const Value hits = attains(elements, view(maxima, elements.shape(), axes_of(maxima.shape())));
  std::vector<int> order = identity_order(x.rank());
  const Scalar nowhere = Scalar::highest(DType::I64);
  const Value candidates =
      where(hits, unfold(positions(x, order), window, nowhere), generate(x.graph(), {}, nowhere));
  const Value first = reduce(Op::Min, candidates, axes_from(x.rank(), elements.rank()), false);
  if (!column_major) return first;
  std::reverse(order.begin() + 2, order.end());
  return take(flattened(positions(x, order)), first, 0);
}

Outputs max_pool(const Node& node) {
  const Value x = node.input(0);
  const Window window = pooling_window(node);
  const bool column_major = node.flag("storage_order");
  const Value maxima = pool(Op::Max, x, window.axes);
  if (!node.wants_output(1)) return maxima;
  return std::vector{maxima, locate(x, maxima, window, column_major)};
}

Value average_pool(const Node& node) { return average_by(node, node.float_input(0)); }

/// The p-norm, where `sum` adds up each group of elements.
Value norm(const Node& node, const std::function<Value(Value)>& sum) {
  const Value x = node.float_input(0);
  const int64_t p = node.integer("p", 2);
  if (p < 1) reject("the attribute 'p' must be positive, not {}", p);
  if (p == 1) return sum(abs(x));
  if (p == 2) return sqrt(sum(x * x));
  return pow(sum(pow(abs(x), static_cast<double>(p))), 1.0 / static_cast<double>(p));
}

Value lp_pool(const Node& node) {
  return norm(node, [&](Value x) { return pool(Op::Add, x, pooling_window(node).axes); });
}

std::vector<int> spatial_axes(const Node& node) {
  require_rank_at_least(node.input(0), 2, "input");
  return axes_from(2, node.input(0).rank());
}

Value global_max_pool(const Node& node) {
  return reduce(Op::Max, node.float_input(0), spatial_axes(node), true);
}

Value global_average_pool(const Node& node) {
  return mean(node.float_input(0), spatial_axes(node), true);
}

Value global_lp_pool(const Node& node) {
  return norm(node, [&](Value x) { return reduce(Op::Add, x, spatial_axes(node), true); });
}

}  // namespace

Family pooling_operators() {
  return {
      {"AveragePool", average_pool},
      {"GlobalAveragePool", global_average_pool},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_max_pool},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
  };
}

}  // namespace ferrule::onnx
