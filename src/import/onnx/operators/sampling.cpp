// Sampling an image on a grid, or under the moved taps of a convolution.
#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/taps.hpp"
#include "import/onnx/window.hpp"

namespace ferrule::onnx {
namespace {

/// The four neighbours of each position, with Keys's weights for a slope of -3/4.
Taps cubic_taps(Value position) {
  position = before_taps(position);
  const Value places = apply(Op::Floor, {position}) + (steps_like(position, 4) - 1);
  const Value gap = abs(position - places);
  return {places, where(less_equal(gap, 1), (gap * 1.25 - 2.25) * gap * gap + 1,
                        (((gap - 5) * gap + 8) * gap - 4) * -0.75)};
}

/// One spatial axis of GridSample's input.
class GridAxis {
 public:
  GridAxis(const Node& node, Value model, const Sym& extent)
      : padding_(node.choice("padding_mode", {"zeros", "border", "reflection"})),
        margin_(node.flag("align_corners") ? 0 : 0.5),
        last_(size_like(model, extent - 1)) {}

  /// For coordinates from -1 to 1.
  Taps taps(Value coordinate, std::string_view mode) const {
    const Value position = ((coordinate + 1) * span() - margin_ * 2) * 0.5;
    if (mode == "nearest") {
      const Value places = before_taps(within(reflected(apply(Op::Round, {position}))));
      return {places, before_taps(scalar_like(places, 1))};
    }
    if (mode.ends_with("linear")) return linear_taps(within(reflected(position)));
    const Taps taps = cubic_taps(position);
    return {within(reflected(taps.places)), taps.weights};
  }

 private:
  Value span() const { return last_ + margin_ * 2; }
  Value within(Value x) const { return padding_ == "zeros" ? x : clamp(x, 0, last_); }

  Value reflected(Value x) const {
    if (padding_ != "reflection") return x;
    const Value period = maximum(span() * 2, 1);
    const Value offset = x + margin_;
    return abs(offset - apply(Op::Round, {offset / period}) * period) - margin_;
  }

  std::string_view padding_;
  double margin_;  // From the centre of the first element to the coordinate -1.
  Value last_;
};

Value grid_sample(const Node& node) {
  const Value x = node.float_input(0);
  require_rank_at_least(x, 3, "input");
  const int spatial = x.rank() - 2;
  if (spatial > kMaxSpatialAxes)
    reject("it has {} spatial axes, but the limit is {}", spatial, kMaxSpatialAxes);
  Value grid = node.float_input(1);
  require_rank(grid, x.rank(), "grid");
  const Shape points(grid.shape().begin() + 1, grid.shape().end() - 1);
  grid = shaped_as(grid, joined(joined({x.extent(0)}, points), {spatial}), "grid");
  // Opset 20 renamed the modes, and exporters mix the names up.
  const std::string_view mode =
      node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});

  std::vector<Taps> axes;
  for (int axis = 0; axis < spatial; ++axis) {
    const Value coordinate =
        reshape(row(grid, spatial + 1, spatial - 1 - axis), joined({x.extent(0), 1}, points));
    axes.push_back(GridAxis(node, grid, x.extent(axis + 2)).taps(coordinate, mode));
  }
  return read_taps(Op::Add, x, iota(node.graph(), {x.extent(0)}, 0),
                   joined({x.extent(0), x.extent(1)}, points), axes);
}

/// Samples what each tap reads, and multiplies that by the weights as a pointwise convolution.
Value deformable_convolution(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.float_input(0);
  const Value weights = with_fixed_taps(node, node.input(1), x);
  const Extents kernel = taps_of(weights);
  const std::vector<WindowAxis> window = sliding_window(node, x, kernel, false).axes;
  const int spatial = x.rank() - 2;
  const int64_t groups = node.integer("offset_group", 1);
  const Sym depth =
      even_share(graph, x.extent(1), groups,
                 fmt::format("{} channels cannot be split into {} groups", x.extent(1), groups));
  const Sym taps = element_count(kernel);
  Shape points;
  for (const WindowAxis& axis : window) points.push_back(axis.outputs);

  // Each group of channels with offsets of its own counts as an image.
  const Sym images = x.extent(0) * groups;
  const Shape shape = joined({images, depth, taps}, points);
  const Value offsets = reshape(
      shaped_as(node.input(2), joined({x.extent(0), taps * groups * spatial}, points), "offset"),
      joined({images, 1, taps, spatial}, points));
  const Shape field = joined({taps}, points);
  const Indices i = axes_of(field);
  const Indices tap = unflatten(i[0], shape_of(kernel));
  std::vector<Taps> axes;
  for (int k = 0; k < spatial; ++k) {
    const Sym regular =
        i[k + 1] * window[k].stride + tap[k] * window[k].dilation - window[k].padding;
    axes.push_back(linear_taps(row(offsets, 3, k) +
                               generate(graph, field, cast(Expr::index(regular), x.dtype()))));
  }
  const Value split = reshape(x, with_extent(with_extent(x.shape(), 0, images), 1, depth));
  Value samples = read_taps(Op::Add, split, iota(graph, {images}, 0), shape, axes);
  if (node.has_input(4)) {
    const Value mask =
        shaped_as(node.input(4), joined({x.extent(0), taps * groups}, points), "mask");
    samples = samples * reshape(mask, with_extent(shape, 1, 1));
  }

  std::vector<WindowAxis> pointwise;
  for (const Sym& extent : points) pointwise.push_back({extent});
  const Value sums = convolve(
      reshape(samples, joined({x.extent(0), x.extent(1) * taps}, points)),
      reshape(weights, joined({weights.extent(0), weights.extent(1) * taps}, Shape(spatial, 1))),
      pointwise, node.integer("group", 1));
  return node.has_input(3) ? sums + per_channel(node.input(3), sums, "bias") : sums;
}

}  // namespace

Family sampling_operators() {
  return {
      {"DeformConv", deformable_convolution},
      {"GridSample", grid_sample},
      {"com.microsoft.GridSample", grid_sample},
  };
}

}  // namespace ferrule::onnx
